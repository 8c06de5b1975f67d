"""How far a ranking can be trusted: Spearman's rank correlation of the methods' scores."""

import math
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from bench.report.ranking import Ranking
from bench.report.tables import Rows

FEWEST_METHODS = 3  # two methods always correlate fully, one way or the other


def between_halves(ranking: Ranking) -> float:
    """Every other seed against the rest."""
    seeds = sorted({seed for setting in ranking.settings for seed in setting.seeds})
    return _correlation(_scores_on(ranking, seeds[::2]), _scores_on(ranking, seeds[1::2]))


def between_rankings(one: Ranking, other: Ranking) -> float:
    """Over the methods that have a place in both."""
    return _correlation(_scores(one), _scores(other))


def agreement_rows(rankings: Sequence[Ranking]) -> Rows:
    rows = [["Ranking", "Halves of the seeds", *(f"With {number}" for number in range(1, len(rankings)))]]
    for number, ranking in enumerate(rankings):
        values = [between_halves(ranking), *(between_rankings(ranking, other) for other in rankings[:number])]
        cells = ["–" if math.isnan(value) else f"{value:.2f}" for value in values]
        rows.append([f"{number + 1}. {ranking.title}", *cells, *[""] * (len(rankings) - len(cells))])
    return rows


def _scores(ranking: Ranking) -> pd.Series:
    placed = {name: entry.value for name, entry in ranking.entries.items() if entry.place not in ("–", "last")}
    return pd.Series(placed, dtype=float)


def _scores_on(ranking: Ranking, seeds: Collection[int]) -> pd.Series:
    def mean_score(name: str) -> float:
        return float(np.mean([setting.standing(name, seeds).judgement.score for setting in ranking.settings]))

    return pd.Series({name: mean_score(name) for name in _scores(ranking).index}, dtype=float)


def _correlation(one: pd.Series, other: pd.Series) -> float:
    # A table's own Spearman needs no SciPy, and gives NaN without a warning where all scores are equal.
    return float(pd.DataFrame({"one": one, "other": other}).corr("spearman", FEWEST_METHODS).to_numpy()[0, 1])
