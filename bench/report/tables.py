"""The leaderboard's tables as rows of plain text, for Markdown, LaTeX and the terminal alike."""

import math
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from bench.report.board import REFERENCES
from bench.report.metrics import BSR, FLOPS, GAP, ROUNDS, STORAGE, TRAFFIC, Metric
from bench.report.ranking import Ranking
from bench.report.summary import Summary

Rows = list[list[str]]  # the first is the header
_PARTIES = {"target": "target", "retained": "other clients", "public": "public data"}


def ranking_rows(ranking: Ranking) -> Rows:
    means = [GAP, FLOPS, STORAGE, TRAFFIC, ROUNDS]
    header = ["Place", "Method", "Mean rank", "Gap", "Needs", "FLOPs", "Storage", "Traffic", "Rounds", "Notes"]
    by_variant = {str(name): runs for name, runs in ranking.runs.groupby("variant")}
    rows = [header]
    for name in [*ranking.mean_rank, *(name for name in REFERENCES if name in by_variant)]:
        runs = by_variant[name]
        gap, *costs = ["–" if math.isnan(mean := runs[m.column].mean()) else m.write(mean) for m in means]
        rank = f"{ranking.mean_rank[name]:.1f}" if name in ranking.mean_rank else "–"
        rows.append([ranking.place.get(name, "–"), name, rank, gap, _needs(runs), *costs, _notes(runs)])
    return rows


def across_partitions(summary: Summary, metric: Metric) -> Rows:
    table = summary.table
    places = {column: summary.places(column) if metric is GAP else {} for column in table.columns}

    def cell(name: str, column: str) -> str:
        place = places[column].get(name)
        return summary.text(metric, (name, column)) + (f" [{place}]" if place else "")

    rows = [["Method", *table.columns]] + [[name, *(cell(name, c) for c in table.columns)] for name in table.variants]
    if metric is BSR:
        rows.append(["Backdoor took", *(f"{summary.backdoors(c)} of {len(table.seeds)} seeds" for c in table.columns)])
    return rows


def across_metrics(summary: Summary, column: str, metrics: Sequence[Metric]) -> Rows:
    shown = [metric for metric in metrics if summary.has(metric, column)] or metrics[:1]
    body = [[name, *(summary.text(metric, (name, column)) for metric in shown)] for name in summary.table.variants]
    return [["Method", *(metric.name for metric in shown)], *body]


def _needs(runs: pd.DataFrame) -> str:
    parties = {party for own in runs["parties"] for party in own}
    if not runs["status"].eq("ok").any():
        return "–"
    return ", ".join(name for party, name in _PARTIES.items() if party in parties) or "server alone"


def _notes(runs: pd.DataFrame) -> str:
    troubles = Counter(runs["status"][runs["status"] != "ok"]) + Counter({"over budget": runs["over_budget"].sum()})
    notes = [] if runs["reference"].any() else ["/".join(sorted(set(runs["selection"])))]
    notes += [f"{count} {trouble}" for trouble, count in sorted(troubles.items())]
    if uncounted := sorted({name for own in runs["uncounted"] for name in own}):
        notes.append(f"FLOPs leave out {', '.join(uncounted)}")
    return ", ".join(notes) or "reference"
