"""FedOSD, orthogonal steepest descent (AAAI 2025).

In the unlearning rounds, the target lowers the probability of its labels, in a direction orthogonal to every retained
client's gradient. In the recovery rounds, the others train without moving back towards the trained weights. Parameters:
`unlearning_rounds`, `recovery_rounds`, `lr_scale` (1; 0.1 in `probe`), `unlearning_lr`, `recovery_lr`, `server`
(`plain`).

As in the authors' code, means are unweighted and there is no server momentum. Our variant `server=scenario` has the
scenario's weights, and its momentum in recovery. Ours: `lr_scale` multiplies the server's step in the unlearning
rounds, and by default both phases use the training step size. The authors train at 0.05, and run 100 rounds of each
phase with `unlearning_lr=0.0004` and `recovery_lr=1e-6`. By a slip, their first recovery round still has the unlearning
step size. Ours does so only in the comparison with their code.

It was compared with `41cc106` of zibinpan/FedOSD.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from pydantic import NonNegativeInt, PositiveFloat

from bench import Method, Provenance, Range, RoundOptimizer, Scenario, register

from ._budget import default_rounds, rounds_range

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Client, Context


def unlearning_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """−log(1 − p_y/2). Unlike ascent on the cross-entropy, it is bounded."""
    return -(-logits.softmax(1).gather(1, labels[:, None])[:, 0] / 2).log1p()


def orthogonal(vectors: Tensor, rows: Tensor) -> Tensor:
    """Each of `vectors` without its component in the span of `rows`, and with its norm back."""
    original, basis = vectors.double(), rows.double()
    rest = original - original @ basis.T @ (basis @ basis.T).pinverse(1e-12) @ basis
    before, after = original.norm(dim=1, keepdim=True), rest.norm(dim=1, keepdim=True)
    # What is left of a vector inside the span is rounding error, which must not be scaled up.
    return (rest * (before / after).where(after > 1e-6 * before, 0)).to(vectors)


def decayed(lr: float | None, scenario: Scenario, index: int) -> float | None:
    return lr and lr * scenario.training.lr_decay ** (index - scenario.training.rounds)


@register("fedosd")
class FedOsd(Method):
    """Descend the target's unlearning loss orthogonally to every retained gradient; recover without going back."""

    needs = ("target", "retained")
    needs_classes = True
    secure_aggregation = False
    provenance = Provenance("Pan et al., AAAI 2025", "code", "pan2025fedosd", {"server": "plain"})

    unlearning_rounds: NonNegativeInt
    recovery_rounds: NonNegativeInt
    lr_scale: PositiveFloat = 1.0  # the server's η in the unlearning rounds, as a multiple of the clients'
    # The authors give each phase a step size of its own. Without them, both have the clients' usual one.
    unlearning_lr: PositiveFloat | None = None
    recovery_lr: PositiveFloat | None = None
    server: Literal["scenario", "plain"] = "plain"  # the authors take unweighted means, with no server momentum
    recovery: RoundOptimizer | None = None

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        unlearning = default_rounds(scenario, 0.25)  # the targets train too, so each costs up to two rounds
        rounds = {"unlearning_rounds": unlearning, "recovery_rounds": default_rounds(scenario, 0.25, 2 * unlearning)}
        return rounds | {"lr_scale": 0.1 if scenario.regime == "probe" else 1.0}

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        return {
            "lr_scale": Range(0.02, 10.0, log=True),
            "unlearning_rounds": rounds_range(scenario, share=0.4),
            "recovery_rounds": rounds_range(scenario, low=0, share=0.9),
            "server": ["plain", "scenario"],
            "recovery": RoundOptimizer.choices(scenario),
        }

    def unlearn(self, ctx: Context) -> Tensor:
        def weighed(clients: Sequence[Client]) -> Sequence[Client]:
            return [replace(client, size=1) for client in clients] if self.server == "plain" else clients

        # An update is −η·g, so projecting updates is projecting gradients, and w − η·d is w + the projected update.
        weights, session = ctx.weights, ctx.session()
        for index, clients in session.rounds(self.unlearning_rounds):
            lr = decayed(self.unlearning_lr, ctx.scenario, index)
            wish = ctx.mean(session.updates(weights, ctx.targets, loss=unlearning_loss, lr=lr), weighed(ctx.targets))
            weights = weights + self.lr_scale * orthogonal(wish[None], session.updates(weights, clients, lr=lr))[0]
        session = ctx.session(optimizer=self.recovery) if self.recovery else session
        for index, clients in session.rounds(self.recovery_rounds):
            lr = None if self.recovery else decayed(self.recovery_lr, ctx.scenario, index)
            updates = orthogonal(session.updates(weights, clients, lr=lr), (weights - ctx.weights)[None])
            update = session.aggregate(updates, weighed(clients))
            weights = weights + update if self.server == "plain" else session.step(weights, update)
        return weights
