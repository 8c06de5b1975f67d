"""Mean ranks per regime, over the scenarios that its methods share."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bench.report.board import SCENARIO, Board
from bench.report.statistics import places


@dataclass(frozen=True, eq=False)
class Ranking:
    regime: str
    mean_rank: dict[str, float]  # best first
    place: dict[str, str]
    runs: pd.DataFrame  # those of the shared scenarios, references included
    scenarios: int
    left_out: int
    seeds: int
    unsupported: list[str]


def rank_regime(board: Board, regime: str) -> Ranking:
    runs = board.runs[board.runs["regime"] == regime]
    methods = runs[~runs["reference"]]
    ran = methods[methods["status"] != "unsupported"]
    unsupported = sorted(set(methods["variant"]) - set(ran["variant"]))
    # Runs without a usable model, and runs over budget, share the last places.
    keys = ran["gap"].where((ran["status"] == "ok") & ~ran["over_budget"], np.inf).where(ran["comparable"])
    shared = ran.assign(key=keys).pivot(index=SCENARIO, columns="variant", values="key").dropna()
    if shared.empty:
        return Ranking(regime, {}, {}, runs[:0], 0, len(runs.groupby(SCENARIO)), 0, unsupported)
    ranks = shared.rank(axis=1)
    by_seed = ranks.groupby("seed").mean()
    mean_rank = by_seed.mean().round(9).sort_values(kind="stable")
    if len(by_seed) > 1:
        place = places({str(name): by_seed[name].to_numpy() for name in by_seed})
    else:
        tied = mean_rank.duplicated(keep=False)
        place = {
            str(name): f"{own:.0f}{'=' * bool(tied[str(name)])}" for name, own in mean_rank.rank(method="min").items()
        }
    return Ranking(
        regime,
        {str(name): own for name, own in mean_rank.items()},
        place,
        runs.merge(shared.index.to_frame(index=False), on=SCENARIO),
        len(shared),
        len(runs.groupby(SCENARIO)) - len(shared),
        len(by_seed),
        unsupported,
    )
