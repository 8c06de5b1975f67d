"""Worker processes on this machine."""

import os
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any

import psutil


class Pool:
    """Each worker has an executor of its own, because an executor that loses one worker kills all its others."""

    attempts, cure = 3, "A model, an attack or a dataset crashes, or memory ran out: try fewer --workers."

    def __init__(self, size: int, threads: int) -> None:
        self._size, self._threads = size, threads
        self._idle: list[Any] = []
        self._busy: dict[Future, tuple[str, Any]] = {}
        self._waiting: deque[tuple[str, Callable[[], Any]]] = deque()

    def __enter__(self) -> None:
        # loky renews a worker that has grown, which is no news to the user.
        warnings.filterwarnings("ignore", "A worker (stopped|was restarted) while some jobs")

    def __exit__(self, *_: object) -> None:
        for executor in [*self._idle, *(executor for _, executor in self._busy.values())]:
            executor.shutdown(kill_workers=True)

    def submit(self, key: str, call: Callable[[], Any]) -> None:
        self._waiting.append((key, call))

    def next_result(self) -> tuple[str, Any]:
        """A call's key, and its result or None if its worker died."""
        import loky

        while self._waiting and len(self._busy) < self._size:
            key, call = self._waiting.popleft()
            executor = self._idle.pop() if self._idle else self._start()
            try:
                self._busy[executor.submit(call)] = key, executor
            except loky.BrokenProcessPool:  # it died while it had nothing to do
                executor.shutdown(kill_workers=True)
                return key, None
        future = wait(self._busy, return_when=FIRST_COMPLETED).done.pop()
        key, executor = self._busy.pop(future)
        if isinstance(future.exception(), loky.BrokenProcessPool):
            executor.shutdown(kill_workers=True)
            return key, None
        self._idle.append(executor)
        return key, future.result()

    def _start(self) -> Any:
        import loky

        # This context imports a script's __main__ in the workers, so that its plugins are registered there too.
        context = loky.backend.get_context("loky_init_main")
        return loky.ProcessPoolExecutor(
            1, context=context, initializer=_start_worker, initargs=(os.getpid(), self._threads)
        )


def _start_worker(parent: int, threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))

    def follow_parent() -> None:
        # On Windows, os.getppid does not change when the parent dies.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    import torch

    torch.set_num_threads(threads)
