"""Runs jobs here, in a pool of processes, or on a Dask cluster."""

import shutil
import sys
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from bench.core.errors import WorkerLost
from bench.core.notices import warn, warnings_to
from bench.core.torch_settings import settings_kept
from bench.core.workspace import Workspace
from bench.plugins.blame import blaming_plugins
from bench.plugins.loading import enter
from bench.runs.planning.jobs import Job
from bench.runs.workers.cluster import Cluster
from bench.runs.workers.pool import Pool

Result = TypeVar("Result")
Call = Callable[[Job, Workspace], Result]


@dataclass(frozen=True)
class Here:
    """This process, which a plugin that crashes or hangs takes with it."""

    threads: int

    @settings_kept()
    def run(self, call: Call[Result], job: Job, workspace: Workspace) -> Result:
        import torch

        torch.set_num_threads(self.threads)
        return call(job, workspace)


def execute(
    call: Call[Result], jobs: Sequence[Job], out: Path, workspace: Workspace, workers: Pool | Cluster | Here
) -> Generator[Result, None, None]:
    """Each job's result as it ends."""
    finished: Iterator[tuple[Job, Result]]
    if isinstance(workers, Here):
        finished = ((job, workers.run(call, job, workspace)) for job in jobs)
    else:
        finished = _on_workers(call, jobs, out / ".locks" / f"calls-{uuid.uuid4().hex}", workspace, workers)
    columns = [*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn()]
    console, debugging = Console(stderr=True), workspace.guard.debug  # a debugger needs the terminal to itself
    with Progress(*columns, console=console, transient=True, refresh_per_second=2, disable=debugging) as progress:
        for number, (job, result) in enumerate(progress.track(finished, len(jobs), description="Running"), 1):
            console.print(f"[{number}/{len(jobs)}] {job.scenario}", markup=False, highlight=False)
            yield result


def _on_workers(
    call: Call[Result], jobs: Sequence[Job], folder: Path, workspace: Workspace, workers: Pool | Cluster
) -> Iterator[tuple[Job, Result]]:
    """A job whose worker died is sent again, for as long as each death tells more about which plugin is to blame."""
    waiting = {job.key: job for job in jobs}
    blind_deaths, blamed_calls = dict.fromkeys(waiting, 0), dict.fromkeys(waiting, 0)

    def send(key: str) -> None:
        guarded = replace(workspace, guard=replace(workspace.guard, folder=folder / key))
        workers.submit(key, partial(_in_worker, call, waiting[key], guarded))

    try:
        with workers:
            for key in waiting:
                send(key)
            while waiting:
                key, answer = workers.next_result()
                if answer is not None:
                    result, warnings = answer
                    for warning in warnings:
                        warn(warning)
                    yield waiting.pop(key), result
                    continue
                found = len(list((folder / key).glob("*")))
                blind_deaths[key] = blind_deaths[key] + 1 if found == blamed_calls[key] else 0
                blamed_calls[key] = found
                if blind_deaths[key] == workers.attempts:
                    raise WorkerLost(f"Workers kept dying on {waiting[key].scenario}. {workers.cure}")
                send(key)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _in_worker(call: Call[Any], job: Job, workspace: Workspace) -> tuple[Any, list[str]]:
    """A worker's warnings go home with its result, where each is shown once."""
    warnings: list[str] = []
    try:
        with warnings_to(warnings.append), blaming_plugins():
            enter(workspace)
            return call(job, workspace), warnings
    finally:
        sys.stdout.flush()  # an idle worker is killed, with whatever a plugin has printed
