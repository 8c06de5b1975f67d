"""Digests of everything a result depends on. A stored result is reused only while they are the same."""

from itertools import filterfalse
from pathlib import Path
from typing import Any

from bench.api.attack import ATTACKS, attack_of
from bench.api.method import Method, Recorder, recorders_of
from bench.core.errors import InputError
from bench.core.hashing import digest, file_digest
from bench.core.sources import is_built_in, source_digest
from bench.core.torch_settings import settings_kept
from bench.core.workspace import Workspace
from bench.federation.aggregators import AGGREGATORS
from bench.federation.algorithms import ALGORITHMS
from bench.spec.protocol import PROTOCOL
from bench.spec.scenario import HUB_PREFIX, Scenario
from bench.tasks.data.catalog import by_owner, inventory
from bench.tasks.data.registries import PARTITIONS
from bench.tasks.models.registry import CLIP_NAMES, MODELS
from bench.tasks.models.text_encoders import HASHING, reads_plain_words
from bench.tasks.task import TASKS


def scenario_plugins(scenario: Scenario) -> list[Any]:
    """The scenario's partition, attack and algorithm, and then its model if that is a plugin."""
    return [
        PARTITIONS[scenario.partition].deal,
        ATTACKS[scenario.attack.kind],
        ALGORITHMS[scenario.training.algorithm],
        *([MODELS[scenario.model].build] if scenario.model in MODELS else []),
    ]


def plugins_digest(scenario: Scenario) -> list[str]:
    """The code of the scenario's plugins, other than its model. All the built-in ones have the same digest."""
    later = [TASKS[scenario.task], AGGREGATORS[scenario.training.aggregator]]  # stored digests lack the built-in ones
    return [source_digest(plugin) for plugin in (*scenario_plugins(scenario)[:3], *filterfalse(is_built_in, later))]


def model_digest(scenario: Scenario, workspace: Workspace, with_files: bool = True) -> str:
    code = source_digest(MODELS[scenario.model].build) if scenario.model in MODELS else CLIP_NAMES.get(scenario.model)
    network, imported = scenario.network, scenario.imported
    names = network.weights, network.head, imported.initial, imported.trained
    files = [workspace.locate(name) for name in names if name]
    if missing := [str(file) for file in files if not file.is_file()]:
        keys = "imported.initial and imported.trained" if imported.trained else "network.weights and network.head"
        raise InputError(f"There is no weights file {missing[0]}. Check {keys}.")
    if scenario.model not in MODELS and (folder := workspace.locate(scenario.model.removeprefix(HUB_PREFIX))).is_dir():
        files += sorted(filter(Path.is_file, folder.rglob("*")))
    return digest(scenario.model, code, [file_digest(file) for file in files if with_files])


@settings_kept()
def basis_digest(scenario: Scenario, workspace: Workspace, data: str = "digest") -> str:
    """What runs must share, beside their config, before they may be pooled: the protocol, the data and the plugins.

    With `data="training_digest"` the test set is left out.
    """
    notes = inventory(scenario, workspace).notes
    # Renaming classes can change which one a request or an attack names, or a zero-shot head, and no label.
    named = scenario.request.classes or attack_of(scenario, notes["classes"]).label != scenario.attack.label
    content = [notes[data], notes["classes"]] if named or scenario.model in CLIP_NAMES else notes[data]
    words = [] if reads_plain_words(scenario, workspace) else [HASHING]
    blind = _public_lacks_classes(scenario, notes["is_table"] or _start_is_fitted(scenario))
    return digest(PROTOCOL, content, model_digest(scenario, workspace), plugins_digest(scenario), *words, *blind)


def _start_is_fitted(scenario: Scenario) -> bool:
    """Whether w₀, the temperature or the step size may come from the public split."""
    return bool(scenario.pretraining.epochs) or scenario.quadratic or scenario.model not in MODELS


def _public_lacks_classes(scenario: Scenario, is_read: bool) -> list[str]:
    """Sets a result apart from stored ones whose public split held the forgotten classes."""
    differs = is_read and scenario.request.classes and scenario.data.public and not by_owner(scenario)
    return ["public split without the forgotten classes"] if differs else []


class Bases:
    """`basis_digest` for many scenarios, computed once for all the seeds of a setting."""

    def __init__(self, workspace: Workspace, data: str = "digest") -> None:
        self._workspace, self._data = workspace, data
        self._known: dict[str, str] = {}

    def of(self, scenario: Scenario) -> str:
        if (key := scenario.setting_id) not in self._known:
            self._known[key] = basis_digest(scenario, self._workspace, self._data)
        return self._known[key]


def plugin_digest(plugin: Method | Recorder) -> str:
    kind: Any = type(plugin)
    return digest(kind.__qualname__, source_digest(kind), plugin.model_dump(mode="json"))


def method_digest(method: Method, scenario: Scenario) -> str:
    blind = _public_lacks_classes(scenario, "public" in method.parties(scenario) and not method.unsupported(scenario))
    return digest([plugin_digest(method), *map(plugin_digest, recorders_of(method, scenario)), *blind])
