"""Pairs each record with the controls of its own machine, over one folder or several.

Training amplifies rounding, so another CPU, thread count or torch gives another `original` and another `retrain`.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from bench.core.errors import InputError
from bench.core.hashing import digest
from bench.core.notices import warn
from bench.score.board import RIVALS, Run
from bench.score.gap import GAP_METRICS, backdoor_took, gap
from bench.score.relative import beside_retraining
from bench.spec.records import Record

_ANCHORS = ("original", "retrain")  # the controls that differ between machines
_Scenario = tuple[str, str, int, int]


def scenario_of(record: Record) -> _Scenario:
    return record.setting_id, record.basis, record.seed, record.step


def machines(records: Iterable[Record]) -> list[str]:
    known = {(record.device, record.threads) for record in records if record.device and record.threads}
    return sorted(f"{device} with {threads} thread{'s' * (threads != 1)}" for device, threads in known)


def numbers(records: Sequence[Record | None], columns: Sequence[str]) -> np.ndarray:
    """A row for each record, with NaN for what is missing."""
    rows = [[getattr(record, name, None) for name in columns] for record in records]
    return np.array(rows, float).reshape(len(records), len(columns))


def paired(records: Sequence[Record]) -> list[Run]:
    """The records of one machine."""
    return _with_gaps([Run(record) for record in records])


def merged(folders: Mapping[Path, Mapping[str, Record]]) -> list[Run]:
    """A scenario's controls are those of the first folder that has them. A method from elsewhere keeps its own.

    Each folder has its records by their paths.
    """
    runs: list[Run] = []
    for folder, files in folders.items():
        records = list(files.values())
        _warn_of_machines(folder, records)
        earlier = {_identity(run.record): run.record for run in runs}
        shown, local, repeats = _controls(earlier.values()), _controls(records), set()
        for file, record in files.items():
            controls, first = local[scenario_of(record)], shown[scenario_of(record)]
            alike = all(_same_numbers(controls[name], first[name]) for name in controls.keys() & first & {*_ANCHORS})
            if earlier and (twin := earlier.get(_identity(record))):
                repeats |= set() if record.reference or _same_numbers(record, twin) else {record.method}
            elif alike or not _is_fixed(record):
                if "retrain" not in controls:
                    _require_its_retraining(record, first.get("retrain"), folder)
                runs.append(Run(_unranked_if_stray(record, first | controls), controls, foreign=not alike, file=file))
        if repeats:
            warn(f"An earlier folder also has {', '.join(sorted(repeats))}, so those runs of {folder} are left out.")
    return _with_gaps(runs)


def _with_gaps(runs: list[Run]) -> list[Run]:
    shown = _controls(run.record for run in runs)
    for run in runs:
        controls = shown[scenario_of(run.record)]
        if run.foreign:  # w₀ hardly depends on the machine, so the board's `reset` stands in for a missing one
            controls = {name: record for name, record in controls.items() if name == "reset"} | run.controls
        run.controls = {name: record for name, record in controls.items() if record.status == "ok"}
        run.comparable = run.controls.keys() >= {*_ANCHORS}
        run.relative = beside_retraining(run.record, run.controls.get("retrain"))
    original, retrain = (numbers([run.controls.get(name) for run in runs], GAP_METRICS) for name in _ANCHORS)
    gaps = gap(numbers([run.record for run in runs], GAP_METRICS), original, retrain).round(12)
    for run, value, took in zip(runs, gaps.tolist(), backdoor_took(original, retrain).tolist(), strict=True):
        run.gap, run.backdoor_took = value if run.comparable else math.nan, took
    return runs


def _is_fixed(record: Record) -> bool:
    """Whether it is a control that has no variants. The rivals have, and so they are merged as methods are."""
    return record.reference and record.method not in RIVALS


def _controls(records: Iterable[Record]) -> defaultdict[_Scenario, dict[str, Record]]:
    found: defaultdict[_Scenario, dict[str, Record]] = defaultdict(dict)
    for record in records:
        if _is_fixed(record):
            found[scenario_of(record)][record.method] = record
    return found


def _identity(record: Record) -> str:
    variant = [] if _is_fixed(record) else [record.selection, record.recipe]
    return digest(scenario_of(record), record.method, record.overrides, variant)


def _same_numbers(one: Record, other: Record) -> bool:
    """Two CPUs may have one name, so the numbers decide. The distance of `original` to `retrain` is the sharpest."""
    first, second = numbers([one, other], ["test_acc", "bsr", "l2_to_retrain"])
    return np.allclose(first, second, rtol=1e-9, atol=0, equal_nan=True)


def _warn_of_machines(folder: Path, records: Sequence[Record]) -> None:
    settings = defaultdict(list)
    for record in records:
        settings[record.setting_id].append(record)
    if mixed := sorted({name for used in map(machines, settings.values()) if len(used) > 1 for name in used}):
        warn(f"In {folder}, the runs of one setting come from several machines: {'; '.join(mixed)}.")


def _unranked_if_stray(record: Record, controls: dict[str, Record]) -> Record:
    here, there = machines([record]), machines(controls[name] for name in _ANCHORS if name in controls)
    if _is_fixed(record) or not here or not there or here == there:
        return record
    reason = f"it ran on {here[0]} and its controls on {' and '.join(there)}; run it again into an empty --out"
    return record.model_copy(update={"unranked": reason})


def _require_its_retraining(record: Record, retrain: Record | None, folder: Path) -> None:
    used = record.artefacts.get("retrained")
    if used and retrain and retrain.artefacts.get("retrained", used) != used:
        raise InputError(
            f"In {folder}, {record.method} for setting {record.setting_id} and seed {record.seed} ran with another "
            "device, thread count or torch than retrain. Run it into an empty --out, where it gets its own controls."
        )
