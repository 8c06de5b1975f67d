"""The method that `benchmarks.ratios` submits. As a plugin it is the same code in every release."""

from typing import Any

from torch import Tensor

from bench import Context, Method, Range, Scenario, register


@register("shrink")
class Shrink(Method):
    """Shrink towards the initial weights, then train on the retained clients as long as the budget allows."""

    needs = ("retained",)

    keep: float = 0.5

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        return {"keep": Range(0.0, 1.0)}

    def unlearn(self, ctx: Context) -> Tensor:
        rounds = int(ctx.scenario.budget.rounds * ctx.scenario.training.rounds)
        return ctx.train(ctx.initial + self.keep * (ctx.weights - ctx.initial), rounds)
