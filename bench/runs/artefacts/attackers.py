"""Puts an attack and the mark into what the first request's targets send, in the original training alone."""

import numpy as np
from torch import Tensor
from torch.nn.functional import normalize

from bench.api.attack import Attack
from bench.api.method import overrides
from bench.api.turn import Turn
from bench.core.seeding import seeded_torch
from bench.federation.clients import Client
from bench.federation.rounds import Rounds
from bench.runs.artefacts.planted import mark_direction
from bench.runs.artefacts.world import World


class Attackers:
    def __init__(self, world: World, rounds: Rounds) -> None:
        self._attack, self._rounds, self._seed, layout = world.attack, rounds, world.scenario.seed, world.layout
        tampering = layout.requests[0] if world.attack.fraction and overrides(world.attack, Attack, "update") else ()
        self._poisoned = {number: np.isin(layout.clients[number], layout.poisoned) for number in tampering}
        self._previous: Tensor | None = None
        # A client that forgets a part of its data marks by that part, so a class weighs as much as one client.
        mark, leaving = world.scenario.audit.mark, layout.requests[0].items()
        self._marks = {number: mark * len(rows) / len(layout.clients[number]) for number, rows in leaving if mark}
        self._direction = normalize(mark_direction(self._seed, world.model.initial), dim=0) if mark else 0

    def snapshot(self) -> Tensor | None:
        return self._previous if self._poisoned else None

    def restore(self, snapshot: Tensor | None) -> None:
        self._previous = snapshot

    def __call__(self, index: int, weights: Tensor, clients: list[Client], updates: Tensor) -> None:
        rounds, previous, self._previous = self._rounds, self._previous, weights
        attacking = [client.id in self._poisoned for client in clients]
        for place in np.flatnonzero(attacking).tolist():
            client, step = clients[place], None if previous is None else weights - previous
            share = rounds.recipe.mean(weights.new_tensor(attacking), clients).item()
            known = index, client, weights.clone(), step, updates[place].clone(), share, rounds.lr
            with seeded_torch(self._seed, "attack", index, client.id):
                updates[place] = self._attack.update(Turn(*known, rounds, self._poisoned[client.id]))
        for client, update in zip(clients, updates, strict=True):
            if client.id in self._marks:
                update += self._marks[client.id] * update.norm() * self._direction
