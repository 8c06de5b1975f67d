"""Projected gradient ascent (Halimi et al. 2022).

The target runs gradient ascent from the mean of the others' last local models, and must stay within a radius of that
mean. The retained clients then train to recover accuracy. Parameters: `lr` (0.01), `momentum` (0.9), `clip` (5),
`radius_share` (1/3), `radius_of` (`square`), `stop_distance` (2.2), `threshold` (none), `epochs` (5, or fewer on a
small budget), `rounds`, `work` (1).

As in the authors' notebook, the squared radius is a third of the mean squared distance to 10 random models. Ascent
stops once the squared distance to the target's last local model passes `stop_distance`, which they set for their
network. `work` is the share of the local steps in recovery. Our variants: `radius_of=distance` takes a third of the
distance itself, and a `threshold` stops ascent as sga's does, unless `stop_distance` is given too. Ours: several
targets measure from the mean of their last models. Under the training algorithm FedDC, the last models are those that
clients send: their local weights plus their accumulated drift.

Storage: K·P. It was compared with its notebook's figures, and `6f51bbc` of IBM/federated-unlearning.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from bench import Method, Provenance, Range, Recorder, Result, RoundOptimizer, Scenario, register

from ._ascent import WATCHED, clipped, epochs_of, watched_part
from ._budget import default_rounds, retained_in_a_round, rounds_range, rounds_to_spend, target_count
from ._targets import on_targets

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Client, Context, Samples, Tape

RANDOM_MODELS, STOP_DISTANCE = 10, 2.2


class LastModels(Recorder):
    """Each client's local model from the last round it took part in."""

    def on_round(self, tape: Tape, index: int, clients: Sequence[Client], updates: Tensor) -> None:
        tape.notes.update({client.id: tape.weights + update for client, update in zip(clients, updates, strict=True)})

    def on_end(self, tape: Tape) -> None:
        for number, weights in tape.notes.items():
            tape.keep(f"model/{number}", weights)

    def refresh(self, tape: Tape) -> None:
        for client, update in tape.local_updates():
            tape.keep(f"model/{client.id}", tape.weights + update)


@register("pga")
class Pga(Method):
    """The target climbs its loss inside a ball around the other clients' models; then rounds on those clients."""

    needs = ("target", "retained")
    secure_aggregation = False
    provenance = Provenance(
        "Halimi et al. 2022", "figure", "halimi2022erase", {"radius_of": "square", "threshold": None}
    )

    rounds: NonNegativeInt
    lr: PositiveFloat = 0.01
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    clip: PositiveFloat = 5.0
    radius_share: PositiveFloat = 1 / 3
    radius_of: Literal["distance", "square"] = "square"
    epochs: PositiveInt
    stop_distance: PositiveFloat | None = None  # squared, from the target's last local model
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None  # ours: a stop at this accuracy in its place
    work: Annotated[float, Field(gt=0, le=1)] = 1.0  # the share of the usual local steps in recovery
    recovery: RoundOptimizer | None = None

    @model_validator(mode="before")
    @classmethod
    def _has_one_stop(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("stop_distance") is None and values.get("threshold") is not None:
            return values
        return (
            values
            | {"threshold": None}
            | ({} if values.get("stop_distance") is not None else {"stop_distance": STOP_DISTANCE})
        )

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        targets, price = target_count(scenario), 1 + WATCHED / scenario.training.batch_size / 3
        # Half of the budget is for ascent. An epoch of it, with the stopping rule, is priced as a client's round.
        epochs = int(rounds_to_spend(scenario) / 2 * retained_in_a_round(scenario) / price / targets)
        return {"rounds": default_rounds(scenario, 0.4, spared=1), "epochs": min(5, max(1, epochs))}

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        rounds = rounds_range(scenario, low=0, spared=1)
        return {
            "lr": Range(1e-4, 0.3, log=True),
            "threshold": [None, 0.1, 0.3, 0.6],
            "rounds": rounds,
            "recovery": RoundOptimizer.choices(scenario),
        }

    def recorders(self, scenario: Scenario) -> Sequence[Recorder]:
        return [LastModels()]

    def unsupported(self, scenario: Scenario) -> str | None:
        if scenario.request.kind == "class":
            return "its reference is the mean model of the clients without forgotten data, and a class spans them all"
        return None

    def unlearn(self, ctx: Context) -> Result:
        stored, leaving = ctx.recording(LastModels()), {target.id for target in ctx.targets}
        others = [client for client in ctx.retained if client.id not in leaving and f"model/{client.id}" in stored]
        if not others:
            raise ValueError("no other client took part in training, so there is no reference model")
        reference = ctx.mean([stored[f"model/{client.id}"] for client in others], others)
        distances = [(ctx.model.random_weights() - reference).norm().item() for _ in range(RANDOM_MODELS)]
        radius = self.radius_share * sum(distances) / RANDOM_MODELS
        if self.radius_of == "square":
            radius = math.sqrt(self.radius_share * sum(distance**2 for distance in distances) / RANDOM_MODELS)

        def ascend(data: Samples, reference: Tensor, last: Tensor | None = None) -> Tensor:
            watched, weights, velocity = watched_part(ctx, data), reference, reference * 0
            for batch in epochs_of(ctx, data, self.epochs):
                velocity = self.momentum * velocity + clipped(ctx.model.gradient(weights, batch), self.clip)
                weights = reference + clipped(weights + self.lr * velocity - reference, radius)
                if last is None:
                    if ctx.model.accuracy(weights, watched) < (self.threshold or 0):
                        break
                elif (weights - last).norm() ** 2 > self.stop_distance:
                    break
            return weights

        # A target that never took part has no model of its own but w₀.
        lasts = [stored.get(f"model/{target.id}", ctx.initial) for target in ctx.targets]
        weights = on_targets(ctx, ascend, reference, *([ctx.mean(lasts, ctx.targets)] if self.stop_distance else []))
        diagnostics = {"radius": radius, "distance": (weights - reference).norm().item()}
        session = ctx.session(optimizer=self.recovery)
        for _, clients in session.rounds(self.rounds):
            weights = session.step(weights, session.aggregate(session.updates(weights, clients, self.work), clients))
        return Result(weights, diagnostics=diagnostics)
