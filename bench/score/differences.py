"""Measures as differences from retraining, paired by seed."""

from collections.abc import Mapping

import numpy as np

from bench.score.board import DIFFERENCE, Ranking, Run
from bench.score.judging import Judge
from bench.score.relative import beside_retraining
from bench.score.statistics import estimates
from bench.spec.columns import Column

_LOWER_IS_BETTER = {"score", "residue", "damage"}  # retraining's are 0 by definition


def difference_columns(
    columns: Mapping[str, Column], of_runs: Mapping[str, object], costs: list[str]
) -> dict[str, Column]:
    """By name, each difference that a board can have. The best is the nearest to retraining, or else the cheapest."""
    return {
        name + DIFFERENCE: Column(
            f"Δ {column.title}", column.format, "lower" if name in {*costs, *_LOWER_IS_BETTER} else "zero"
        )
        for name, column in columns.items()
        if (name in of_runs or name in _LOWER_IS_BETTER)
        and name != "relearn_rounds"  # retraining's is often only a bound
    }


def add_differences(ranking: Ranking, judge: Judge, wanted: list[str]) -> None:
    """To the entries of one setting. Each run is paired with the retraining of its own seed and machine."""
    counted = judge.counted(ranking.seeds)
    for entry in ranking.entries.values():
        runs = [run for run in judge.models(entry.variant, ranking.seeds) if "retrain" in run.controls]
        pairs = np.array([[judge.values(each, counted) for each in (run, _retraining(run))] for run in runs], float)
        found = dict(zip(judge.origins, estimates(pairs[:, 0] - pairs[:, 1]), strict=True)) if runs else {}
        found |= {name: entry[name] for name in _LOWER_IS_BETTER}
        for key in wanted:
            if (estimate := found.get(key.removesuffix(DIFFERENCE))) and estimate.seeds:
                entry.measures[key] = estimate


def _retraining(run: Run) -> Run:
    record = run.controls["retrain"]
    return Run(record, gap=0, relative=beside_retraining(record, record))
