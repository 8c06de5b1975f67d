"""The simplest use of training's history: take the target's part out of the weights, and train on.

The server subtracts the same sum as kd, and the retained clients train on. Parameter: `rounds` (the whole budget). The
method is ours. It is the simplest use of training's history, and so a baseline for the others that store one.

Storage: K·P.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from bench import Provenance, Recorder, Scenario, register

from ._budget import rounds_to_spend
from ._history import Contributions, why_not_in_part
from .continue_to_train import ContinueToTrain

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context


@register("subtract")
class Subtract(ContinueToTrain):
    """The server subtracts the target's summed updates; then rounds on the retained clients."""

    needs_mean = True
    secure_aggregation = False
    provenance = Provenance("This benchmark", "hand")

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        return {"rounds": rounds_to_spend(scenario)}

    def recorders(self, scenario: Scenario) -> Sequence[Recorder]:
        return [Contributions()]

    def unsupported(self, scenario: Scenario) -> str | None:
        return why_not_in_part(scenario)

    def unlearn(self, ctx: Context) -> Tensor:
        return ctx.train(ctx.weights - Contributions.of_targets(ctx), self.rounds, optimizer=self.recovery)
