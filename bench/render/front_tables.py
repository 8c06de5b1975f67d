"""The tables of a suite's front page, as rows of plain text."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby

from bench.render.tables import Rows, interval, mean, measured, needs
from bench.render.text import caveats, listed, standing, without_rival, written
from bench.score.board import LOST_RUNS, RIVALS, Board, Entry, Ranking, Table, Track

SHOWN = 3  # methods for each reader
# Who can take part after the request, besides the server.
READERS = {
    "The other clients can still train": {"public", "target", "retained"},
    "You have only the server": {"public"},
    "You have only the leaver": {"public", "target"},
}
ACROSS_BETA = ["score", "test_acc", "bsr"]
_NO_WINNER = "No method is shown to beat its rival."
_SECURE = {True: "works", False: "does not work", None: "not known"}


def named_rankings(board: Board) -> dict[str, Ranking]:
    """Each by its track's name, with what tells it from the track's others. The advice comes from the first."""
    found = {}
    for track in board.tracks:
        regimes, budgets = {each.regime for each in track.rankings}, {each.budget for each in track.rankings}
        for ranking in track.rankings:
            name = track.name + f" in {ranking.regime}" * (len(regimes) > 1)
            name += f" at {ranking.budget:.0%}" * (len(budgets) > 1)
            telling = _shortest_telling(ranking, track)
            found[name + f" with {', '.join(telling)}" * bool(telling)] = ranking
    return found


def _shortest_telling(ranking: Ranking, track: Track) -> list[str]:
    alike = [each for each in track.rankings if (each.regime, each.budget) == (ranking.regime, ranking.budget)]
    others = [each.telling for each in alike if each is not ranking]
    starts = (ranking.telling[:length] for length in range(1, len(ranking.telling)))
    return next((start for start in starts if all(other[: len(start)] != start for other in others)), ranking.telling)


def without_rivals(rankings: Mapping[str, Ranking]) -> list[str]:
    return [name for name, ranking in rankings.items() if without_rival(ranking)]


def tables_of(track: Track, ranking: Ranking) -> list[Table]:
    return [table for table in track.tables if any(setting.key in ranking.settings for setting in table.settings)]


def across_beta(board: Board) -> dict[str, tuple[Track, Table, Ranking]]:
    """By its name, each ranking that has several values of β."""
    return {
        name: (track, tables_of(track, ranking)[0], ranking)
        for name, ranking in named_rankings(board).items()
        for track in board.tracks
        if any(ranking is each for each in track.rankings) and ranking.settings[1:]
    }


def by_budget(track: Track) -> list[Ranking]:
    """The track's first ranking at each budget."""
    return [next(rankings) for _, rankings in groupby(track.rankings, key=lambda ranking: ranking.budget)]


def answers(board: Board, ranking: Ranking) -> dict[str, str]:
    """For each reader, what to use, in words."""

    def scored(entry: Entry) -> str:
        mark = f", {standing(entry.submitted)}" if entry.submitted else ""
        return f"{entry.variant} ({interval(board, entry, 'score')}{mark})"

    found = {}
    for reader, parties in READERS.items():
        usable = _usable(ranking, parties)
        methods = [entry for entry in usable if entry.place]
        if not usable:
            found[reader] = "No ranked method works in this case."
            continue
        sentences = [f"Of the ranked rows, the least score is that of {scored(usable[0])}."]
        if "public" in usable[0].parties and (private := [each for each in usable if "public" not in each.parties]):
            sentences.append(f"Without public data it is {scored(private[0])}.")
        if "retained" in parties and usable[0].rival:
            sentences.append(f"The rival of {usable[0].variant} is {scored(ranking.entries[usable[0].rival])}.")
        if methods and usable[0].reference:
            sentences.append(f"The first method that is no rival is {scored(methods[0])}.")
        if "retained" in parties and any(entry.rival for entry in methods):
            winners = [entry.variant for entry in methods if entry.beats_rival == "yes"]
            sentences.append(f"Shown to beat the rival: {listed(winners)}." if winners else _NO_WINNER)
        if usable[0]["score"].mean > 0.5:
            sentences.append("That is nearer to doing nothing than to retraining.")
        for entry in _risky(ranking, parties):
            runs = sum(entry.statuses.values())
            sentences.append(f"{scored(entry)} gave no model in {entry.lost} of {runs} runs, and so has no place.")
        found[reader] = " ".join(sentences)
    return found


def _usable(ranking: Ranking, parties: set[str]) -> list[Entry]:
    """Best first. The rivals stand among the methods, since a reader whose clients can train may as well use those."""
    possible = [entry for entry in ranking.entries.values() if parties.issuperset(entry.parties)]
    rivals = [entry for entry in possible if entry.method in RIVALS and not (entry.unranked or entry.lost)]
    return sorted([each for each in possible if each.place] + rivals, key=lambda each: round(each["score"].mean, 12))


def _risky(ranking: Ranking, parties: set[str]) -> list[Entry]:
    """The methods that sometimes gave no model, but otherwise did better than all that are usable."""
    best = min((entry["score"].mean for entry in _usable(ranking, parties)), default=math.inf)
    lost = [each for each in ranking.entries.values() if each.unranked == LOST_RUNS]
    return [entry for entry in lost if parties.issuperset(entry.parties) and entry["score"].mean < best]


