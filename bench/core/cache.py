"""A folder of safetensors files with a size limit. Anything in it may be deleted or damaged at any time."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from bench.core.files import PARTIAL, replacing
from bench.core.hashing import digest

# Eviction goes by this ending, so a user's own weights in the same folder are safe.
SUFFIX = ".cache.safetensors"


class Entry(Mapping[str, np.ndarray]):
    """An open cache file. Arrays are read on demand, and stay readable if the file is deleted."""

    def __init__(self, path: Path) -> None:
        self.key = path.name.removesuffix(SUFFIX)
        self._file = safe_open(path, framework="np")
        self._names = dict.fromkeys(self._file.keys())
        metadata = self._file.metadata() or {}
        self.notes: dict[str, Any] = json.loads(metadata["notes"])
        self.checksum = metadata["checksum"]

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise KeyError(name)
        return self._file.get_tensor(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _checksum(arrays: Mapping[str, np.ndarray], notes: dict[str, Any]) -> str:
    return digest(notes, [digest(name, arrays[name]) for name in sorted(arrays)])


@dataclass(frozen=True)
class Cache:
    folder: Path
    limit_bytes: int

    def load(self, key: str) -> Entry | None:
        """The entry, or None if it is absent or damaged."""
        path = self.folder / (key + SUFFIX)
        try:
            entry = Entry(path)
            intact = _checksum(entry, entry.notes) == entry.checksum
            os.utime(path)
        except (OSError, SafetensorError, KeyError, ValueError, TypeError):
            return None
        return entry if intact else None

    def save(self, key: str, arrays: Mapping[str, np.ndarray], notes: dict[str, Any] | None = None) -> Entry:
        """An entry is written once. If it is there already, it is returned as it is."""
        if (existing := self.load(key)) is not None:
            return existing
        notes = notes or {}
        dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        content = save(dense, {"notes": json.dumps(notes), "checksum": _checksum(dense, notes)})
        self._make_room(len(content))
        path = self.folder / (key + SUFFIX)
        while True:
            # The folder can vanish under us, and then we write again.
            with suppress(FileNotFoundError):
                try:
                    with replacing(path) as partial:
                        partial.write_bytes(content)
                except PermissionError:  # Windows replaces no mapped file, so another process has just written it
                    if (existing := self.load(key)) is None:
                        raise
                    return existing
                return Entry(path)  # not before, or the mapping would keep Windows from moving the file

    def remove(self, key: str) -> None:
        with suppress(PermissionError):  # on Windows it is in use
            (self.folder / (key + SUFFIX)).unlink(missing_ok=True)

    def keys(self, prefix: str) -> list[str]:
        return sorted(path.name.removesuffix(SUFFIX) for path in self.folder.glob(f"{prefix}*{SUFFIX}"))

    def lock(self, key: str) -> FileLock:
        """Held while computing an entry that is too dear for two processes to compute at once."""
        return FileLock(self.folder / ".locks" / key)

    def used_bytes(self) -> int:
        return sum(size for _, size, _ in self._files())

    def _files(self) -> list[tuple[float, int, Path]]:
        found = []
        for path in [*self.folder.glob(f"*{SUFFIX}"), *self.folder.glob(f".*{PARTIAL}")]:
            with suppress(FileNotFoundError):
                status = path.stat()
                found.append((status.st_mtime, status.st_size, path))
        return found

    def _make_room(self, needed: int) -> None:
        files = sorted(self._files())
        excess = sum(size for _, size, _ in files) + needed - self.limit_bytes
        for _, size, path in files:
            if excess <= 0:
                break
            with suppress(PermissionError):  # on Windows it is in use
                path.unlink(missing_ok=True)
                excess -= size
