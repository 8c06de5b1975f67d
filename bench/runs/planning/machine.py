"""How a command uses this machine's cores and memory, and whether a folder's records are of its device."""

from contextlib import suppress
from pathlib import Path

import psutil

from bench.core.errors import InputError
from bench.core.notices import say, warn
from bench.spec.records import Record


def threads_for(scenarios: int) -> int:
    """Threads change the rounding, so they never follow from the number of workers or from the free memory."""
    return max(1, _cores() // scenarios)


def workers_that_fit(jobs: int, threads: int, memory: int) -> int:
    """Enough to use every core, as free memory allows. This process holds the data by now, as each worker will."""
    each = 2 * psutil.Process().memory_info().rss + memory
    wanted, fitting = min(jobs, max(1, _cores() // threads)), max(1, psutil.virtual_memory().available // each)
    if fitting < wanted:
        say(f"The free memory is enough for {fitting} of {wanted} workers, so some cores stay idle.")
    return min(wanted, fitting)


def warn_of_other_devices(out: Path, device: str) -> None:
    """`device` is a name as records have it, or only its kind, such as cuda."""
    found = set()
    for path in out.glob("runs/*-retrain.json"):
        with suppress(InputError):  # a damaged record is made again
            found.add(Record.read(path).device)
    if others := sorted(name for name in found if name and not name.startswith(device)):
        warn(
            f"{out} has records from {' and '.join(others)}, which are kept, and this command is for {device}. "
            "Devices round differently, so give each its own --out."
        )


def _cores() -> int:
    import torch

    return torch.get_num_threads()
