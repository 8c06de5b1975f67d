"""Draws a chart, for a web page or for a paper."""

import io
import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator
from matplotlib.transforms import Affine2D

from bench.render.charts import Chart, Panel, Point
from bench.render.text import short

PAPER_WIDTH = 6.0  # inches; most journals' text is within a tenth of it
LOGARITHMIC_FROM = 30  # the ratio of a parameter's largest value to its smallest
# Okabe and Ito's palette, less its yellow. No series is told by its colour alone: each has a marker too.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]
_MARKERS = ["o", "s", "^", "D", "v", "<", ">"]
_CONTROLS: dict[str, dict[str, Any]] = {
    "retrain": {"marker": "*", "color": "black", "markersize": 9},
    "retrain-reseeded": {"marker": "+", "color": "black", "linestyle": ":", "markersize": 8},
    "retrain-stopped": {"marker": "d", "color": "black", "linestyle": "-.", "markersize": 6},
    "retrain-fast": {"marker": "X", "color": "black", "linestyle": (0, (5, 1)), "markersize": 6.5},
    "retrain-public": {"marker": "p", "color": "#555555", "linestyle": (0, (3, 1, 1, 1, 1, 1)), "markersize": 6.5},
    "original": {"marker": "x", "color": "#555555", "linestyle": "--", "markersize": 8, "markeredgewidth": 1.3},
    "reset": {"marker": "P", "color": "#777777", "linestyle": ":", "markersize": 6.5},
}
_OTHERS: dict[str, Any] = {"marker": "o", "color": "#888888", "markersize": 3.5}
_LEGEND_ROWS = 16
_OFFSETS = [(r * math.cos(a * math.pi / 4), r * math.sin(a * math.pi / 4)) for r in (7.5, 15, 23, 31) for a in range(8)]
_LINE: dict[str, Any] = {"marker": ""}
_POINTS: dict[str, Any] = {"linestyle": "none"}
_STYLE: Any = {
    "svg.hashsalt": "bench",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "text.parse_math": False,  # names from users stay text
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1,
    "legend.frameon": False,
}


def draw(chart: Chart) -> str:
    """As SVG, with the legend on the right."""
    across = max(1, len(chart.panels)) if len(chart.panels) < 4 else math.ceil(len(chart.panels) / 2)
    down = max(1, math.ceil(len(chart.panels) / across))
    with matplotlib.rc_context(_STYLE):
        figure = Figure()
        legend = _draw_panels([figure.add_subplot(down, across, n + 1) for n in range(len(chart.panels))], chart)
        columns = max(1, math.ceil(len(legend) / (_LEGEND_ROWS * down)))
        legend_width = columns * (0.75 + 0.07 * max(map(len, legend), default=0))
        width, height = 3.6 * across + legend_width, 3.1 * down + 0.3
        # Margins are fixed, because automatic layout draws everything twice.
        figure.set_size_inches(width, height)
        figure.subplots_adjust(0.68 / width, 0.6 / height, 1 - legend_width / width, 1 - 0.45 / height, 0.31, 0.38)
        figure.legend(legend.values(), legend.keys(), loc="center right", ncols=columns)
        return _saved(figure, "svg", Date=None, Creator=None, Description=chart.digest).decode()


def draw_for_paper(chart: Chart) -> dict[str, bytes]:
    """By suffix, a row of panels as wide as a page's text, with the legend beneath."""
    with matplotlib.rc_context(_STYLE | {"font.size": 8}):
        figure = Figure(layout="constrained")
        legend = _draw_panels(list(figure.subplots(1, len(chart.panels), squeeze=False)[0]), chart)
        across = max(1, min(len(legend), int(PAPER_WIDTH / (0.55 + 0.062 * max(map(len, legend), default=0)))))
        figure.set_size_inches(PAPER_WIDTH, (2.0 if chart.panels[2:] else 2.4) + 0.17 * math.ceil(len(legend) / across))
        figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=across, columnspacing=1.2)
        svg = _saved(figure, "svg", Date=None, Creator=None)
        figure.set_layout_engine("none")  # it is laid out already
        return {".svg": svg, ".pdf": _saved(figure, "pdf", CreationDate=None)}


def _saved(figure: Figure, kind: str, **metadata: str | None) -> bytes:
    figure.savefig(content := io.BytesIO(), format=kind, metadata=metadata)
    return content.getvalue()


def _draw_panels(grid: Sequence[Axes], chart: Chart) -> dict[str, Line2D]:
    """Returns the legend's entries."""
    legend: dict[str, Line2D] = {}
    dotted = {name for panel in chart.panels if not panel.joined for name in panel.series}
    others = sorted(name for name in dotted if name not in chart.methods and name.partition(" ")[0] not in _CONTROLS)
    numbers = {name: str(number) for number, name in enumerate(others, 1)}
    for axes, panel in zip(grid, chart.panels, strict=True):
        place = _set_up(axes, panel)
        for name in panel.series:
            legend |= _draw_series(axes, chart, panel, name, place)
        for number, (name, level) in enumerate(panel.levels.items()):
            if not math.isnan(level):
                style = _CONTROLS.get(name.partition(" ")[0], {"color": _COLOURS[number], "linestyle": "--"})
                legend[name] = axes.axhline(level, linewidth=0.8, **style | _LINE)
        for value in panel.chosen:
            legend["chosen"] = axes.axvline(place(value), color="#777777", linestyle=":")
        if panel.front:  # the last step holds for every larger cost
            x, y = np.array([*(point[:2] for point in panel.front), (axes.get_xlim()[1], panel.front[-1].y)]).T
            [legend["Pareto front"]] = axes.step(x, y, where="post", color="#999999", zorder=1)
        _write_numbers(
            axes, {numbers[name]: points[0] for name, points in panel.series.items() if name in numbers}, place
        )
    order = [name for name in [*chart.methods, *_CONTROLS, *others, *legend] if name in legend]
    return {f"{numbers.get(name, '')} {chart.labels.get(name, name)}".lstrip(): legend[name] for name in order}


