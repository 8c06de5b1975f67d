"""Counts what is left of a submission, and estimates its time from records of the same settings."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from bench.core.hashing import digest
from bench.render.text import counted
from bench.runs.planning.jobs import Job
from bench.runs.studies.searches import Search
from bench.spec.records import Record
from bench.spec.scenario import MEASURED_AFTERWARDS, Scenario, changed_keys


def work_left(runs: Sequence[Job], studies: Sequence[Job], search: Search, timed: Sequence[Record]) -> list[str]:
    """Sentences. A study's job stands for every tuning seed, and each of its calls for every trial."""
    seeds, study_count = len(search.seeds), sum(len(job.calls) for job in studies)
    scenarios = [job.scenario for job in runs]
    scenarios += [search.at_seed(job.scenario, seed) for job in studies for seed in search.seeds]
    trained = {_without_budget(scenario): scenario.setting_id for scenario in scenarios}.values()
    in_trials, measured = study_count * search.trials * seeds, sum(len(job.calls) for job in runs)
    count = (
        f"In all, that is at most {counted(len(trained), 'training')}, as many retrainings, "
        f"{counted(in_trials, 'run')} in {counted(study_count * search.trials, 'tuning trial')}, "
        f"and {counted(measured, 'run')} on the test set."
    )
    settings: dict[str, list[Record]] = defaultdict(list)
    for record in timed:
        if record.seconds is not None and record.status == "ok":
            settings[record.setting_id].append(record)
    if not all(_mean_seconds(settings[scenario.setting_id], "retrain") for scenario in scenarios):
        return [count, "There is no estimate of the time, because some of these settings have no record of retrain."]
    seconds = 2 * sum(_mean_seconds(settings[setting_id], "retrain") for setting_id in trained)
    for jobs, times in ((runs, 1), (studies, seeds * search.trials)):
        seconds += times * sum(_seconds_of_calls(job, settings[job.scenario.setting_id]) for job in jobs)
    return [
        count,
        f"Time: roughly {_duration(seconds)} for one worker, going by the records of these settings. That leaves out "
        "reading the data, recorders and measuring. A method without records is taken to be as slow as the mean one.",
    ]


def _without_budget(scenario: Scenario) -> str:
    """Scenarios that differ in their budget alone share their training and their retraining."""
    return digest(changed_keys(scenario, {"budget": True, **MEASURED_AFTERWARDS}))


def _seconds_of_calls(job: Job, records: Sequence[Record]) -> float:
    methods, known = [record.seconds or 0 for record in records if not record.reference], {r.method for r in records}
    usual = fmean(methods or [job.scenario.budget.flops * _mean_seconds(records, "retrain")])
    names = [call.name for call in job.calls if call.name != "retrain"]
    return sum(_mean_seconds(records, name) if name in known else usual for name in names)


def _mean_seconds(records: Sequence[Record], method: str) -> float:
    return fmean([record.seconds or 0 for record in records if record.method == method] or [0])


def _duration(seconds: float) -> str:
    return counted(round(seconds / 3600), "hour") if seconds >= 7200 else counted(max(1, round(seconds / 60)), "minute")