def advice_rows(board: Board, ranking: Ranking) -> Rows:
    """For each reader the rivals, the best methods and the risky ones."""
    costs, verdicts = ["Speedup", "Storage", "Preparation %"], ["Beats its rival?", "Beats retrain-stopped?"]
    rows = [["Your case", "Method", "Score", "±", *costs, *verdicts, "Needs", "Notes"]]
    for reader, parties in READERS.items():
        usable = _usable(ranking, parties)
        leading = [entry.variant for entry in usable if entry.place][:SHOWN]
        usable = [entry for entry in usable if entry.reference or entry.variant in leading]
        found = [_advice(board, entry) for entry in usable + _risky(ranking, parties)] or [["none", *["–"] * 9]]
        rows += [["" if number else reader, *row] for number, row in enumerate(found)]
    return rows


def _advice(board: Board, entry: Entry) -> list[str]:
    runs = sum(entry.statuses.values())
    lost = [f"{count} of {runs} runs {status}" for status, count in entry.statuses.items() if status != "ok"]
    score = [mean(board, entry, "score"), written(board.columns["score"], entry["score"].half_width)]
    costs = [mean(board, entry, name) for name in ("speedup", "storage_bytes", "preparation_share")]
    verdicts = ["is a rival" if entry.reference else entry.beats_rival or "–", entry.beats_stopped or "–"]
    notes = ", ".join([*["blind"] * entry.blind, *lost, *caveats(entry)])
    return [entry.variant, *score, *costs, *verdicts, needs(entry), notes]


def submission_rows(board: Board) -> Rows:
    found = {run.variant: run.submitted for run in board.runs if run.submitted and not run.record.reference}
    body = [[name, standing(each), each.folder, each.about] for name, each in sorted(found.items())]
    return [["Method", "Standing", "Folder", "In its authors' words"], *body]


def score_rows(board: Board, rankings: Mapping[str, Ranking]) -> Rows:
    """The methods in the order of the first ranking that has them, and then the controls."""

    def cell(entry: Entry | None) -> str:
        if entry is None:
            return ""
        text = mean(board, entry, "score") + _marks([entry]) + " ✓" * (entry.beats_rival == "yes") + " ◇" * entry.blind
        text += " §" * bool(entry.submitted)
        return text if entry.place or entry.reference or _marks([entry]) else f"({text})"

    is_reference = {name: entry.reference for ranking in rankings.values() for name, entry in ranking.entries.items()}
    names = [name for name in is_reference if name not in ("retrain", "original", "reset")]  # which score 0, 1 and 1
    names.sort(key=is_reference.__getitem__)
    entries = {name: entry for ranking in rankings.values() for name, entry in ranking.entries.items()}
    secure = {name: "" if is_reference[name] else _SECURE[entries[name].secure_aggregation] for name in names}
    methods = {name: entry.submitted for name, entry in entries.items() if not entry.reference}
    marked = {name: f"{name} ({standing(submitted)})" for name, submitted in methods.items() if submitted}
    body = [
        [marked.get(name, name), *(cell(each.entries.get(name)) for each in rankings.values()), secure[name]]
        for name in names
    ]
    return [["Method", *rankings, "Under secure aggregation"], *body]


def partition_rows(board: Board, table: Table, ranking: Ranking) -> Rows:
    """The main measures in each setting of the ranking, and the costs and the distance over them all."""
    settings = [setting for setting in table.settings if setting.key in ranking.settings]
    pairs = [(column, setting) for column in measured(ACROSS_BETA, settings) for setting in settings]
    pooled = ["flops_total", "storage_bytes", "l2_to_retrain"]
    headers = [f"{board.columns[column].title}, {setting.partition}" for column, setting in pairs]
    rows = [["Method", *headers, *(board.columns[column].title for column in pooled)]]
    for name, entry in ranking.entries.items():
        cells = [mean(board, setting.rows[name], column) for column, setting in pairs]
        marked = name + _marks([setting.rows[name] for setting in settings]) + " §" * bool(entry.submitted)
        rows.append([marked, *cells, *(mean(board, entry, column) for column in pooled)])
    return rows


def agreement_rows(rankings: Mapping[str, Ranking]) -> Rows:
    rows = [["Ranking", "Halves of the seeds", *(f"With {number}" for number in range(1, len(rankings)))]]
    for number, (name, ranking) in enumerate(rankings.items(), 1):
        cells = ["–" if math.isnan(value) else f"{value:.2f}" for value in ranking.agreement]
        rows.append([f"{number}. {name}", *cells, *[""] * (len(rankings) - number)])
    return rows


def track_cells(board: Board, track: Track) -> list[str]:
    valid = [setting for setting in track.settings if setting.valid]
    cheap = [
        entry for setting in valid for entry in setting.rows.values() if entry.method in ("retrain-stopped", *RIVALS)
    ]
    false_residues = [entry["residue"].mean for entry in cheap if "residue" in entry.measures]
    return [
        track.description,
        f"{track.finished} of {track.planned}",
        f"{len(valid)} of {len(track.settings)}",
        *(written(board.columns["test_acc"], track.accuracies[name]) for name in ("reset", "retrain")),
        ", ".join(dict.fromkeys(probe for setting in valid for probe in setting.probes)) or "none",
        written(board.columns["residue"], max(false_residues, default=math.nan)),
    ]


def _marks(entries: Sequence[Entry]) -> str:
    return " †" * any(entry.over_budget for entry in entries) + " ‡" * any(entry.lost for entry in entries)
