"""Retrains a scenario once, and keeps the result in the cache."""

from collections.abc import Callable
from dataclasses import replace

from bench.api.method import Method, configure
from bench.core.hashing import digest
from bench.runs.artefacts.identity import plugin_digest
from bench.runs.artefacts.outcomes import Outcome, packed, unpacked
from bench.runs.artefacts.progress import Progress
from bench.runs.artefacts.world import World

Unlearn = Callable[[Method, Progress | None], list[Outcome]]


class Retraining:
    def __init__(self, world: World) -> None:
        self._world, self._cache, scenario = world, world.workspace.cache, world.scenario
        self.method = configure("retrain", scenario)
        requests = [digest(list(request), *request.values()) for request in world.layout.requests]
        self.id = f"retrained-{digest(world.training_digest, requests, plugin_digest(self.method))}"
        self.progress: Progress | None = None
        self.outcomes: list[Outcome] | None = None

    def run(self, unlearn: Unlearn) -> list[Outcome]:
        """Retrains, unless that was done before."""
        if self.outcomes is None and (entry := self._cache.load(self.id)) is not None:
            self.outcomes = unpacked(entry, self._world.model.initial.device)
        if self.outcomes is None or (self.progress and self.progress.points is None):
            self.outcomes = [replace(outcome, start=None) for outcome in unlearn(self.method, self.progress)]
            if all(outcome.state for outcome in self.outcomes):
                entry = self._cache.save(self.id, *packed(self.outcomes))
                self.outcomes = unpacked(entry, self._world.model.initial.device)
                if self.progress:
                    self.progress.finish()
        return self.outcomes
