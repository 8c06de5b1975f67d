"""Test accuracy along a run of training, measured as it goes and kept beside the weights that it ended in."""

import math
from collections.abc import Collection

from bench.core.checkpoints import Part
from bench.core.hashing import digest
from bench.federation.meter import spent
from bench.runs.artefacts.world import World
from bench.tasks.models.state import ModelState

Point = dict[str, float]
POINTS_PER_DECADE = 10
BATCH = 1024  # so that many classes take little memory


def spaced_rounds(last: int) -> set[int]:
    """Rounds that are even on a logarithmic scale, as learning is."""
    powers = range(math.ceil(POINTS_PER_DECADE * math.log10(last)))
    return {last, *(round(10 ** (power / POINTS_PER_DECADE)) for power in powers)}


class Progress:
    """Each request has a run of its own. `points` is None until the runs were watched or read from the cache."""

    def __init__(self, world: World, artefact: str, rounds: Collection[int]) -> None:
        self._world, self._test, self._rounds = world, world.test, rounds
        self._key = f"progress-{digest(artefact, world.inputs.keys.notes['digest'], sorted(rounds))}"
        entry = world.workspace.cache.load(self._key)
        self.points: dict[str, list[Point]] | None = entry.notes if entry is not None else None
        self._seen: dict[str, list[Point]] = {}

    def follow(self, step: int, index: int, state: ModelState) -> None:
        if self.points is None and index + 1 in self._rounds:
            model, batches = self._world.model.at(state), self._test.batches(BATCH)
            right = sum(int((model.outputs(state.weights, batch).argmax(1) == batch.labels).sum()) for batch in batches)
            point = {"round": index + 1, "test_acc": right / len(self._test)}
            self._seen.setdefault(str(step), []).append(point | ({"flops": cost.flops} if (cost := spent()) else {}))

    def as_part(self) -> dict[str, Part]:
        """What a checkpoint must hold of it."""
        return {self._key: self} if self.points is None else {}

    def snapshot(self) -> dict[str, list[Point]]:
        return {step: list(points) for step, points in self._seen.items()}

    def restore(self, snapshot: dict[str, list[Point]]) -> None:
        self._seen = {step: list(points) for step, points in snapshot.items()}

    def finish(self) -> None:
        self.points = self._world.workspace.cache.save(self._key, {}, self._seen).notes

    def of(self, step: int) -> list[Point]:
        return (self.points or {}).get(str(step), [])
