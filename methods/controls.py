"""The three controls that every table carries."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bench import Method, Result, register

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context


@register("original")
class Original(Method):
    """No unlearning."""

    reference = True

    def unlearn(self, ctx: Context) -> Tensor:
        return ctx.weights


@register("reset")
class Reset(Method):
    """Back to w₀, which forgets perfectly for free."""

    reference = True

    def unlearn(self, ctx: Context) -> Result:
        return Result(ctx.initial, anchor=ctx.initial)


@register("retrain-reseeded")
class RetrainReseeded(Method):
    """Retraining with another batch order: the noise floor of every distance."""

    needs = ("retained",)
    reference = True

    def unlearn(self, ctx: Context) -> Tensor:
        return ctx.train(ctx.initial, ctx.scenario.training.rounds, replay=True, reseed=True)
