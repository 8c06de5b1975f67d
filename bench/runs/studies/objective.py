"""Scores a method's parameters on the validation split. Nothing here can reach the test set."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.api.method import Method, configure
from bench.core.errors import Diverged, InputError, MetricFailed
from bench.observe.evaluator import Evaluator
from bench.runs.artefacts.experiment import Experiment
from bench.runs.artefacts.outcomes import Outcome
from bench.score.gap import GAP_METRICS, gap
from bench.score.shares import PROBES, Controls, held_against, measured
from bench.score.traces import trace_names
from bench.spec.choices import PRUNED, TUNED_BY_GAP, Trial
from bench.spec.scenario import LANGUAGE_TASK

KEPT_ACCURACY = 0.95
HOPELESS = 1.0  # a trial that spends over twice the budget on one seed is not run on the others
Points = list[list[dict[str, Any]]]  # by request, then by seed


class _Unscored(Exception):
    """Carries the fields of a trial that gets no value."""


class Objective:
    """Means over the tuning seeds, and over the requests of a sequence."""

    def __init__(self, experiments: Sequence[Experiment], rule: str) -> None:
        self._rule, scenario = rule, experiments[0].scenario
        if not experiments[0].world.task.has_classes and scenario.task != LANGUAGE_TASK:
            raise InputError(f"Tuning needs classes, and task={scenario.task} has none. Sweep a grid of parameters.")
        only = [*PROBES, "traces"] if rule == "score" else ()
        self._seeds = [
            (experiment, Evaluator(experiment.references(), "validation", only)) for experiment in experiments
        ]
        self._original, self._retrain, reset = (
            self._control(configure(name, scenario)) for name in ("original", "retrain", "reset")
        )
        self._controls = []
        for trained, *others in zip(self._original, self._retrain, reset, strict=True):
            traces, by_class = trace_names(trained), scenario.request.kind == "class"
            original, retrain, start = (measured(points, traces) for points in (trained, *others))
            self._controls.append(Controls(original, retrain, start, forgets_class=by_class, traces=traces))
        self.warnings: list[str] = []
        if rule == "score" and (reasons := [own.why_invalid for own in self._controls if own.why_invalid]):
            self._rule, self.warnings = "oracle", [f"{TUNED_BY_GAP}, because on the tuning seeds {reasons[0]}"]

    @property
    def retrain(self) -> tuple[float | None, float | None]:
        return _accuracy_and_bsr(self._retrain)

    def __call__(self, method: Method, params: dict[str, Any]) -> Trial:
        try:
            points = self._points(method, prune=True)
        except _Unscored as error:
            return Trial(params=params, **error.args[0])
        violation = max(0.0, _array(points, ["budget_excess"]).max())
        if self._rule == "oracle":
            value = gap(*(_array(own, GAP_METRICS) for own in (points, self._original, self._retrain))).mean()
        elif self._rule == "score":
            value = np.mean(list(map(_score, self._controls, points)))
        else:
            value = _array(points, ["held_accuracy"]).mean()
            kept, accuracy = (_array(own, ["test_acc"]).mean() for own in (self._original, points))
            violation += max(0.0, round(KEPT_ACCURACY * kept - accuracy, 12))
        if np.isnan(value):
            return Trial(params=params, status="diverged", message="retrain diverged")
        accuracy, bsr = _accuracy_and_bsr(points)
        return Trial(params=params, value=value, violation=violation, status="ok", accuracy=accuracy, bsr=bsr)

    def _control(self, method: Method) -> Points:
        try:
            return self._points(method)
        except _Unscored:
            return [[{}] * len(self._seeds)] * self._seeds[0][0].scenario.request.steps

    def _points(self, method: Method, prune: bool = False) -> Points:
        by_seed: Points = []
        for experiment, evaluator in self._seeds:
            if prune and by_seed and (excess := max(point["budget_excess"] for point in by_seed[-1])) > HOPELESS:
                raise _Unscored({"status": "pruned", "message": PRUNED, "violation": excess})
            by_seed.append([_point(evaluator, outcome) for outcome in experiment.outcomes(method)])
        return [list(request) for request in zip(*by_seed, strict=True)]


def _score(controls: Controls, by_seed: list[dict[str, Any]]) -> float:
    return controls.judge(held_against(measured(by_seed, controls.traces.names), controls.original)).score


def _point(evaluator: Evaluator, outcome: Outcome) -> dict[str, Any]:
    if outcome.state is None:
        raise _Unscored({"status": outcome.status, "message": outcome.message})
    try:
        found = evaluator.measure(outcome)
    except (Diverged, MetricFailed) as error:
        status = "diverged" if isinstance(error, Diverged) else "failed"
        raise _Unscored({"status": status, "message": str(error)}) from error
    forgotten, excess = found.samples["forgotten"], evaluator.references.budget_excess(outcome)
    held = np.mean(
        forgotten["prediction"] == forgotten["label"] if "prediction" in forgotten else forgotten["accuracy"]
    )
    return found.columns | {"held_accuracy": held, "budget_excess": excess or 0.0}


def _array(points: Points, columns: list[str]) -> np.ndarray:
    return np.array([[[point.get(name) for name in columns] for point in request] for request in points], dtype=float)


def _accuracy_and_bsr(points: Points) -> tuple[float | None, float | None]:
    means = _array(points, ["test_acc", "bsr"]).mean((0, 1))
    accuracy, bsr = (None if np.isnan(mean) else float(mean) for mean in means)
    return accuracy, bsr
