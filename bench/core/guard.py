"""What surrounds each call of a method, a recorder or a metric, so that its faults stay its own.

In a worker, each call opens a file and deletes it on its return. A file that is left tells the next worker which call
the last one died in. It is empty unless the call passed the time limit or broke the GPU.
"""

import faulthandler
import os
import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import Abandoned, WorkerLost, is_disk_trouble, let_through
from bench.core.hashing import digest
from bench.core.notices import say
from bench.core.torch_settings import settings_kept

_STDERR = 2
_FAULT = "the GPU failed"


@dataclass(frozen=True)
class Guard:
    debug: bool = False
    time_limit: float | None = None
    folder: Path | None = None  # for the files of the calls; None where nobody would start the process again

    @contextmanager
    def running(self, kind: type, settings: object = None) -> Iterator[None]:
        """One call of the plugin of this class, with these settings."""
        name = digest(kind.__module__, kind.__qualname__, settings)
        self._end_if_device_failed()  # a GPU reports late, and an earlier fault is not this plugin's
        with self._noting(self.folder, name) if self.folder else nullcontext(_STDERR) as file, settings_kept():
            if self.time_limit:
                # This ends the process, with its stack in the file. Unlike an exception, it also stops C code.
                faulthandler.dump_traceback_later(min(self.time_limit, threading.TIMEOUT_MAX / 2), exit=True, file=file)
            try:
                yield
            finally:
                try:
                    self._end_if_device_failed(file)
                finally:
                    if self.time_limit:
                        faulthandler.cancel_dump_traceback_later()

    def contain(self, error: BaseException) -> None:
        """Raise the error again, unless it should fail the plugin that raised it and nothing more."""
        if isinstance(error, KeyboardInterrupt | WorkerLost) or is_disk_trouble(error):
            raise error
        self._end_if_device_failed()
        if self.debug:
            let_through(error)

    def _end_if_device_failed(self, file: int | None = None) -> None:
        """After a fault on the GPU, all CUDA calls of this process fail, so the next method needs another process."""
        if "torch" not in sys.modules or not (cuda := sys.modules["torch"].cuda).is_initialized():
            return
        try:
            cuda.synchronize()
        except RuntimeError as error:
            fault = f"{_FAULT} ({str(error).strip().splitlines()[0]})"
            if self.folder is None:
                raise WorkerLost(f"This process cannot go on, because {fault}. Start a new one.") from error
            if file is None:
                say(f"A worker ends, because {fault}.")
            else:
                os.write(file, fault.encode())
            os._exit(1)

    @contextmanager
    def _noting(self, folder: Path, name: str) -> Iterator[int]:
        earlier = [path.read_text(encoding="utf-8", errors="replace") for path in folder.glob(f"{name}-*")]
        if fault := next((text for text in earlier if text.startswith(_FAULT)), None):
            raise Abandoned(f"{fault}; see where with --debug and CUDA_LAUNCH_BLOCKING=1")
        if any(earlier):
            cure = "raise --time-limit, or see where with --debug"
            raise Abandoned(f"it passed the time limit of {self.time_limit:g} s; {cure}")
        if len(earlier) > 1:  # one death may have come from outside
            raise Abandoned("its process died twice: it exits, crashes or runs out of memory")
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{name}-{uuid.uuid4().hex}"
        try:
            with path.open("w") as file:
                yield file.fileno()
        finally:
            path.unlink(missing_ok=True)
