"""Sets the exam of each request, on the test set for records or on the validation split for tuning."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import torch

from bench.api.exam import Candidate, Exam, Part
from bench.api.quiz import Quiz
from bench.core.errors import Diverged, InputError
from bench.federation.rounds import Rounds
from bench.runs.artefacts.inputs import WHOLE_TRIGGER
from bench.runs.artefacts.outcomes import Outcome, References
from bench.tasks.data.catalog import by_owner
from bench.tasks.data.layout import Holdings
from bench.tasks.data.samples import CLEAN, Samples
from bench.tasks.data.tokens import Tokeniser
from bench.tasks.models.model import Model

Split = Literal["test", "validation"]


class Exams:
    def __init__(self, references: References, split: Split) -> None:
        self._references, self._world, self._split = references, references.world, split
        inputs, layout = self._world.inputs, self._world.layout
        source, rows = ("test", np.arange(len(inputs.corpus.test))) if split == "test" else ("train", layout.validation)
        self.held_out = self._world.test if split == "test" else inputs.samples(source, rows)
        self._attacked = inputs.samples(source, rows, WHOLE_TRIGGER) if self._world.attack.fraction else None
        self._clients = np.full(len(rows), -1)
        if split == "test" and by_owner(self._world.scenario) and (owners := inputs.corpus.test.owners) is not None:
            numbers = {name: number for number, name in enumerate(layout.names)}
            self._clients = np.array([numbers.get(owner, -1) for owner in owners.tolist()])
        self._set: dict[int, Exam] = {}

    def __getitem__(self, step: int) -> Exam:
        if step not in self._set:
            self._set[step] = self._exam(step)
        return self._set[step]

    def candidate(self, outcome: Outcome) -> Candidate:
        assert outcome.state is not None
        candidate = Candidate(self._world.model, outcome.state)
        candidate.start = None if outcome.start is None else outcome.start.clone()
        candidate.newton_damping = outcome.newton_damping
        return candidate

    def _exam(self, step: int) -> Exam:
        world, layout = self._world, self._world.layout

        def further_rounds(model: Model, everyone: bool) -> Rounds:
            holdings = layout.clients if everyone else layout.retained(step)
            return world.rounds(holdings, model, first_round=world.scenario.training.rounds)

        def spare(poisoned: Sequence[int] | np.ndarray) -> Samples:
            marks = np.where(np.isin(np.arange(len(layout.validation)), poisoned), WHOLE_TRIGGER, CLEAN)
            return world.inputs.samples("train", layout.validation, marks)

        canaries, labels = np.intersect1d(layout.canaries, layout.forgotten(step)), world.inputs.corpus.train.labels
        assert self._references.trained
        exam = Exam(
            world.scenario,
            step,
            world.attack,
            self.held_out,
            self._attacked,
            self._part(layout.requests[:step]),
            self._part([layout.retained(step)]),
            world.public,
            (world.inputs.samples("train", canaries), torch.from_numpy(world.noise(canaries))),
            world.recipe.lr,
            Candidate(world.model, self._references.trained),
            None,
            layout.names,
            self._clients,
            [labels[rows] for rows in layout.clients.values()],
            world.model,
            further_rounds,
            spare,
        )
        exam = self._with_quiz(exam) if world.secrets else exam
        exam.retrained = self._retrained(step, exam.held_out)
        return exam

    def _with_quiz(self, exam: Exam) -> Exam:
        """Nobody can know a fact that they never saw, so a language model is tested on what the clients still hold."""
        inputs, layout, testing = self._world.inputs, self._world.layout, self._split == "test"
        corpus, front, retained = inputs.corpus, inputs.backbone.preprocessing, layout.retained(exam.step)
        assert isinstance(front, Tokeniser)
        rows = np.concatenate(list(retained.values()))
        if len(half := np.flatnonzero(rows % 2 != testing)) == 0:
            raise InputError("The clients that stay hold too few answers to test on. Add more.")
        sources = [corpus.train.sources[layout.forgotten(exam.step)], corpus.train.sources[rows[half]]]
        sources += [each.sources if each and testing else [] for each in (corpus.test, corpus.general)]
        forgotten, kept, unseen, general = map(list, sources)
        quiz = Quiz(forgotten, kept, unseen, general, lambda answers: inputs.of_rows(list(map(front.row, answers))))
        return replace(exam, held_out=quiz.samples(kept), _held_out_clients=exam.retained.clients[half], quiz=quiz)

    def _part(self, holdings: list[Holdings]) -> Part:
        world, pairs = self._world, [pair for each in holdings for pair in each.items()]
        rows = np.concatenate([held for _, held in pairs])
        clients = np.repeat([client for client, _ in pairs], [len(held) for _, held in pairs])
        # The noise is left out, or forgotten samples would differ from held-out ones by more than membership.
        noisy = np.isin(rows, world.layout.canaries).any()
        data = world.inputs.samples("train", rows, world.marks[rows]) if noisy else world.training_data[rows]
        return Part(data, world.task.targets(world.inputs.corpus.train)[rows], world.marks[rows] != CLEAN, clients)

    def _retrained(self, step: int, held_out: Samples) -> Candidate | None:
        outcome = self._references.retrained[step - 1]
        if outcome.state is None:
            return None
        try:
            (candidate := self.candidate(outcome)).predictions(held_out)
        except Diverged:
            return None
        return candidate


def rates(exam: Exam, candidate: Candidate) -> dict[str, float | None]:
    """What every record of a task with classes has, and what methods are tuned on."""
    forgotten = exam.forgotten
    target_classes = exam.class_accuracies(candidate)[forgotten.true_labels]
    return {
        "test_acc": _mean(candidate.correct(exam.held_out)),
        "bsr": exam.success(candidate),
        "forget_acc": _mean(candidate.correct(forgotten.data)[~forgotten.poisoned]),
        "target_test_acc": _mean(target_classes[~np.isnan(target_classes)]),
    }


def token_rates(exam: Exam, candidate: Candidate) -> dict[str, float | None]:
    """What takes the place of the rates for a language model."""
    retained, forgotten = candidate.observe(exam.held_out), candidate.observe(exam.forgotten.data)
    return {"test_acc": _mean(retained["accuracy"]), "forget_acc": _mean(forgotten["accuracy"])}


def mean_losses(exam: Exam, candidate: Candidate) -> dict[str, float | None]:
    """What takes the place of the rates for a task without classes."""
    parts = {"test_loss": exam.held_out, "forget_loss": exam.forgotten.data, "retain_loss": exam.retained.data}
    losses = {column: candidate.losses(samples) for column, samples in parts.items()}
    if not all(np.isfinite(values).all() for values in losses.values()):
        raise Diverged("the loss is not finite")
    return {column: _mean(values) for column, values in losses.items()}


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None
