"""A method's provenance is no part of its identity, so records take up an edit of it without running again."""

from pathlib import Path
from typing import Any

from filelock import FileLock

from bench.api.method import Method, Provenance
from bench.core.files import write_atomically
from bench.runs.planning.jobs import Job
from bench.spec.records import departures_in
from bench.spec.scenario import Scenario


def citation_columns(method: Method, scenario: Scenario, ran: bool) -> dict[str, Any]:
    source = method.provenance or Provenance("")
    return {name: getattr(method.provenance, name, None) for name in ("citation", "evidence")} | {
        "departures": departures_in(method.model_dump(mode="json"), source.faithful),
        "secure_aggregation": (ran and scenario.training.secure) or method.secure_aggregation,
    }


def renew_citations(job: Job, out: Path, basis: str) -> None:
    for call in job.calls:
        for step in range(1, job.scenario.request.steps + 1):
            if (record := job.still_true(out, call, step, basis)) is None:
                continue
            wanted = citation_columns(call.method(job.scenario), job.scenario, record.status == "ok")
            if record.departures is None:  # an older record stays as it is, unless what it does state has changed
                del wanted["departures"], wanted["secure_aggregation"]
            if record.model_dump(include={*wanted}) != wanted:
                with FileLock(out / ".locks" / job.key):  # another sweep may be measuring more for this record
                    renewed = (job.still_true(out, call, step, basis) or record).model_copy(update=wanted)
                    write_atomically(job.record_path(out, call, step), renewed.model_dump_json() + "\n")
