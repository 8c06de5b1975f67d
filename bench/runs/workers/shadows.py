"""Shadow federations, for attacks that compare "trained on, then unlearned" with "never trained on".

Each forgotten sample is paired with a validation sample of its class. A shadow federation holds one of each pair, and
the next shadow the other, so every sample is seen in half of the shadows.
"""

import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from bench.api.exam import Candidate, Shadows
from bench.api.method import Method
from bench.core.errors import Diverged
from bench.core.hashing import digest
from bench.core.seeding import stream
from bench.runs.artefacts.experiment import Experiment
from bench.runs.artefacts.world import World
from bench.tasks.data.layout import Layout


class ShadowRuns:
    def __init__(self, world: World, methods: Mapping[str, Method]) -> None:
        self._world = world
        scenario, (self._members, self._twins) = world.scenario, _pairs(world)
        rows = np.concatenate([self._members, self._twins])
        self._samples = world.inputs.samples("train", rows, np.tile(world.marks[self._members], 2))
        coins = stream(scenario.seed, "shadows").random((scenario.audit.shadows // 2, len(self._members))) < 0.5
        swaps = np.concatenate([coins, ~coins])
        self._seen = np.concatenate([~swaps, swaps], axis=1)
        # The logits wait on disk: there are as many as methods × shadows × samples × classes.
        self._folder, self._answers = Path(tempfile.mkdtemp()), Counter[tuple[str, int]]()
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        for swapped in swaps if len(self._members) else ():
            self._observe(Experiment(world.with_layout(self._layout(swapped))), methods)

    def of(self, name: str, step: int) -> Shadows | None:
        """None unless the method ended well in every shadow."""
        asked = np.isin(self._members, self._world.layout.forgotten(step))
        if not asked.any() or self._answers[name, step] < len(self._seen):
            return None
        logits = np.memmap(self._file(name, step), np.float64, "c").reshape(*self._seen.shape, -1)
        return Shadows(self._samples, asked, self._seen, torch.from_numpy(logits))

    def _file(self, name: str, step: int) -> Path:
        return self._folder / digest(name, step)

    def _observe(self, shadow: Experiment, methods: Mapping[str, Method]) -> None:
        shadow.prepare(methods.values())
        for name, method in methods.items():
            for outcome in shadow.unlearn(method):
                with suppress(Diverged):
                    if outcome.state:
                        with self._file(name, outcome.step).open("ab") as file:
                            for logits, _ in Candidate(self._world.model, outcome.state).blocks(self._samples):
                                logits.numpy().tofile(file)
                        self._answers[name, outcome.step] += 1
        shadow.discard_checkpoints()

    def _layout(self, swapped: np.ndarray) -> Layout:
        layout, row = self._world.layout, np.arange(len(self._world.inputs.corpus.train))
        row[self._members[swapped]], row[self._twins[swapped]] = self._twins[swapped], self._members[swapped]
        return replace(
            layout,
            validation=row[layout.validation],
            clients={client: row[rows] for client, rows in layout.clients.items()},
            requests=[{client: row[rows] for client, rows in request.items()} for request in layout.requests],
            poisoned=row[layout.poisoned],
            canaries=row[layout.canaries],
        )


def _pairs(world: World) -> tuple[np.ndarray, np.ndarray]:
    labels, rng = world.inputs.corpus.train.labels, stream(world.scenario.seed, "twins")
    forgotten = rng.permutation(world.layout.forgotten(world.scenario.request.steps))
    spare = rng.permutation(world.layout.validation)
    pairs = [
        pair
        for label in np.unique(labels[forgotten])
        for pair in zip(forgotten[labels[forgotten] == label], spare[labels[spare] == label], strict=False)
    ]
    members, twins = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    return members, twins
