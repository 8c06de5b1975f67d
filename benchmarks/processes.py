"""Times a command in a process of its own, as a user would meet it."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_gb: float


def timed(command: str, *arguments: object, cache: Path) -> Usage:
    line = [sys.executable, "-m", f"bench.{command}", *map(str, arguments)]
    began = time.perf_counter()
    process = subprocess.Popen(line, env=os.environ | {"BENCH_CACHE_DIR": str(cache)}, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, line)
    return Usage(time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e9)  # Linux counts in kibibytes


def cold_sweep(folder: Path, *arguments: object) -> Usage:
    """With an empty cache and an empty output folder, both under `folder`."""
    return timed("sweep", *arguments, "--out", folder / "out", cache=folder / "cache")
