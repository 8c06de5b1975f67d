"""Holds a folder against a suite's rules, and computes its records again."""

import tempfile
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.api.method import METHODS
from bench.core.errors import InputError
from bench.core.files import write_atomically
from bench.core.notices import say
from bench.core.workspace import open_cache
from bench.runs.planning.suites import published_folder, read_suite, suite_names
from bench.runs.studies.reuse import without_published
from bench.runs.studies.submissions import Submission, refuse_chosen_seeds
from bench.runs.workers.executors import execute
from bench.spec.records import Record
from bench.spec.stored import FORMAT_VERSION
from bench.spec.submissions import MANIFEST, STAMP, Manifest, Stamp, digest_of_files
from bench.workflows.boards import read_records
from bench.workflows.work import Options, Work, crew_to_repeat, planned, workers_for

MAX_SHOWN = 20


def verify_submission(options: Options, folder: Path, record: Path | None = None) -> bool:
    """By the suite, the part of it and the plugins that the folder itself names. The whole check leaves a stamp."""
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} has no {MANIFEST}. Name its suite, as in python -m bench.verify core {folder}.")
    if options.only or options.plugins:
        raise InputError(f"{folder / MANIFEST} names the scenarios and the plugins. Leave out --only and --plugin.")
    manifest, files = Manifest.read(folder / MANIFEST), digest_of_files(folder)
    if manifest.suite not in suite_names() or read_suite(manifest.suite).rules.version != manifest.version:
        raise InputError(
            f"{folder} was made for version {manifest.version} of {manifest.suite}, which this release lacks."
        )
    plugins = [folder / name for name in manifest.plugins]
    confirmed = verify(replace(options, sweep=manifest.suite, only=manifest.only, plugins=plugins), folder, record)
    if not confirmed:
        (folder / STAMP).unlink(missing_ok=True)
    elif not record:
        stamp = Stamp(format_version=FORMAT_VERSION, files=files)
        write_atomically(folder / STAMP, stamp.model_dump_json(exclude_none=True) + "\n")
        print(f"{folder / STAMP} now says that these files were recomputed.")
    return confirmed


def verify(options: Options, folder: Path, record: Path | None = None) -> bool:
    """Whether the folder is a true and complete submission. With `record`, no other method's run is repeated."""
    suite = read_suite(options.sweep)
    refuse_chosen_seeds(options.only)
    records = read_records(folder)
    if not (methods := sorted({stored.method for stored in records if not stored.reference})):
        raise InputError(f"{folder} has no record of a method. Give a folder that python -m bench.submit has written.")
    work = planned(replace(options, changes={"methods": [methods]}, out=folder))
    # As with methods, only the rivals that the folder has must be complete.
    absent = {name for name, kind in METHODS.items.items() if kind.rival} - {stored.method for stored in records}
    jobs = [replace(job, calls=tuple(call for call in job.calls if call.name not in absent)) for job in work.jobs]
    if (found := published_folder(options.sweep)) and found != work.out:
        jobs = without_published(jobs, work.out, found, suite.rules.tuning, work.workspace)
    submission = Submission(work.out, jobs, suite.rules.tuning, work.workspace)
    scope = f"the suite {suite}" + (f", for {' '.join(options.only)}" if options.only else "")
    published = read_records(found) if found else []
    if problems := submission.problems(published) or _differences(submission, work, record):
        for line in problems[:MAX_SHOWN] + [f"… and {len(problems) - MAX_SHOWN} more."] * (len(problems) > MAX_SHOWN):
            print(line)
        print(f"{folder} is not confirmed as a submission to {scope}.")
        return False
    print(f"{folder} is a complete submission of {', '.join(methods)} to {scope}: {len(work.jobs)} scenarios.")
    return True


def _differences(submission: Submission, work: Work, wanted: Path | None) -> list[str]:
    """Those of the first scenario that has any."""
    from bench.runs.workers.recomputing import recompute

    jobs = submission.jobs
    runs = {path.name: (job, call, path) for job in jobs for path, call in submission.record_paths(job).items()}
    if wanted and wanted.name not in runs:
        raise InputError(f"{wanted.name} is no record in {work.out / 'runs'}.")
    if not any(Record.read(path).status == "ok" for _, call, path in runs.values() if not METHODS[call.name].reference):
        return ["No run of a method ended in a model."]
    if wanted:
        job, chosen, _ = runs[wanted.name]
        controls = {name for name, kind in METHODS.items.items() if kind.reference and not kind.rival}
        jobs = [replace(job, calls=tuple(call for call in job.calls if call == chosen or call.name in controls))]
    say("The folder keeps the rules. Computing its records again, with their training and retraining.")
    threads = max(Record.read(path).threads or 1 for _, _, path in runs.values())
    inexact, workers = 0, workers_for(work.options, crew_to_repeat(work, jobs, threads))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        workspace = replace(work.workspace, cache=open_cache(Path(scratch)))  # empty, so that training is checked too
        with closing(execute(partial(recompute, folder=work.out), jobs, Path(scratch), workspace, workers)) as results:
            for comparison in results:
                if differences := comparison.differences():
                    return differences
                inexact += not comparison.same_machine
    if inexact:
        print(
            f"In {inexact} of {len(jobs)} scenarios training ended in other weights here, as on another CPU, so the "
            "numbers need only be close."
        )
    else:
        print("Training repeated exactly here, and so did every record that was computed again.")
    if wanted:
        print(f"Only {wanted.name} and its controls were computed again.")
    return []
