"""SIFU, sequential informed federated unlearning (Fraboni et al., AISTATS 2024).

The server goes back to a checkpoint that hardly depends on the target and adds noise, and the retained clients train
on. Parameters: `epsilon` (10), `sigma` (0.05), `delta` (1/K), `rounds`.

A client's sensitivity adds up how far each round's mean would have moved without it. Its checkpoint is the latest model
at which that sum is at most εσ/√(2 ln(1.25/δ)). A ridge shrinks the sum in each round, by the mean factor of that
round's clients. Ours: the number of rounds is fixed, where the authors train to an accuracy. With several targets we
take the earliest checkpoint, and their code takes that of the most sensitive target. Their bound assumes a convex loss
and plain FedAvg, so we claim no guarantee.

Storage: up to K·P. It was compared with `9a5529b` of Accenture/Labs-Federated-Learning.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveFloat

from bench import Method, Provenance, Recorder, Result, RoundOptimizer, Scenario, register

from ._budget import rounds_range, rounds_to_spend

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Client, Context, Session, Tape


@dataclass
class Stretch:
    """The rounds between two requests, with each client's sensitivity Ψ and its checkpoint.

    A checkpoint is the latest global model at which the client's Ψ was within the threshold.
    """

    sensitivities: dict[int, float] = field(default_factory=dict)
    places: dict[int, int] = field(default_factory=dict)  # how many rounds each checkpoint has behind it
    checkpoints: dict[int, Tensor] = field(default_factory=dict)
    length: int = -1  # how many of its rounds the current weights descend from

    def reach(self, weights: Tensor, clients: Sequence[Client], threshold: float) -> None:
        self.length += 1
        for client in clients:
            if self.sensitivities.setdefault(client.id, 0.0) <= threshold:
                self.places[client.id], self.checkpoints[client.id] = self.length, weights

    def add(self, run: Tape | Session, ridge: float, index: int, clients: Sequence[Client], updates: Tensor) -> None:
        shares = run.shares(clients)
        if ridge:
            left = [math.prod(1 - size * ridge for size in run.step_sizes(index, client)) for client in clients]
            rho = sum(share * own for share, own in zip(shares, left, strict=True))
            self.sensitivities = {number: rho * psi for number, psi in self.sensitivities.items()}
        mean = updates.new_tensor(shares) @ updates
        for client, share, distance in zip(clients, shares, (updates - mean).norm(dim=1).tolist(), strict=True):
            # Without a round's only client there is no step at all.
            self.sensitivities[client.id] += share / (1 - share) * distance if share < 1 else mean.norm().item()


class Checkpoints(Recorder):
    """Each client's checkpoint in the original training."""

    threshold: float

    def on_round(self, tape: Tape, index: int, clients: Sequence[Client], updates: Tensor) -> None:
        stretch = tape.notes.setdefault("stretch", Stretch())
        stretch.reach(tape.weights, tape.clients, self.threshold)
        stretch.add(tape, tape.training.mu + tape.training.l2, index, clients, updates)

    def on_end(self, tape: Tape) -> None:
        import torch

        stretch = tape.notes.setdefault("stretch", Stretch())
        stretch.reach(tape.weights, tape.clients, self.threshold)
        tape.keep("length", torch.tensor(stretch.length))
        tape.keep("places", torch.tensor(list(stretch.places.items())))
        for place, number in {place: number for number, place in stretch.places.items()}.items():
            tape.keep(f"weights/{place}", stretch.checkpoints[number])


@register("sifu")
class Sifu(Method):
    """Roll back to the last model that hardly depends on the target, add noise, and train on."""

    needs = ("retained",)
    needs_mean = True
    secure_aggregation = False
    provenance = Provenance("Fraboni et al., AISTATS 2024", "code", "fraboni2024sifu")

    rounds: NonNegativeInt
    epsilon: PositiveFloat = 10.0
    sigma: PositiveFloat = 0.05
    delta: Annotated[float, Field(gt=0, le=1)]
    recovery: RoundOptimizer | None = None

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        return {"rounds": rounds_to_spend(scenario), "delta": 1 / scenario.clients}

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        # Each threshold needs a recording of its own, so the products of these choices coincide.
        return {
            "epsilon": [1.0, 10.0, 100.0, 1000.0],
            "sigma": [0.0005, 0.005, 0.05],
            "rounds": rounds_range(scenario),
            "recovery": RoundOptimizer.choices(scenario),
        }

    @property
    def threshold(self) -> float:
        """Ψ*: the sensitivity that Gaussian noise of deviation σ hides at (ε, δ)."""
        return float(f"{self.epsilon * self.sigma / math.sqrt(2 * math.log(1.25 / self.delta)):.12g}")

    def recorders(self, scenario: Scenario) -> Sequence[Recorder]:
        return [Checkpoints(threshold=self.threshold)]

    def unlearn(self, ctx: Context) -> Result:
        stored, training = ctx.recording(Checkpoints(threshold=self.threshold)), ctx.scenario.training
        stretches = ctx.state or [Stretch(places=dict(stored["places"].tolist()), length=int(stored["length"]))]

        weights = ctx.weights
        for number, stretch in enumerate(stretches):
            places = {stretch.places[target.id]: target.id for target in ctx.targets}
            if (place := min(places)) < stretch.length:
                weights = stretch.checkpoints[places[place]] if number else stored[f"weights/{place}"]
                stretch.length, stretches = place, stretches[: number + 1]
                break
        diagnostics = {"threshold": self.threshold, "rounds_kept": sum(stretch.length for stretch in stretches)}
        weights = weights + weights.new_tensor(ctx.rng.normal(0, self.sigma, len(weights)))

        stretch, session = Stretch(), ctx.session(optimizer=self.recovery)
        ridge = (
            0 if self.recovery else training.mu + training.l2
        )  # only the federation's own steps are known to contract
        stretch.reach(weights, ctx.retained, self.threshold)
        for index, clients in session.rounds(self.rounds):
            updates = session.updates(weights, clients)
            stretch.add(session, ridge, index, clients, updates)
            weights = session.step(weights, session.aggregate(updates, clients))
            stretch.reach(weights, ctx.retained, self.threshold)
        return Result(weights, state=[*stretches, stretch], diagnostics=diagnostics)
