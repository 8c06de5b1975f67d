"""Runs a sweep's missing records, and writes its leaderboard."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.core.notices import say
from bench.core.torch_settings import settings_kept
from bench.runs.artefacts.identity import Bases
from bench.runs.planning.jobs import Job
from bench.runs.planning.machine import warn_of_other_devices
from bench.runs.studies.choices import apply_choices
from bench.runs.workers.citations import renew_citations
from bench.runs.workers.executors import execute
from bench.workflows.tracking import tracking
from bench.workflows.work import Options, Work, admit, planned, workers_for


def sweep(options: Options, tuned: Path | None = None, selection: str | None = None) -> bool:
    """Whether no run failed. `tuned` is a folder of studies, and `selection` the rule to take from it."""
    return run_jobs(planned(options), tuned, selection)


def run_jobs(work: Work, tuned: Path | None, selection: str | None) -> bool:
    if tuned:
        work = replace(work, jobs=apply_choices(work.jobs, tuned, selection, say))
    options, out, bases = work.options, work.out, Bases(work.workspace)
    left = [rest for job in work.jobs if (rest := job.unfinished(out, bases.of(job.scenario))).calls]
    if left:
        workers = workers_for(options, admit(work, left))
    else:
        warn_of_other_devices(out, options.device.partition(":")[0])
        say("Nothing is left to run.")
    if options.dry_run:
        if left:
            _print_hours(work, left)
        return True
    for job in work.jobs:
        renew_citations(job, out, bases.of(job.scenario))
    failures = []
    with tracking(out, options.wandb, say):
        if left:
            from bench.runs.workers.worker import write_records

            by_job = execute(partial(write_records, out=out), left, out, work.workspace, workers)
            failures = [line for lines in by_job for line in lines]
        for line in failures:
            say(line)
        _report(out)
    return not failures


def _print_hours(work: Work, left: list[Job]) -> None:
    from bench.runs.planning.duration import hours_left

    with settings_kept():
        if sentences := hours_left(left, replace(work.workspace, device="cpu")):
            print(sentences)


def _report(out: Path) -> None:
    from bench.render.pages import write_pages
    from bench.render.terminal import print_board
    from bench.score.building import make_board
    from bench.workflows.boards import read_runs

    board = make_board(read_runs([out]))
    write_pages(board, out)
    print_board(board)
    diverged = [run for run in board.runs if run.record.status == "diverged"]
    for message in sorted({str(run.record.message) for run in diverged}):
        names = sorted({run.variant for run in diverged if str(run.record.message) == message})
        say(f"Diverged: {', '.join(names)}: {message}.")
    print(f"Leaderboard: {out / 'leaderboard.md'}")
