"""A setting's charts of a few methods against the controls: the trade-offs, recovery and ablations."""

from collections.abc import Mapping

from bench.render.charts import FRONT, Chart, Panel, point_of, recovery, scaled, scatter
from bench.render.paper.tables import over_seeds
from bench.render.tables import measured
from bench.render.text import short
from bench.score.board import Ablation, Board, Setting

_HOLLOW = " A hollow marker is a method that is not ranked, or that lacks a model on some seed."


def trade_offs(board: Board, title: str, setting: Setting, methods: list[str]) -> Chart:
    seeds, measure = len(setting.ranking.seeds), _main_measure(setting)
    pairs = {f"{board.columns[measure].title.partition(',')[0].lower()} against FLOPs": ("flops_total", measure)}
    if setting.valid:
        pairs = {"damage against residue": ("residue", "damage")} | pairs
    elif setting.ranking.backdoors:
        pairs = {"accuracy against BSR": ("bsr", "test_acc")} | pairs
    caption = (
        f"Trade-offs on {title}: {', and '.join(pairs)}. {f'Means over {seeds} seeds' if seeds > 1 else 'One seed'}. "
    )
    caption += f"{FRONT}." if setting.valid else "The setting is no valid test, so no method is ranked."
    return _chart(caption, [scatter(board, "", [setting], *pair) for pair in pairs.values()], methods)


def recoveries(board: Board, title: str, setting: Setting, methods: list[str], labels: Mapping[str, str]) -> Chart:
    entries = {name: entry for name, entry in setting.ranking.entries.items() if name in methods or entry.reference}
    shown = ["test_acc", "bsr" if setting.ranking.backdoors else "forget_acc"]
    shown = measured(shown, [setting]) or ["test_loss", "forget_loss"]
    counts = {
        name: entry.curves[shown[0]][0].seeds if shown[0] in entry.curves else 0 for name, entry in entries.items()
    }
    seeds, took = max(counts.values()), setting.ranking.backdoors
    sentences = [
        f"Recovery on {title}: further rounds of ordinary training on the clients that stay.",
        "Round 0 is right after unlearning.",
        f"Lines are means over {seeds} seeds, and bands are ± one standard deviation." if seeds > 1 else "One seed.",
        *["BSR is of the seeds on which the backdoor took."] * (0 < took < len(setting.ranking.seeds)),
        *(
            f"{labels[name]} has further rounds on {count} of the seeds."
            for name, count in counts.items()
            if count < seeds
        ),
    ]
    return _chart(" ".join(sentences), [recovery(board, "", setting, name) for name in shown], methods)


def ablation_chart(board: Board, title: str, setting: Setting, ablation: Ablation) -> Chart:
    measure, panels = _main_measure(setting), []
    for name in [measure, "test_acc", *["bsr"] * bool(ablation.backdoors)]:
        column = board.columns[name]
        series = {
            label: [
                point_of(column, value, entry[name], bool(entry.over_budget or entry.lost)) for value, entry in line
            ]
            for label, line in ablation.lines.items()
        }
        levels = {control: scaled(column, entry[name].mean) for control, entry in ablation.controls.items()}
        panels.append(Panel("", ablation.parameter, column.title, series, "by values", joined=True, levels=levels))
    lost = [short(value) for line in ablation.lines.values() for value, entry in line if not entry.measures]
    sentences = {
        f"Ablation of {ablation.parameter} in {ablation.method} on {title}, on the test set.": True,
        over_seeds(ablation.seeds): True,
        "The deviation of a score is that of its jackknife pseudo-values.": setting.valid and ablation.seeds > 1,
        "The setting is no valid test, so it has no score.": not setting.valid,
        f"BSR is of the {ablation.backdoors} on which the backdoor took.": 0 < ablation.backdoors < ablation.seeds,
        "Where a study tuned the other parameters, it did so for each value.": ablation.retuned,
        f"There is no model at {', '.join(lost)}.": lost,
    }
    caption = " ".join(filter(sentences.get, sentences))
    return Chart(caption, panels, list(ablation.lines), "over budget, or a seed has no model")


def _main_measure(setting: Setting) -> str:
    return [*measured(["score", "gap"], [setting]), "test_loss"][0]


def _chart(caption: str, panels: list[Panel], methods: list[str]) -> Chart:
    hollow = any(point.hollow for panel in panels for points in panel.series.values() for point in points)
    return Chart(caption + _HOLLOW * hollow, panels, methods)
