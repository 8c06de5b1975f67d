"""Puts a call's measurements together with all that identifies them."""

import functools
import platform
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from bench.api.metric import added_columns, declared_columns
from bench.core.registry import Registry, summary_of
from bench.core.torch_settings import settings_kept
from bench.runs.artefacts.identity import method_digest
from bench.runs.artefacts.outcomes import Outcome
from bench.runs.planning.jobs import Call
from bench.runs.workers.citations import citation_columns
from bench.spec.protocol import PROTOCOL
from bench.spec.records import Record
from bench.spec.scenario import Scenario
from bench.spec.stored import FORMAT_VERSION


@settings_kept()
def make_record(scenario: Scenario, call: Call, step: int, basis: str, columns: dict[str, Any]) -> Record:
    method = call.method(scenario)
    config = scenario.model_dump(mode="json")
    axes = {key: config[key] for key in ("seed", "dataset", "model", "regime", "partition", "beta", "clients")}
    ran = columns["status"] == "ok"
    estimators = ["retained"] if columns.get("statistics") == "retained" else []
    return Record(
        format_version=FORMAT_VERSION,
        protocol=PROTOCOL,
        setting_id=scenario.setting_id,
        step=step,
        method=call.name,
        params=method.model_dump(mode="json"),
        selection=call.selection,
        request=scenario.request.kind,
        reference=method.reference,
        blind=method.is_blind(scenario) if ran else None,
        unranked=method.unranked(scenario) if ran else None,
        description=summary_of(type(method)),
        parties=sorted({*method.parties(scenario), *estimators}) if ran else [],
        metrics=added_columns(scenario),
        metric_columns=declared_columns(scenario),
        replaced=_replaced(scenario, call),
        overrides=call.overrides,
        basis=basis,
        recipe=method_digest(method, scenario),
        fingerprint=call.fingerprint(scenario, basis),
        config=config,
        versions=_versions(),
        **axes | citation_columns(method, scenario, ran) | columns,
    )


def _replaced(scenario: Scenario, call: Call) -> list[str]:
    """The built-ins that this run would have used, had a user's plugin not taken their names."""
    used = {"method": call.name, "dataset": scenario.dataset, "model": scenario.model, "partition": scenario.partition}
    used |= {"attack": scenario.attack.kind, "training algorithm": scenario.training.algorithm}
    used |= {"task": scenario.task, "aggregator": scenario.training.aggregator}
    return [f"{kind} {name}" for kind, name in Registry.replaced() if used.get(kind, name) == name]


def cost_columns(outcome: Outcome) -> dict[str, Any]:
    cost, preparation = outcome.cost, outcome.preparation
    return {
        "flops_prepare": preparation.flops,
        "comm_prepare_bytes": preparation.sent_bytes,
        "flops_unlearn": cost.flops,
        "flops_unlearn_clients": cost.client_flops,
        "storage_bytes": preparation.kept_bytes + cost.kept_bytes,
        "comm_bytes": cost.sent_bytes,
        "rounds": cost.rounds,
        "rounds_charged": round(cost.charged, 9),
        "statistics": outcome.statistics,
        "diagnostics": outcome.diagnostics,
        "seconds": round(outcome.seconds, 4),
        "uncounted": (cost + preparation).uncounted,
    }


@functools.cache
def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("fedunlearn-bench", "torch", "torchvision", "timm", "pytorch-lightning", "numpy"):
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            found[package] = "not installed"
    return found
