"""What the page shows of a board. Every number is written here, as in the other views, so the script formats none."""

import math
import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from bench.render.charts import scaled
from bench.render.tables import measured, needs
from bench.render.text import assignments, cautions, caveats, counted, troubles, without_rival, written
from bench.score.board import RIVALS, Board, Entry, Ranking, Run, Table, Track
from bench.spec.records import EVIDENCE, LOSSES

_MEASURES = ["score", "residue", "damage", "mark", "test_acc", "bsr", "bsr_revived", "canary_z", "facts_revived"]
_MEASURES += ["forget_acc", "target_test_acc", "retained_acc_mean", "mia_auc", "gap", "l2_to_retrain", *LOSSES]
_COSTS = ["speedup", "budget_used", "preparation_share", "flops_total", "storage_bytes", "comm_total", "rounds"]


def page_data(board: Board) -> dict[str, Any]:
    names = measured(
        [*_MEASURES, *board.sections["Knowledge"], *_COSTS, *board.sections["Metrics from plugins"]], board.settings
    )
    runs = defaultdict(list)
    for run in board.runs:
        runs[run.setting, run.variant].append(run)
    made = f"Made from {counted(len(board.runs), 'record')}"
    return {
        "origin": made + (f" of the suite {board.suite[0]}, version {board.suite[1].version}." if board.suite else "."),
        "columns": {name: _column(board, name) for name in names},
        "experiments": [
            _experiment(board, track, table, names) for track in board.tracks for table in _in_order(track)
        ],
        "runs": {
            setting.key: {name: _how_it_ran(found) for name in setting.rows if (found := runs[setting.key, name])}
            for setting in board.settings
        },
    }


def _column(board: Board, name: str) -> dict[str, Any]:
    column = board.columns[name]
    return {"title": column.title, "better": column.better, "scale": max(1, scaled(column, 1))}


def _in_order(track: Track) -> list[Table]:
    """As its rankings are, so that the page opens on the one that leaderboard.md takes its advice from."""
    keys = [key for ranking in track.rankings for key in ranking.settings]
    places = {key: number for number, key in enumerate(keys)}
    return sorted(track.tables, key=lambda table: min(places.get(each.key, math.inf) for each in table.settings))


def _experiment(board: Board, track: Track, table: Table, names: Sequence[str]) -> dict[str, Any]:
    """A table's pooled rankings, and then its single settings."""
    partitions = {setting.key: setting.partition for setting in table.settings}
    pooled = [ranking for ranking in track.rankings if ranking.settings[0] in partitions]
    single = [each.ranking for each in table.settings if all(other.settings != [each.key] for other in pooled)]
    budget = f", budget={table.settings[0].ranking.budget:g}" * (", budget" not in table.title)
    return {
        "id": "-".join(filter(None, [track.name, table.key])),
        "track": track.name,
        "title": table.title + budget,
        "description": track.description,
        "partitions": list(partitions.items()),
        "views": [
            _view(board, ranking, [partitions[key] for key in ranking.settings], names) for ranking in pooled + single
        ],
    }


def _view(board: Board, ranking: Ranking, partitions: list[str], names: Sequence[str]) -> dict[str, Any]:
    scope = f"Means over {counted(ranking.scenarios, 'scenario')}, with {counted(len(ranking.seeds), 'seed')}."
    budget = f"Methods were given {100 * ranking.budget:g}% of retraining's cost."
    return {
        "id": ", ".join(partitions),
        "settings": ranking.settings,
        "valid": ranking.why_invalid is None,
        "notes": [scope, budget, *cautions(ranking), *without_rival(ranking)],
        "unsupported": ranking.unsupported,
        "rows": [_row(board, ranking, entry, names) for entry in ranking.entries.values()],
    }


def _row(board: Board, ranking: Ranking, entry: Entry, names: Sequence[str]) -> dict[str, Any]:
    kind = "rival" if entry.method in RIVALS else "control" if entry.reference else "method"
    source = board.methods.get(entry.method + " [plugin]" * entry.variant.startswith(f"{entry.method} [plugin]"))
    unranked = [f"not ranked: {entry.unranked}"] * bool(entry.unranked and kind != "control")
    has_rate = "bsr" in entry.measures
    return {
        "name": entry.variant,
        "kind": kind,
        "place": entry.place,
        "ranked": bool(entry.place)
        or (kind == "rival" and "score" in entry.measures and not (entry.unranked or entry.lost)),
        "cells": {name: _cell(board, entry, name) for name in names if name in entry.measures},
        "parties": entry.parties,
        "needs": needs(entry),
        "secure": entry.secure_aggregation,
        "rival": entry.rival,
        "verdict": entry.beats_rival,
        "notes": [*["blind"] * entry.blind, *troubles(entry), *unranked, *caveats(entry)]
        + ["the backdoor did not take"] * (has_rate and not ranking.backdoors),
        "shares": [[probe, written(board.columns["residue"], share)] for probe, share in entry.shares.items()],
        "facts": {
            "What it does": source and source.description,
            "Source": source and (source.citation or "none given"),
            "Evidence": source and EVIDENCE.get(entry.evidence, entry.evidence),
            "In its authors' words": entry.submitted and entry.submitted.about,
        },
    }


def _cell(board: Board, entry: Entry, name: str) -> tuple[float | None, str, str]:
    """The mean, as a number and as text, and half its interval where the seeds differ."""
    column, mean, half_width = board.columns[name], entry[name].mean, entry[name].half_width
    spread = written(column, half_width) if half_width > 1e-9 * abs(mean) + 1e-15 else ""
    return mean if math.isfinite(mean) else None, written(column, mean), spread


def _how_it_ran(runs: Sequence[Run]) -> dict[str, str]:
    """A record holds its scenario and its parameters, so a sweep can start from it."""
    first, seeds = runs[0], [str(run.record.seed) for run in runs]
    plugins = [f"{first.submitted.folder}/{name}" for name in first.submitted.plugins] if first.submitted else []
    flags = ["--seeds", *seeds, *["--plugin"] * bool(plugins), *plugins, "--out", "results/again"]
    return {
        "message": next(filter(None, (run.record.message for run in runs)), ""),
        "selection": first.record.selection,
        "params": assignments(first.record.params),
        "command": shlex.join(["python", "-m", "bench.sweep", first.file, *flags]),
    }
