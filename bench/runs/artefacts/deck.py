"""A recorder's tape, with the parts of it that only the harness may touch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch import Tensor

from bench.api.method import Recorder
from bench.api.recording import Recording, RecordingWriter
from bench.api.tape import Tape
from bench.core.checkpoints import Checkpoints
from bench.core.errors import Abandoned, Diverged, Unsupported, describe
from bench.core.footprint import Footprint
from bench.core.hashing import digest
from bench.core.notices import warn
from bench.core.seeding import seeded_torch
from bench.core.snapshots import Attributes
from bench.federation.clients import Client
from bench.federation.meter import metering
from bench.runs.artefacts.attackers import Attackers
from bench.runs.artefacts.world import World
from bench.tasks.data.layout import Holdings
from bench.tasks.models.state import ModelState

_VERDICTS = {kind.__name__: kind for kind in (Diverged, Unsupported)}  # errors that are results, and no failures


class Deck:
    def __init__(self, world: World, recorder: Recorder, holdings: Holdings, key: str) -> None:
        self.key = key
        self.error: BaseException | None = None  # what ended the recorder
        self._world, self._model, self._writer = world, world.model.at(), RecordingWriter(world.workspace.cache, key)
        self._recorder, self._footprint = recorder, Footprint(recorder)
        self._guarding = partial(world.workspace.guard.running, type(recorder), recorder.model_dump(mode="json"))
        self._holdings = holdings
        self._checkpoints: list[Checkpoints] = []
        self.tape = Tape(self._model, partial(world.rounds, holdings), self._writer, self._train, self._train_alone)
        given = ["model", "training", *(name for name in vars(self.tape) if name.startswith("_"))]
        self._parts = [Attributes(self.tape, given), Attributes(self._writer, ["_cache"])]

    def _train(self, group: Sequence[Client]) -> Iterator[tuple[int, list[Client], ModelState]]:
        world, numbers = self._world, sorted(client.id for client in group)
        rounds = world.rounds({number: self._holdings[number] for number in numbers})
        for index, clients, weights in rounds.each(
            world.model.initial, world.scenario.training.rounds, Attackers(world, rounds)
        ):
            yield index, clients, rounds.model.state(weights)

    def _train_alone(self) -> Iterable[Tensor]:
        world = self._world
        key = digest(self.key, repr(self._writer.cost))  # a checkpoint has the whole bill, with what came before
        self._checkpoints.append(checkpoints := Checkpoints(world.workspace.cache, key, world.model.initial.device))
        rounds = world.rounds(self._holdings)
        return (weights for _, weights in rounds.alone(world.scenario.training.rounds, checkpoints))

    @contextmanager
    def at(self, state: ModelState, purpose: str) -> Iterator[Tape]:
        self.tape.weights = state.weights.clone()
        self._model.move_anchor(state.anchor)
        self._model.move_buffers(state.buffers)
        with seeded_torch(self._world.scenario.seed, purpose), metering(self._writer.cost), self._guarding():
            yield self.tape

    @contextmanager
    def isolated(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._world.workspace.guard.contain(error)
            self.error = error

    def finish(self, hook: Callable[[Tape], None], state: ModelState) -> Recording:
        with self.at(state, "recorder") as tape:
            hook(tape)
        if outside := self._footprint.growth():
            self._writer.cost.kept_bytes += outside
            name = type(self._recorder).__name__
            warn(f"{name} keeps data outside its tape. It is billed, and never cached: use tape.keep or tape.notes.")
        # The cache holds only the tape, so a method that reads more would find it empty the next time.
        reusable = not outside and self._recorder.__pydantic_private__ is None
        recording = self._writer.finish(state.weights.device, reusable)
        for checkpoints in self._checkpoints:
            checkpoints.discard()
        return recording

    def snapshot(self) -> dict[str, Any]:
        if self.error is None:
            return {"parts": [part.snapshot() for part in self._parts]}
        verdict = next((name for name, kind in _VERDICTS.items() if isinstance(self.error, kind)), None)
        return {"verdict": verdict, "error": str(self.error) if verdict else describe(self.error)}

    def restore(self, snapshot: dict[str, Any]) -> None:
        if "error" in snapshot:
            self.error = _VERDICTS.get(snapshot["verdict"], Abandoned)(snapshot["error"])
        else:
            for part, saved in zip(self._parts, snapshot["parts"], strict=True):
                part.restore(saved)
