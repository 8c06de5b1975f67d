"""A frozen encoder's features, computed once per example and trigger and kept on disk."""

from collections.abc import Callable
from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor, nn

from bench.core.cache import Cache
from bench.core.hashing import digest
from bench.core.seeding import stream
from bench.tasks.data.images import Images, Preprocessing
from bench.tasks.data.samples import CLEAN, PixelPool, Pool, Stamp
from bench.tasks.products import FastProducts

BATCH = 32
SHARD = 2048


class FeatureCache:
    """Keyed by each image's content, the trigger, the encoder's weights and the preprocessing."""

    def __init__(self, encoder: nn.Module, name: str, preprocessing: Preprocessing, cache: Cache, like: Tensor) -> None:
        self._encoder, self._preprocessing, self._cache, self._like = encoder, preprocessing, cache, like
        weights = [digest(tensor.cpu().numpy()) for tensor in encoder.state_dict().values()]
        self._identity = digest(name, weights, asdict(preprocessing), str(like.dtype))

    def features(self, images: Images, keys: np.ndarray, rows: np.ndarray, stamp: Stamp, mark: int) -> Tensor:
        """One row of features for each of `rows`, where `keys` identifies every image by its content."""
        # A trigger is known by what it does to fixed images, so attacks that share one share its features.
        witness = stream(0, "witness").integers(0, 256, (2, *self._preprocessing.shape), dtype=np.uint8)
        prefix = f"features-{digest(self._identity, witness if mark == CLEAN else stamp(witness, mark))}"
        pool = PixelPool(images, self._preprocessing, stamp, np.full(len(images), mark), self._like)
        found = cached_rows(self._cache, prefix, keys[rows], lambda new: self._encode(pool, rows[new]))
        return torch.from_numpy(found).to(self._like)

    def _encode(self, pool: PixelPool, rows: np.ndarray) -> np.ndarray:
        return encoded(self._encoder, pool, rows).cpu().numpy()


@torch.no_grad()
def encoded(encoder: nn.Module, pool: Pool, rows: np.ndarray, batch: int = BATCH) -> Tensor:
    parts = []
    for start in range(0, len(rows), batch):
        inputs = pool.inputs(rows[start : start + batch])
        # Kernels round differently for other batch sizes, so a short batch is padded.
        padded = torch.cat([inputs, inputs.new_zeros(batch - len(inputs), *inputs.shape[1:])])
        with FastProducts():
            parts.append(encoder(padded)[: len(inputs)])
    return torch.cat(parts)


def cached_rows(cache: Cache, prefix: str, keys: np.ndarray, compute: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """A row for each key. `compute` gets the positions of those that the cache lacks."""
    missing = np.ones(len(keys), dtype=bool)
    found: np.ndarray | None = None

    def take(shard_keys: np.ndarray, values: np.ndarray) -> None:
        nonlocal found
        if found is None:
            found = np.empty((len(keys), values.shape[1]), values.dtype)
        hits = missing & np.isin(keys, shard_keys)
        found[hits], missing[hits] = values[np.searchsorted(shard_keys, keys[hits])], False

    with cache.lock(prefix):
        for name in cache.keys(prefix):
            if shard := cache.load(name):
                take(shard["keys"], shard["features"])
        new_keys, first = np.unique(keys[missing], return_index=True)
        positions = np.flatnonzero(missing)[first]
        for start in range(0, len(positions), SHARD):
            shard_keys, values = new_keys[start : start + SHARD], compute(positions[start : start + SHARD])
            cache.save(f"{prefix}-{digest(shard_keys)}", {"keys": shard_keys, "features": values})
            take(shard_keys, values)
    assert found is not None
    return found
