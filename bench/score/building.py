"""Sorts runs into tracks, tables and settings, and puts the board together."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bench.core.errors import InputError, unknown
from bench.score import naming, relative
from bench.score.ablations import ablation_of
from bench.score.board import Board, Ranking, Run, Setting, Source, Table, Track
from bench.score.differences import add_differences, difference_columns
from bench.score.judging import Judge, Origins, entry_of
from bench.score.ranking import agreement, in_order, judge_against_rivals, rank, tests_against
from bench.score.sources import source_of
from bench.score.statistics import mean_of
from bench.spec.columns import Column
from bench.spec.records import Record, columns_of
from bench.spec.regimes import REGIMES
from bench.spec.suites import SuitePlan

MAX_CLIENTS = 12
_AXES = ("setting_id", "dataset", "model", "regime", "partition", "beta", "request", "step")
_OF_RUNS = {
    "gap": Column("Gap, points", "points", "lower"),
    "flops_total": Column("FLOPs with preparation", "count", "lower"),
    "comm_total": Column("Traffic with preparation", "bytes", "lower"),
    **relative.COLUMNS,
}
_OF_SEEDS = {
    **{name: Column(name.capitalize(), ".2f", "lower") for name in ("score", "residue", "damage", "mark")},
    "speedup": Column("Speedup", "times", "higher"),
}
# The sources of each section's columns. All others are shown as behaviour.
_SECTIONS = {
    "Probes": ["canaries", "revival", "fact-revival", "other-rates", "source-recall"],
    "Knowledge": ["knowledge"],
    "Cost": ["costs"],
    "Membership inference": ["loss-attack", "u-lira"],
    "Certificate": ["certificate"],
}


def make_board(
    runs: Sequence[Run],
    suite: SuitePlan | None = None,
    against: str | None = None,
    ablate: Sequence[str] = (),
    wanted: Sequence[str] = (),
) -> Board:
    """The `suite` counts only if the runs are a valid test of its tracks alone. `ablate` holds METHOD.PARAMETER.

    `wanted` names columns that the board must have. Differences from retraining are computed only if it names them.
    """
    if not runs:
        raise InputError("There are no records to rank. Run python -m bench.sweep first.")
    naming.name_variants(runs)
    runs = _by_setting(runs)
    columns, sections, origins = _columns([run.record for run in runs])
    differences = difference_columns(columns, origins, [*sections["Cost"], *_OF_RUNS])
    if strange := [name for name in wanted if name not in columns | differences]:
        raise InputError(f"--columns: {unknown('column', strange[0], columns | differences)}")
    differences = {name: differences[name] for name in wanted if name in differences}
    columns |= differences
    grouped = defaultdict(list)
    for run in runs:
        grouped[run.setting].append(run)
    judges = {key: Judge(key, members, origins) for key, members in grouped.items()}
    if suite and _is_of(suite, judges.values()):
        tracks = []
        for name, ids in suite.settings.items():
            if members := [judge for judge in judges.values() if judge.first.setting_id in ids]:
                tracks.append(_track(members, name, suite.rules.tracks[name], len(ids)))
        rankings = [ranking for track in tracks for ranking in track.rankings]
        for number, ranking in enumerate(rankings):
            ranking.agreement = agreement(ranking, [judges[key] for key in ranking.settings], rankings[:number])
    else:
        suite, tracks = None, [_track(list(judges.values()))]
    for setting in (setting for track in tracks for setting in track.settings):
        judge = judges[setting.key]
        if differences:
            add_differences(setting.ranking, judge, list(differences))
        setting.tests = tests_against(against, setting, judge) if against else {}
        found = (ablation_of(judge, setting.title, *target.partition(".")[::2]) for target in dict.fromkeys(ablate))
        setting.ablations = list(filter(None, found))
    header = (suite.name, suite.rules) if suite else None
    return Board(suite=header, columns=columns, sections=sections, methods=_sources(runs), tracks=tracks, runs=runs)


def _by_setting(runs: Sequence[Run]) -> list[Run]:
    keys: dict[tuple[str, str, int], str] = {}
    for run in runs:
        if (identity := (run.record.setting_id, run.record.basis, run.record.step)) not in keys:
            keys[identity] = f"{naming.table_key(run.record)} {naming.partition_name(run.record)}"
        run.setting = keys[identity]
    return sorted(runs, key=lambda run: (run.setting, run.record.seed, run.variant))


def _is_of(suite: SuitePlan, judges: Iterable[Judge]) -> bool:
    planned = {setting_id for ids in suite.settings.values() for setting_id in ids}
    valid = {judge.first.setting_id: judge.controls.why_invalid is None for judge in judges}
    return valid.keys() <= planned and any(valid.values())


def _columns(records: Sequence[Record]) -> tuple[dict[str, Column], dict[str, list[str]], Origins]:
    columns = columns_of() | _OF_RUNS | _OF_SEEDS
    origins: dict[str, tuple[str, str | None]] = {name: (name, None) for name in columns if name not in _OF_SEEDS}
    sections = {heading: list(columns_of(*sources)) for heading, sources in _SECTIONS.items()}
    behaviour = [name for name in columns_of() if not any(name in names for names in sections.values())]
    added = {pair: record.metric_columns.get(pair[0]) for record in records for pair in record.metrics.items()}
    keys = []
    for name, code in sorted(added):
        column = added[name, code] or Column(name)
        version = f" [{code[:6]}]" * (name in columns or sum(other == name for other, _ in added) > 1)
        keys.append(key := name + version)
        columns[key], origins[key] = Column(column.title + version, column.format, column.better), (name, code)
    return columns, {"Behaviour": behaviour, **sections, "Metrics from plugins": keys}, origins


def _sources(runs: Sequence[Run]) -> dict[str, Source]:
    records = defaultdict(list)
    for run in runs:
        if not run.record.reference:
            records[naming.plugin_name(run.record)].append(run.record)
    return {name: source_of(records[name]) for name in sorted(records)}


def _track(judges: Sequence[Judge], name: str = "", description: str = "", planned: int = 0) -> Track:
    grouped = defaultdict(list)
    for judge in sorted(judges, key=_unevenness):
        grouped[judge.key.partition(" ")[0]].append(judge)
    titles = naming.table_titles({key: members[0].first for key, members in grouped.items()})
    order = sorted(grouped, key=lambda key: (list(REGIMES).index(grouped[key][0].first.regime), titles[key]))
    pools = defaultdict(list)
    for judge in (judge for key in order for judge in grouped[key] if judge.controls.why_invalid is None):
        pools[judge.key.partition(" ")[0], naming.family_of(judge.first)].append(judge)
    rankings = _rankings(list(pools.values()))
    finished = len({(judge.first.setting_id, seed) for judge in judges for seed in judge.seeds})
    tables = [_table(key, titles[key], grouped[key]) for key in order]
    # The pooled tests are one family, and those of the single settings are another.
    judge_against_rivals(rankings)
    judge_against_rivals(setting.ranking for table in tables for setting in table.settings)
    accuracies = {control: _accuracy(control, tables) for control in ("reset", "retrain")}
    return Track(name, description, planned, finished, tables, rankings, accuracies)


def _accuracy(control: str, tables: Sequence[Table]) -> float:
    rows = [setting.rows[control] for table in tables for setting in table.settings if control in setting.rows]
    return float(mean_of(np.array([entry["test_acc"].mean for entry in rows])))


def _rankings(pools: Sequence[Sequence[Judge]]) -> list[Ranking]:
    alike = defaultdict(list)
    for pool in pools:
        alike[list(REGIMES).index(pool[0].first.regime), pool[0].budget].append(pool)
    rankings = []
    for key in sorted(alike):
        for pool, telling in zip(alike[key], naming.tellings([pool[0].first for pool in alike[key]]), strict=True):
            rankings.append(replace(rank(pool), telling=telling))
    return rankings


def _unevenness(judge: Judge) -> tuple[bool, bool, float, str]:
    return judge.first.partition != "iid", judge.first.partition != "dirichlet", -(judge.first.beta or 0), judge.key


def _table(key: str, title: str, judges: Sequence[Judge]) -> Table:
    runs = [run for judge in judges for run in judge.runs]
    seeds, is_reference = sorted({run.record.seed for run in runs}), {run.variant: run.record.reference for run in runs}
    forgotten = sorted({name for run in runs if run.record.partition == "natural" for name in run.record.targets})
    replaced = sorted({name for run in runs for name in run.record.replaced if not name.startswith("method ")})
    settings = []
    for judge in judges:
        partition, axes = naming.partition_name(judge.first), {name: getattr(judge.first, name) for name in _AXES}
        axes["attack"] = naming.attack_name(judge.first)
        rows = {name: entry_of(name, {judge: seeds}) for name in in_order(is_reference)}
        clients = _clients(judge, rows, forgotten) if judge.first.partition == "natural" else {}
        facts = (axes, judge.controls.probes, len(judge.attacked))
        name, limit = f"{title}, {partition}", judge.controls.traces.detection_limit()
        settings.append(Setting(judge.key, name, partition, *facts, rows, rank([judge]), clients, limit))
    return Table(key, title, naming.changes(judges[0].first), seeds, forgotten, replaced, settings)


def _clients(judge: Judge, variants: Iterable[str], forgotten: Sequence[str]) -> dict[str, dict[str, float]]:
    """Means over seeds. Of many clients, the forgotten come first, and then those that lose most by retraining."""
    names = list(dict.fromkeys(name for run in judge.runs for name in run.record.client_acc))
    means: dict[str, Mapping[str, float]] = {}
    for variant in variants:
        if known := [run.record.client_acc for run in judge.models(variant, judge.seeds) if run.record.client_acc]:
            values = mean_of(np.array([[each.get(name) for name in names] for each in known], float))
            means[variant] = dict(zip(names, values.tolist(), strict=True))
    before, after = means.get("original", {}), means.get("retrain", {})
    gains = {name: np.nan_to_num(after.get(name, 0) - before.get(name, 0), nan=math.inf) for name in names}
    shown = sorted(names, key=lambda name: (name not in forgotten, gains[name]))[:MAX_CLIENTS]
    return {variant: {name: values[name] for name in shown} for variant, values in means.items()}
