"""Digests of everything a result depends on. A stored result is reused only while they are the same."""

from typing import Any

from bench.config import Scenario
from bench.data.catalog import inventory
from bench.errors import InputError
from bench.hashing import digest, file_digest
from bench.plugins.method import Method, Recorder
from bench.plugins.registry import METHODS, MODELS
from bench.plugins.sources import engine_digest, source_digest
from bench.workspace import Workspace


def model_digest(scenario: Scenario, workspace: Workspace, with_files: bool = True) -> str:
    code = source_digest(MODELS[scenario.model].build) if scenario.model in MODELS else None
    files = [workspace.locate(name) for name in (scenario.network.weights, scenario.network.head) if name]
    if missing := [str(file) for file in files if not file.is_file()]:
        raise InputError(f"There is no weights file {missing[0]}. Check network.weights and network.head.")
    return digest(scenario.model, code, [file_digest(file) for file in files if with_files])


def basis_digest(scenario: Scenario, workspace: Workspace, data: str | None = None) -> str:
    """What the runs of one setting must share before they may be pooled: config, data, model and harness code."""
    data = data or inventory(scenario, workspace).notes["digest"]
    retrain = source_digest(METHODS["retrain"])
    return digest(scenario.setting(), data, model_digest(scenario, workspace), engine_digest(), retrain)


def plugin_digest(plugin: Method | Recorder) -> str:
    kind: Any = type(plugin)
    return digest(kind.__qualname__, source_digest(kind), plugin.model_dump(mode="json"))


def method_digest(method: Method, scenario: Scenario) -> str:
    return digest([plugin_digest(plugin) for plugin in (method, *method.recorders(scenario))])
