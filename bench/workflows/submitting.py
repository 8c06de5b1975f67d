"""Tunes methods and runs them under a suite's rules."""

import shlex
from collections import Counter
from dataclasses import replace

from bench.api.method import METHODS
from bench.core.errors import InputError
from bench.core.files import write_atomically
from bench.core.notices import say, warn
from bench.render.text import counted, listed
from bench.runs.planning.suites import published_folder, read_suite
from bench.runs.studies.reuse import without_published
from bench.runs.studies.submissions import Submission, refuse_chosen_seeds
from bench.spec.stored import current_name
from bench.spec.suites import TuningRules
from bench.workflows.boards import read_records
from bench.workflows.estimating import work_left
from bench.workflows.packing import submission_files
from bench.workflows.sweeping import run_jobs
from bench.workflows.tuning import run_studies
from bench.workflows.work import Options, Work, admit, planned


def submit(options: Options, about: str | None = None) -> bool:
    """Whether no trial and no run failed. With `about`, the folder gets all that a pull request needs."""
    suite = read_suite(options.sweep)
    rules = suite.rules.tuning
    refuse_chosen_seeds(options.only)
    if options.out is None:  # a clone has the published records in the usual place
        raise InputError("Give the submission a folder of its own, as in --out results/mine.")
    work = planned(options)
    packed = submission_files(work, suite, about)
    say(
        f"The suite is {suite}: {counted(len(work.jobs), 'scenario')}, and studies of {rules.trials} trials by "
        f"{rules.selection} on the seeds {', '.join(map(str, rules.seeds))}."
    )
    work = _reusing(work, rules)
    submission = Submission(work.out, work.jobs, rules, work.workspace)
    if left := submission.runs_left():
        if options.dry_run:
            print("Runs:")
        admit(work, left)  # now, and not once tuning is done
    elif options.dry_run:
        say("Nothing is left to run.")
    tuned = run_studies(work, submission.search)
    if options.dry_run:
        if left:
            folders = [published_folder(options.sweep), work.out]
            timed = [record for each in folders if each and (each / "runs").is_dir() for record in read_records(each)]
            print(*work_left(left, submission.studies_left(), submission.search, timed), sep="\n")
        return True
    # Methods without parameters leave no choices.
    ran = run_jobs(work, work.out if (work.out / "tuned").is_dir() else None, rules.selection)
    for path, text in packed.items():
        write_atomically(path, text)
    if over := sorted({record.method for record in read_records(work.out) if record.over_budget}):
        warn(
            f"Some runs of {listed(over)} are over budget, so they get no place and bench.verify refuses the folder. "
            "Make the method spend less, and run this command again."
        )
    elif packed:
        print(f"To compute it again and check it: python -m bench.verify {shlex.quote(str(options.out))}")
    if published_folder(options.sweep) not in (None, work.out):
        print(f"Beside the published rows: python -m bench.leaderboard {options.sweep} {shlex.quote(str(options.out))}")
    return tuned and ran


def _reusing(work: Work, rules: TuningRules) -> Work:
    """Whoever asks for all methods, or for a control by name, wants the controls from this machine."""
    options, [asked] = work.options, work.options.changes.get("methods", [["all"]])
    wants_controls = "all" in asked or any(METHODS[current_name(name)].reference for name in asked)
    published = published_folder(options.sweep)
    if published is None or published == work.out or wants_controls or options.save_models:
        return work
    jobs = without_published(work.jobs, work.out, published, rules, work.workspace)
    planned_runs, kept = (Counter(call.name for job in each for call in job.calls) for each in (work.jobs, jobs))
    if reused := planned_runs - kept:
        runs = listed(f"{counted(count, 'run')} of {name}" for name, count in reused.items())
        say(
            f"Taken from the published records, and not run again: {runs}. To see them on a board or in a table, "
            f"name {options.sweep} before the folder."
        )
    return replace(work, jobs=jobs)
