"""Leaves out of a submission the controls that a board takes from the published records anyway."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench.api.method import METHODS
from bench.core.workspace import Workspace
from bench.runs.planning.jobs import Call, Job
from bench.runs.studies.submissions import Submission
from bench.spec.suites import TuningRules

# A score is a share between these, so they must come from the method's own machine.
_SCALE = ("original", "retrain", "reset")


def without_published(
    jobs: Sequence[Job], folder: Path, published: Path, rules: TuningRules, workspace: Workspace
) -> list[Job]:
    """A published record stands in only if it is of this code and data, and the folder has none in its place."""

    def may_go(job: Job, call: Call) -> bool:
        kind = METHODS[call.name]
        # Where there are twins, the plain controls decide which probes count, also on the folder's own board.
        spare = kind.rival or (kind.reference and call.name not in _SCALE and not job.scenario.audit.twins)
        paths = (job.record_path(folder, replace(call, rule=rule), 1) for rule in (None, rules.selection))
        return spare and not any(path.is_file() for path in paths)

    spares = [replace(job, calls=tuple(call for call in job.calls if may_go(job, call))) for job in jobs]
    lacking = Submission(published, spares, rules, workspace).runs_left()
    reused = _names(spares) - _names(lacking)
    return [replace(job, calls=tuple(c for c in job.calls if (job.key, c.name) not in reused)) for job in jobs]


def _names(jobs: Sequence[Job]) -> set[tuple[str, str]]:
    return {(job.key, call.name) for job in jobs for call in job.calls}
