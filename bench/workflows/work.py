"""From options to jobs, and from jobs to the workers that run them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from rich.filesize import decimal

from bench.core.errors import InputError
from bench.core.guard import Guard
from bench.core.torch_settings import settings_kept
from bench.core.workspace import DEFAULT_CACHE_GB, Workspace, default_data_dir, open_cache
from bench.plugins.loading import enter, read_plugins
from bench.runs.planning.blocks import Axes
from bench.runs.planning.jobs import Job
from bench.runs.planning.machine import threads_for, warn_of_other_devices, workers_that_fit
from bench.runs.planning.narrowing import narrowed
from bench.runs.planning.plan import plan
from bench.runs.planning.sweep_file import read_sweep
from bench.runs.studies.stored_digests import text_digests_in
from bench.runs.workers.cluster import Cluster
from bench.runs.workers.executors import Here
from bench.runs.workers.pool import Pool


@dataclass(frozen=True)
class Options:
    """What to run and where. A field without a comment is the flag of its name."""

    sweep: str = "quick"  # a preset, a suite, a YAML file or a record
    changes: Axes = field(default_factory=dict)  # keys that take these values in every block
    only: Sequence[str] = ()
    out: Path | None = None
    plugins: Sequence[Path] = ()
    data_dir: Path | None = None
    cache_dir: Path | None = None
    cache_limit: float = DEFAULT_CACHE_GB
    device: str = "cpu"
    time_limit: float | None = None
    debug: bool = False
    workers: int | None = None
    threads: int | None = None
    # Whether to start workers unasked. A calling program may have plugins that no other process can load.
    isolated: bool = False
    scheduler: str | None = None
    wandb: str = "off"
    save_models: bool = False
    dry_run: bool = False


@dataclass(frozen=True)
class Work:
    options: Options
    jobs: list[Job]
    out: Path
    workspace: Workspace


@dataclass(frozen=True)
class Crew:
    workers: int
    threads: int  # of each


def planned(options: Options) -> Work:
    """It loads the plugins, and holds for their code and the data as they are now."""
    if options.threads and options.scheduler and not options.debug:
        raise InputError("--threads is for this machine. Set OMP_NUM_THREADS for the cluster's workers.")
    data_dir = Path(options.data_dir).resolve() if options.data_dir else default_data_dir()
    cache, guard = open_cache(options.cache_dir, options.cache_limit), Guard(options.debug, options.time_limit)
    enter(workspace := Workspace(data_dir, cache, options.device, read_plugins(options.plugins), guard=guard))
    out = Path(options.out or Path("results") / Path(options.sweep).stem).resolve()
    if blocker := next((path for path in (out, *out.parents) if path.is_file()), None):
        raise InputError(f"{blocker} is a file. Give --out a folder.")
    jobs = narrowed(plan(read_sweep(options.sweep), options.changes, options.save_models), options.only)
    enter(workspace := replace(workspace, text_digests=text_digests_in(out, jobs, workspace)))
    return Work(options, jobs, out, workspace)


def admit(work: Work, left: Sequence[Job]) -> Crew:
    """Refuse jobs that are bad or cannot fit, and say who runs them. On a dry run, list them first."""
    options, workspace = work.options, work.workspace
    if options.dry_run:  # before torch is imported, which takes seconds
        for job in left:
            print(f"{job.scenario} ({job.scenario.setting_id}): {', '.join(call.name for call in job.calls)}")
        print(f"{sum(len(job.calls) for job in left)} left in {len(left)} scenarios.", flush=True)

    from bench.runs.planning.preflight import estimate, refuse_if_too_large

    # A cluster's login node has neither the workers' GPU nor their memory.
    remote = options.scheduler and not options.debug
    warn_of_other_devices(work.out, options.device.partition(":")[0] if remote else _started_device(options))
    with settings_kept():
        needs = estimate(left, replace(workspace, device="cpu") if remote else workspace)
    needs = replace(needs, memory=0) if remote else needs
    if options.dry_run:
        results, cache, limit = map(decimal, (needs.records, needs.cache, workspace.cache.limit_bytes))
        print(f"Disk: about {results} of results and {cache} of cache, which is held to {limit}.")
    # Finished scenarios count too, so that a resumed sweep rounds as an unbroken one does.
    threads = options.threads or threads_for(len(work.jobs) if options.device == "cpu" else 1)
    crew = _crew(options, len(left), threads, needs.memory)
    refuse_if_too_large(needs, work.out, workspace, crew.workers)
    return crew


def crew_to_repeat(work: Work, jobs: Sequence[Job], threads: int) -> Crew:
    """For computing records again, which were made with at most so many threads."""
    from bench.runs.planning.preflight import estimate

    _started_device(work.options)
    with settings_kept():
        return _crew(work.options, len(jobs), threads, estimate(jobs, work.workspace).memory)


def workers_for(options: Options, crew: Crew) -> Pool | Cluster | Here:
    """This process cannot keep a time limit, because that ends the process that passes it."""
    if options.debug:
        return Here(crew.threads)
    if options.scheduler:
        return Cluster(options.scheduler)
    apart = options.isolated or crew.workers > 1 or options.time_limit
    return Pool(crew.workers, crew.threads) if apart else Here(crew.threads)


def _crew(options: Options, jobs: int, threads: int, memory: int) -> Crew:
    unasked = options.isolated and options.device == "cpu" and not (options.scheduler or options.debug)
    return Crew(min(options.workers or (workers_that_fit(jobs, threads, memory) if unasked else 1), jobs), threads)


def _started_device(options: Options) -> str:
    """If workers will run, one of them tries the GPU. This process would hold on to memory there that they need."""
    from bench.runs.planning.preflight import started_device

    if options.device == "cpu" or not isinstance(pool := workers_for(options, Crew(1, 1)), Pool):
        return started_device(options.device)
    with pool:
        pool.submit("device", partial(started_device, options.device))
        if (name := pool.next_result()[1]) is None:
            raise InputError(f"A process died on starting {options.device!r}. Check its driver, or use --device cpu.")
    return name
