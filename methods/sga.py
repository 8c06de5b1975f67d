"""Stochastic gradient ascent (Wu et al., IEEE Network 2022).

The target runs gradient ascent: it takes steps that raise its loss on the forgotten data. ewsga adds a penalty on
moving important weights, judged by their Fisher information, which is the mean square of each weight's per-sample
gradients. Parameters: `lr`, `steps` (50, or fewer on a small budget), `threshold` (0.3), `clip` (1), and for ewsga
`lam` and `fisher` (`target`). The defaults of `lr` and `lam` depend on the regime.

The Fisher information is the target's, as in the paper. Our variant `fisher=retained` takes it from the others. Ours:
gradients are clipped, and ascent stops once accuracy on up to 256 forgotten samples is below the threshold. The penalty
pulls towards the trained weights. It is applied implicitly, by shrinking the distance to them after each step, because
an explicit gradient step explodes.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, PositiveFloat, PositiveInt

from bench import Method, Provenance, Range, Scenario, register

from ._ascent import affordable_steps, clipped, epochs_of, watched_part
from ._targets import on_targets

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context, Samples

STEPS = 50


@register("sga")
class Sga(Method):
    """The target climbs its own loss until its accuracy falls below a threshold."""

    needs = ("target",)
    secure_aggregation = False
    provenance = Provenance("Wu et al., IEEE Network 2022", "hand", "wu2022rights")

    lr: PositiveFloat = 0.03
    steps: PositiveInt
    threshold: Annotated[float, Field(ge=0, le=1)] = 0.3
    clip: PositiveFloat = 1.0

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        return {"steps": min(STEPS, affordable_steps(scenario, 1))} | (
            {"lr": 0.3} if scenario.regime == "probe" else {}
        )

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        steps = Range(min(5, cls.defaults(scenario)["steps"]), 100, log=True)
        return {"lr": Range(1e-4, 3.0, log=True), "steps": steps, "threshold": Range(0.0, 0.9)}

    def unlearn(self, ctx: Context) -> Tensor:
        return on_targets(ctx, lambda data, start: self.ascend(ctx, data, start), ctx.weights)

    def ascend(
        self, ctx: Context, data: Samples, weights: Tensor, pull_back: Callable[[Tensor], Tensor] = lambda w: w
    ) -> Tensor:
        watched = watched_part(ctx, data)
        for batch in islice(epochs_of(ctx, data, self.steps), self.steps):
            weights = pull_back(weights + self.lr * clipped(ctx.model.gradient(weights, batch), self.clip))
            if ctx.model.accuracy(weights, watched) < self.threshold:
                break
        return weights
