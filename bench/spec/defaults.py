"""The defaults that depend on other keys. The fields' own defaults are those of the regime `full`."""

from collections.abc import Mapping
from typing import Any

from bench.spec.format1 import FORMAT_1_DEFAULTS, is_stored

# A Newton step needs a model near the optimum. Few local steps with server momentum get there, and whole epochs do not.
_QUADRATIC = {"training.local_epochs": None, "training.lr": None, "training.server_momentum": 0.9}
# Two epochs of pretraining leave the federation something to add to w₀.
_LINEARIZED = {"pretraining.epochs": 2, "training.rounds": 200, "training.mu": 0.003, "canaries.sigma": 0.6}
# So does a head that was fitted on two samples of each class, however large the public split is.
_PROBE = {"pretraining.head_samples": 2, "training.mu": 0.001, "attack.trigger": "colour"}
# When the first key has this value, the keys on the right have other defaults. Later lines win.
BY_VALUE: list[tuple[str, object, dict[str, Any]]] = [
    ("model", "clip-vit-b16", {"network.frozen_head": True}),  # a zero-shot head, unless nothing else would train
    ("network.trained", "head", {"network.frozen_head": False}),
    ("regime", "linearized", _QUADRATIC | _LINEARIZED),
    ("regime", "probe", _QUADRATIC | _PROBE | {"network.frozen_head": False}),
    ("regime", "ntk", {"training.lr": 0.02}),  # from a random start, 0.05 diverges
    ("training.optimizer", "adam", {"training.lr": 1e-3, "training.server_momentum": 0.0}),
    ("training.optimizer", "adamw", {"training.lr": 1e-4, "training.server_momentum": 0.0}),
    ("training.algorithm", "feddc", {"training.server_momentum": 0.0}),
    ("request.kind", "class", {"attack.fraction": 0.0}),
    ("request.kind", "sequential", {"request.count": 2}),
    ("data.validation", 0, {"audit.revive": False, "canaries.coarse": 0.0}),
    # If every forgotten sample were noisy, a CNN would learn their classes by the noise, and miss their clean images.
    ("attack.fraction", 0, {"canaries.share": 0.5}),
    ("attack.fraction", 1, {"canaries.share": 0.0}),  # canaries are drawn from the samples that are not poisoned
]
# The harness took and planted nothing in the data of a federation that was trained elsewhere.
_IMPORTED = {
    "data.public": 0.0,
    "data.validation": 0.0,
    "attack.fraction": 0.0,
    "canaries.share": 0.0,
    "audit.mark": 0.0,
    "network.pretrained": False,
}


def with_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """The given dotted keys, and the defaults that follow from them."""
    if is_stored(given):  # what it lacks was added after it was written
        return FORMAT_1_DEFAULTS | dict(given)
    values = (_IMPORTED if given.get("imported.trained") else {}) | dict(given)
    defaults: dict[str, Any] = {"training.local_epochs": None} if "training.local_steps" in given else {}
    for key, value, changed in BY_VALUE:
        if (defaults | values).get(key) == value:
            defaults |= changed
    return defaults | values
