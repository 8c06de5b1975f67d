"""Model inputs, in memory or read in batches, and labelled views of them."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from bench.data.images import Images, Preprocessing, pixels
from bench.data.triggers import Trigger

RESIDENT_BYTES = 2**28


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
        self, images: Images, preprocessing: Preprocessing, trigger: Trigger, stamped: np.ndarray, like: Tensor
    ) -> None:
        self._images, self._preprocessing, self._trigger, self._stamped = images, preprocessing, trigger, stamped
        self._mean, self._std = (like.new_tensor(v).view(-1, 1, 1) for v in (preprocessing.mean, preprocessing.std))
        self._shape = (len(images), *preprocessing.shape)
        self._kept: np.ndarray | None = None

    def inputs(self, rows: np.ndarray) -> Tensor:
        batch = self._pixels(rows) if self._kept is None else self._kept[rows]
        return torch.from_numpy(batch).to(self._mean).div_(255).sub_(self._mean).div_(self._std)

    def resident(self) -> Pool:
        """The fastest form of this pool that fits: tensors on the device, pixels in memory, or files."""
        count, values = self._shape[0], int(np.prod(self._shape))
        chunks = [np.arange(start, min(start + 1024, count)) for start in range(0, count, 1024)]
        if values * 4 <= RESIDENT_BYTES:
            tensor = self._mean.new_empty(self._shape)
            for rows in chunks:
                tensor[rows[0] : rows[-1] + 1] = self.inputs(rows)
            return TensorPool(tensor)
        if values <= RESIDENT_BYTES:
            self._kept = np.empty(self._shape, np.uint8)
            for rows in chunks:
                self._kept[rows] = self._pixels(rows)
        return self

    def _pixels(self, rows: np.ndarray) -> np.ndarray:
        batch = pixels(self._images, rows, self._preprocessing)
        marked = self._stamped[rows]
        if marked.any():
            batch[marked] = self._trigger.stamp(batch[marked])
        return batch


class Samples:
    """Labelled data. Index it like an array to get a part of it."""

    def __init__(self, pool: Pool, rows: np.ndarray, labels: Tensor) -> None:
        self._pool, self._rows, self._labels = pool, rows, labels

    @property
    def labels(self) -> Tensor:
        return self._labels.clone()

    def inputs(self) -> Tensor:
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
        index = index.cpu().numpy() if isinstance(index, Tensor) else index
        return Samples(self._pool, self._rows[index], self._labels[index])

    def __len__(self) -> int:
        return len(self._rows)


def join(parts: Sequence[Samples]) -> Samples:
    rows = np.concatenate([part._rows for part in parts])
    return Samples(parts[0]._pool, rows, torch.cat([part._labels for part in parts]))
