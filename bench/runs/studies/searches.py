"""Which studies a sweep calls for, and which of them are finished."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench.core.errors import InputError
from bench.core.hashing import digest
from bench.runs.planning.jobs import Call, Job
from bench.runs.studies.choices import choice_path
from bench.runs.studies.spaces import declared_space, is_exhausted, search_space
from bench.spec.choices import Choice
from bench.spec.scenario import LANGUAGE_TASK, Scenario
from bench.spec.stored import NewerFormat


@dataclass(frozen=True)
class Search:
    """What is the same for every study of one command."""

    seeds: tuple[int, ...]
    rule: str
    trials: int

    def jobs(self, sweep: Sequence[Job]) -> list[Job]:
        """One job per setting, at the first tuning seed, with the methods that have something to search."""
        if shared := sorted({job.scenario.seed for job in sweep} & set(self.seeds)):
            raise InputError(f"The sweep reports on seed {shared[0]}, so it cannot be tuned on it. Use other --seeds.")
        calls: dict[Scenario, dict[str, Call]] = {}
        for job in sweep:
            scenario = self.at_seed(job.tuned_at or job.scenario, self.seeds[0])
            if not scenario.data.validation and scenario.task != LANGUAGE_TASK:
                raise InputError("Tuning scores trials on the validation split, and data.validation is 0. Raise it.")
            own = [replace(call, rule=self.rule) for call in job.calls if search_space(call, scenario)]
            calls.setdefault(scenario, {}).update({call.key: call for call in own})
        return [Job(scenario, tuple(own.values())) for scenario, own in calls.items() if own]

    def at_seed(self, scenario: Scenario, seed: int) -> Scenario:
        """Of the audits only the probes are kept, and only for the score. The mark is part of the setting."""
        twins = self.rule == "score" and scenario.audit.twins
        audit = {"enabled": True, "revive": False, "twins": twins, "mark": scenario.audit.mark}
        audit["gradients"] = self.rule != "score" or scenario.audit.gradients
        if self.rule == "score" and scenario.audit.revive:
            audit |= scenario.audit.model_dump(include={"revive", "revive_lr"})
        return Scenario.model_validate({**scenario.setting(), "seed": seed, "audit": audit})

    def identity(self, scenario: Scenario, call: Call, basis: str) -> str:
        """A study goes on only while all of this is the same. The test set is no part of it."""
        return digest(call.fingerprint(scenario, basis), self.seeds, self.rule, repr(declared_space(call, scenario)))

    def unfinished(self, job: Job, out: Path, basis: str) -> Job:
        """The studies that lack trials, or have failed ones, whose cause may be gone."""

        def is_done(call: Call) -> bool:
            if not (choice := self._choice(job, call, out, basis)):
                return False
            enough = len(choice.trials) >= self.trials or is_exhausted(search_space(call, job.scenario), choice.trials)
            return enough and all(trial.status != "failed" for trial in choice.trials)

        return replace(job, calls=tuple(call for call in job.calls if not is_done(call)))

    def has_choices(self, job: Job, out: Path, basis: str) -> bool:
        return all(self._choice(job, call, out, basis) for call in job.calls)

    def _choice(self, job: Job, call: Call, out: Path, basis: str) -> Choice | None:
        try:
            choice = Choice.read(choice_path(out, job.scenario, call))
        except NewerFormat:
            raise
        except InputError:
            return None
        return choice if choice.identity == self.identity(job.scenario, call, basis) else None
