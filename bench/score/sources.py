"""Whether a record's method ran as its source has it, and how well that variant was checked."""

from collections.abc import Iterable, Mapping
from typing import Any

from bench.score.board import CONTROLS, Source
from bench.spec.records import EVIDENCE, Record, departures_in

# Older records state neither fact. For the built-in methods of their time, these tables do.
_FAITHFUL: dict[str, Mapping[str, Any]] = {
    "ewsga": {"fisher": "target"},
    "f2l2": {"gradient": "retained"},
    "federaser": {"norms": "tensor"},
    "fedosd": {"server": "plain"},
    "fedquit": {"adam": "keras"},
    "pga": {"radius_of": "square"},
}
_SECURE = {"continue-to-train", "flipping", "fused", "mode", "not", "rapid", "safa", "sata"}
_NOT_SECURE = {
    *_FAITHFUL,
    "crab",
    "exact-newton",
    "fedrecover",
    "fedrecovery",
    "kd",
    "pruning",
    "sga",
    "shards",
    "sifu",
}


def departures_of(record: Record) -> list[str]:
    if record.departures is not None:
        return record.departures
    return departures_in(record.params, _FAITHFUL.get(record.method, {}) if _is_built_in(record) else {})


def evidence_of(records: Iterable[Record]) -> str:
    """The weakest grade. Outside code and figures were compared with the source's variant alone."""
    grades = [own for record in records for own in (record.evidence or "none", *["hand"] * bool(departures_of(record)))]
    return max(grades, key=lambda grade: [*EVIDENCE, grade].index(grade), default="none")


def works_securely(records: Iterable[Record]) -> bool | None:
    """None if that is not known."""

    def of(record: Record) -> bool | None:
        if record.reference and record.method in CONTROLS:  # they run nothing but ordinary rounds
            return True
        if record.departures is None and _is_built_in(record) and record.method in _SECURE | _NOT_SECURE:
            return record.method in _SECURE
        return record.secure_aggregation

    found = set(map(of, records))
    return found.pop() if len(found) == 1 else None


def source_of(records: list[Record]) -> Source:
    """From all the records of one method."""
    record, grade = max(reversed(records), key=lambda each: bool(each.citation)), evidence_of(records)
    facts = EVIDENCE.get(grade, grade), not _is_built_in(record), works_securely(records)
    return Source(record.description or "", record.citation, *facts)


def _is_built_in(record: Record) -> bool:
    return f"method {record.method}" not in record.replaced
