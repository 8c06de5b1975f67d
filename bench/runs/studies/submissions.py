"""Whether a folder holds all that a suite asks for, and was tuned and run as its rules say."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from bench.core.errors import InputError
from bench.core.workspace import Workspace
from bench.runs.artefacts.identity import Bases
from bench.runs.planning.jobs import Call, Job
from bench.runs.studies.choices import choice_path
from bench.runs.studies.searches import Search
from bench.runs.studies.spaces import declared_space, is_exhausted, search_space
from bench.runs.studies.study import best_of
from bench.spec.choices import Choice
from bench.spec.records import Record
from bench.spec.suites import TuningRules


def refuse_chosen_seeds(conditions: Sequence[str]) -> None:
    if any(condition.partition("=")[0].strip() == "seed" for condition in conditions):
        raise InputError("A submission has all the seeds of its suite. Leave seed out of --only.")


class Submission:
    """A folder, held against the jobs that the suite plans for its methods."""

    def __init__(self, folder: Path, jobs: Sequence[Job], rules: TuningRules, workspace: Workspace) -> None:
        self._folder, self._rules, self._workspace = folder, rules, workspace
        self.search = Search(tuple(sorted(set(rules.seeds))), rules.selection, rules.trials)
        if shared := sorted({job.scenario.seed for job in jobs} & {*rules.seeds}):
            raise InputError(
                f"The suite both tunes and reports on seed {shared[0]}. Change suite.tuning.seeds in its file."
            )
        self._planned, self._studies = jobs, self.search.jobs(jobs)

    @cached_property
    def jobs(self) -> list[Job]:
        """With the parameters that the folder's studies chose."""
        return [replace(job, calls=tuple(self._as_tuned(job, call) for call in job.calls)) for job in self._planned]

    def studies_left(self) -> list[Job]:
        bases = Bases(self._workspace, "training_digest")
        left = (self.search.unfinished(study, self._folder, bases.of(study.scenario)) for study in self._studies)
        return [study for study in left if study.calls]

    def runs_left(self) -> list[Job]:
        """The runs that lack a true record, or whose study has yet to choose their parameters."""
        bases = Bases(self._workspace)
        untuned = {
            (study.scenario.setting_id, replace(call, rule=None).key)
            for study in self.studies_left()
            for call in study.calls
        }
        left = []
        for job in self._planned:
            waiting = [call for call in job.calls if ((job.tuned_at or job.scenario).setting_id, call.key) in untuned]
            ready = replace(job, calls=tuple(self._as_tuned(job, call) for call in job.calls if call not in waiting))
            if calls := (*ready.unfinished(self._folder, bases.of(job.scenario)).calls, *waiting):
                left.append(replace(job, calls=calls))
        return left

    def record_paths(self, job: Job) -> dict[Path, Call]:
        steps = range(1, job.scenario.request.steps + 1)
        return {job.record_path(self._folder, call, step): call for call in job.calls for step in steps}

    def problems(self, published: Sequence[Record]) -> list[str]:
        """One sentence for each breach of the rules."""
        bases, training_bases = Bases(self._workspace), Bases(self._workspace, "training_digest")
        found = []
        for study in self._studies:
            for call in study.calls:
                name = self._name(choice_path(self._folder, study.scenario, call))
                found += [f"{name}: {line}." for line in self._of_study(study, call, training_bases.of(study.scenario))]
        published_bases = {record.setting_id: record.basis for record in published}
        for job in self.jobs:
            basis = bases.of(job.scenario)
            found += self._of_scenario(job, basis)
            if published_bases.get(job.scenario.setting_id, basis) != basis:
                found.append(f"{job.scenario.title}: the data or the protocol is not that of the published records.")
        expected = {path for job in self.jobs for path in self.record_paths(job)}
        for path in sorted({*(self._folder / "runs").glob("[!.]*.json")} - expected):
            found.append(f"{self._name(path)}: it is no run of these scenarios under the suite's rules.")
        return list(dict.fromkeys(found))

    def _as_tuned(self, job: Job, call: Call) -> Call:
        if not (declared_space(call, job.scenario) and declared_space(call, job.tuned_at or job.scenario)):
            return call
        call = replace(call, rule=self._rules.selection)
        path = choice_path(self._folder, job.tuned_at or job.scenario, call)
        return replace(call, tuned=Choice.read(path).params) if path.is_file() else call

    def _of_study(self, study: Job, call: Call, basis: str) -> Iterator[str]:
        if not (path := choice_path(self._folder, study.scenario, call)).is_file():
            yield f"{call.name} was not tuned by {self._rules.selection} for {study.scenario.title}"
            return
        choice, space = Choice.read(path), search_space(call, study.scenario)
        lacking = self._rules.trials - len(choice.trials)
        if lacking < 0 or (lacking and not is_exhausted(space, choice.trials)):
            yield f"it has {len(choice.trials)} trials, and the suite gives every method {self._rules.trials}"
        if tuple(choice.seeds) != self.search.seeds:
            yield f"it was tuned on the seeds {choice.seeds}, and the suite's are {list(self.search.seeds)}"
        elif choice.identity != self.search.identity(study.scenario, call, basis):
            yield "the method's code, its search space or the data has changed since it was tuned"
        elif choice.params != best_of(choice.trials, space)[0].params:
            yield "its parameters are not those of its best trial"

    def _of_scenario(self, job: Job, basis: str) -> Iterator[str]:
        outdated, machines = job.unfinished(self._folder, basis).calls, set()
        for path, call in self.record_paths(job).items():
            if not path.is_file():
                yield f"{self._name(path)}: the record of {call.name} for {job.scenario} is missing."
                continue
            record = Record.read(path)
            if record.artefacts:  # a scenario that no method can run has none
                trainings = map(record.artefacts.get, ("initial", "trained", "retrained"))
                machines.add((record.device, record.threads, record.versions.get("torch"), *trainings))
            if record.status == "failed":
                yield f"{self._name(path)}: the run failed: {record.message}"
            elif call in outdated or record.params != call.method(job.scenario).model_dump(mode="json"):
                yield f"{self._name(path)}: its code, data, parameters or probes are not those that the rules give."
            elif record.over_budget:
                yield f"{self._name(path)}: the run is over budget."
        if len(machines) > 1:
            yield f"{job.scenario}: its records come from several devices, thread counts or versions of torch."

    def _name(self, path: Path) -> str:
        return path.relative_to(self._folder).as_posix()
