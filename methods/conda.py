"""ConDa, contribution dampening (Chundawat et al., arXiv 2410.04144).

For each client and weight, the server adds up how far the client's local models lay from w₀. Where the ratio of the
target's sum to the others' mean is below `cutoff` (0.5), it multiplies the weight by `dampening` (0.5) times that
ratio, but by at most `bound` (0.5).

This follows the authors' code, which swaps two arguments, and so shrinks the weights that the target moved least. Their
text means those that it moved most. `moved=most` turns the ratio over, and adds up the updates' sizes in the place of
distances from w₀.

Storage: K·P. It was compared with `a4108eb` of respailab/ConDa-Federated-Unlearning.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from pydantic import PositiveFloat

from bench import Method, Provenance, Range, Recorder, Scenario, register

from ._history import why_not_in_part

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Client, Context, Tape


class Distances(Recorder):
    """For each client and weight, the sum over rounds of how far its local model lay from w₀, or from the server's."""

    from_initial: bool

    def on_round(self, tape: Tape, index: int, clients: Sequence[Client], updates: Tensor) -> None:
        moves = updates + (tape.weights - tape.initial) if self.from_initial else updates
        for client, move in zip(clients, moves, strict=True):
            tape.notes[client.id] = tape.notes.get(client.id, 0) + move.abs()

    def on_end(self, tape: Tape) -> None:
        for client in tape.clients:
            tape.keep(f"distance/{client.id}", tape.notes.get(client.id, tape.initial * 0))


@register("conda")
class ConDa(Method):
    """The server shrinks the weights that the target moved very differently from the others."""

    secure_aggregation = False
    provenance = Provenance("Chundawat et al. 2024", "code", "chundawat2024conda", {"moved": "least"})

    cutoff: PositiveFloat = 0.5
    dampening: PositiveFloat = 0.5
    bound: PositiveFloat = 0.5
    moved: Literal["least", "most"] = "least"  # by the target. The authors' code has the first, their text the second

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        return {"cutoff": Range(0.1, 1.2), "dampening": Range(0.1, 1.0), "moved": ["least", "most"]}

    def recorders(self, scenario: Scenario) -> Sequence[Recorder]:
        return [Distances(from_initial=self.moved == "least")]

    def unsupported(self, scenario: Scenario) -> str | None:
        return why_not_in_part(scenario)

    def unlearn(self, ctx: Context) -> Tensor:
        stored = ctx.recording(*self.recorders(ctx.scenario))
        targets, retained = (
            sum((stored[f"distance/{client.id}"] for client in clients), ctx.weights * 0) / len(clients)
            for clients in (ctx.targets, ctx.retained)
        )
        ratios = targets / retained if self.moved == "least" else retained / targets
        # Where the divisor is 0 the ratio is infinite or NaN, so the weight stays.
        return ctx.weights * (self.dampening * ratios).clamp(max=self.bound).where(ratios < self.cutoff, 1)
