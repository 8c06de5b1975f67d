"""Keeps the state of a long training in the cache, so that another process can go on from it."""

import math
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any, Protocol

import torch

from bench.core.cache import Cache
from bench.core.errors import NoSnapshot
from bench.core.footprint import state_digest
from bench.core.notices import warn
from bench.core.snapshots import from_arrays, to_arrays
from bench.core.stopwatch import Stopwatch

SECONDS = 30.0  # and then the end of the round, so that under a minute is lost unless one round takes longer


class Part(Protocol):
    """Something beside the loop of rounds that changes as the loop goes."""

    def snapshot(self) -> Any: ...

    def restore(self, snapshot: Any) -> None: ...


class Checkpoints:
    """For one piece of work, which runs one loop of rounds or several in turn. `key` covers all that shapes the loops.

    A checkpoint serves if it has all the `parts`, and if the `plugins` hold by themselves what they held then.
    """

    def __init__(
        self,
        cache: Cache,
        key: str,
        device: torch.device,
        parts: Mapping[str, Part] | None = None,
        plugins: Sequence[object] = (),
    ) -> None:
        self.stopwatch = Stopwatch()  # the work's own, which is stopped for writing
        self._cache, self._prefix, self._device = cache, f"checkpoint-{key}-", device
        self._parts, self._plugins = parts or {}, plugins
        self._latest: str | None = None
        self._loops: list[dict[str, Any]] = []
        self._begun, self._due = 0, math.inf

    def begin(self) -> Any:
        """The next loop's snapshot, if an earlier process got that far. The parts are then as they were there."""
        if not self._begun:
            self._loops, self._due = self._read(), monotonic() + SECONDS
        self._begun += 1
        if len(self._loops) < self._begun:
            return None
        saved = self._loops[self._begun - 1]
        for name, part in self._parts.items():
            part.restore(saved["parts"][name])
        self.stopwatch.set(saved["seconds"])
        return saved["loop"]

    def after_round(self, index: int, snapshot: Callable[[], Any]) -> None:
        if monotonic() < self._due:
            return
        with self.stopwatch.paused():
            try:
                arrays = to_arrays([*self._loops[: self._begun - 1], self._with_parts(snapshot())])
                held = [state_digest(plugin) for plugin in self._plugins]
            except NoSnapshot as error:
                warn(f"A plugin keeps {error}, which no checkpoint can hold. A training that is stopped starts again.")
            else:
                notes = {"reached": [self._begun, index], "parts": list(self._parts), "held": held}
                self._cache.save(key := self._prefix + uuid.uuid4().hex, arrays, notes)
                self.discard()
                self._latest = key
        self._due = monotonic() + SECONDS

    def end(self, snapshot: Callable[[], Any]) -> None:
        """A later loop's checkpoints hold this one's end too."""
        try:
            self._loops[self._begun - 1 : self._begun] = [self._with_parts(snapshot())]
        except NoSnapshot:
            self._due = math.inf

    def discard(self) -> None:
        """For when the result is stored."""
        if self._latest:
            self._cache.remove(self._latest)

    def _with_parts(self, loop: Any) -> dict[str, Any]:
        parts = {name: part.snapshot() for name, part in self._parts.items()}
        return {"loop": loop, "parts": parts, "seconds": self.stopwatch.read()}

    def _read(self) -> list[dict[str, Any]]:
        entries = [entry for key in self._cache.keys(self._prefix) if (entry := self._cache.load(key))]
        for entry in sorted(entries, key=lambda entry: entry.notes["reached"], reverse=True):
            with suppress(NoSnapshot):  # such as a part of a recording that has left the cache
                if self._parts.keys() <= set(entry.notes["parts"]) and self._hold(entry.notes["held"]):
                    loops, self._latest = from_arrays(entry, self._cache, self._device), entry.key
                    return loops
        return []

    def _hold(self, digests: Sequence[str]) -> bool:
        changed = [plugin for plugin in self._plugins if state_digest(plugin) not in digests]
        for plugin in changed:
            name = (plugin if isinstance(plugin, type) else type(plugin)).__name__
            warn(f"{name} keeps data where no checkpoint reaches, as in a global variable, so training starts again.")
        return not changed
