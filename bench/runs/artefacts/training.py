"""Trains a scenario's federation once, with recorders watching, and keeps the results in the cache."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from bench.api.method import Recorder, overrides
from bench.api.recording import Recording
from bench.core.cache import Entry
from bench.core.checkpoints import Checkpoints, Part
from bench.core.errors import NotRepeated
from bench.core.hashing import digest
from bench.core.torch_settings import settings_kept
from bench.federation.aggregators import AGGREGATORS
from bench.federation.algorithms import ALGORITHMS, State
from bench.federation.clients import Client
from bench.runs.artefacts.attackers import Attackers
from bench.runs.artefacts.deck import Deck
from bench.runs.artefacts.identity import plugin_digest
from bench.runs.artefacts.progress import Progress
from bench.runs.artefacts.world import World
from bench.tasks.models.state import ModelState


@dataclass(frozen=True)
class Trained:
    model: ModelState
    algorithm_state: State


def round_plugins(world: World) -> list[object]:
    """The plugins that take part in every round, and could carry something of their own from one to the next."""
    training = world.scenario.training
    return [ALGORITHMS[training.algorithm], AGGREGATORS[training.aggregator]]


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
                decks[recorder] = Deck(self._world, recorder, self._world.layout.clients, key)
        if watching := {
            recorder: deck for recorder, deck in decks.items() if overrides(recorder, Recorder, "on_round")
        }:
            self._trained = self._train(watching)
        for recorder, deck in decks.items():
            if recorder not in watching:
                self._finish(recorder, deck, self.trained())

    def refreshed(self, recorder: Recorder, step: int, state: ModelState) -> Recording:
        """A new recording at `state`, by the clients that are still there when request `step` comes."""
        holdings = self._world.layout.retained(step - 1)
        key = f"recording-{digest(self.recording_id(recorder), *state.arrays().values(), list(holdings))}"
        return Deck(self._world, recorder, holdings, key).finish(recorder.refresh, state)

    def _train(self, decks: Mapping[Recorder, Deck]) -> Trained:
        world = self._world
        rounds = world.rounds(world.layout.clients)
        attack = Attackers(world, rounds)

        def watch(index: int, weights: Tensor, clients: list[Client], updates: Tensor) -> None:
            attack(index, weights, clients, updates)
            for recorder, deck in decks.items():
                if deck.error is None:
                    state, copies = (
                        ModelState(weights, weights, rounds.buffers),
                        rounds.received(updates.clone(), clients),
                    )
                    with deck.isolated(), deck.at(state, f"recorder {index}") as tape:
                        recorder.on_round(tape, index, tuple(clients), copies)

        parts: dict[str, Part] = {"attackers": attack, **{deck.key: deck for deck in decks.values()}}
        parts |= self.progress.as_part() if self.progress else {}
        plugins = [*round_plugins(world), world.attack, *decks]
        checkpoints = Checkpoints(self._cache, self.id, self._device, parts, plugins)
        follow = partial(self.progress.follow, 1) if self.progress else None
        with settings_kept():
            weights = rounds.run(world.model.initial, world.scenario.training.rounds, watch, follow, checkpoints)
        arrays = rounds.model.state(weights).arrays() | {name: t.cpu().numpy() for name, t in rounds.state.items()}
        trained = self._read(self._cache.save(self.id, arrays)) if self._trained is None else self._trained
        if not torch.equal(trained.model.weights, weights):
            # The stored weights stay. What was seen on the way to other ones does not belong to them.
            self._recordings |= dict.fromkeys(decks, NotRepeated())
            self.progress = None
        else:
            if self.progress:
                self.progress.finish()
            for recorder, deck in decks.items():
                self._finish(recorder, deck, trained)
        checkpoints.discard()
        return trained

    def _finish(self, recorder: Recorder, deck: Deck, trained: Trained) -> None:
        if deck.error is None:
            with deck.isolated():
                self._recordings[recorder] = deck.finish(recorder.on_end, trained.model)
        if deck.error is not None:
            self._recordings[recorder] = deck.error

    def _read(self, entry: Entry) -> Trained:
        state = {name: torch.from_numpy(entry[name]).to(self._device) for name in entry if "/" in name}
        return Trained(ModelState.of(entry, self._device), state)
