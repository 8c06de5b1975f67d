"""Who trains in each round, on which batches and at which step size. Each is a pure function of the seed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from bench.core.seeding import stream
from bench.federation.clients import Client, weighted_mean
from bench.spec.sections import Training
from bench.tasks.data.augmentation import crop_and_flip
from bench.tasks.data.samples import Samples, Schedule, in_runs
from bench.tasks.models.devices import Device


@dataclass(frozen=True)
class Recipe:
    training: Training
    lr: float
    seed: int
    device: Device
    batch_stream: str = "batches"
    batch_size: int | None = None  # cuts a round's samples into other batches than training's
    anneal: float = 0.0  # as `training.anneal`, but over `span`
    span: range = range(0)  # the rounds that are being run

    def turns(self, index: int, members: Sequence[Client]) -> list[Client]:
        # Each client has its own draw, so one that leaves takes no turn from another.
        def draw(client: Client) -> float:
            return stream(self.seed, "turn", index, client.id).random()

        share, count = self.training.participation, self.training.clients_per_round
        if count is None:
            return [client for client in members if share == 1 or draw(client) < share]
        chosen = set(sorted(members, key=draw)[:count])
        return [client for client in members if client in chosen]

    def batches(self, index: int, client: Client, work: float = 1.0) -> Schedule:
        steps = schedule(client.size, self.training, stream(self.seed, self.batch_stream, index, client.id), work)
        if self.batch_size is None:
            return steps
        samples, size = np.concatenate(steps), min(self.batch_size, client.size)
        return np.split(samples, range(size, len(samples), size))

    def samples(self, client: Client) -> int:
        """How many a client trains on in one turn, with repeats."""
        return sum(map(len, self.batches(0, client)))

    def inputs(
        self, index: int, client: Client, data: Samples, steps: Schedule, singles: bool
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Each step's augmented inputs, and its labels. Without `singles`, a batch of one sample is skipped."""
        crops = stream(self.seed, f"{self.batch_stream} augmentation", index, client.id)
        for part, sizes in in_runs(data, [step for step in steps if singles or len(step) > 1]):
            inputs = part.inputs()
            if self.training.augment:
                inputs = crop_and_flip(inputs, sizes, crops, crop=self.training.augment != "flip")
            # Copies, so that a network may write to its input while autograd holds another step's.
            yield from zip(map(Tensor.clone, inputs.split(sizes)), part.labels.split(sizes), strict=True)

    def step_size(self, index: int) -> float:
        anneal, span = (self.anneal, self.span) if self.anneal else (self.training.anneal, range(self.training.rounds))
        left = (span.stop - index) / (anneal * len(span)) if anneal and index in span else 1
        return self.lr * self.training.lr_decay**index * min(1, left)

    def step_sizes(self, index: int, client: Client) -> list[float]:
        return [self.step_size(index)] * len(self.batches(index, client))

    def mean(self, vectors: Tensor | Sequence[Tensor], clients: Sequence[Client]) -> Tensor:
        return weighted_mean(vectors, self._sizes(clients))

    def shares(self, clients: Sequence[Client]) -> list[float]:
        sizes = np.array(self._sizes(clients))
        return (sizes / sizes.sum()).tolist()

    def _sizes(self, clients: Sequence[Client]) -> list[int]:
        return [client.size if self.training.weighting == "size" else 1 for client in clients]


def schedule(size: int, training: Training, rng: np.random.Generator, work: float = 1.0) -> Schedule:
    """A client's batches for one round. Less `work` gives a prefix of the same batches."""
    batch = min(training.batch_size, size)
    steps: Schedule = []
    if training.local_epochs:
        used = size - size % batch if training.drop_last else size
        for _ in range(training.local_epochs):
            steps += np.split(rng.permutation(size)[:used], range(batch, used, batch))
    else:
        while (left := training.local_steps - len(steps)) > 0:
            count = min(left, size // batch)
            steps += list(rng.choice(size, count * batch, replace=False).reshape(count, batch))
    return steps[: max(1, math.ceil(round(work * len(steps), 9)))]
