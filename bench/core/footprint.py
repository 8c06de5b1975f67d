"""Measures the data that a plugin holds on to by itself, to bill it as storage and to notice when it changes."""

import copyreg
import gc
import sys
from logging import Logger
from numbers import Number
from types import CellType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from bench.core.errors import NoSnapshot
from bench.core.hashing import digest
from bench.core.imports import is_harness, is_library

NUMBER_BYTES = 8
FREE_BYTES = 1024  # of plain Python numbers: a counter or a step size is not storage


class Footprint:
    """What a plugin can reach now: through itself, its class, its closures and the globals that its code names."""

    def __init__(self, plugin: object) -> None:
        self._plugin, self._package = plugin, _package_of(plugin)
        arrays, self._plain_bytes = self._reach(None)
        self._known = {id(array): (array, digest(_bytes(array))) for array in arrays}  # held, so no id is used again

    def growth(self, handed_on: object = None) -> int:
        """The bytes that are new or changed since then, in the plugin's reach or in `handed_on`."""
        arrays, plain_bytes = self._reach(handed_on)
        contents = ((_bytes(array), self._known.get(id(array))) for array in arrays)
        new = sum(len(content) for content, known in contents if not known or known[1] != digest(content))
        plain = plain_bytes - self._plain_bytes
        return new + (plain if plain > FREE_BYTES else 0)

    def _reach(self, more: object) -> tuple[list[Any], int]:
        arrays, plain_bytes, waiting = [], 0, [self._plugin, more]
        seen: dict[int, object] = {}
        while waiting:
            if isinstance(value := waiting.pop(), Number | bytes | bytearray):
                plain_bytes += NUMBER_BYTES if isinstance(value, Number) else len(value)
            elif id(value) not in seen:
                seen[id(value)] = value
                if isinstance(value, sys.modules["torch"].Tensor | np.ndarray) and value.dtype != object:
                    arrays.append(value)
                else:
                    waiting += _parts(value, self._package)
        return arrays, plain_bytes


def state_digest(plugin: object) -> str:
    """Of every value that a plugin or its class can reach. It is the same in each process that has the same values."""
    package, waiting = _package_of(plugin), [plugin]
    found: list[object] = []
    seen: dict[int, object] = {}
    while waiting:
        if isinstance(value := waiting.pop(), Number | str | bytes | None):
            found.append(repr(value))
        elif id(value) not in seen:
            seen[id(value)] = value
            if isinstance(value, sys.modules["torch"].Tensor | np.ndarray) and value.dtype != object:
                found += [str(value.dtype), value.shape, _bytes(value)]
            else:
                waiting += (parts := _all_parts(value, package))
                found += [type(value).__qualname__, len(parts)]
    return digest(*found)


def _all_parts(value: Any, package: str) -> list[Any]:
    """With what the garbage collector does not see, such as a generator's place in its stream of random numbers."""
    if isinstance(value, FunctionType):
        own = [] if _is_foreign(value.__module__ or "", package) else [value.__kwdefaults__, vars(value)]
        return [value.__qualname__, *_parts(value, package), *own]
    if isinstance(value, type | ModuleType):  # `_abc_impl` remembers calls of `isinstance`
        return [value.__name__, *(part for part in _parts(value, package) if type(part).__module__ != "_abc")]
    if isinstance(value, CellType | classmethod | staticmethod | property | Logger):
        return _parts(value, package)
    if type(value) in (dict, list, tuple):
        return list(value.items() if isinstance(value, dict) else value)
    if type(value) in (set, frozenset):
        return sorted(value, key=repr)
    try:  # the protocol by which `copy.deepcopy` learns an object's state
        reducer = copyreg.dispatch_table.get(type(value))
        state = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception as error:
        raise NoSnapshot(f"a {type(value).__name__}") from error
    if isinstance(state, str):
        return [state, *_parts(value, package)]
    return [*state[:3], *(list(items or ()) for items in state[3:5])]


def _parts(value: Any, package: str) -> list[Any]:
    if isinstance(value, FunctionType):
        names = () if _is_foreign(value.__globals__.get("__name__", ""), package) else _names_in(value.__code__)
        return [value.__closure__, value.__defaults__, *map(value.__globals__.get, sorted(names))]
    if isinstance(value, type | ModuleType):
        if _is_foreign(str(value.__module__) if isinstance(value, type) else value.__name__, package):
            return []
        members = [member for name, member in vars(value).items() if not name.startswith("__")]
        return [*getattr(value, "__bases__", ()), *members]
    if isinstance(value, CodeType | FrameType | Logger) or is_harness(str(type(value).__module__)):
        return []
    if isinstance(value, dict | np.ndarray):
        return list(value.values() if isinstance(value, dict) else value.flat)
    return gc.get_referents(value)


def _package_of(plugin: object) -> str:
    package = (plugin if isinstance(plugin, type) else type(plugin)).__module__.partition(".")[0]
    return "" if package == "bench" else package


def _is_foreign(module: str, package: str) -> bool:
    return is_library(module) and module.partition(".")[0] != package


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _bytes(array: Any) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return np.frombuffer(array.tobytes(), np.uint8)
    if str(array.layout) != "torch.strided":
        sparse = array.to_sparse_coo().coalesce()
        return np.concatenate([_bytes(sparse.values()), _bytes(sparse.indices())])
    return array.detach().cpu().contiguous().reshape(-1).view(sys.modules["torch"].uint8).numpy()
