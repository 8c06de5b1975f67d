"""Model inputs, in memory or read in batches, and labelled views of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from bench.tasks.data.images import Images, Preprocessing, pixels

RESIDENT_BYTES = 2**28
RUN_BYTES = {True: 2**21, False: 2**27}  # of the inputs that are fetched at once, by whether they are for a CPU
CLEAN = 0
Stamp = Callable[
    [np.ndarray, int], np.ndarray
]  # uint8 images (N, C, H, W) and a mark other than CLEAN → a stamped copy
Schedule = list[np.ndarray]  # for each step, positions in a client's data


class Pool(Protocol):
    """The inputs of a set of images, each either clean or stamped."""

    def inputs(self, rows: np.ndarray) -> Tensor: ...


class TensorPool:
    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def inputs(self, rows: np.ndarray) -> Tensor:
        return self.tensor.index_select(0, torch.as_tensor(rows, device=self.tensor.device))


class PixelPool:
    """Decodes images when they are asked for, and keeps the pixels if all of them fit in RESIDENT_BYTES."""

    def __init__(
        self, images: Images, preprocessing: Preprocessing, stamp: Stamp, marks: np.ndarray, like: Tensor
    ) -> None:
        self._images, self._preprocessing, self._stamp, self._marks = images, preprocessing, stamp, marks
        self._mean, self._std = (like.new_tensor(v).view(-1, 1, 1) for v in (preprocessing.mean, preprocessing.std))
        self._shape = (len(images), *preprocessing.shape)
        self._kept: TensorPool | None = None

    def inputs(self, rows: np.ndarray) -> Tensor:
        batch = torch.from_numpy(self._pixels(rows)) if self._kept is None else self._kept.inputs(rows)
        return batch.to(self._mean).div_(255).sub_(self._mean).div_(self._std)

    def resident(self) -> Pool:
        """The fastest form of this pool that fits: inputs or else pixels on the device, or files."""
        count, values = self._shape[0], int(np.prod(self._shape))
        chunks = [np.arange(start, min(start + 1024, count)) for start in range(0, count, 1024)]
        if values * 4 <= RESIDENT_BYTES:
            tensor = self._mean.new_empty(self._shape)
            for rows in chunks:
                tensor[rows[0] : rows[-1] + 1] = self.inputs(rows)
            return TensorPool(tensor)
        if values <= RESIDENT_BYTES:
            kept = np.empty(self._shape, np.uint8)
            for rows in chunks:
                kept[rows] = self._pixels(rows)
            self._kept = TensorPool(torch.as_tensor(kept, device=self._mean.device))
        return self

    def _pixels(self, rows: np.ndarray) -> np.ndarray:
        batch = pixels(self._images, rows, self._preprocessing)
        marks = self._marks[rows]
        for mark in np.unique(marks[marks != CLEAN]).tolist():
            batch[marks == mark] = self._stamp(batch[marks == mark], mark)
        return batch


class OverlaidPool:
    """A pool in which some rows have other inputs."""

    def __init__(self, base: Pool, rows: np.ndarray, inputs: Tensor) -> None:
        self._base, self._inputs, self._places = base, inputs, {row: place for place, row in enumerate(rows.tolist())}

    def inputs(self, rows: np.ndarray) -> Tensor:
        inputs = self._base.inputs(rows)
        pairs = [(position, self._places[row]) for position, row in enumerate(rows.tolist()) if row in self._places]
        positions, places = torch.tensor(pairs, dtype=torch.int64, device=inputs.device).view(-1, 2).T
        return inputs.index_copy_(0, positions, self._inputs[places].to(inputs))


class _ShiftedPool:
    def __init__(self, base: "Samples", terms: Sequence[tuple[int, Tensor]]) -> None:
        self._base, self._terms = base, terms

    def inputs(self, rows: np.ndarray) -> Tensor:
        return sum((factor * shifts[rows] for factor, shifts in self._terms), self._base[rows].inputs())


class Samples:
    """Labelled data. Index it like an array to get a part of it."""

    def __init__(self, pool: Pool, rows: np.ndarray, labels: Tensor) -> None:
        self._pool, self._rows, self._labels = pool, rows, labels

    @property
    def labels(self) -> Tensor:
        """A copy of the labels: class numbers (N), class probabilities (N, C) after `relabel`, or a task's targets."""
        return self._labels.clone()

    def inputs(self) -> Tensor:
        """The model's inputs for all the samples, as one tensor. Use `batches` to take a few at a time."""
        return self._pool.inputs(self._rows)

    def relabel(self, labels: Tensor) -> "Samples":
        """The same inputs with other labels: class numbers, or a row of class probabilities for each."""
        if len(labels) != len(self):
            raise ValueError(f"{len(labels)} labels for {len(self)} samples")
        return Samples(self._pool, self._rows, labels.to(self._labels.device))

    def batches(self, size: int, rng: np.random.Generator | None = None) -> Iterator["Samples"]:
        """One pass over the data, shuffled if a generator is given."""
        data = self if rng is None else self[rng.permutation(len(self))]
        return (data[start : start + size] for start in range(0, len(self), size))

    def __getitem__(self, index: Any) -> "Samples":
        """The samples at a slice, at an array of positions, or where a mask is true."""
        index = index.cpu().numpy() if isinstance(index, Tensor) else index
        return Samples(self._pool, self._rows[index], self._labels[index])

    def __len__(self) -> int:
        """The number of samples."""
        return len(self._rows)


