"""The scenario: everything that decides a result, apart from the method."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from bench.core.errors import InputError, unknown, validated
from bench.core.hashing import digest
from bench.spec.defaults import with_defaults
from bench.spec.format1 import FORMAT_1_DEFAULTS
from bench.spec.regimes import REGIMES, Regime
from bench.spec.sections import (
    MAX_CLIENTS,
    After,
    AttackKeys,
    Audit,
    Budget,
    Canaries,
    Data,
    Imported,
    Network,
    OpenAttackKeys,
    Precision,
    Pretraining,
    Request,
    Section,
    Training,
)

LANGUAGE_TASK, HUB_PREFIX = "next-token", "hf:"
_WITHOUT_BETA = ("iid", "natural", "shards", "groups", "specialist")  # these may be written in beta's place


def flatten(values: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one mapping with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Section):
            value = value.model_dump(exclude_unset=True)
        leaves = flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
        if repeated := flat.keys() & leaves.keys():
            raise InputError(f"The key {min(repeated)!r} is given twice. Keep one.")
        flat |= leaves
    return flat


def _nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        section, _, name = key.partition(".")
        if name and section in flat:
            raise ValueError(f"{section} holds keys such as {key}; it cannot be {flat[section]!r}.")
        if name:
            nested.setdefault(section, {})[name] = value
        else:
            nested[key] = value
    return nested


class Scenario(Section):
    """One federation, one request and one seed. Keys may be nested or dotted; docs/configuration.md lists them."""

    dataset: str = "fashion-mini"  #: A dataset's name, or the path of a folder, manifest or table.
    task: str = "classification"  #: What is learned: also `next-token`, or a plugin.
    model: str = "mlp"  #: A built-in model, a plugin, a timm name, a text encoder or `hf:NAME`.
    regime: Literal["linearized", "probe", "full", "ntk"] = "full"  #: How the network is trained.
    #: Also `dirichlet`, `natural`, `shards`, `groups` (whole classes or authors), `specialist` (client 0 holds 90% of
    #: the first class) or a plugin.
    partition: str = "iid"
    beta: PositiveFloat | None = None  #: The Dirichlet concentration, or the name of a partition that has none.
    shards: PositiveInt = 2  #: Label-sorted shards for each client, in the partition `shards`.
    clients: Annotated[int, Field(ge=1, le=MAX_CLIENTS)] = 10  #: How many clients there are.
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0  #: The source of every random draw.
    #: With `bf16`, weights keep 32 bits, and ordinary local training in `full` runs under autocast.
    precision: Precision = 32
    data: Data = Data()  #: The `data.` keys: classes, sizes, splits and a table's columns.
    network: Network = Network()  #: The `network.` keys: where the weights come from, and which are trained.
    imported: Imported = Imported()  #: The `imported.` keys: the weights of a federation trained elsewhere.
    attack: OpenAttackKeys = OpenAttackKeys()  #: The `attack.` keys: what the targets plant.
    canaries: Canaries = Canaries()  #: The `canaries.` keys: noise planted in the forgotten samples.
    request: Request = Request()  #: The `request.` keys: what is to be forgotten.
    pretraining: Pretraining = Pretraining()  #: The `pretraining.` keys: how w₀ is fitted on the public split.
    training: Training = Training()  #: The `training.` keys: the federation's recipe.
    after: After = After()  #: The `after.` keys: further rounds after unlearning.
    audit: Audit = Audit()  #: The `audit.` keys: which further measurements are taken.
    budget: Budget = Budget()  #: The `budget.` keys: the share of retraining's cost that a method may spend.

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, values: Any) -> Any:
        flat = flatten(values)
        if isinstance(flat.get("regime"), str) and flat["regime"] not in REGIMES:
            raise ValueError(unknown("regime", flat["regime"], REGIMES))
        if flat.get("beta") in _WITHOUT_BETA:
            flat["partition"] = flat.pop("beta")
        elif flat.get("beta") is not None:
            flat.setdefault("partition", "dirichlet")
        if isinstance(flat.get("budget"), int | float):
            flat = dict.fromkeys(["budget.rounds", "budget.flops"], flat.pop("budget")) | flat
        return _nest(with_defaults(flat))

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        request, training, network, regime = self.request, self.training, self.network, regime_of(self)
        if self.attack.model_extra and self.attack.kind == AttackKeys().kind:
            keys = (f"attack.{name}" for name in AttackKeys.model_fields)
            raise ValueError(unknown("key", f"attack.{min(self.attack.model_extra)}", keys))
        rules = {
            "partition=dirichlet needs a beta above 0.": self.partition == "dirichlet" and self.beta is None,
            f"partition={self.partition} takes no beta.": self.partition in _WITHOUT_BETA and self.beta is not None,
            "data.public and data.validation leave nothing for the clients. Lower them.": (
                self.data.public + self.data.validation >= 1
            ),
            f"The {self.regime} regime needs a training.lr.": not regime.quadratic and training.lr is None,
            "training.momentum is SGD's. Leave it out, or use training.optimizer=sgd.": (
                training.momentum > 0 and training.optimizer != "sgd"
            ),
            "training.l2 is for sgd and adam. adamw takes training.weight_decay.": (
                training.l2 > 0 and training.optimizer == "adamw"
            ),
            "training.clients_per_round and training.participation both choose the clients. Keep one.": (
                training.clients_per_round is not None and training.participation < 1
            ),
            "network.norm=batch needs regime=full: a tangent model or a probe keeps its statistics frozen.": (
                network.norm == "batch" and regime.anchor is not None
            ),
            "precision=bf16 needs regime=full: the other regimes rest on small differences between outputs.": (
                self.precision == "bf16" and regime.anchor is not None
            ),
            "A probe reads features that are computed once, so it takes no training.augment or network.dropout.": (
                regime.on_features and (training.augment or network.dropout)
            ),
            "network.weights gives the start that network.pretrained=false would draw. Keep one.": (
                network.weights is not None and not network.pretrained
            ),
            "pretraining.anchor_only needs regime=linearized, and a network without network.weights.": (
                self.pretraining.anchor_only
                and (regime.anchor != "fixed" or regime.on_features or network.weights is not None)
            ),
            "network.frozen_head leaves nothing to train when only the head is trained.": (
                network.frozen_head and (regime.on_features or network.trained == "head")
            ),
            "audit.revive tunes on the validation split, and data.validation is 0. Raise it.": (
                self.audit.revive and not self.data.validation and self.task != LANGUAGE_TASK
            ),
            "canaries.coarse takes its directions from the validation split, and data.validation is 0. Raise it.": (
                self.canaries.share > 0 and self.canaries.coarse > 0 and not self.data.validation
            ),
            f"network.lora is for a language model, whose name starts with {HUB_PREFIX}": (
                network.lora is not None and self.task != LANGUAGE_TASK
            ),
            "request.targets is empty. Name a client, or leave it out.": request.targets == (),
            "request.targets names a client twice.": len(set(request.targets or ())) < len(request.targets or ()),
            "request.kind=class needs request.classes, and no other kind takes them.": (
                (request.kind == "class") != bool(request.classes)
            ),
            "request.kind=class concerns every client. Leave out request.targets.": (
                request.kind == "class" and request.targets is not None
            ),
            "audit.shadows must be 0, or even and at least 4: shadows come in complementary pairs.": (
                self.audit.shadows == 2 or self.audit.shadows % 2 == 1
            ),
        }
        if broken := [message for message, is_broken in (rules | _rules_of_importing(self)).items() if is_broken]:
            raise ValueError("\n".join(broken))
        return self

    @property
    def quadratic(self) -> bool:
        """Whether the loss is quadratic in the weights, as in `linearized` and `probe`."""
        return regime_of(self).quadratic

    @property
    def setting_id(self) -> str:
        """A digest that is the same for all seeds of the scenario, whatever is measured afterwards."""
        return digest(changed_keys(self, _NOT_IN_SETTING))[:12]

    def setting(self) -> dict[str, Any]:
        """The scenario without its seed and without what is merely measured afterwards."""
        return self.model_dump(mode="json", exclude=_NOT_IN_SETTING)

    @property
    def title(self) -> str:
        """The dataset, model, regime and partition in one line."""
        beta = None if self.beta is None else f"β={self.beta:g}"
        partition = " ".join(filter(None, [None if self.partition == "dirichlet" else self.partition, beta]))
        return f"{self.dataset} {self.model} {self.regime} {partition}"

    def __str__(self) -> str:
        return f"{self.title} seed {self.seed}"


MEASURED_AFTERWARDS: dict[str, Any] = {"after": True, "audit": Audit.model_fields.keys() - {"mark"}}
_NOT_IN_SETTING = {"seed": True, **MEASURED_AFTERWARDS}
_FORMAT_1 = _nest(FORMAT_1_DEFAULTS)


def regime_of(scenario: Scenario) -> Regime:
    return REGIMES[scenario.regime]


def _rules_of_importing(scenario: Scenario) -> dict[str, bool]:
    """Each message, with whether it applies."""
    imported, network = scenario.imported, scenario.network
    if not (imported.initial and imported.trained):
        both = "imported.initial and imported.trained go together: retraining starts from the first. Give both."
        return {both: bool(imported.initial or imported.trained)}
    return {
        "Imported weights are read as those of an ordinary network. Use regime=full.": (
            regime_of(scenario).anchor is not None
        ),
        "imported.initial gives all of w₀. Leave out network.weights and network.head.": bool(
            network.weights or network.head
        ),
        "An imported model never saw the harness's canaries, so they would prove nothing. Set canaries.share=0.": (
            scenario.canaries.share > 0
        ),
        "An imported federation's training is over, so its leaver cannot add a mark. Set audit.mark=0.": (
            scenario.audit.mark > 0
        ),
        "The harness cannot know which samples an imported federation poisoned. Set attack.fraction=0, or 1 if all "
        "the forgotten ones had this very trigger.": 0 < scenario.attack.fraction < 1,
        "Shadow federations must train as the imported one did, which the harness cannot do. Set audit.shadows=0.": (
            scenario.audit.shadows > 0
        ),
    }


def why_unsupported(scenario: Scenario) -> str | None:
    """Why no method at all can run on the scenario, if that is so."""
    if scenario.quadratic and not scenario.data.public:
        return f"the {scenario.regime} regime fits its temperature on the public split, and data.public is 0"
    return None


def changed_keys(scenario: Scenario, without: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """What differs from format 1's defaults, so that neither a new key nor a new default changes a stored digest."""
    return _changes(scenario.model_dump(mode="json", exclude=dict(without or {})), _FORMAT_1)


def _changes(values: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    changes = {key: value for key, value in values.items() if key not in defaults or value != defaults[key]}
    sections = {
        key: _changes(value, defaults[key]) for key, value in changes.items() if isinstance(defaults.get(key), dict)
    }
    return {key: value for key, value in (changes | sections).items() if key not in sections or value}


def parse_scenario(values: Mapping[str, Any]) -> Scenario:
    return validated(Scenario, values)
