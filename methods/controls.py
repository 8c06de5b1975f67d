"""The controls that every table carries."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import NonNegativeInt

from bench import Method, Result, Scenario, register

from ._budget import rounds_allowed

if TYPE_CHECKING:
    from bench import Context


@register("original")
class Original(Method):
    """No unlearning."""

    reference = True

    def unlearn(self, ctx: Context) -> Result:
        return Result(ctx.weights, buffers=ctx.model.buffers)


@register("reset")
class Reset(Method):
    """Back to w₀, which forgets perfectly for free."""

    reference = blind = True

    def unlearn(self, ctx: Context) -> Result:
        return Result(ctx.initial, anchor=ctx.initial, buffers=ctx.initial_buffers)


@register("retrain-reseeded")
class RetrainReseeded(Method):
    """Retraining with another batch order: the noise floor of every distance."""

    needs = ("retained",)
    reference = blind = True

    def unlearn(self, ctx: Context) -> Result:
        weights = ctx.train(ctx.initial, ctx.scenario.training.rounds, replay=True, reseed=True)
        return Result(weights, buffers=ctx.model.buffers)


@register("retrain-stopped")
class RetrainStopped(Method):
    """Retraining, stopped at the budget. It forgets perfectly and needs no preparation."""

    needs = ("retained",)
    reference = blind = True

    rounds: NonNegativeInt

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        return {"rounds": min(rounds_allowed(scenario), scenario.training.rounds)}

    def unlearn(self, ctx: Context) -> Result:
        weights = ctx.train(ctx.initial, self.rounds, replay=True)
        return Result(weights, buffers=ctx.model.buffers)
