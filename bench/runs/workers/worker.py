"""What a worker does with one job, in this process, in a pool or on a cluster."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import torch
from filelock import FileLock

from bench.core.errors import Diverged, MetricFailed
from bench.core.files import write_atomically
from bench.core.torch_settings import settings_kept
from bench.core.workspace import Workspace
from bench.observe.samples import samples_path, write_samples
from bench.runs.artefacts.identity import basis_digest
from bench.runs.artefacts.model_files import save_model
from bench.runs.planning.jobs import Call, Job
from bench.runs.planning.saved_models import adapter_path, model_paths, remove_model
from bench.runs.workers.answers import show_answers
from bench.runs.workers.kept import add_sample_metrics
from bench.runs.workers.pipeline import Done, run_job
from bench.spec.records import Record


def write_records(job: Job, workspace: Workspace, out: Path) -> list[str]:
    """Write the job's missing records, each as its method ends. Returns a line for each run that failed."""
    basis = basis_digest(job.scenario, workspace)
    failed: dict[str, None] = {}
    # Another sweep on this folder may have done the work while we waited.
    with FileLock(out / ".locks" / job.key), _threads_of(job.still_true(out, Call("retrain"), 1, basis)):
        left, steps = [], range(1, job.scenario.request.steps + 1)
        for call in job.calls:
            try:
                add_sample_metrics(job, call, out, basis, workspace.guard)
                left.append(call)
            except (Diverged, MetricFailed) as error:
                failed[f"{job.scenario}: {call.name} failed: {error}"] = None
        true = {call.key: [job.still_true(out, call, step, basis) for step in steps] for call in left}
        for part in replace(job, calls=tuple(left)).unfinished(out, basis).by_measures(out, basis):
            for done in run_job(part, basis, workspace, stored=true):
                record, stored = done.record, true[done.call.key][done.record.step - 1]
                # A failure to measure more does not take away what was measured.
                if record.status != "failed" or stored is None:
                    _store(done, stored, job.record_path(out, done.call, record.step), job.saves_models)
                    if done.world and done.world.secrets:
                        show_answers(done, job, out)
                if record.status == "failed":
                    failed[f"{job.scenario}: {done.call.name} failed: {record.message}"] = None
    return list(failed)


@contextmanager
def _threads_of(retrain: Record | None) -> Iterator[None]:
    """Threads change the rounding, so a method that joins a folder takes those of the retraining that is there."""
    with settings_kept():
        if retrain and retrain.threads and retrain.threads <= (os.cpu_count() or 1):
            torch.set_num_threads(retrain.threads)
        yield


def _store(done: Done, stored: Record | None, path: Path, with_model: bool) -> None:
    """In an order that leaves no model beside another run's record, wherever the process may be killed."""
    record, same = done.record, {"artefacts", "test_acc", "test_loss", "l2_to_retrain"}
    if stored is None or stored.model_dump(include=same) != record.model_dump(include=same):
        remove_model(path)
    samples_path(path).unlink(missing_ok=True)
    if done.samples and done.world:
        write_samples(path, record, done.samples, done.world.layout.names)
    write_atomically(path, _with_earlier_columns(record, stored).model_dump_json() + "\n")
    if with_model and record.status == "ok" and done.world and done.outcome.state:
        paths = [adapter_path(path)] if done.world.secrets else model_paths(path, len(done.outcome.state.members))
        save_model(done.world, record.method, done.outcome, paths)


def _with_earlier_columns(record: Record, stored: Record | None) -> Record:
    """Those of a metric plugin that is not loaded now."""
    if stored is None or record.status != "ok" or record.artefacts != stored.artefacts:
        return record
    if stored.outcome_id not in (None, record.outcome_id):  # the method has given other weights this time
        return record
    kept = {name: value for name, value in (stored.model_extra or {}).items() if name not in record.metrics}
    metrics = {name: code for name, code in stored.metrics.items() if name in kept} | record.metrics
    formats = {name: form for name, form in stored.metric_columns.items() if name in kept} | record.metric_columns
    return record.model_copy(update=kept | {"metrics": metrics, "metric_columns": formats})
