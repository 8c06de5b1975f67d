"""Catastrophic forgetting: keep training without the forgotten data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import NonNegativeInt

from bench import Method, Provenance, RoundOptimizer, Scenario, register

from ._budget import default_rounds, rounds_range

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context


@register("continue-to-train")
class ContinueToTrain(Method):
    """More rounds on the retained clients."""

    needs = ("retained",)
    secure_aggregation = True
    provenance = Provenance("A baseline of most papers", "hand")

    rounds: NonNegativeInt
    recovery: RoundOptimizer | None = None

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        return {"rounds": default_rounds(scenario, 2 / 3)}

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        return {"rounds": rounds_range(scenario), "recovery": RoundOptimizer.choices(scenario)}

    def unlearn(self, ctx: Context) -> Tensor:
        return ctx.train(ctx.weights, self.rounds, optimizer=self.recovery)
