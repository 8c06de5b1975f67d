"""What a recorder kept. It lives in the cache in shards and is read from there one tensor at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor

from bench.core.cache import Cache, Entry
from bench.core.errors import Undeclared
from bench.core.hashing import digest
from bench.federation.meter import Cost

SHARD_BYTES = 2**24
_ON_CLIENT = "@"


def on_client(client: int, name: str) -> str:
    return f"{_ON_CLIENT}{client}/{name}"


class Recording(Mapping[str, Tensor]):
    """The tensors that the server holds, by name."""

    def __init__(self, shards: list[Entry], cost: Cost, device: torch.device) -> None:
        self._shard_of = {name: shard for shard in shards for name in shard}
        self.cost, self._device = cost, device

    @classmethod
    def load(cls, cache: Cache, key: str, device: torch.device) -> "Recording | None":
        index = cache.load(key)
        if index is None:
            return None
        shards = [shard for name in index.notes["shards"] if (shard := cache.load(name))]
        return cls(shards, Cost(**index.notes["cost"]), device) if len(shards) == len(index.notes["shards"]) else None

    def __getitem__(self, name: str) -> Tensor:
        if name.startswith(_ON_CLIENT):
            raise Undeclared(f"{name} is kept on a client; fetch it with ctx.collect")
        return self._read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._shard_of

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._shard_of if not name.startswith(_ON_CLIENT))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def on(self, client: int, name: str) -> Tensor:
        return self._read(on_client(client, name))

    def _read(self, name: str) -> Tensor:
        return torch.from_numpy(self._shard_of[name][name]).to(self._device)


class RecordingWriter:
    def __init__(self, cache: Cache, key: str) -> None:
        self.cost = Cost()
        self._cache, self._key = cache, key
        self._names: dict[str, None] = {}  # a checkpoint holds no set
        self._pending: dict[str, np.ndarray] = {}
        self._flushed_bytes = 0
        self._shards: dict[str, Entry] = {}

    def add(self, name: str, tensor: Tensor) -> None:
        if name in self._names:
            raise ValueError(f"{name!r} is already kept; hold changing values in tape.notes until on_end")
        self._names[name] = None
        self._pending[name] = tensor.detach().cpu().numpy().copy()
        self.cost.kept_bytes += tensor.nbytes
        if self.cost.kept_bytes - self._flushed_bytes >= SHARD_BYTES:
            self._flush()

    def finish(self, device: torch.device, reusable: bool = True) -> Recording:
        if self._pending:
            self._flush()
        # The index goes last, so a recording that was cut short is never found.
        if reusable:
            self._cache.save(self._key, {}, {"shards": list(self._shards), "cost": asdict(self.cost)})
        return Recording(list(self._shards.values()), self.cost, device)

    def _flush(self) -> None:
        # Named by content, so that the shards of a recording that was given up are never taken for these.
        name = f"{self._key}-{digest(list(self._pending), *self._pending.values())}"
        self._shards[name] = self._cache.save(name, self._pending)
        self._pending, self._flushed_bytes = {}, self.cost.kept_bytes
