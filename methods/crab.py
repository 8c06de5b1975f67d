"""Crab (Jiang et al., TIFS 2025).

The server stores only selected rounds and clients. It rolls back to a round before which the target had little
influence, and replays the stored rounds from there with calibrated updates. Parameters: `beta` (0.3), `rounds`, `fall`
(0.1), `round_share` (0.6), `client_share` (0.7).

Training is divided into windows of rounds, and a window closes when the training loss has fallen by the share `fall`.
From each window, the method keeps the rounds that changed the model most. From each of those, it keeps the clients
whose models are most like the next global one. The updates of the open window are not billed as storage.

The abstract confirms a rollback, but the authors' code has none and we found no source for its rule. We go to the last
kept round before which the targets changed the steps by less than `beta` of their length. Ours: the loss is taken on
256 samples of each client. Each replayed round starts from the last one's result, where their code starts from the
stored model. If more than `rounds` are left to replay, those that changed the model most are taken. Their code credits
each change to the round before it, and rescales the mean update for each tensor. Its result depends on the last stored
round alone, so the replay could not be compared.

Storage: about 0.6·T·(0.7·K + 1)·P. Only a part was compared: the rounds and clients that `e899781` of
shenjiyuan123/Adaptive_Recovery keeps.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from bench import Method, Provenance, Range, Recorder, Result, Scenario, register

from ._budget import rounds_range, rounds_to_spend

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Client, Context, Samples, Tape

WATCHED = 256  # the training loss is taken on this many samples of each client
Share = Annotated[float, Field(gt=0, le=1)]


def divergence(before: Mapping[str, Tensor], after: Mapping[str, Tensor]) -> float:
    """KL(before ‖ after), with each tensor's last axis read as logits."""
    pairs = ((before[name].double().log_softmax(-1), after[name].double().log_softmax(-1)) for name in before)
    return sum((old.exp() * (old - new)).sum().item() for old, new in pairs)


def likeness(local: Mapping[str, Tensor], shared: Mapping[str, Tensor]) -> float:
    """The cosine along the input axis, averaged within each matrix or kernel and then over them."""
    import torch

    cosines = [torch.cosine_similarity(local[name], own).mean() for name, own in shared.items() if own.ndim > 1]
    return sum(cosine.item() for cosine in cosines) / max(1, len(cosines))


@dataclass
class Round:
    index: int
    weights: Tensor
    updates: dict[Client, Tensor]
    divergence: float = 0.0


@dataclass
class Window:
    loss: float  # at its start
    rounds: list[Round] = field(default_factory=list)


