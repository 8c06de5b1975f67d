"""Finds the records of folders and suites, and hands them to `bench.score`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bench.core.errors import InputError
from bench.core.hashing import digest
from bench.runs.planning.suites import published_folder, read_suite, suite_names
from bench.score.board import Run
from bench.score.building import make_board
from bench.score.pairing import merged
from bench.spec.choices import Choice
from bench.spec.records import Record
from bench.spec.scenario import Scenario, parse_scenario
from bench.spec.stored import read_all, read_by_path
from bench.spec.suites import SuitePlan

if TYPE_CHECKING:
    import pandas as pd


def load_results(folder: str | Path) -> pd.DataFrame:
    """One row per record in a sweep's output folder, or per published record of the suite with this name."""
    from bench.score.frames import to_frame

    return to_frame(read_records(_published(Path(folder)) or folder))


def load_scores(folder: str | Path) -> pd.DataFrame:
    """One row per setting, method and budget of a sweep's folder or a suite. docs/forgetting.md has the columns."""
    from bench.score.frames import score_frame

    runs = read_runs([folder])
    settings = {run.record.setting_id for run in runs}
    plans = filter(None, map(suite_plan, suite_names()))
    suite = next((plan for plan in plans if settings <= set().union(*plan.settings.values())), None)
    return score_frame(make_board(runs, suite))


def read_records(folder: str | Path) -> list[Record]:
    return list(read_files(folder).values())


def read_files(folder: str | Path) -> dict[str, Record]:
    """The records by their paths, which start at the working directory if they lie in it."""
    if not (runs := Path(folder) / "runs").is_dir():
        raise InputError(f"{runs} does not exist. Give a folder that a sweep has written.")
    shown = (runs.relative_to(Path.cwd()) if runs.is_relative_to(Path.cwd()) else runs).as_posix()
    return {f"{shown}/{path.name}": record for path, record in read_by_path(Record, runs.glob("*.json")).items()}


def read_runs(folders: Sequence[str | Path]) -> list[Run]:
    """Beside other records, a suite's name stands for its published records of the settings that those have."""
    paths = list(map(Path, folders))
    suites = {path: found for path in paths[:-1] or paths if (found := _published(path))}
    # Of several folders, one may hold only studies, and the last may be there only to take the pages.
    spare = [path for path in paths if (path / "tuned").is_dir() or (path == paths[-1] and path.is_dir())]
    empty = [path for path in spare if len(paths) > 1 and path not in suites and not (path / "runs").exists()]
    files = {path: {} if path in empty else read_files(suites.get(path, path)) for path in paths}
    settings = {record.setting_id for path in paths if path not in suites for record in files[path].values()}
    for name in suites if settings else ():
        files[name] = {file: record for file, record in files[name].items() if record.setting_id in settings}
        if not files[name]:
            raise InputError(f"No setting of these folders is one of the suite {name}. Run python -m bench.submit.")
    return runs_of(files)


def runs_of(folders: Mapping[Path, Mapping[str, Record]]) -> list[Run]:
    if older := [record for files in folders.values() for record in files.values() if _is_older(record)]:
        _complete(older)
    return merged(folders)


def read_studies(folders: Sequence[Path], published: bool = False) -> list[Choice]:
    """Of two folders with a study of the same method, setting and rule, the later one counts."""
    found = [(published and _published(folder)) or folder for folder in folders]
    studies = [study for folder in found for study in read_all(Choice, (folder / "tuned").glob("*.json"))]
    return list(
        {digest(each.setting_id, each.method, each.selection, each.overrides): each for each in studies}.values()
    )


def suite_plan(name: str) -> SuitePlan | None:
    """None unless this is a built-in suite that describes its tracks."""
    from bench.plugins.loading import load_plugins
    from bench.runs.planning.plan import plan
    from bench.runs.planning.sweep_file import read_sweep

    if name not in suite_names() or not (rules := read_suite(name).rules).tracks:
        return None
    load_plugins()
    jobs = plan(read_sweep(name))
    settings = {track: [job.scenario.setting_id for job in jobs if track in job.tracks] for track in rules.tracks}
    return SuitePlan(name, rules, settings)


def _published(path: Path) -> Path | None:
    return None if (path / "runs").is_dir() else published_folder(str(path))


def _is_older(record: Record) -> bool:
    return record.description is None or (record.blind is None and record.status == "ok")


def _complete(records: Sequence[Record]) -> None:
    """Older records say less about their method, so the built-in one of that name is asked."""
    from bench.api.method import METHODS, Method, configure
    from bench.core.registry import summary_of
    from bench.core.sources import is_built_in
    from bench.plugins.loading import load_plugins

    load_plugins()
    scenarios: dict[str, Scenario] = {}

    def scenario_of(record: Record) -> Scenario:
        if record.setting_id not in scenarios:
            scenarios[record.setting_id] = parse_scenario(record.config)
        return scenarios[record.setting_id]

    for record in records:
        method = METHODS.items.get(record.method)
        if not method or not is_built_in(method) or f"method {record.method}" in record.replaced:
            continue
        # Without the same citation, it may have been a user's plugin with this name.
        same = record.citation == method.provenance.citation if method.provenance else record.reference
        if same and method.provenance and record.description is None:
            record.description, record.evidence = summary_of(method), method.provenance.evidence
        if same and method.blind and record.blind is None and record.status == "ok":
            record.blind = method.model_construct(**record.params).is_blind(scenario_of(record))
        if record.protocol is None and record.status == "ok" and method.unranked is not Method.unranked:
            scenario = scenario_of(record)
            record.unranked = configure(record.method, scenario).unranked(scenario)
