"""Which methods a reader can use, and whether they are better than retraining within the same budget."""

import math

from bench.report.metrics import SCORE, STORAGE, times
from bench.report.ranking import Entry, Ranking
from bench.report.statistics import differ
from bench.report.tables import Rows, caveats, needs, with_interval, written

RIVAL = "retrain-stopped"
SHOWN = 3  # methods for each reader
# Who can take part after the request, besides the server.
READERS = {
    "The other clients can still train": {"public", "target", "retained"},
    "You have only the server": {"public"},
    "You have only the leaver": {"public", "target"},
}


def usable(ranking: Ranking, parties: set[str]) -> list[Entry]:
    """The ranked methods that need nobody else and always gave a model, best first."""
    return [own for own in ranking.entries.values() if own.place not in ("–", "last") and own.parties <= parties]


def risky(ranking: Ranking, parties: set[str]) -> list[Entry]:
    """Those that sometimes gave no model, but otherwise did better than any usable method."""
    best = min((own.value for own in usable(ranking, parties)), default=math.inf)
    return [
        own for own in ranking.entries.values() if own.place == "last" and own.parties <= parties and own.value < best
    ]


def against_rival(entry: Entry, ranking: Ranking) -> str:
    """By the paired test that also decides ties for a place."""
    if (rival := ranking.entries.get(RIVAL)) is None or entry.place == "last":
        return "–"
    own, theirs = entry.by_seed.align(rival.by_seed)
    if not differ(own.to_numpy(float), theirs.to_numpy(float)):
        return "tie"
    return "yes" if entry.value < rival.value else "no"


def advice_rows(ranking: Ranking) -> Rows:
    rows = [["Your case", "Method", "Score", "Speedup", "Storage", "Preparation", f"Beats {RIVAL}?", "Needs"]]
    for reader, parties in READERS.items():
        entries = [*usable(ranking, parties)[:SHOWN], *risky(ranking, parties)]
        found = [_row(entry, ranking) for entry in entries] or [["none", *["–"] * 6]]
        rows += [[reader if number == 0 else "", *row] for number, row in enumerate(found)]
    return rows


def _row(entry: Entry, ranking: Ranking) -> list[str]:
    preparation = entry.runs["flops_prepare"].mean() / ranking.entries["retrain"].runs["flops_unlearn"].mean()
    statuses = entry.runs["status"].value_counts().drop("ok", errors="ignore")
    lost = [f"but {count} of {len(entry.runs)} runs {status}" for status, count in statuses.items()]
    return [
        entry.variant,
        ", ".join([with_interval(SCORE, entry), *lost, *caveats(entry)]),
        times(entry.speedup),
        written(STORAGE, entry.runs[STORAGE.column].mean()),
        f"{preparation:.0%}",
        against_rival(entry, ranking),
        needs(entry),
    ]
