"""Every measurement that goes into a record: the samples' arrays, the rates, then each metric plugin's columns."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from bench.api.exam import Candidate, Exam, Shadows
from bench.api.metric import Metric, Observed, SampleMetric, metrics_of
from bench.core.errors import Diverged
from bench.core.seeding import seeded_torch
from bench.observe.exams import Exams, Split, mean_losses, rates, token_rates
from bench.observe.metrics import call_metric, call_on_samples
from bench.observe.traces import Tracer
from bench.runs.artefacts.outcomes import Outcome, References


@dataclass(frozen=True)
class Measured:
    columns: dict[str, Any]
    samples: Observed


class Evaluator:
    def __init__(self, references: References, split: Split = "test", only: Collection[str] | None = None) -> None:
        """With `only`, a metric that gives none of these columns is left out."""
        self._scenario, self.exams = references.world.scenario, Exams(references, split)
        self.references, self._guard = references, references.world.workspace.guard
        self._has_classes = references.world.task.has_classes
        kinds = metrics_of(self._scenario).items()
        self._kinds = {name: kind for name, kind in kinds if only is None or not set(only).isdisjoint(kind.columns)}
        self._traced = only is None or "traces" in only
        self._tracers: dict[int, Tracer] = {}
        self._metrics: dict[tuple[type[Metric], int], Metric] = {}

    def measure(self, outcome: Outcome, shadows: Shadows | None = None) -> Measured:
        """Raises Diverged if the model's outputs are not finite."""
        exam, candidate = self.exams[outcome.step], self.exams.candidate(outcome)
        candidate.shadows = shadows
        first = self._point(exam, candidate)
        found = first | self._columns(exam, candidate, per_round=False)
        if self._scenario.audit.enabled and self._has_classes:
            found["client_acc"] = exam.client_accuracies(candidate)
        if self._traced:
            tracer = self._tracers.setdefault(exam.step, Tracer(self.references.world, exam))
            found["traces"] = tracer.traces(candidate)
        if self._scenario.after.rounds:
            found |= self._curve(exam, candidate, first)
        return Measured(found, exam.observe(candidate))

    def _point(self, exam: Exam, candidate: Candidate) -> dict[str, Any]:
        basics = rates if self._has_classes else token_rates if exam.quiz else mean_losses
        found: dict[str, Any] = basics(exam, candidate)
        if exam.retrained:
            offsets = torch.atleast_2d(candidate.weights.double() - exam.retrained.weights.double())
            found["l2_to_retrain"] = offsets.norm().item() / math.sqrt(len(offsets))  # an ensemble's root mean square
        return found | self._columns(exam, candidate, per_round=True)

    def _curve(self, exam: Exam, candidate: Candidate, first: dict[str, Any]) -> dict[str, Any]:
        curve = [{"round": 0, **first}]
        try:
            for later in exam.further_rounds(candidate, self._scenario.after.rounds):
                curve.append({"round": len(curve), **self._point(exam, later)})
        except Diverged:
            return {"curve": curve, "message": f"further round {len(curve)} diverged, so the curve ends early"}
        return {"curve": curve}

    def _columns(self, exam: Exam, candidate: Candidate, per_round: bool) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, kind in self._kinds.items():
            if kind.per_round != per_round:
                continue
            if issubclass(kind, SampleMetric):
                models = [exam.observe(candidate), _observed(exam, exam.original), _observed(exam, exam.retrained)]
                found |= call_on_samples(name, kind, self._scenario, models, self._guard)
            else:
                measure = partial(self._on_model, kind, exam, candidate)
                found |= call_metric(name, kind, measure, self._scenario.seed, self._guard)
        return found

    def _on_model(self, kind: type[Metric], exam: Exam, candidate: Candidate) -> Any:
        if (kind, exam.step) not in self._metrics:
            with seeded_torch(self._scenario.seed, "new metric"):  # or the first method would meet other draws
                self._metrics[kind, exam.step] = kind(exam)
        return self._metrics[kind, exam.step].measure(candidate)


def _observed(exam: Exam, reference: Candidate | None) -> Observed | None:
    try:
        return exam.observe(reference) if reference else None
    except Diverged:
        return None
