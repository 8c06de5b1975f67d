"""Which tables and figures a board gives."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from bench.core.errors import InputError, unknown
from bench.core.hashing import digest
from bench.core.notices import warn
from bench.render import latex, studies
from bench.render.charts import Chart, leaders
from bench.render.exports import to_spreadsheet
from bench.render.figures import draw_for_paper
from bench.render.paper import plots
from bench.render.paper.comparison import comparison_tables
from bench.render.paper.folder import Piece, slug
from bench.render.paper.layout import Layout, rows_named
from bench.render.paper.tables import Field, fields_of, means_table, tests_table
from bench.render.tables import COSTS, KNOWLEDGE, measured
from bench.score.board import CONTROLS, DIFFERENCE, Board, Setting, Table
from bench.spec.choices import Choice
from bench.spec.records import LOSSES, Record
from bench.spec.scenario import flatten

_QUALITIES = ["score", "test_acc", "bsr", "bsr_revived", "canary_z", *KNOWLEDGE, "gap", *LOSSES]
_ACROSS_PARTITIONS = {"score": "score", "accuracy": "test_acc", "bsr": "bsr", "gap": "gap", "loss": "test_loss"}
_CURES = {
    "rounds_to_recover": "It needs further rounds, so run python -m bench.sweep with the key after.rounds=10.",
    "score": "No setting is a valid test, and leaderboard.md says why.",
}


def check_names(
    board: Board, tuned: Sequence[Choice], against: str | None, ablate: Sequence[str], layout: Layout
) -> None:
    """Refuses a flag that names nothing, before the figures take their time."""
    names = {name for run in board.runs for name in (run.variant, run.record.method)}
    for flag, name in [*(("--methods", name) for name in layout.methods), ("--against", against)]:
        if name is not None and name not in names:
            raise InputError(f"{flag}: no record is of that method. {unknown('method', name, names)}")
    for column in layout.columns:
        if not measured([base := column.removesuffix(DIFFERENCE)], board.settings):
            cure = _CURES.get(base, "docs/records.md says which settings have it.")
            raise InputError(f"--columns: none of these records has {base}. {cure}")
    known: dict[str, set[str]] = {}
    sources: list[Record | Choice] = [*(run.record for run in board.runs), *tuned]
    for source in sources:
        known.setdefault(source.method, set()).update(flatten(source.params))
    found = {f"{each.method}.{each.parameter}" for setting in board.settings for each in setting.ablations}
    for target in ablate:
        method, _, parameter = target.partition(".")
        if not parameter:
            raise InputError(f"--ablate takes METHOD.PARAMETER, as in sata.lam, not {target!r}.")
        if method not in known:
            raise InputError(f"--ablate: no record or study is of that method. {unknown('method', method, known)}")
        if parameter not in known[method]:
            raise InputError(f"--ablate: {unknown(f'parameter of {method}', parameter, known[method])}")
        if target not in found and not any(
            each.method == method and studies.is_varied(each, parameter) for each in tuned
        ):
            raise InputError(
                f"--ablate: no records have two values of {target} on one seed, and no study gave models for two. "
                f"Sweep with --set methods.{target}=VALUE for each value, or add the --out folder of bench.tune."
            )


def contents(
    board: Board, tuned: Sequence[Choice], against: str | None, ablate: Sequence[str], layout: Layout
) -> list[Piece]:
    if not any(setting.ranking.seeds for setting in board.settings):
        raise InputError("No setting has models of both original and retrain, so there is nothing to compare.")
    pieces = list(comparison_tables(board, layout))
    for table in board.tracks[0].tables:
        pieces += partition_tables(board, layout, table)
        for setting in table.settings:
            if not setting.ranking.seeds:
                warn(f"{setting.title} is left out: no seed has a model of both original and retrain.")
                continue
            pieces += setting_tables(board, layout, table, setting)
            pieces += _setting_figures(board, layout, table, setting, _drawn(setting, layout.methods, against))
    for method, _, parameter in (target.partition(".") for target in dict.fromkeys(ablate)):
        # Records are preferred, since they are from the test set.
        done = [
            each.axes["setting_id"]
            for each in board.settings
            for found in each.ablations
            if (found.method, found.parameter) == (method, parameter)
        ]
        for study in tuned:
            if study.method == method and study.setting_id not in done and studies.is_varied(study, parameter):
                pieces.append(_figure(_study_name(study, parameter), studies.ablation_chart(study, parameter)))
    return pieces


def setting_tables(board: Board, layout: Layout, table: Table, setting: Setting) -> Iterator[Piece]:
    name, title = _file_name(table, setting), layout.title(table, setting)
    added = [column for column in board.sections["Metrics from plugins"] if board.columns[column].better]
    kinds = {"results": layout.columns or _QUALITIES + added, "costs": COSTS + ["speedup"] * setting.valid}
    for kind, measures in kinds.items():
        if fields := fields_of(board, layout, setting, measures):
            yield means_table(board, layout, f"{kind}-{name}", f"{kind.capitalize()} on {title}.", fields)
    for against in setting.tests:
        yield tests_table(board, layout, f"tests-{slug(against)}-{name}", title, setting, against)


def partition_tables(board: Board, layout: Layout, table: Table) -> Iterator[Piece]:
    """A table for each measure, with a column for each setting."""
    for kind, measure in _ACROSS_PARTITIONS.items():
        settings = [each for each in table.settings if each.ranking.seeds and measured([measure], [each])]
        if len(settings) > 1:
            fields = [Field(setting.partition, setting, measure) for setting in settings]
            subject = f"{layout.header(board, measure, settings[0])} on {layout.title(table)}."
            yield means_table(board, layout, f"{kind}-{_file_name(table)}", subject, fields)


def _setting_figures(board: Board, layout: Layout, table: Table, setting: Setting, methods: list[str]) -> list[Piece]:
    name, title, labels = _file_name(table, setting), layout.title(table, setting), layout.labels(board)
    shown = {variant: entry for variant, entry in setting.ranking.entries.items() if variant in labels}
    chosen = replace(setting, ranking=replace(setting.ranking, entries=shown))
    charts = {"trade-offs": plots.trade_offs(board, title, chosen, methods)}
    charts["recovery"] = plots.recoveries(board, title, chosen, methods, labels)
    for found in setting.ablations:
        charts[f"ablation-{slug(found.method, found.parameter)}"] = plots.ablation_chart(board, title, setting, found)
    return [_figure(f"{kind}-{name}", replace(chart, labels=labels)) for kind, chart in charts.items() if chart.panels]


def _figure(name: str, chart: Chart) -> Piece:
    numbers = [
        {"method": label, "x_axis": panel.x_label, "y_axis": panel.y_label, **point._asdict()}
        for panel in chart.panels
        for label, points in panel.series.items()
        for point in points
    ]
    text = latex.figure(name, latex.escaped(chart.caption))
    return Piece(name, {".tex": text, **draw_for_paper(chart), ".csv": to_spreadsheet(numbers)})


def _drawn(setting: Setting, wanted: Sequence[str], against: str | None) -> list[str]:
    """Those that are `wanted`, in that order. Without any, the setting's leaders, of which `against` is the first."""
    methods = {name: entry for name, entry in setting.ranking.entries.items() if not entry.reference}
    # One that this setting lacks keeps its place, so that the others keep their colours.
    named = [row for name in wanted for row in rows_named(name, methods) or [name] if row not in CONTROLS]
    return list(dict.fromkeys(named)) if wanted else leaders([[*rows_named(against or "", methods), *methods]])


def _file_name(table: Table, setting: Setting | None = None) -> str:
    """It stays the same when other settings join the folder."""
    first = table.settings[0]
    name = slug(PurePath(first.axes["dataset"]).name, first.ranking.regime, table.key)
    return slug(name, setting.partition.replace("β", "beta")) if setting else name


def _study_name(study: Choice, parameter: str) -> str:
    config, fixed = study.config, digest(study.overrides)[:8] if study.overrides else ""
    partition = config["partition"] if config["beta"] is None else f"beta {config['beta']:g}"
    setting = slug(PurePath(config["dataset"]).name, config["regime"], partition, study.setting_id)
    return f"ablation-{slug(study.method, parameter)}-{setting}-{slug(study.selection, fixed, 'validation')}"