class Selection(Recorder):
    """From each window of training, the rounds that changed the model most and their most typical clients."""

    fall: float
    round_share: float
    client_share: float

    def on_round(self, tape: Tape, index: int, clients: Sequence[Client], updates: Tensor) -> None:
        self._end_round(tape)
        loss, window = self._loss(tape), tape.notes.get("window")
        if window is None or loss < (1 - self.fall) * window.loss:
            self._close(tape)
            tape.notes["window"] = Window(loss)
        tape.notes["window"].rounds.append(Round(index, tape.weights, dict(zip(clients, updates, strict=True))))

    def on_end(self, tape: Tape) -> None:
        self._end_round(tape)
        self._close(tape)

    def expected_floats(self, scenario: Scenario, parameters: int) -> int:
        training = scenario.training
        in_a_round = training.clients_per_round or scenario.clients * training.participation
        return round(self.round_share * training.rounds * (1 + self.client_share * in_a_round) * parameters)

    def _loss(self, tape: Tape) -> float:
        def own_loss(data: Samples, weights: Tensor) -> float:
            return tape.model.loss(weights, data[:: -(-len(data) // WATCHED)][:WATCHED])

        losses = [loss for _, loss in tape.ask(own_loss, tape.weights)]
        return sum(share * loss for share, loss in zip(tape.shares(tape.clients), losses, strict=True))

    def _end_round(self, tape: Tape) -> None:
        """Judge the last round, now that `tape.weights` is its result."""
        if "window" not in tape.notes:
            return
        last, tensors = tape.notes["window"].rounds[-1], tape.model.tensors
        last.divergence = divergence(tensors(last.weights), tensors(tape.weights))
        alike = {c: likeness(tensors(last.weights + own), tensors(tape.weights)) for c, own in last.updates.items()}
        kept = sorted(alike, key=alike.__getitem__, reverse=True)[: _part(self.client_share, len(alike))]
        last.updates = {client: own.clone() for client, own in last.updates.items() if client in kept}

    def _close(self, tape: Tape) -> None:
        import torch

        rounds = tape.notes["window"].rounds if "window" in tape.notes else []
        for own in sorted(rounds, key=lambda own: -own.divergence)[: _part(self.round_share, len(rounds))]:
            tape.keep(f"weights/{own.index}", own.weights)
            tape.keep(f"divergence/{own.index}", torch.tensor(own.divergence, dtype=torch.float64))
            tape.keep(f"clients/{own.index}", torch.tensor([[client.id, client.size] for client in own.updates]))
            for client, update in own.updates.items():
                tape.keep(f"update/{own.index}/{client.id}", update)


def _part(share: float, count: int) -> int:
    return max(1, int(round(share * count, 9)))


@register("crab")
class Crab(Method):
    """Roll back to the last stored round that the target hardly moved, and replay the stored rounds after it."""

    needs = ("retained",)
    secure_aggregation = False
    provenance = Provenance("Jiang et al., TIFS 2025", "hand", "jiang2025crab")

    rounds: NonNegativeInt  # the most that are replayed
    beta: NonNegativeFloat = 0.3
    fall: Share = 0.1
    round_share: Share = 0.6
    client_share: Share = 0.7

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        return {"rounds": rounds_to_spend(scenario)}

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        return {"beta": Range(0.0, 0.9), "rounds": rounds_range(scenario)}

    def recorders(self, scenario: Scenario) -> Sequence[Recorder]:
        return [Selection(fall=self.fall, round_share=self.round_share, client_share=self.client_share)]

    def unlearn(self, ctx: Context) -> Result:
        stored, total = ctx.recording(self.recorders(ctx.scenario)[0]), ctx.scenario.training.rounds
        kept = [index for index in range(total) if f"weights/{index}" in stored]
        start = self._rollback(ctx, stored, kept)
        replayed = sorted(kept[start:], key=lambda index: -stored[f"divergence/{index}"].item())[: self.rounds]

        weights, session = stored[f"weights/{kept[start]}"] if start else ctx.initial, ctx.session(replay=True)
        anchor = weights
        for index, drawn in session.rounds(total):
            clients = [client for client in drawn if index in replayed and f"update/{index}/{client.id}" in stored]
            if clients:
                updates = session.updates(weights, clients)
                for client, update in zip(clients, updates, strict=True):
                    length = update.norm()
                    update.mul_(stored[f"update/{index}/{client.id}"].norm() / length if length > 0 else 0)
                anchor, weights = weights, session.step(weights, session.aggregate(updates, clients))
        return Result(weights, anchor, diagnostics={"start": kept[start] if start else 0, "stored": len(kept)})

    def _rollback(self, ctx: Context, stored: Mapping[str, Tensor], kept: list[int]) -> int:
        """The last place in `kept` before which the leavers changed the steps by less than β of their length."""
        from bench import Client

        innocent = {client.id for client in ctx.retained} - {client.id for client in ctx.targets}
        start, influence, length = 0, 0.0, 0.0
        for place, index in enumerate(kept[:-1], 1):
            updates = {Client(k, n): stored[f"update/{index}/{k}"] for k, n in stored[f"clients/{index}"].tolist()}
            others = [client for client in updates if client.id in innocent]
            step = ctx.mean(list(updates.values()), list(updates))
            without = ctx.mean([updates[client] for client in others], others) if others else step * 0
            influence, length = influence + (step - without).norm().item(), length + without.norm().item()
            if influence < self.beta * length:
                start = place
        return start
