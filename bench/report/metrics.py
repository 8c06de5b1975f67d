"""How each column is named and written."""

import math
from collections.abc import Callable
from dataclasses import dataclass


def _prefixed(value: float, unit: str = "") -> str:
    value = float(f"{value:.3g}")
    power = min(6, int(math.log10(value) // 3)) if value >= 1 else 0
    return f"{value / 1000**power:.3g} {' kMGTPE'[power].strip()}{unit}".strip()


def _bytes(value: float) -> str:
    return _prefixed(value, "B")


def _percent(value: float) -> str:
    return f"{100 * value:.1f}"


def _figures(value: float) -> str:
    if value >= 100:
        return _prefixed(value)
    return f"{value:.2f}" if value == 0 or value >= 0.01 else f"{value:.1e}"


def four_figures(value: float) -> str:
    return f"{value:.4g}"


def times(value: float) -> str:
    return "–" if math.isnan(value) else "∞" if math.isinf(value) else f"{_figures(value)}×"


@dataclass(frozen=True)
class Metric:
    column: str
    name: str
    write: Callable[[float], str]


ACCURACY = Metric("test_acc", "Test accuracy %", _percent)
BSR = Metric("bsr", "BSR %", _percent)
GAP = Metric("gap", "Gap, points", lambda value: f"{100 * value:.2f}")
FLOPS = Metric("flops_total", "FLOPs with preparation", _prefixed)
STORAGE = Metric("storage_bytes", "Storage", _bytes)
TRAFFIC = Metric("comm_total", "Traffic with preparation", _bytes)
L2 = Metric("l2_to_retrain", "L2 to retrain", _figures)
ROUNDS = Metric("rounds", "Rounds", lambda value: f"{value:.0f}")
SCORE = Metric("score", "Score", lambda value: f"{value:.2f}")
SPEEDUP = Metric("speedup", "Speedup", times)
FORGOTTEN = Metric("forget_acc", "Forgotten data %", _percent)
MAIN = [GAP, ACCURACY, BSR, FLOPS, STORAGE, L2]

CANARY_Z = Metric("canary_z", "Canary z", lambda value: f"{value:.1f}")
PROBES = [Metric("bsr_revived", "Revived BSR %", _percent), CANARY_Z]
COSTS = [
    Metric("flops_prepare", "FLOPs to prepare", _prefixed),
    Metric("flops_unlearn", "FLOPs to unlearn", _prefixed),
    Metric("flops_unlearn_clients", "of which on clients", _prefixed),
    Metric("comm_prepare_bytes", "Traffic to prepare", _bytes),
    Metric("comm_bytes", "Traffic to unlearn", _bytes),
    ROUNDS,
]
BEHAVIOUR = [
    Metric("canary_sign_z", "Canary z of the signs", lambda value: f"{value:.1f}"),
    FORGOTTEN,
    Metric("target_test_acc", "Target's classes %", _percent),
    Metric("retained_acc_worst", "Worst client %", _percent),
    Metric("retained_acc_mean", "Mean client %", _percent),
    Metric("retained_acc_drop", "Worst client's loss, points", _percent),
    Metric("balanced_acc", "Balanced accuracy %", _percent),
    Metric("auroc", "AUROC", lambda value: f"{value:.3f}"),
    Metric("source_recall", "Flipped class %", _percent),
    Metric("agreement", "Agreement %", _percent),
    Metric("js_to_retrain", "JS, bits", lambda value: f"{value:.4f}"),
    Metric("relearn_rounds", "Rounds to relearn", lambda value: f"{value:.1f}"),
]
MEMBERSHIP = [
    Metric("mia_auc", "Loss attack AUC", lambda value: f"{value:.3f}"),
    Metric("mia_tpr", "TPR % at 1% FPR", _percent),
    Metric("lira_auc", "U-LiRA AUC", lambda value: f"{value:.3f}"),
    Metric("lira_tpr", "U-LiRA TPR %", _percent),
]
CERTIFICATE = [
    L2,
    Metric("l2_bound", "Its bound", _figures),
    Metric("newton_l2_bound", "Newton's own bound", _figures),
    Metric("l2_to_optimum", "L2 to the optimum", _figures),
    Metric("optimum_bound", "Its bound", _figures),
    Metric("newton_bound", "Newton's own bound", _figures),
    Metric("newton_residual", "Solver's residual", _figures),
]
