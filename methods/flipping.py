"""Random relabelling: the target stays and teaches the opposite of what it taught.

The target gives the forgotten samples wrong labels, and all clients train on. Parameter: `rounds`. Ours: each label
becomes a uniformly drawn other one.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import NonNegativeInt

from bench import Method, Provenance, Scenario, register

from ._budget import default_rounds, rounds_range
from ._labels import flipped

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context


@register("flipping")
class Flipping(Method):
    """The target swaps each label for a random other one, and all clients train on."""

    needs = ("target", "retained")
    needs_classes = True
    secure_aggregation = True
    provenance = Provenance("A baseline of many papers", "hand")

    rounds: NonNegativeInt

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        return {"rounds": default_rounds(scenario, 0.2)}

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        # The target trains too, so a round costs more than one of retraining.
        return {"rounds": rounds_range(scenario, share=max(0.8, 1 - 1 / scenario.clients))}

    def unlearn(self, ctx: Context) -> Tensor:
        return ctx.train(ctx.weights, self.rounds, rejoin=partial(flipped, ctx))