def with_noise(samples: Samples, positions: np.ndarray, noise: Tensor) -> Samples:
    """The samples must have a pool of their own, which is changed. The noise itself is not kept."""
    pool, rows = samples._pool, samples._rows[positions]
    noisy = pool.inputs(rows) + noise
    if not isinstance(pool, TensorPool):
        return Samples(OverlaidPool(pool, rows, noisy), samples._rows, samples._labels)
    pool.tensor[torch.as_tensor(rows, device=noisy.device)] = noisy
    return samples


def shifted(samples: Samples, *terms: tuple[int, Tensor]) -> Samples:
    """Each term is a factor and a row for each sample. They are added when the inputs are read."""
    return Samples(_ShiftedPool(samples, terms), np.arange(len(samples)), samples._labels)


def content_of(samples: Samples) -> tuple[Pool, np.ndarray, Tensor]:
    return samples._pool, samples._rows, samples._labels


def join(parts: Sequence[Samples]) -> Samples:
    rows = np.concatenate([part._rows for part in parts])
    return Samples(parts[0]._pool, rows, torch.cat([part._labels for part in parts]))


def in_runs(data: Samples, steps: Schedule) -> Iterator[tuple[Samples, list[int]]]:
    """The samples of many steps at once, and each step's number. No single step then waits for the host."""
    if steps:
        one = data[:1].inputs()
        count = max(1, RUN_BYTES[one.is_cpu] // (one.nbytes * len(steps[0])))
        for start in range(0, len(steps), count):
            run = steps[start : start + count]
            yield data[np.concatenate(run)], list(map(len, run))


@dataclass(frozen=True)
class Batch:
    """One batch for each of K clients, padded to one length B."""

    pool: Pool
    rows: np.ndarray  # (K, B)
    labels: Tensor  # (K, B) or (K, B, C)
    shares: Tensor  # (K, B): each sample's weight in its client's loss, 0 for padding
    index: Tensor  # `rows` on the device, so that a step there does not wait for a copy


def in_chunks(samples: Samples, size: int, like: Tensor) -> Iterator[Batch]:
    """Batches of one client, whose shares add up to 1 over all of them."""
    for part in samples.batches(size):
        rows, shares = part._rows[None], like.new_full((1, len(part)), 1 / len(samples))
        yield Batch(part._pool, rows, part._labels[None], shares, torch.as_tensor(rows.copy(), device=like.device))


def side_by_side(data: Sequence[Samples], schedules: Sequence[Schedule], like: Tensor) -> list[Batch]:
    """Each step's batch of the clients that are still training. The longest schedule must come first."""
    shape = (len(schedules[0]), len(data), max(len(steps[0]) for steps in schedules))
    positions, shares = np.zeros(shape, dtype=np.int64), np.zeros(shape)
    for k, steps in enumerate(schedules):
        for s, step in enumerate(steps):
            positions[s, k, : len(step)], shares[s, k, : len(step)] = step, 1 / len(step)
    rows = np.stack([own._rows[positions[:, k]] for k, own in enumerate(data)], axis=1)
    labels = torch.stack([own._labels[positions[:, k]] for k, own in enumerate(data)], dim=1)
    weights, index = torch.from_numpy(shares).to(like), torch.as_tensor(rows, device=like.device)
    active = [sum(len(steps) > s for steps in schedules) for s in range(shape[0])]
    return [
        Batch(data[0]._pool, rows[s, :n], labels[s, :n], weights[s, :n], index[s, :n]) for s, n in enumerate(active)
    ]
