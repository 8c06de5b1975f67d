"""The tables of a suite's front page, as rows of plain text."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from bench.render.tables import Rows, interval, mean, needs
from bench.render.text import caveats, without_rival, written, yes_or_no
from bench.score.board import RIVALS, Board, Entry, Ranking, Table, Track

SHOWN = 3  # methods for each reader
# Who can take part after the request, besides the server.
READERS = {
    "The other clients can still train": {"public", "target", "retained"},
    "You have only the server": {"public"},
    "You have only the leaver": {"public", "target"},
}


def named_rankings(board: Board) -> dict[str, Ranking]:
    """Each by its track's name, with what tells it from the track's others. The advice comes from the first."""
    found = {}
    for track in board.tracks:
        regimes, budgets = {each.regime for each in track.rankings}, {each.budget for each in track.rankings}
        firsts = [each.telling[:1] for each in track.rankings]
        for ranking, first in zip(track.rankings, firsts, strict=True):
            parts = [ranking.regime] * (len(regimes) > 1) + [f"{ranking.budget:.0%}"] * (len(budgets) > 1)
            found[", ".join([track.name, *parts, *(first if firsts.count(first) == 1 else ranking.telling)])] = ranking
    return found


def without_rivals(rankings: Mapping[str, Ranking]) -> list[str]:
    return [name for name, ranking in rankings.items() if without_rival(ranking)]


def tables_of(track: Track, ranking: Ranking) -> list[Table]:
    return [table for table in track.tables if any(setting.key in ranking.settings for setting in table.settings)]


def advice_rows(board: Board, ranking: Ranking) -> Rows:
    """For each reader the best methods, and any that sometimes gave no model but otherwise did better.

    The rivals stand among them, since a reader whose clients can still train may as well use those.
    """
    verdicts = ["Beats its rival?", "Beats retrain-stopped?"]
    rows = [["Your case", "Method", "Score", "Speedup", "Storage", "Preparation", *verdicts, "Needs"]]
    for reader, parties in READERS.items():
        possible = [entry for entry in ranking.entries.values() if parties.issuperset(entry.parties)]
        rivals = [entry for entry in possible if entry.method in RIVALS and not (entry.unranked or entry.lost)]
        usable = [entry for entry in possible if entry.placed][:SHOWN] + rivals
        usable.sort(key=lambda entry: round(entry["score"].mean, 12))
        best = usable[0]["score"].mean if usable else math.inf
        risky = [entry for entry in possible if entry.place == "last" and entry["score"].mean < best]
        found = [_advice(board, ranking, entry) for entry in usable + risky] or [["none", *["–"] * 7]]
        rows += [["" if number else reader, *row] for number, row in enumerate(found)]
    return rows


def _advice(board: Board, ranking: Ranking, entry: Entry) -> list[str]:
    preparation = entry["flops_prepare"].mean / ranking.entries["retrain"]["flops_unlearn"].mean
    runs = sum(entry.statuses.values())
    lost = [f"but {count} of {runs} runs {status}" for status, count in entry.statuses.items() if status != "ok"]
    score = ", ".join([interval(board, entry, "score"), *["blind"] * entry.blind, *lost, *caveats(entry)])
    costs = [mean(board, entry, "speedup"), mean(board, entry, "storage_bytes"), f"{preparation:.0%}"]
    verdict = "is a rival" if entry.reference else entry.beats_rival or "–"
    return [entry.variant, score, *costs, verdict, entry.beats_stopped or "–", needs(entry)]


def score_rows(board: Board, rankings: Mapping[str, Ranking]) -> Rows:
    """The methods in the order of the first ranking that has them, and then the controls."""

    def cell(entry: Entry | None) -> str:
        if entry is None:
            return ""
        text = mean(board, entry, "score") + _marks([entry]) + " ✓" * (entry.beats_rival == "yes") + " ◇" * entry.blind
        return text if entry.place or entry.reference or entry.over_budget else f"({text})"

    is_reference = {name: entry.reference for ranking in rankings.values() for name, entry in ranking.entries.items()}
    names = [name for name in is_reference if name not in ("retrain", "original", "reset")]  # which score 0, 1 and 1
    names.sort(key=is_reference.__getitem__)
    entries = {name: entry for ranking in rankings.values() for name, entry in ranking.entries.items()}
    secure = {name: "" if is_reference[name] else yes_or_no(entries[name].secure_aggregation) for name in names}
    body = [[name, *(cell(each.entries.get(name)) for each in rankings.values()), secure[name]] for name in names]
    return [["Method", *rankings, "Works under secure aggregation"], *body]


def partition_rows(board: Board, table: Table, ranking: Ranking) -> Rows:
    """Each cell lists its means from the most even partition to the least. One stands for all, if they are alike."""
    columns = ["score", "test_acc", "bsr", "flops_total", "storage_bytes", "l2_to_retrain"]
    rows = [["Method", *(board.columns[column].title for column in columns)]]
    for name in (name for name in ranking.entries if name in table.settings[0].rows):
        entries = [setting.rows[name] for setting in table.settings]
        cells = ([mean(board, entry, column) for entry in entries] for column in columns)
        rows.append([name + _marks(entries), *(" / ".join(cell) if len({*cell}) > 1 else cell[0] for cell in cells)])
    return rows


def agreement_rows(rankings: Mapping[str, Ranking]) -> Rows:
    rows = [["Ranking", "Halves of the seeds", *(f"With {number}" for number in range(1, len(rankings)))]]
    for number, (name, ranking) in enumerate(rankings.items(), 1):
        cells = ["–" if math.isnan(value) else f"{value:.2f}" for value in ranking.agreement]
        rows.append([f"{number}. {name}", *cells, *[""] * (len(rankings) - number)])
    return rows


def track_cells(board: Board, track: Track) -> list[str]:
    def means(variant: str, column: str) -> list[float]:
        rows = [setting.rows.get(variant) for setting in track.settings]
        return [entry[column].mean for entry in rows if entry and column in entry.measures] or [math.nan]

    valid = [setting for setting in track.settings if setting.valid]
    cheap = [
        entry for setting in valid for entry in setting.rows.values() if entry.method in ("retrain-stopped", *RIVALS)
    ]
    false_residues = [entry["residue"].mean for entry in cheap if "residue" in entry.measures]
    return [
        track.description,
        f"{track.finished} of {track.planned}",
        f"{len(valid)} of {len(track.settings)}",
        " → ".join(written(board.columns["test_acc"], fmean(means(name, "test_acc"))) for name in ("reset", "retrain")),
        ", ".join(dict.fromkeys(probe for setting in valid for probe in setting.probes)) or "none",
        written(board.columns["residue"], max(false_residues, default=math.nan)),
    ]


def _marks(entries: Sequence[Entry]) -> str:
    return " †" * any(entry.over_budget for entry in entries) + " ‡" * any(entry.lost for entry in entries)
