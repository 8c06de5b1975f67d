"""FedRecover (Cao et al., S&P 2023). It works on updates Δ; the paper's pseudo-gradients are −Δ.

The server replays training from w₀, and estimates most updates from the stored ones by L-BFGS, which approximates the
Hessian from pairs of a change in weights and a change in gradient. Clients really train in the first `warmup` (20)
rounds, once in every `period` (10), and in the `final` (5) rounds. On a small budget, the defaults of `warmup` and
`final` shrink, and that of `period` grows.

If any coordinate of an estimate exceeds that client's largest stored one, the client trains instead, which adds no
L-BFGS pair. The budget charges such a round only for the clients that train in it.

Server momentum, which the paper does not use, amplifies the errors of the estimates. On fashion-mini in `full` at β =
0.5 (seed 1000, validation split), the method ends 9.0 points below `retrain` with momentum 0.9, and 0.5 below without.
In `probe` the last layer's bias has far more curvature than two pairs estimate, and a run can end up predicting one
class. A high backdoor success rate is then not the backdoor.

Storage: (K + 1)·P·T.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pydantic import NonNegativeInt, PositiveInt

from bench import Method, Provenance, Range, Recorder, Result, Scenario, register

from ._budget import rounds_allowed, rounds_to_spend
from ._history import GlobalModels, Updates

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context

PAIRS = 2


class Curvature:
    """The compact L-BFGS matrix B of the last pairs (s, y), with B·s = y for the newest."""

    def __init__(self) -> None:
        self.pairs: deque[tuple[Tensor, Tensor]] = deque(maxlen=PAIRS)

    def add(self, step: Tensor, change: Tensor) -> None:
        import torch

        if not step.any():  # the replay starts where training did, so the first pair is zero
            return
        self.pairs.append((step, change))
        steps, changes = (torch.stack(column).double() for column in zip(*self.pairs, strict=True))
        cross, gram = steps @ changes.T, steps @ steps.T
        self.scale = (cross[-1, -1] / gram[-1, -1]).item()
        lower = cross.tril(-1)
        middle = torch.cat([torch.cat([self.scale * gram, lower], 1), torch.cat([lower.T, -cross.diag().diag()], 1)])
        self.inverse = torch.linalg.inv_ex(middle).inverse
        self.basis = torch.cat([self.scale * steps, changes]).to(step)

    def __matmul__(self, vector: Tensor) -> Tensor:
        return self.scale * vector - (self.inverse @ (self.basis @ vector).double()).to(vector) @ self.basis


@register("fedrecover")
class FedRecover(Method):
    """Replay every round from w₀, with most client updates estimated by the server from the stored ones."""

    needs = ("retained",)
    secure_aggregation = False
    provenance = Provenance("Cao et al., S&P 2023", "hand", "cao2023fedrecover")

    warmup: NonNegativeInt
    period: PositiveInt
    final: NonNegativeInt

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        allowed = rounds_to_spend(scenario)
        warmup, final = min(20, max(2, allowed // 3)), min(5, max(1, allowed // 10))
        corrections = max(1, (allowed - warmup - final) // 2)  # the other half is for estimates that must be replaced
        period = max(10, math.ceil((scenario.training.rounds - warmup - final) / corrections))
        return {"warmup": warmup, "period": period, "final": final}

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        allowed = rounds_allowed(scenario)
        return {
            "period": Range(2, max(100, cls.defaults(scenario)["period"]), log=True),
            "warmup": Range(2, max(2, allowed // 2)),
            "final": Range(0, max(1, 2 * allowed // 3)),
        }

    def recorders(self, scenario: Scenario) -> Sequence[Recorder]:
        return [Updates(), GlobalModels()]

    def unlearn(self, ctx: Context) -> Result:
        import torch

        stored, models = ctx.recording(Updates()), ctx.recording(GlobalModels())
        total, shrunk = ctx.scenario.training.rounds, {target.id for target in ctx.targets}
        largest: dict[int, float] = defaultdict(float)
        for name, update in stored.items():
            number = int(name.rpartition("/")[2])
            largest[number] = max(largest[number], update.abs().max().item())
        curvature: dict[int, Curvature] = defaultdict(Curvature)
        weights, session, replaced = ctx.initial, ctx.session(replay=True), 0
        for index, clients in session.rounds(total):
            exact = index < self.warmup or index >= total - self.final or (index + 1 - self.warmup) % self.period == 0
            drift = weights - models[f"weights/{index}"]
            old = {client: stored[key] for client in clients if (key := f"update/{index}/{client.id}") in stored}
            updates = {}
            for client in clients:
                # A client that forgets part of its data has a history made with that part, so it always trains.
                # So does one that is drawn in the target's place, and has no update stored.
                if not exact and client in old and client.id not in shrunk and curvature[client.id].pairs:
                    estimate = old[client] - curvature[client.id] @ drift
                    if estimate.abs().max() <= largest[client.id]:  # false for NaN too
                        updates[client] = estimate
                    else:
                        replaced += 1
            if training := [client for client in clients if client not in updates]:
                for client, update in zip(training, session.updates(weights, training), strict=True):
                    updates[client] = update
                    if client in old and (exact or not curvature[client.id].pairs):
                        curvature[client.id].add(drift, old[client] - update)
            weights = session.step(weights, session.aggregate(torch.stack([updates[c] for c in clients]), clients))
        return Result(weights, diagnostics={"replaced_estimates": replaced})
