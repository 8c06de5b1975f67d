"""Gradient ascent with elastic weight consolidation (Wu et al., IEEE Network 2022).

`sga` describes both methods.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from pydantic import NonNegativeFloat, PositiveFloat

from bench import Provenance, Range, Scenario, register

from ._ascent import affordable_steps
from ._targets import on_targets
from .sga import STEPS, Sga

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context, Samples


@register("ewsga")
class Ewsga(Sga):
    """Gradient ascent, held back in the weights that the Fisher information marks as important."""

    secure_aggregation = False
    provenance = Provenance("Wu et al., IEEE Network 2022", "hand", "wu2022rights", {"fisher": "target"})

    lr: PositiveFloat = 3.0
    lam: NonNegativeFloat = 1e4
    fisher: Literal["retained", "target"] = "target"

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        steps = {"steps": min(STEPS, affordable_steps(scenario, 0.75))}  # the rest is for the Fisher information
        if scenario.regime == "probe":
            return steps | {"lr": 0.3, "lam": 1e2}
        return steps | ({} if scenario.quadratic else {"lr": 0.3, "lam": 1e3})

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        own = {"lr": Range(1e-2, 10.0, log=True), "fisher": ["retained", "target"]}
        return {"lam": Range(1.0, 1e6, log=True), **super().search_space(scenario), **own}

    def parties(self, scenario: Scenario) -> tuple[str, ...]:
        return ("target", "retained") if self.fisher == "retained" else ("target",)

    def unlearn(self, ctx: Context) -> Tensor:
        def fisher_of(data: Samples, trained: Tensor) -> Tensor:
            return ctx.model.fisher(trained, data)

        def ascend(data: Samples, trained: Tensor, fisher: Tensor) -> Tensor:
            # The penalty is taken implicitly. An explicit step explodes once lr·λ·max F passes 2.
            shrink = 1 / (1 + self.lr * self.lam * fisher)
            return self.ascend(ctx, data, trained, pull_back=lambda w: trained + shrink * (w - trained))

        if self.fisher == "target":
            return on_targets(ctx, lambda data, w: ascend(data, w, fisher_of(data, w)), ctx.weights)
        fisher = ctx.mean(ctx.ask(ctx.retained, fisher_of, ctx.weights), ctx.retained)
        return on_targets(ctx, ascend, ctx.weights, fisher)