def _write_numbers(axes: Axes, points: Mapping[str, Point], place: Callable[[Any], float]) -> None:
    """Each at the first free spot around its dot, with a line to it if that is not the nearest."""
    axes.autoscale_view()
    to_points = axes.transScale + axes.transLimits + Affine2D().scale(200, 160)  # about a panel's size
    dots = {text: to_points.transform((place(point.x), point.y)) for text, point in points.items()}
    taken = [spot for line in axes.lines for spot in to_points.transform(np.asarray(line.get_xydata()))]
    for text, dot in dots.items():
        offset = next(
            (each for each in _OFFSETS if all(math.dist(dot + each, spot) > 7 for spot in taken)), _OFFSETS[0]
        )
        taken.append(dot + offset)
        line = {"arrowstyle": "-", "color": "#888888", "linewidth": 0.4, "shrinkA": 0, "shrinkB": 1}
        style: Any = {"ha": "center", "va": "center", "fontsize": 6.5, "bbox": {"pad": 0, "color": "none"}}
        style["arrowprops"] = line if math.hypot(*offset) > 9 else None
        axes.annotate(text, (place(points[text].x), points[text].y), offset, textcoords="offset points", **style)


def _draw_series(axes: Axes, chart: Chart, panel: Panel, name: str, place: Callable[[Any], float]) -> dict[str, Line2D]:
    style = _CONTROLS.get(name.partition(" ")[0], _OTHERS)  # a rival's name may end in the rule that tuned it
    if name in chart.methods:  # they lie on top, since a good one is where retraining is
        index = chart.methods.index(name)
        style = {"color": _COLOURS[index % 6], "marker": _MARKERS[index % 7], "markersize": 5, "zorder": 3}
    # The second retraining would lie on the first one's line.
    if panel.joined and (style is _OTHERS or name == "retrain-reseeded"):
        return {}
    style = style | ({"markersize": 0.75 * style["markersize"]} if panel.joined else _POINTS)
    x, y, deviation, hollow = np.array(sorted((place(point.x), *point[1:]) for point in panel.series[name]), float).T
    if panel.joined:
        axes.plot(x, y, **style | _LINE)
        axes.fill_between(x, y - deviation, y + deviation, color=style["color"], alpha=0.12, linewidth=0)
    elif not np.isnan(deviation).all():
        axes.errorbar(x, y, deviation, fmt="none", color=style["color"])
    every = max(1, len(x) // 4) if panel.joined and panel.x_scale == "linear" else 1
    for fill, chosen in (("full", hollow == 0), ("none", hollow == 1)):
        if chosen.any():
            axes.plot(x[chosen], y[chosen], **style | _POINTS, fillstyle=fill, markevery=every, clip_on=False)
    ring = Line2D([], [], marker="o", color="black", fillstyle="none", linestyle="none")
    return {name: Line2D([], [], **style), **({chart.hollow: ring} if hollow.any() else {})}


def _set_up(axes: Axes, panel: Panel) -> Callable[[Any], float]:
    """Returns where a value lies on the x axis."""
    points = [point for series in panel.series.values() for point in series]
    values = [*(point.x for point in points), *panel.chosen]
    axes.set(title=textwrap.fill(panel.title, 46), xlabel=panel.x_label, ylabel=panel.y_label)
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=all(type(x) is int for x in values)))
    if panel.log_y:
        _log_with_zero(axes, "y", [point.y for point in points])
    if not all(type(x) in (int, float) for x in values):
        if panel.x_scale == "by values":
            values.sort(key=lambda x: (1, x, "") if type(x) in (int, float) else (0, 0, short(x)))
        names = list(dict.fromkeys(map(short, values)))
        slanted: Any = {"rotation": 30, "ha": "right"} if sum(map(len, names)) > 30 else {}
        axes.set_xticks(range(len(names)), names, **slanted)
        axes.set_xlim(-0.5, len(names) - 0.5)
        return lambda value: names.index(short(value))
    if panel.x_scale == "log with zero":
        _log_with_zero(axes, "x", values)
    elif panel.x_scale == "by values" and 0 < LOGARITHMIC_FROM * min(values) <= max(values):
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=[1] if max(values) > 200 * min(values) else [1, 3], numticks=6))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    return float


def _log_with_zero(axes: Axes, axis: str, values: list[float]) -> None:
    """Logarithmic over the top four decades at most, and linear from there down to zero."""
    top = math.ceil(math.log10(max(*values, 1.0)))
    bottom = max(top - 4, min(top - 1, math.floor(math.log10(min((v for v in values if v > 0), default=1)))), -1)
    ticks = [0, *(10.0**power for power in range(bottom, top + 1))]
    getattr(axes, f"set_{axis}scale")("symlog", linthresh=10.0**bottom, linscale=0.4)
    getattr(axes, f"set_{axis}ticks")(ticks, [f"{tick:g}" for tick in ticks])
    getattr(axes, f"set_{axis}lim")(-0.3 * 10.0**bottom, 10.0**top)
