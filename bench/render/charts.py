"""The numbers behind each figure. Drawing is apart, so that an unchanged figure costs no import of matplotlib."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Any, Literal, NamedTuple

from bench.core.hashing import digest
from bench.render.front_tables import ACROSS_BETA, across_beta, named_rankings, tables_of
from bench.score.board import CONTROLS, Board, Entry, Estimate, Setting, Track
from bench.spec.columns import Column

MAX_TABLES = 6  # a figure has a panel for each
MAX_METHODS = 6  # more lines than colours cannot be told apart
FRONT = (
    "The line is the Pareto front of the methods shown and of the controls that keep to the budget, which a full "
    "retraining does not"
)
DRAWING = 2  # raise it when the same numbers are drawn otherwise, so that stored figures are renewed
_LOGARITHMIC = ("bsr", "gap", "flops_total")


class Point(NamedTuple):
    x: Any  # a number, or a category such as a partition
    y: float
    deviation: float = math.nan
    hollow: bool = False


@dataclass
class Panel:
    title: str
    x_label: str
    y_label: str
    series: dict[str, list[Point]]
    x_scale: Literal["linear", "log with zero", "by values"] = "linear"
    log_y: bool = False
    joined: bool = False  # a series is a line
    front: list[Point] = field(default_factory=list)
    levels: dict[str, float] = field(default_factory=dict)  # horizontal lines
    chosen: list[Any] = field(default_factory=list)  # vertical ones

    def __post_init__(self) -> None:
        self.series = {name: known for name, points in self.series.items() if (known := list(filter(_known, points)))}


@dataclass
class Chart:
    caption: str
    panels: list[Panel]
    methods: list[str]  # the series that get a colour; others, controls aside, get a number or are left out
    hollow: str = "hollow: not ranked"
    labels: Mapping[str, str] = field(default_factory=dict)  # what the legend calls a series, if not by its name

    def __post_init__(self) -> None:
        self.panels = [panel for panel in self.panels if panel.series]

    @property
    def digest(self) -> str:
        """Of five figures of each number, so that it is the same on every machine."""
        text = json.dumps([DRAWING, self.methods, *map(vars, self.panels)])
        return digest(json.loads(text, parse_float=lambda number: f"{float(number):.5g}"))


def _known(point: Point) -> bool:
    return not math.isnan(point.y) and point.x == point.x


def scaled(column: Column, value: float) -> float:
    """In the unit of an axis, and without the noise of rounding."""
    return round(value * {"percent": 100, "points": 100, "count": 1e-9}.get(column.format, 1), 12)


def point_of(column: Column, x: Any, estimate: Estimate, hollow: bool = False) -> Point:
    return Point(x, scaled(column, estimate.mean), scaled(column, estimate.deviation), hollow)


def is_unsound(entry: Entry) -> bool:
    return not entry.reference and bool(entry.unranked)


def scatter(board: Board, title: str, settings: Sequence[Setting], x: str, y: str) -> Panel:
    """A point for each method that has means in all these settings: a part of them is not like the whole."""
    series = {}
    for name, entries in _entries(settings).items():
        means = (scaled(board.columns[c], sum(entry[c].mean for entry in entries) / len(entries)) for c in (x, y))
        series[name] = [Point(next(means), next(means), hollow=any(map(is_unsound, entries)))]
    x_label = "GFLOPs with preparation" if x == "flops_total" else board.columns[x].title
    panel = Panel(title, x_label, board.columns[y].title, series, log_y=y in _LOGARITHMIC)
    panel.x_scale = "log with zero" if x in _LOGARITHMIC else "linear"
    if y == "score":
        within_budget = (points[0] for name, points in panel.series.items() if name not in CONTROLS[:2])
        panel.front = pareto_front(point for point in within_budget if not point.hollow)
    return panel


def recovery(board: Board, title: str, setting: Setting, name: str) -> Panel:
    column = board.columns[name]
    series = {
        variant: [point_of(column, *pair, is_unsound(entry)) for pair in enumerate(entry.curves.get(name, []))]
        for variant, entry in setting.ranking.entries.items()
    }
    return Panel(title, "Further rounds", column.title, series, joined=True)


def pareto_front(points: Iterable[Point]) -> list[Point]:
    """The points that no other matches or beats in both coordinates, from left to right."""
    front: list[Point] = []
    for point in sorted(points):
        if not front or point.y < front[-1].y:
            front.append(point)
    return front


def leaders(orders: Iterable[Iterable[str]]) -> list[str]:
    """The few methods to draw, by name: the first of each order, then the second of each, and so on."""
    by_place = dict.fromkeys(name for name in chain.from_iterable(zip_longest(*orders)) if name is not None)
    return sorted(list(by_place)[:MAX_METHODS])


def track_charts(board: Board, track: Track) -> dict[str, Chart]:
    """By file name."""
    largest = sorted(track.tables, key=lambda table: -len(table.seeds) * len(table.settings))[:MAX_TABLES]
    tables = {table.title: table.settings for table in track.tables if any(table is each for each in largest)}
    valid = {title: [setting for setting in settings if setting.valid] for title, settings in tables.items()}
    attacked = {title: [setting for setting in settings if setting.backdoors] for title, settings in tables.items()}

    def scatters(groups: Mapping[str, list[Setting]], x: str, y: str) -> list[Panel]:
        return [scatter(board, title, settings, x, y) for title, settings in groups.items()]

    def across(groups: Mapping[str, list[Setting]], name: str) -> list[Panel]:
        return [_by_partition(board, title, groups[title], name) for title in groups if len(tables[title]) > 1]

    def later(groups: Mapping[str, list[Setting]], name: str) -> list[Panel]:
        """Of each table, the first partition that has curves."""
        panels = ([recovery(board, each.title, each, name) for each in settings] for settings in groups.values())
        return [panel for options in panels for panel in [each for each in options if each.series][:1]]

    found = {
        "residue-damage": ("Damage against residue, over the valid partitions", scatters(valid, "residue", "damage")),
        "score-flops": (
            f"Score against FLOPs, over the valid partitions. {FRONT}",
            scatters(valid, "flops_total", "score"),
        ),
        "accuracy-bsr": ("Accuracy against BSR, where the backdoor took", scatters(attacked, "bsr", "test_acc")),
        "accuracy-beta": ("Accuracy against β", across(tables, "test_acc")),
        "bsr-beta": ("BSR against β, where the backdoor took", across(attacked, "bsr")),
        "recovery-accuracy": ("Accuracy in further rounds, ± one deviation over seeds", later(tables, "test_acc")),
        "recovery-bsr": ("The same for BSR, where the backdoor took", later(attacked, "bsr")),
    }
    methods = leaders(_best_first(valid[title] or tables[title]) for title in tables)
    limited = f" (the {MAX_TABLES} largest of {len(track.tables)} tables)" * (len(track.tables) > MAX_TABLES)
    charts = {}
    for name, (caption, panels) in found.items():
        left_out = any(panel.joined and panel.series.keys() - {*methods, *CONTROLS} for panel in panels)
        charts[f"figure-{name}.svg"] = Chart(
            caption + limited + f". Only {MAX_METHODS} methods are drawn" * left_out, panels, methods
        )
    return {name: chart for name, chart in charts.items() if chart.panels}


def front_charts(board: Board) -> dict[str, Chart]:
    """By file name. A track's curves across β are those of its largest budget."""
    charts = _hiding_chart(board)
    for title, (track, table, ranking) in across_beta(board).items():
        settings = [setting for setting in table.settings if setting.key in ranking.settings]
        panels = [_by_partition(board, "", settings, name) for name in ACROSS_BETA]
        methods = leaders([[name for name, entry in ranking.entries.items() if entry.place]])
        caption = f"The {len(methods)} best methods of {title}, and the controls"
        charts[f"figure-beta-{track.name}.svg"] = Chart(caption, panels, methods)
    return charts


