"""The seconds of a piece of work, without its pauses, and with what it took in an earlier process."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from time import perf_counter


class Stopwatch:
    def __init__(self) -> None:
        self._running = False
        self.set(0.0)

    def read(self) -> float:
        return self._before + (perf_counter() - self._since if self._running else 0)

    def set(self, seconds: float) -> None:
        self._before, self._since = seconds, perf_counter()

    def running(self) -> AbstractContextManager[None]:
        return self._switched(True)

    def paused(self) -> AbstractContextManager[None]:
        return self._switched(False)

    @contextmanager
    def _switched(self, running: bool) -> Iterator[None]:
        self.set(self.read())
        before, self._running = self._running, running
        try:
            yield
        finally:
            self.set(self.read())
            self._running = before
