"""Checks a method against the contract, on a small federation in every regime and for every kind of request."""

import functools
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.api.context import Context
from bench.api.method import METHODS, PARTIES, Method, Range, Result, configure, why_not, why_unsearchable
from bench.core.cache import Cache
from bench.core.errors import InputError
from bench.core.torch_settings import settings_kept, standardise
from bench.core.workspace import Workspace
from bench.plugins.loading import load_plugins
from bench.plugins.small_language import small_language
from bench.runs.artefacts.experiment import Experiment
from bench.runs.artefacts.outcomes import Outcome
from bench.runs.artefacts.world import World, build_world
from bench.spec.regimes import REGIMES
from bench.spec.scenario import LANGUAGE_TASK, Scenario, parse_scenario
from bench.tasks.data.layout import Layout
from bench.tasks.task import TASKS

_SHORT = {"clients": 4, "budget": 0.5, "training.rounds": 6, "training.local_steps": 2, "training.batch_size": 32}
_SMALL = _SHORT | {
    "data": {"train_limit": 200, "test_limit": 20, "image_size": 7, "public": 0.1},
    "pretraining.epochs": 0,
}
_REQUESTS: list[dict[str, Any]] = [{"kind": "samples"}, {"kind": "class", "classes": [1]}, {"kind": "sequential"}]
# Where the forgotten data can reach a result by another way than through the weights.
_SCAFFOLD = {"training.optimizer": "sgd", "training.algorithm": "scaffold"}
_SIDE_WAYS = [{"model": "mlp-bn", "network.norm": "batch"}, _SCAFFOLD]
_NOT_BLIND = "it claims to be blind, but its result changes with the forgotten data"


@settings_kept()
def check_method(name: str, params: Mapping[str, Any] | None = None) -> list[str]:
    """What is wrong with a registered method. An empty list means that it passes."""
    load_plugins()
    standardise()
    if strangers := [regime for regime in METHODS[name].regimes if regime not in REGIMES]:
        return [f"regimes names {strangers}, but must be a tuple of some of {tuple(REGIMES)}"]
    problems: dict[str, list[str]] = {}
    for model, small, side_ways in _federations(name, params):
        ran = False
        for scenario in _served(name, params, small):
            method = configure(name, scenario, params)
            if (found := _behaviour(method, scenario)) is not None:
                ran = True
                for problem in [*_declarations(name, scenario, method), *found]:
                    problems.setdefault(problem, []).append(f"{scenario.regime}/{scenario.request.kind}")
        if ran:
            for changes in side_ways:
                scenario = parse_scenario(small | {"regime": "full"} | changes)
                if _claim_is_false(configure(name, scenario, params), scenario):
                    problems.setdefault(_NOT_BLIND, []).append("=".join([*changes.items()][-1]))
            if _security_is_misstated(name, small):
                problems[f"its secure_aggregation is {METHODS[name].secure_aggregation}, which is false"] = [model]
            return [f"{problem} ({', '.join(places)})" for problem, places in problems.items()]
    return ["it supports no regime on any kind of request, with an MLP, a CNN or a language model"]


def _federations(
    name: str, params: Mapping[str, Any] | None
) -> Iterator[tuple[str, dict[str, Any], list[dict[str, Any]]]]:
    """Each model with its keys and side ways. The next is for a method that finds this one unsupported."""
    for model in ("mlp", "cnn"):
        yield model, _SMALL | {"model": model}, _SIDE_WAYS
    language = parse_scenario(TASKS[LANGUAGE_TASK].defaults() | _SHORT | {"task": LANGUAGE_TASK})
    if not why_not(configure(name, language, params), language):
        yield "language model", small_language() | _SHORT, [_SCAFFOLD]


def _served(name: str, params: Mapping[str, Any] | None, small: dict[str, Any]) -> Iterator[Scenario]:
    """A request by one client in every regime, and each other request in the first regime that serves it."""
    language = small.get("task") == LANGUAGE_TASK
    regimes = ["full"] if language else list(REGIMES)
    for request in [{}, *(each for each in _REQUESTS if not (language and each["kind"] == "class"))]:
        scenarios = (parse_scenario(small | {"regime": regime, "request": request}) for regime in regimes)
        served = (own for own in scenarios if not configure(name, own, params).unsupported(own))
        yield from islice(served, 1 if request else None)