def _hiding_chart(board: Board) -> dict[str, Chart]:
    """What the backdoor shows beside what the canaries show, if the first ranking is of one table with both."""
    title, ranking = next(iter(named_rankings(board).items()))
    table, *others = tables_of(next(track for track in board.tracks if track.rankings), ranking)
    settings = [setting for setting in table.settings if setting.valid]
    probes = scatter(board, title, settings, "bsr", "canary_z")
    if others or "original" not in probes.series:
        return {}
    probes.x_label, probes.y_label, probes.x_scale = "Backdoor success %", "Planted noise still known, z", "linear"
    [worst], points = probes.series["original"], {name: point for name, [point] in probes.series.items()}
    methods = [name for name, entry in ranking.entries.items() if entry.place and name in points]
    hidden = {name: abs(points[name].y / (worst.y or 1)) - points[name].x / (worst.x or 1) for name in methods}
    caption = (
        "In the left panel, a method with no backdoor success but a z well above 0 only hides the leaver's data. In "
        "the right one, residue is the worst trace that is left, and damage the accuracy that is lost. The best "
        "methods and those that hide the most have a colour, and the others a number"
    )
    chosen = leaders([methods, sorted(methods, key=hidden.__getitem__, reverse=True)])
    return {"figure-hiding.svg": Chart(caption, [probes, scatter(board, title, settings, "residue", "damage")], chosen)}


def _entries(settings: Sequence[Setting]) -> dict[str, list[Entry]]:
    rankings = [setting.ranking.entries for setting in settings]
    names = [name for entries in rankings[:1] for name in entries if all(name in each for each in rankings)]
    return {name: [entries[name] for entries in rankings] for name in sorted(names)}


def _best_first(settings: Sequence[Setting]) -> list[str]:
    """By name, where there are no scores."""
    merits = {}
    for name, entries in _entries(settings).items():
        if not entries[0].reference:
            total = sum(entry["score"].mean for entry in entries)
            merits[name] = any(map(is_unsound, entries)), math.inf if math.isnan(total) else round(total, 9)
    return sorted(merits, key=merits.__getitem__)


def _by_partition(board: Board, title: str, settings: Sequence[Setting], name: str) -> Panel:
    column, series = board.columns[name], {}
    for variant in settings[0].rows if settings else ():
        series[variant] = [Point(each.partition, scaled(column, each.rows[variant][name].mean)) for each in settings]
    return Panel(title, "", column.title, series, log_y=name in _LOGARITHMIC, joined=True)
