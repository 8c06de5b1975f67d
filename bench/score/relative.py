"""What a run's numbers are beside those of its own scenario's retraining."""

import math

from bench.spec.columns import Column
from bench.spec.records import Record

COLUMNS = {
    "budget_used": Column("Cost, % of retraining's", "percent", "lower"),
    "preparation_share": Column("Preparation, % of retraining's FLOPs", "percent", "lower"),
    "rounds_to_recover": Column("Rounds to recover", ".1f", "lower"),
    "seeds_recovered": Column("Seeds that recovered", ".0%"),
}


def beside_retraining(record: Record, retrain: Record | None) -> dict[str, float]:
    """Those of COLUMNS that apply."""
    if retrain is None or record.status != "ok":
        return {}
    found = _recovery(record, retrain)
    if retrain.rounds and retrain.flops_unlearn_clients and record.flops_unlearn_clients is not None:
        rounds = record.rounds if record.rounds_charged is None else record.rounds_charged
        # As the budget counts: the larger of the two shares, and without the server's own work.
        shares = (rounds or 0) / retrain.rounds, record.flops_unlearn_clients / retrain.flops_unlearn_clients
        found["budget_used"] = max(shares)
    if retrain.flops_unlearn and record.flops_prepare is not None:
        found["preparation_share"] = record.flops_prepare / retrain.flops_unlearn
    return found


def _recovery(record: Record, retrain: Record) -> dict[str, float]:
    """A model that never gets there needs at least one round more than its curve has."""
    if not record.curve or retrain.test_acc is None:
        return {}
    reached = [(point.get("test_acc") or -math.inf) >= retrain.test_acc for point in record.curve]
    return {"rounds_to_recover": [*reached, True].index(True), "seeds_recovered": any(reached)}