def _declarations(name: str, scenario: Scenario, method: Method) -> Iterator[str]:
    if strangers := [party for party in method.parties(scenario) if party not in PARTIES]:
        yield f"it declares the parties {strangers}, but they must be a tuple of some of {PARTIES}"
    # The defaults must also fit the full-size scenario, on which ranges of rounds depend.
    for own in (scenario, parse_scenario({"regime": scenario.regime})):
        default = configure(name, own)
        for parameter, values in default.search_space(own).items():
            if parameter not in type(default).model_fields:
                yield f"its search space names {parameter!r}, which is not a parameter"
                continue
            if reason := why_unsearchable(values):
                yield f"its search space for {parameter} {reason}"
                continue
            if getattr(default, parameter) not in values:
                yield f"the default of {parameter}, {getattr(default, parameter)}, is outside its search space"
            try:
                for end in (values.low, values.high) if isinstance(values, Range) else values:
                    configure(name, own, {parameter: end})
            except InputError as error:
                yield f"its search space holds a value that it refuses: {error}"


class _Watched(Experiment):
    """Notes what the method did to its input."""

    def __init__(self, world: World, changed: set[str]) -> None:
        super().__init__(world)
        self._changed = changed

    def answer(self, method: Method, context: Context) -> Tensor | Result:
        given = {"weights": context.weights, "initial": context.initial}
        copies = {name: tensor.clone() for name, tensor in given.items()}
        answer = super().answer(method, context)
        self._changed |= {name for name, tensor in given.items() if not torch.equal(tensor, copies[name])}
        return answer


def _behaviour(method: Method, scenario: Scenario) -> list[str] | None:
    """None if the method raised Unsupported."""
    changed: set[str] = set()
    first, second = (_run_from_nothing(method, _world(scenario)[0], changed) for _ in range(2))
    if first[0].status == "unsupported":
        return None
    problems = [f"it changes ctx.{name} in place; work on a clone" for name in sorted(changed)]
    for one, other in zip(first, second, strict=True):
        if one.state is None or other.state is None:
            broken = other if one.state else one
            return [*problems, f"it {broken.status}: {broken.message}"]
        if not torch.equal(one.state.weights, other.state.weights):
            return [*problems, "two runs gave different weights; draw from ctx.rng or torch's default generator"]
    return problems + [_NOT_BLIND] * _claim_is_false(method, scenario, first)


def _claim_is_false(method: Method, scenario: Scenario, outcomes: list[Outcome] | None = None) -> bool:
    """Not a bit of the last model may change, be it in a weight, the anchor or the statistics."""
    if why_not(method, scenario) or not method.is_blind(scenario):
        return False
    world = _world(scenario)[0]
    one = (outcomes or _run_from_nothing(method, world, set()))[-1].state
    other = _run_from_nothing(method, world.with_layout(_forgetting_others(world.layout)), set())[-1].state
    if one is None or other is None:
        return one is not other
    before, after = one.arrays(), other.arrays()
    return before.keys() != after.keys() or not all(np.array_equal(before[part], after[part]) for part in before)


def _security_is_misstated(name: str, small: dict[str, Any]) -> bool:
    if (claim := METHODS[name].secure_aggregation) is None:
        return False
    scenario = next(_served(name, None, small | {"training.secure": True}))
    [outcome, *_] = _run_from_nothing(configure(name, scenario), _world(scenario)[0], set())
    return claim != (outcome.status == "ok")


def _forgetting_others(layout: Layout) -> Layout:
    """Copies of public samples take the place of the forgotten ones, so inputs, labels and sizes all differ."""
    chunks = iter(np.array_split(layout.public, sum(map(len, layout.requests))))
    requests = [{client: next(chunks) for client in request} for request in layout.requests]
    clients = {client: rows[:0] for client, rows in layout.clients.items()} | layout.retained(len(requests))
    for request in requests:
        clients |= {client: np.concatenate([clients[client], rows]) for client, rows in request.items()}
    return replace(layout, clients=clients, requests=requests, poisoned=layout.poisoned[:0])


def _run_from_nothing(method: Method, world: World, changed: set[str]) -> list[Outcome]:
    """With an empty cache, so that its recorders run again too."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        world = replace(world, workspace=Workspace(cache=Cache(Path(folder), 10**9)))
        return _Watched(world, changed).unlearn(method)


@functools.lru_cache(maxsize=16)
def _world(scenario: Scenario) -> tuple[World, tempfile.TemporaryDirectory[str]]:
    """It is made of built-in parts alone, so every check can start from it. Its features are kept in the folder."""
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    return build_world(scenario, Workspace(cache=Cache(Path(folder.name), 10**9))), folder
