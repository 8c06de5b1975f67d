"""Trains a scenario's federation once, with recorders watching, and keeps the results in the cache."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from bench.api.method import Recorder, overrides
from bench.api.recording import Recording, RecordingWriter
from bench.api.tape import Tape
from bench.core.cache import Entry
from bench.core.errors import NotRepeated
from bench.core.footprint import Footprint
from bench.core.hashing import digest
from bench.core.notices import warn
from bench.core.seeding import seeded_torch
from bench.core.torch_settings import settings_kept
from bench.federation.algorithms import State
from bench.federation.clients import Client
from bench.federation.meter import metering
from bench.runs.artefacts.attackers import Attackers
from bench.runs.artefacts.identity import plugin_digest
from bench.runs.artefacts.progress import Progress
from bench.runs.artefacts.world import World
from bench.tasks.data.layout import Holdings
from bench.tasks.models.state import ModelState


@dataclass(frozen=True)
class Trained:
    model: ModelState
    algorithm_state: State


class _Deck:
    """A recorder's tape, with the parts of it that only the harness may touch."""

    def __init__(self, world: World, recorder: Recorder, holdings: Holdings, key: str) -> None:
        self._world, self._model, self._writer = world, world.model.at(), RecordingWriter(world.workspace.cache, key)
        self._recorder, self._footprint = recorder, Footprint(recorder)
        self._guarding = partial(world.workspace.guard.running, type(recorder), recorder.model_dump(mode="json"))
        self._holdings = holdings
        self.tape = Tape(self._model, partial(world.rounds, holdings), self._writer, self._train)

    def _train(self, group: Sequence[Client]) -> Iterator[tuple[int, list[Client], ModelState]]:
        world, numbers = self._world, sorted(client.id for client in group)
        rounds = world.rounds({number: self._holdings[number] for number in numbers})
        for index, clients, weights in rounds.each(
            world.model.initial, world.scenario.training.rounds, Attackers(world, rounds)
        ):
            yield index, clients, rounds.model.state(weights)

    @contextmanager
    def at(self, state: ModelState, purpose: str) -> Iterator[Tape]:
        self.tape.weights = state.weights.clone()
        self._model.move_anchor(state.anchor)
        self._model.move_buffers(state.buffers)
        with seeded_torch(self._world.scenario.seed, purpose), metering(self._writer.cost), self._guarding():
            yield self.tape

    def finish(self, hook: Callable[[Tape], None], state: ModelState) -> Recording:
        with self.at(state, "recorder") as tape:
            hook(tape)
        if outside := self._footprint.growth():
            self._writer.cost.kept_bytes += outside
            name = type(self._recorder).__name__
            warn(f"{name} keeps data outside its tape. It is billed, and never cached: use tape.keep or tape.notes.")
        # The cache holds only the tape, so a method that reads more would find it empty the next time.
        reusable = not outside and self._recorder.__pydantic_private__ is None
        return self._writer.finish(state.weights.device, reusable)


class Training:
    def __init__(self, world: World) -> None:
        self._world, self._cache, self._device = world, world.workspace.cache, world.model.initial.device
        self.id = f"{'imported' if world.imported else 'trained'}-{world.training_digest}"
        self.progress: Progress | None = None
        self._trained = Trained(world.imported, {}) if world.imported else None
        if (entry := self._cache.load(self.id)) is not None:
            self._trained = self._read(entry)
        self._recordings: dict[Recorder, Recording | BaseException] = {}

    def trained(self) -> Trained:
        if self._trained is None or (self.progress and self.progress.points is None):
            self._trained = self._train({})
        return self._trained

    def recording_id(self, recorder: Recorder) -> str:
        return f"recording-{digest(self.id, plugin_digest(recorder))}"

    def recordings(self, recorders: Sequence[Recorder]) -> dict[Recorder, Recording]:
        """Raises what a recorder raised, so that it fails the methods that need it and no others."""
        self.record(recorders)
        found = {}
        for recorder in recorders:
            recording = self._recordings[recorder]
            if isinstance(recording, BaseException):
                raise recording
            found[recorder] = recording
        return found

    def record(self, recorders: Iterable[Recorder]) -> None:
        """Make the missing recordings, replaying training at most once and only if one of them watches rounds."""
        decks = {}
        for recorder in dict.fromkeys(recorders):
            if recorder in self._recordings:
                continue
            key = self.recording_id(recorder)
            if (recording := Recording.load(self._cache, key, self._device)) is not None:
                self._recordings[recorder] = recording
            else:
                decks[recorder] = _Deck(self._world, recorder, self._world.layout.clients, key)
        if watching := {
            recorder: deck for recorder, deck in decks.items() if overrides(recorder, Recorder, "on_round")
        }:
            self._trained = self._train(watching)
        for recorder, deck in decks.items():
            trained = self.trained()
            if recorder not in self._recordings:
                with self._isolating(recorder):
                    self._recordings[recorder] = deck.finish(recorder.on_end, trained.model)

    def refreshed(self, recorder: Recorder, step: int, state: ModelState) -> Recording:
        """A new recording at `state`, by the clients that are still there when request `step` comes."""
        holdings = self._world.layout.retained(step - 1)
        key = f"recording-{digest(self.recording_id(recorder), *state.arrays().values(), list(holdings))}"
        return _Deck(self._world, recorder, holdings, key).finish(recorder.refresh, state)

    @settings_kept()
    def _train(self, decks: Mapping[Recorder, _Deck]) -> Trained:
        world = self._world
        rounds = world.rounds(world.layout.clients)
        attack = Attackers(world, rounds)

        def watch(index: int, weights: Tensor, clients: list[Client], updates: Tensor) -> None:
            attack(index, weights, clients, updates)
            for recorder, deck in decks.items():
                if recorder not in self._recordings:
                    state, copies = (
                        ModelState(weights, weights, rounds.buffers),
                        rounds.received(updates.clone(), clients),
                    )
                    with self._isolating(recorder), deck.at(state, f"recorder {index}") as tape:
                        recorder.on_round(tape, index, tuple(clients), copies)

        follow = partial(self.progress.follow, 1) if self.progress else None
        weights = rounds.run(world.model.initial, world.scenario.training.rounds, watch, follow)
        arrays = rounds.model.state(weights).arrays() | {name: t.cpu().numpy() for name, t in rounds.state.items()}
        trained = self._read(self._cache.save(self.id, arrays)) if self._trained is None else self._trained
        if not torch.equal(trained.model.weights, weights):
            # The stored weights stay. What was seen on the way to other ones does not belong to them.
            self._recordings |= dict.fromkeys(decks, NotRepeated())
            self.progress = None
        elif self.progress:
            self.progress.finish()
        return trained

    def _read(self, entry: Entry) -> Trained:
        state = {name: torch.from_numpy(entry[name]).to(self._device) for name in entry if "/" in name}
        return Trained(ModelState.of(entry, self._device), state)

    @contextmanager
    def _isolating(self, recorder: Recorder) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._world.workspace.guard.contain(error)
            self._recordings[recorder] = error
