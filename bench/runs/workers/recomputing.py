"""Computes stored records again from nothing, and says where they differ."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from bench.core.torch_settings import settings_kept
from bench.core.workspace import Workspace
from bench.runs.artefacts.identity import basis_digest
from bench.runs.planning.jobs import Job
from bench.runs.workers.pipeline import run_job
from bench.spec.records import Record

# What another CPU's rounding may change: an amount for rates and z, and a share for costs and distances.
AMOUNTS = dict.fromkeys(["test_acc", "bsr", "forget_acc", "bsr_revived"], 0.05) | {"canary_z": 2, "canary_sign_z": 2}
_COSTS = ["flops_prepare", "flops_unlearn", "flops_unlearn_clients", "storage_bytes", "comm_prepare_bytes"]
SHARES = dict.fromkeys([*_COSTS, "comm_bytes", "rounds", "rounds_charged", "l2_to_retrain"], 0.1)
# What it cannot change. The remaining fields are compared only where training repeats exactly.
_EXACT = {
    *("protocol", "setting_id", "seed", "step", "dataset", "model", "regime", "partition", "beta", "clients"),
    *("request", "targets", "method", "params", "overrides", "selection", "reference", "parties", "unranked"),
    *("citation", "evidence", "status", "over_budget", "statistics", "uncounted", "canary_count"),
    *("basis", "recipe", "fingerprint", "metrics", "metric_columns", "replaced"),
}
# The clock and the machine differ from run to run. The fingerprint stands for the config. A docstring may change.
_NOT_COMPARED = {"seconds", "device", "threads", "versions", "artefacts", "outcome_id", "config", "description"}
SAME_WEIGHTS, SAME_NUMBER = 1e-9, 1e-6


@dataclass(frozen=True)
class Comparison:
    """The records of one scenario, by the names of their files."""

    stored: Mapping[str, Record]
    again: Mapping[str, Record]

    @property
    def same_machine(self) -> bool:
        """Whether training repeated exactly. Any one distance proves it, so an edit of another cannot hide it."""
        pairs = [(record.l2_to_retrain, self.again[file].l2_to_retrain) for file, record in self.stored.items()]
        return any(a and b and math.isclose(a, b, rel_tol=SAME_WEIGHTS) for a, b in pairs)

    def differences(self) -> list[str]:
        found, exactly = [], self.same_machine
        for file, record in self.stored.items():
            stored, again = (each.model_dump(mode="json") for each in (record, self.again[file]))
            fields = ["status"] if stored["status"] != again["status"] else sorted({*stored, *again} - _NOT_COMPARED)
            differing = [name for name in fields if not _agree(name, stored.get(name), again.get(name), exactly)]
            if exactly and _rounding(record) == _rounding(self.again[file]):
                same_artefacts = stored["artefacts"] == again["artefacts"]
            else:  # their ids name the machine
                same_artefacts = stored["artefacts"].keys() == again["artefacts"].keys()
            if not same_artefacts:
                differing.append("artefacts")
            found += [
                f"runs/{file}: {name} of {again['method']} is {stored.get(name)!s:.80}, and is now "
                f"{again.get(name)!s:.80}."
                for name in differing
            ]
        return found


def _rounding(record: Record) -> tuple[object, ...]:
    return record.device, record.threads, record.versions.get("torch")


def _agree(name: str, stored: Any, again: Any, exactly: bool) -> bool:
    if name in ("blind", "departures", "secure_aggregation"):  # older records lack them
        return stored in (None, again)
    if name in _EXACT:
        return stored == again
    if exactly:
        return _same(stored, again)
    if name not in AMOUNTS | SHARES:
        return True
    if stored is None or again is None:
        return stored is again
    return math.isclose(stored, again, rel_tol=SHARES.get(name, 0.0), abs_tol=AMOUNTS.get(name, 0.0))


def _same(stored: Any, again: Any) -> bool:
    if isinstance(stored, dict) and isinstance(again, dict):
        return stored.keys() == again.keys() and all(_same(stored[key], again[key]) for key in stored)
    if isinstance(stored, list) and isinstance(again, list):
        return len(stored) == len(again) and all(map(_same, stored, again))
    if isinstance(stored, float) and isinstance(again, float):
        return math.isclose(stored, again, rel_tol=SAME_NUMBER, abs_tol=SAME_WEIGHTS)
    return stored == again


@settings_kept()
def recompute(job: Job, workspace: Workspace, folder: Path) -> Comparison:
    """With the number of threads that the stored records name."""
    steps = range(1, job.scenario.request.steps + 1)
    paths = [job.record_path(folder, call, step) for call in job.calls for step in steps]
    stored = {path.name: Record.read(path) for path in paths}
    torch.set_num_threads(stored[paths[0].name].threads or torch.get_num_threads())
    basis = basis_digest(job.scenario, workspace)
    # A record may have measured more than the suite asks for.
    runs = (done for part in job.by_measures(folder, basis) for done in run_job(part, basis, workspace))
    return Comparison(stored, {job.record_path(folder, done.call, done.record.step).name: done.record for done in runs})
