"""PUF, unlearning by negated pseudo-gradients (Mora et al., IEEE Transactions on Big Data).

The target trains for one ordinary round on the forgotten data, and the server subtracts `scale` (2) times that update.
The retained clients then train on. With `mode=regular` they also take part in the first round, and the server takes the
weighted mean of all updates with the target's scaled and negated. The authors then set `scale=20`. Ours: `rounds` is
fixed, where the authors train until they reach retraining's test accuracy.

It was compared with `9c89bd7` of alessiomora/puf_unlearning.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from pydantic import NonNegativeInt, PositiveFloat

from bench import Method, Provenance, Range, RoundOptimizer, Scenario, register

from ._budget import default_rounds, rounds_range

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context


@register("puf")
class Puf(Method):
    """The target trains as usual, and the server subtracts a multiple of its update; then rounds on the others."""

    needs = ("target", "retained")
    secure_aggregation = False
    provenance = Provenance("Mora et al., IEEE Transactions on Big Data", "code", "mora2025puf")

    rounds: NonNegativeInt
    mode: Literal["special", "regular"] = "special"  # in a regular round the retained clients train too
    scale: PositiveFloat = 2.0
    recovery: RoundOptimizer | None = None

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        return {"rounds": default_rounds(scenario, 2 / 3, spared=2)}

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        return {
            "scale": Range(0.1, 30.0, log=True),
            "rounds": rounds_range(scenario, low=0, spared=1),
            "recovery": RoundOptimizer.choices(scenario),
        }

    def unlearn(self, ctx: Context) -> Tensor:
        session = ctx.session()
        drawn = [client for _, clients in session.rounds(1) for client in clients]
        clients = ctx.targets + (drawn if self.mode == "regular" else [])
        updates = session.updates(ctx.weights, clients)
        sent = [-self.scale * row if client.forgotten else row for client, row in zip(clients, updates, strict=True)]
        return ctx.train(ctx.weights + ctx.mean(sent, clients), self.rounds, optimizer=self.recovery)
