"""A job's one way from its plan, through its artefacts and their evaluation, to its records."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from bench.api.exam import Candidate
from bench.api.metric import Observed
from bench.core.errors import Diverged, InputError, MetricFailed, describe
from bench.core.notices import warn
from bench.core.sources import is_built_in
from bench.core.torch_settings import settings_kept, standardise
from bench.core.workspace import Workspace
from bench.observe.evaluator import Evaluator
from bench.runs.artefacts.experiment import Experiment
from bench.runs.artefacts.outcomes import Outcome, References
from bench.runs.artefacts.training import Training
from bench.runs.artefacts.world import World, build_world
from bench.runs.planning.jobs import Call, Job
from bench.runs.workers.columns import cost_columns, make_record
from bench.runs.workers.kept import keep, kept_outcomes
from bench.runs.workers.shadows import ShadowRuns
from bench.score.recipe_check import recipe_mismatch
from bench.spec.records import Record
from bench.spec.scenario import Scenario, why_unsupported


@dataclass(frozen=True)
class Done:
    call: Call
    outcome: Outcome
    record: Record
    world: World | None = None
    samples: Observed | None = None


StillTrue = Mapping[str, list[Record | None]]  # a folder's records, by the call's key and then by request


def run_job(
    job: Job, basis: str, workspace: Workspace, forgiving: bool = True, stored: StillTrue | None = None
) -> Iterator[Done]:
    """Yield each call's records as it ends. If `forgiving`, a scenario that breaks gives failed records.

    A method with `stored` records is only measured again, if the cache still has its outcomes.
    """
    waiting = {(call.key, step): call for call in job.calls for step in range(1, job.scenario.request.steps + 1)}
    status, message = "unsupported", why_unsupported(job.scenario)
    try:
        with settings_kept():
            for done in () if message else _measured(job, basis, workspace, stored or {}):
                del waiting[done.call.key, done.outcome.step]
                yield done
    except (Exception, SystemExit) as error:
        if not forgiving or isinstance(error, InputError):
            raise
        workspace.guard.contain(error)
        status, message = "failed", describe(error)
    for (_, step), call in waiting.items():
        record = make_record(job.scenario, call, step, basis, {"status": status, "message": message})
        yield Done(call, Outcome(step, status, message), record)


def standard_world(scenario: Scenario, workspace: Workspace) -> World:
    """Neither the caller's settings of torch nor those that a model's builder leaves reach the training."""
    standardise()
    world = build_world(scenario, workspace)
    standardise()
    return world


def _measured(job: Job, basis: str, workspace: Workspace, stored: StillTrue) -> Iterator[Done]:
    scenario, world = job.scenario, standard_world(job.scenario, workspace)
    methods = {call.key: call.method(scenario) for call in job.calls}
    experiment = Experiment(world)
    experiment.watch()
    experiment.prepare(
        method for key, method in methods.items() if not kept_outcomes(experiment, method, stored.get(key))
    )
    evaluator = Evaluator(references := experiment.references())
    shadows = ShadowRuns(world, methods) if scenario.audit.shadows else None
    watched = {"original": experiment.training.progress, "retrain": experiment.retraining.progress}
    shared = {
        "clients": len(world.layout.clients),  # a natural partition has its own number
        "device": world.recipe.device.name,
        "threads": torch.get_num_threads(),
    }
    for call in job.calls:
        method = methods[call.key]
        outcomes = kept_outcomes(experiment, method, stored.get(call.key)) or experiment.outcomes(method)
        ids = {"artefacts": experiment.artefacts(method), "outcome_id": keep(outcomes, workspace.cache)}
        for outcome in outcomes:
            if call.selection == "default" and not method.reference and is_built_in(type(method)):
                outcome = _held_to_budget(references, outcome)
            columns: dict[str, Any] = {"status": outcome.status, "message": outcome.message}
            samples = None
            try:
                if outcome.state:
                    measured = evaluator.measure(outcome, shadows.of(call.key, outcome.step) if shadows else None)
                    columns |= measured.columns | cost_columns(outcome)
                    if method.rival or not method.reference:
                        excess = references.budget_excess(outcome)
                        columns["over_budget"] = None if excess is None else excess > 0
                    elif progress := watched.get(call.name):
                        columns["progress"] = progress.of(outcome.step)
                    if world.imported and call.name == "original" and world.task.has_classes:
                        columns |= _beside_recipe(world, columns["test_acc"])
                    samples = measured.samples
            except Diverged as error:
                columns = {"status": "diverged", "message": str(error)}
            except MetricFailed as error:
                columns = {"status": "failed", "message": str(error)}
            targets = [world.layout.names[client] for client in world.layout.requests[outcome.step - 1]]
            columns |= shared | ids | {"targets": targets}
            try:
                record = make_record(scenario, call, outcome.step, basis, columns)
            except (Exception, SystemExit) as error:  # such as from the method's `unranked`
                workspace.guard.contain(error)
                outcome = Outcome(outcome.step, "failed", describe(error))
                failure = shared | {"status": outcome.status, "message": outcome.message}
                record = make_record(scenario, call, outcome.step, basis, failure)
            yield Done(call, outcome, record, world, samples if record.status == "ok" else None)
        experiment.discard_checkpoints()


def _held_to_budget(references: References, outcome: Outcome) -> Outcome:
    """Built-in defaults shrink with the budget as far as they can, and only the meter tells if that is enough."""
    if outcome.state is None or (excess := references.budget_excess(outcome) or 0) <= 0:
        return outcome
    reason = f"its defaults need {1 + excess:.2f} times the budget here; raise `budget`, or set its parameters"
    return Outcome(outcome.step, "unsupported", reason)


def _beside_recipe(world: World, imported_accuracy: float) -> dict[str, Any]:
    """Trains on all clients, since retraining would mix a wrong recipe with the loss of the target's data."""
    try:
        trained = Training(replace(world, imported=None)).trained().model
        accuracy = float(Candidate(world.model, trained).correct(world.test).mean())
    except Diverged:
        accuracy = None
    if mismatch := recipe_mismatch(imported_accuracy, accuracy):
        warn(f"{world.scenario}: {mismatch}.")
    return {"recipe_acc": accuracy}
