"""FedEraser (Liu et al., IWQoS 2021).

The retained clients replay every `interval`-th round from w₀, with the share `work` of their local steps. Each new
update is calibrated: it gets the length of that client's stored update from the same round. Parameters: `interval`,
`work` (0.5), `norms` (`tensor`), `history` (`updates` or `norms`).

The default `interval` is the paper's 2, or else the shortest that fits the budget. `work` is rounded up to whole local
steps, so half of five is three. Calibrated steps go through the server's optimiser. A client that
`training.clients_per_round` draws in the target's place has no stored update, and sits the round out. Each tensor is
calibrated by itself, as in the released code. Ours: `norms=global` takes one length for all weights, and
`history=norms` gives the same weights and stores little more than the first round.

The released code, in the copy that we read, departs from the paper, which we follow. It averages the clients before
calibrating. It also measures the stored length from the global model after that round, not before it, which leaves only
the difference that the target made. To run that version, set `variant=code` and `interval=1`. With a longer interval,
it starts from models that the target has trained.

Storage: K·P·T/`interval`. It was compared with `43244e3` of Zoybzo/FedEraser-Code, a copy of the released code: the
default with its functions called in the paper's loop, and `variant=code` with all of it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, PositiveInt

from bench import Method, Provenance, Range, Recorder, Scenario, register

from ._budget import rounds_to_spend
from ._history import Updates

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Client, Context, Tape


def lengths(parts: Iterable[Tensor]) -> Tensor:
    import torch

    return torch.stack([part.norm() for part in parts])


def rescale(parts: Sequence[Tensor], wanted: Tensor) -> None:
    for part, new, old in zip(parts, wanted, lengths(parts), strict=True):
        part.mul_(new / old if old > 0 else 0)


class UpdateNorms(Recorder):
    """The first round's updates, and of later rounds only what calibration reads: their norms."""

    every: int
    per_tensor: bool

    def on_round(self, tape: Tape, index: int, clients: Sequence[Client], updates: Tensor) -> None:
        for client, update in zip(clients, updates, strict=True):
            if index == 0:
                tape.keep(f"update/0/{client.id}", update)
            elif index % self.every == 0:
                parts = tape.model.tensors(update).values() if self.per_tensor else [update]
                tape.keep(f"norms/{index}/{client.id}", lengths(parts))


class LocalModels(Recorder):
    """Every client's model in the last round of each `every`."""

    every: int

    def on_round(self, tape: Tape, index: int, clients: Sequence[Client], updates: Tensor) -> None:
        if (index + 1) % self.every == 0:
            for client, update in zip(clients, updates, strict=True):
                tape.keep(f"model/{index // self.every}/{client.id}", tape.weights + update)

    def expected_floats(self, scenario: Scenario, parameters: int) -> int:
        return Updates(every=self.every).expected_floats(scenario, parameters)


@register("federaser")
class FedEraser(Method):
    """Replay the stored rounds from w₀: new directions from short local training, old step lengths."""

    needs = ("retained",)
    secure_aggregation = False
    provenance = Provenance("Liu et al., IWQoS 2021", "code", "liu2021federaser", {"norms": "tensor"})

    interval: PositiveInt
    work: Annotated[float, Field(gt=0, le=1)] = 0.5
    norms: Literal["global", "tensor"] = "tensor"
    history: Literal["updates", "norms"] = "updates"
    variant: Literal["paper", "code"] = "paper"  # the released code is `code` with interval=1

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        # The first round is free if its stored updates can be used again. The paper's interval is 2.
        replayed = rounds_to_spend(scenario) + (not scenario.request.partial)
        return {"interval": max(2, math.ceil(scenario.training.rounds / replayed))}

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        return {"work": Range(0.1, 1.0)}

    def unsupported(self, scenario: Scenario) -> str | None:
        if self.variant == "code" and scenario.request.kind != "client":
            return "the released code forgets whole clients, in one request"
        if self.variant == "code" and self.history == "norms":
            return "the released code's lengths depend on who leaves, so they cannot be stored in place of the models"
        return None

    def recorders(self, scenario: Scenario) -> Sequence[Recorder]:
        if self.variant == "code":
            return [LocalModels(every=self.interval)]
        if self.history == "norms":
            return [UpdateNorms(every=self.interval, per_tensor=self.norms == "tensor")]
        return [Updates(every=self.interval)]

    def unlearn(self, ctx: Context) -> Tensor:
        import torch

        stored = ctx.recording(self.recorders(ctx.scenario)[0])
        if self.variant == "code":
            return self._as_released(ctx, stored)
        shrunk = {target.id for target in ctx.targets}
        weights, session = ctx.initial, ctx.session(replay=True)
        for index, drawn in session.rounds(ctx.scenario.training.rounds, every=self.interval):
            # A client that is drawn in the target's place has no stored update, and sits the round out.
            clients = [c for c in drawn if f"update/{index}/{c.id}" in stored or f"norms/{index}/{c.id}" in stored]
            if not clients:
                continue
            if index == 0:
                # A client that forgets part of its data cannot reuse an update made with that part.
                updates = torch.stack(
                    [
                        session.updates(weights, [c])[0] if c.id in shrunk else stored[f"update/0/{c.id}"]
                        for c in clients
                    ]
                )
            else:
                updates = session.updates(weights, clients, work=self.work)
                for client, update in zip(clients, updates, strict=True):
                    key = f"{index}/{client.id}"
                    if self.history == "norms":
                        old = stored[f"norms/{key}"]
                    else:
                        old = lengths(self._parts(ctx, stored[f"update/{key}"]))
                    rescale(self._parts(ctx, update), old)
            weights = session.step(weights, session.aggregate(updates, clients))
        return weights

    def _as_released(self, ctx: Context, stored: Mapping[str, Tensor]) -> Tensor:
        """It calibrates the mean update, to the distance between the stored means with and without the targets."""

        def mean_model(place: int, members: Sequence[Client]) -> Tensor | None:
            present = [client for client in members if f"model/{place}/{client.id}" in stored]
            return ctx.mean([stored[f"model/{place}/{c.id}"] for c in present], present) if present else None

        weights, session = ctx.initial, ctx.session(replay=True)
        for index, clients in session.rounds(ctx.scenario.training.rounds, every=self.interval):
            place = index // self.interval
            without, everyone = mean_model(place, ctx.retained), mean_model(place, ctx.retained + ctx.targets)
            if without is None or everyone is None:
                continue
            if index == 0:  # with an interval above 1, these models began from one that the targets had trained
                update = without - weights
            else:
                update = ctx.mean(session.updates(weights, clients, work=self.work), clients)
                rescale(self._parts(ctx, update), lengths(self._parts(ctx, without - everyone)))
            weights = session.step(weights, update)
        return weights

    def _parts(self, ctx: Context, update: Tensor) -> list[Tensor]:
        return list(ctx.model.tensors(update).values()) if self.norms == "tensor" else [update]
