"""Shrink and perturb (Ash and Adams, NeurIPS 2020).

The server keeps the share `shrink` (0.4) of each weight and adds `perturb` (0.1) times a new random model, and the
retained clients train on for `rounds` (the whole budget). The source is about training on from an earlier model, and
not about unlearning.

It was compared with `896176b` of JordanAsh/warm_start, whose training is central.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, NonNegativeFloat

from bench import Provenance, Range, Scenario, register

from ._budget import rounds_to_spend
from .continue_to_train import ContinueToTrain

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context


@register("shrink-perturb")
class ShrinkPerturb(ContinueToTrain):
    """The server shrinks the weights and adds a little of a fresh random model; then rounds on the retained clients."""

    regimes = ("full", "probe")
    secure_aggregation = True
    provenance = Provenance("Ash and Adams, NeurIPS 2020", "code", "ash2020warm")

    shrink: Annotated[float, Field(ge=0, le=1)] = 0.4
    perturb: NonNegativeFloat = 0.1

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        return {"rounds": rounds_to_spend(scenario)}

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        return {"shrink": Range(0.05, 0.9), "perturb": Range(0.01, 1.0, log=True)} | super().search_space(scenario)

    def unlearn(self, ctx: Context) -> Tensor:
        weights = self.shrink * ctx.weights + self.perturb * ctx.model.random_weights()
        return ctx.train(weights, self.rounds, optimizer=self.recovery)
