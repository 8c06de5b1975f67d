"""Counts what is left of a submission, and estimates its time from records of the same settings."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from bench.render.text import counted
from bench.runs.planning.jobs import Job
from bench.runs.studies.searches import Search
from bench.spec.records import Record


def work_left(runs: Sequence[Job], studies: Sequence[Job], search: Search, timed: Sequence[Record]) -> list[str]:
    """Sentences. A study's job stands for every tuning seed, and each of its calls for every trial."""
    seeds, study_count = len(search.seeds), sum(len(job.calls) for job in studies)
    trainings = 2 * (len(runs) + seeds * len(studies))  # with the leavers, and without
    in_trials, measured = study_count * search.trials * seeds, sum(len(job.calls) for job in runs)
    count = (
        f"In all, that is at most {counted(trainings, 'training')} and retrainings, {counted(in_trials, 'run')} in "
        f"{counted(study_count * search.trials, 'tuning trial')}, and {counted(measured, 'run')} on the test set."
    )
    settings: dict[str, list[Record]] = defaultdict(list)
    for record in timed:
        if record.seconds is not None and record.status == "ok":
            settings[record.setting_id].append(record)
    repeats = [*((job, 1, 1) for job in runs), *((job, seeds, search.trials) for job in studies)]
    if not all(_mean_seconds(settings[job.scenario.setting_id], "retrain") for job, _, _ in repeats):
        return [count, "There is no estimate of the time, because some of these settings have no record of retrain."]
    seconds = sum(times * _seconds(job, trials, settings[job.scenario.setting_id]) for job, times, trials in repeats)
    return [
        count,
        f"Time: roughly {_duration(seconds)} for one worker, going by the records of these settings. That leaves out "
        "reading the data, recorders and measuring. A method without records is taken to be as slow as the mean one.",
    ]


def _seconds(job: Job, trials: int, records: Sequence[Record]) -> float:
    retraining, methods = _mean_seconds(records, "retrain"), [record for record in records if not record.reference]
    usual = fmean(record.seconds or 0 for record in methods) if methods else job.scenario.budget.flops * retraining
    calls = [_mean_seconds(records, call.name) or usual for call in job.calls if call.name != "retrain"]
    return 2 * retraining + trials * sum(calls)


def _mean_seconds(records: Sequence[Record], method: str) -> float:
    return fmean([record.seconds or 0 for record in records if record.method == method] or [0])


def _duration(seconds: float) -> str:
    return counted(round(seconds / 3600), "hour") if seconds >= 7200 else counted(max(1, round(seconds / 60)), "minute")
