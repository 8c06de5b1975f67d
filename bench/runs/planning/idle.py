"""Keys that have no effect in a scenario, as far as its config tells. They are refused, or else left out."""

from collections.abc import Mapping, Sequence
from typing import Any

from bench.core.errors import InputError
from bench.runs.planning.blocks import Axes
from bench.spec.format1 import FORMAT_1_DEFAULTS, is_stored
from bench.spec.scenario import LANGUAGE_TASK, Scenario, flatten, parse_scenario, regime_of
from bench.tasks.models.registry import CLIP_NAMES

PRETRAINING_KEYS = tuple(f"pretraining.{name}" for name in ("epochs", "lr", "batch_size", "loss", "cosine"))
TRIGGER_KEYS = tuple(f"attack.{name}" for name in ("trigger", "size", "margin", "opacity", "word"))
HEAD_KEYS = ("pretraining.head_ridge", "pretraining.head_samples")
# Only the data and the model tell whether these have an effect, and that depends on the keys below them.
_FOR_PREFLIGHT = (*PRETRAINING_KEYS, *TRIGGER_KEYS, *HEAD_KEYS, "network.norm", "network.dropout")
_KIND_OF_INPUT = {
    "dataset",
    "model",
    "regime",
    "attack.kind",
    "attack.trigger",
    "network.weights",
    "network.pretrained",
}
_BRING_DEFAULTS = {"dataset", "task", "regime", "request.kind", "attack.kind", "imported.trained"}
_AGGREGATOR_KEYS = {
    "mean": [],
    "median": [],
    "trimmed-mean": ["training.trim"],
    "krum": ["training.krum_malicious", "training.krum_selected"],
    "dp": ["training.dp_clip", "training.dp_noise"],
}


def idle_keys(scenario: Scenario) -> dict[str, str]:
    """Each idle key, with the key whose value makes it so. A plugin may read any key, so only built-ins are named."""
    training, request, audit = scenario.training, scenario.request, scenario.audit
    attack = [f"attack.{name}" for name, _ in scenario.attack if name != "fraction"]
    language = scenario.task == LANGUAGE_TASK
    rules = [
        (["shards"], "partition", scenario.partition in ("iid", "natural", "dirichlet", "groups", "specialist")),
        (["clients"], "partition", scenario.partition == "natural"),
        (["request.share"], "request.kind", request.kind != "samples"),
        (["request.count"], "request.kind", request.kind == "class"),
        (["request.count"], "request.targets", request.targets is not None),
        (["audit.revive_lr"], "audit.revive", not audit.revive),
        ([*attack, *["audit.revive_lr"] * (not language)], "attack.fraction", not scenario.attack.fraction),
        (["canaries.sigma", "canaries.coarse"], "task", language),
        (["canaries.sigma", "canaries.coarse"], "canaries.share", not scenario.canaries.share),
        (["network.prompt"], "model", scenario.model not in CLIP_NAMES),
        (["network.prompt"], "network.head", scenario.network.head is not None),
        (["network.blocks"], "network.trained", scenario.network.trained != "last-blocks"),
        (["network.trained", "network.blocks", "network.prompt"], "regime", regime_of(scenario).on_features),
        ([*PRETRAINING_KEYS[1:], "pretraining.anchor_only"], "pretraining.epochs", not scenario.pretraining.epochs),
        ([f"pretraining.{name}" for name, _ in scenario.pretraining], "data.public", not scenario.data.public),
        (["training.weight_decay"], "training.optimizer", training.optimizer != "adamw"),
        (["training.prox"], "training.algorithm", training.algorithm in ("fedavg", "scaffold", "feddc")),
        (["training.alpha"], "training.algorithm", training.algorithm in ("fedavg", "fedprox", "scaffold")),
        (["training.local_steps"], "training.local_epochs", training.local_epochs is not None),
        (["training.drop_last"], "training.local_epochs", training.local_epochs is None),
        (["audit.optimum"], "audit.enabled", not audit.enabled),
        (["audit.optimum"], "regime", not scenario.quadratic),
        *(
            (keys, "training.aggregator", training.aggregator in _AGGREGATOR_KEYS.keys() - {name})
            for name, keys in _AGGREGATOR_KEYS.items()
        ),
    ]
    return {key: cause for keys, cause, applies in rules if applies for key in keys}


def keys_to_drop(
    configs: Sequence[Mapping[str, Any]], scenarios: Sequence[Scenario], axes: Axes, changes: Axes
) -> list[set[str]]:
    """For each scenario of a block, the idle keys that serve its other scenarios, or served it before `changes`."""
    causes = [idle_keys(scenario) for scenario in scenarios]
    everywhere = set.intersection(*map(set, causes))
    changed = changes.keys() | ({"partition"} if "beta" in changes else set())
    dropped = []
    for config, scenario, idle in zip(configs, scenarios, causes, strict=True):
        keys = {key for key in idle if _is_asked(key, config, axes, changes)}
        dropped.append(keys - {"attack.kind"})  # the defaults that it brings do have an effect
        for key in sorted(keys & everywhere):
            if key in changes or not changed & {idle[key], *_BRING_DEFAULTS}:
                cause, value = idle[key], flatten(scenario.model_dump(mode="json"))[idle[key]]
                raise InputError(f"{key} has no effect with {cause}={value}. Leave it out, or change {cause}.")
    return dropped


def keys_for_preflight(config: Mapping[str, Any], axes: Axes, changes: Axes) -> frozenset[str]:
    """The keys that were asked for this very kind of data, model and attack."""

    def is_for_this(key: str) -> bool:
        others = _KIND_OF_INPUT - {key}
        return all(len(axes.get(other, ())) < 2 for other in others) and (key in changes or not others & changes.keys())

    return frozenset(key for key in _FOR_PREFLIGHT if _is_asked(key, config, axes, changes) and is_for_this(key))


def _is_asked(key: str, config: Mapping[str, Any], axes: Axes, changes: Axes) -> bool:
    """A stored config asks for nothing, and nor does a value that turns something off or is a default, old or new."""
    if key not in config or len(axes[key]) > 1:
        return key in config
    # Methods plan with `clients` before the data's own clients are counted, so one value of it may stand.
    if key == "clients" or (is_stored(config) and key not in changes):
        return False
    if not config[key] or config[key] == FORMAT_1_DEFAULTS.get(key):
        return False
    try:
        default = parse_scenario({other: value for other, value in config.items() if other != key})
    except InputError:
        return True
    return bool(config[key] != flatten(default.model_dump()).get(key))
