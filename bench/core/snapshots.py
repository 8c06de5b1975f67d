"""Nested plain data as arrays for the cache, and back. It is exact or it refuses, and reading it runs no code."""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from functools import reduce
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.core.cache import Cache, Entry
from bench.core.errors import NoSnapshot

# No set is among them, because a rebuilt one may iterate in another order.
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, dict, Counter, int, float)}
Node = list[Any]  # a kind, the places of the earlier nodes that it holds, and what else describes it


def to_arrays(value: object) -> dict[str, np.ndarray]:
    """They may share memory with the value."""
    writer = _Writer()
    try:
        writer.place_of(value)
    except RecursionError as error:
        raise NoSnapshot("a value that holds itself") from error
    if any(start < end for (_, end), (start, _) in pairwise(sorted(writer.memory))):
        raise NoSnapshot("a NumPy array that shares its memory")
    return writer.arrays | {"nodes": np.frombuffer(json.dumps(writer.nodes).encode(), np.uint8)}


def from_arrays(arrays: Mapping[str, np.ndarray], cache: Cache, device: torch.device) -> Any:
    """What was one object or one block of memory is so again. Tensors that were not on the CPU go to `device`."""
    values: list[Any] = []
    for kind, places, *details in json.loads(arrays["nodes"].tobytes()):
        parts = [values[place] for place in places]
        values.append(_built(kind, parts, details, arrays, cache, device))
    return values[-1]


class Attributes:
    """An object's attributes, other than the `given` ones, which a new object has too."""

    def __init__(self, owner: object, given: Iterable[str] = ()) -> None:
        self._owner, self._given = owner, {name: vars(owner)[name] for name in given if name in vars(owner)}

    def snapshot(self) -> dict[str, Any]:
        if any(vars(kind).get("__slots__") for kind in type(self._owner).__mro__):
            raise NoSnapshot(f"the __slots__ of {type(self._owner).__name__}")
        given = self._given
        return {name: held for name, held in vars(self._owner).items() if name not in given or given[name] is not held}

    def restore(self, snapshot: dict[str, Any]) -> None:
        vars(self._owner).clear()
        vars(self._owner).update(self._given | snapshot)


class _Writer:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.arrays: dict[str, np.ndarray] = {}
        self.memory: list[tuple[int, int]] = []  # where each block on the CPU starts and ends
        self._known: dict[object, tuple[int, object]] = {}  # the values are held, so that no id is used again

    def place_of(self, value: Any) -> int:
        is_block = isinstance(value, torch.UntypedStorage)
        identity = (value.device, value.data_ptr(), value.nbytes()) if is_block else id(value)
        if identity not in self._known:
            kind, parts, *details = self._described(value)
            self.nodes.append([kind, [self.place_of(part) for part in parts], *details])
            self._known[identity] = len(self.nodes) - 1, value
        return self._known[identity][0]

    def _described(self, value: Any) -> Node:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return ["plain", [], value]
        if kind in (list, tuple):
            return ["sequence", value, kind.__name__]
        if kind in (dict, Counter):
            return ["mapping", chain(*value.items()), kind.__name__]
        if kind is defaultdict and value.default_factory in _KINDS.values():
            return ["defaultdict", chain(*value.items()), value.default_factory.__name__]
        if kind is Tensor and _is_plain(value):
            layout = value.storage_offset(), value.shape, value.stride()
            return ["tensor", [value.untyped_storage()], str(value.dtype).removeprefix("torch."), *layout]
        if kind is torch.UntypedStorage:
            content = torch.empty(0, dtype=torch.uint8, device=value.device).set_(value).cpu().numpy()
            return ["block", [], self._added(content), value.device.type == "cpu"]
        if kind is np.ndarray and value.dtype.kind in "biuf" and value.flags.c_contiguous:
            return ["array", [], self._added(value), value.dtype.str, value.shape]
        if isinstance(value, np.integer | np.floating | np.bool_):
            return ["scalar", [np.array(value)]]
        if kind is Entry:
            return ["entry", [], value.key]
        if is_dataclass(kind) and kind.__new__ is object.__new__ and _named(kind.__module__, kind.__qualname__) is kind:
            return ["dataclass", [Attributes(value).snapshot()], kind.__module__, kind.__qualname__]
        raise NoSnapshot("a tensor with a graph or a special layout" if kind is Tensor else f"a {kind.__name__}")

    def _added(self, array: np.ndarray) -> str:
        if array.nbytes:
            self.memory.append((array.ctypes.data, array.ctypes.data + array.nbytes))
        self.arrays[name := str(len(self.arrays))] = array.reshape(-1).view(np.uint8)
        return name


def _is_plain(tensor: Tensor) -> bool:
    special = tensor.is_nested or tensor.is_quantized or tensor.is_conj() or tensor.is_neg() or vars(tensor)
    return tensor.layout == torch.strided and not (special or tensor.requires_grad or tensor.grad is not None)


def _named(module: str, name: str) -> Any:
    return reduce(lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(module))


def _built(
    kind: str,
    parts: list[Any],
    details: list[Any],
    arrays: Mapping[str, np.ndarray],
    cache: Cache,
    device: torch.device,
) -> Any:
    node: Node = [kind, *details]
    match node:
        case "plain", value:
            return value
        case "sequence", name:
            return _KINDS[name](parts)
        case "mapping", name:
            return _KINDS[name](dict(zip(parts[::2], parts[1::2], strict=True)))
        case "defaultdict", name:
            return defaultdict(_KINDS[name], zip(parts[::2], parts[1::2], strict=True))
        case "tensor", dtype, offset, shape, stride:
            empty = torch.empty(0, dtype=getattr(torch, dtype), device=parts[0].device)
            return empty.set_(parts[0], offset, shape, stride)
        case "block", name, on_cpu:
            # The copy has torch's own alignment, on which the order of sums can depend.
            return torch.from_numpy(arrays[name]).to("cpu" if on_cpu else device, copy=True).untyped_storage()
        case "array", name, dtype, shape:
            return arrays[name].view(dtype).reshape(shape).copy()
        case ("scalar",):
            return parts[0][()]
        case "entry", key if (entry := cache.load(key)) is not None:
            return entry
        case "dataclass", module, name if isinstance(found := _named(module, name), type) and is_dataclass(found):
            vars(instance := object.__new__(found)).update(parts[0])
            return instance
    raise NoSnapshot(f"the {kind} {details[-1]}, which is gone")
