"""A network whose frozen first layers are computed once for each input, and kept on disk."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from bench.core.cache import Cache, Entry
from bench.core.hashing import digest
from bench.tasks.data.features import encoded
from bench.tasks.data.samples import TensorPool
from bench.tasks.models.modules import call
from bench.tasks.models.network import Network, Statistics
from bench.tasks.models.operators import plain_operators

BATCH = 4  # new inputs often come a few at a time, and a short batch is padded


class PrefixCache:
    """Keyed by the very numbers that the prefix reads, so a trigger or a canary's noise makes another input."""

    def __init__(self, prefix: nn.Module, name: str, cache: Cache) -> None:
        self._prefix, self._cache = prefix, cache
        self._name = f"prefix-{digest(name, *(tensor.cpu().numpy() for tensor in prefix.state_dict().values()))}"
        self._shards: set[str] = set()
        self._places: dict[str, Entry] = {}

    def __call__(self, inputs: Tensor) -> Tensor:
        keys = [digest(each) for each in inputs.cpu().numpy()]
        if not all(key in self._places for key in keys):
            self._add(keys, inputs)
        return torch.from_numpy(np.stack([self._places[key][key] for key in keys])).to(inputs.device)

    def _add(self, keys: list[str], inputs: Tensor) -> None:
        for name in set(self._cache.keys(self._name)) - self._shards:  # from other scenarios and other processes
            if shard := self._cache.load(name):
                self._note(name, shard)
        if new := {key: row for row, key in enumerate(keys) if key not in self._places}:
            with plain_operators(inputs.dtype):
                outputs = encoded(self._prefix, TensorPool(inputs), np.array(list(new.values())), BATCH).cpu().numpy()
            name = f"{self._name}-{digest(list(new))}"
            self._note(name, self._cache.save(name, dict(zip(new, outputs, strict=True))))

    def _note(self, name: str, shard: Entry) -> None:
        self._shards.add(name)
        self._places |= dict.fromkeys(shard, shard)


class PrefixedNetwork(Network):
    """The same function as `module`. Its copies are ordinary networks, since their holder may change any layer."""

    def __init__(
        self, module: nn.Module, trained: Sequence[str], head: str, prefix: PrefixCache, rest: nn.Module
    ) -> None:
        super().__init__(module, trained, head=head)
        self._prefix, self._rest = prefix, rest

    def __call__(self, weights: Tensor, inputs: Tensor, statistics: Statistics | None = None) -> Tensor:
        if inputs.requires_grad:
            return super().__call__(weights, inputs, statistics)
        return call(self._rest, self.tensors(weights), {}, self._prefix(inputs))

    def ordinary(self) -> Network:
        return Network(self.module, list(self.shapes), head=self.head)
