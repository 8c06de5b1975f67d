"""Fast-FedUL (Huynh et al., arXiv 2405.18040).

In each round the server stores the longest of the weighted updates. After a request it adds up the target's stored
updates, fading the sum in each round by `alpha` times the retained clients' weight, and subtracts that sum. Parameters:
`alpha` (0.07), and `share` (0.5), which is the part of each round's updates that is stored.

This follows the authors' code, which keeps 5 updates of 10. A summary of the paper says that it draws them at random
and reweights them. Ours: a client is weighted within its round, and the sum also fades after the target's last round.
It ignores server momentum.

Storage: K·P·T·`share`. It was compared with `8e8532e` of thanhtrunghuynh93/fastFedUL.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from bench import Method, Provenance, Range, Recorder, Scenario, register

from ._history import Updates, why_not_in_part

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Client, Context, Tape


class LongestUpdates(Recorder):
    """The longest of each round's weighted updates, and every client's weight in that round."""

    share: float

    def on_round(self, tape: Tape, index: int, clients: Sequence[Client], updates: Tensor) -> None:
        shares = updates.new_tensor(tape.shares(clients))
        longest = (shares * updates.norm(dim=1)).argsort(descending=True, stable=True)
        for row in longest[: math.ceil(round(self.share * len(clients), 9))].tolist():
            tape.keep(f"update/{index}/{clients[row].id}", shares[row] * updates[row])
        by_client = shares.new_zeros(1 + max(client.id for client in tape.clients))
        by_client[[client.id for client in clients]] = shares
        tape.keep(f"shares/{index}", by_client)

    def expected_floats(self, scenario: Scenario, parameters: int) -> int:
        return round(self.share * Updates().expected_floats(scenario, parameters))


@register("fast-fedul")
class FastFedUl(Method):
    """The server subtracts the target's stored updates, each faded by what the others have done since."""

    needs_mean = True
    secure_aggregation = False
    provenance = Provenance("Huynh et al. 2024", "code", "huynh2024fast")

    alpha: Annotated[float, Field(ge=0, le=1)] = 0.07
    share: Annotated[float, Field(gt=0, le=1)] = 0.5

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        return {"alpha": Range(0.001, 1.0, log=True), "share": [0.5, 1.0]}

    def recorders(self, scenario: Scenario) -> Sequence[Recorder]:
        return [LongestUpdates(share=self.share)]

    def unsupported(self, scenario: Scenario) -> str | None:
        return why_not_in_part(scenario)

    def unlearn(self, ctx: Context) -> Tensor:
        stored, influence = ctx.recording(LongestUpdates(share=self.share)), ctx.weights * 0
        retained = [client.id for client in ctx.retained]
        for index in range(ctx.scenario.training.rounds):
            if f"shares/{index}" in stored:
                influence *= 1 - self.alpha * stored[f"shares/{index}"][retained].sum()
                influence += sum(stored.get(f"update/{index}/{target.id}", 0) for target in ctx.targets)
        return ctx.weights - influence
