"""From folders of records to the folder paper/."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bench.core.notices import say
from bench.render.paper.contents import check_names, contents
from bench.render.paper.folder import Piece, cited_keys, write_folder
from bench.render.paper.layout import Layout
from bench.render.paper.setup import setup_paragraph
from bench.runs.planning.jobs import Job
from bench.runs.planning.narrowing import narrowed
from bench.score.board import Run
from bench.score.building import make_board
from bench.score.naming import variants_named
from bench.spec.scenario import parse_scenario
from bench.spec.suites import SuitePlan
from bench.workflows.boards import read_runs, read_studies, suite_plan
from bench.workflows.citing import bibliography, names_and_keys

QUICK_SETTINGS = 4  # with more, the wait is announced


def write_paper(
    folders: Sequence[Path],
    *,
    against: str | None = None,
    ablate: Sequence[str] = (),
    methods: Sequence[str] = (),
    columns: Sequence[str] = (),
    only: Sequence[str] = (),
    renamed: Mapping[str, str] | None = None,
    plugins: Sequence[Path] = (),
) -> list[Piece]:
    """Each argument is the flag of its name. The files go into paper/ in the last folder."""
    suite = suite_plan(str(folders[0]))
    runs, studies = _narrowed(read_runs(folders), only, suite), read_studies(folders) if ablate else []
    board = make_board(runs, against=against, ablate=ablate, wanted=columns)
    layout = Layout(methods, list(dict.fromkeys(columns)), *names_and_keys(board, plugins, renamed or {}))
    check_names(board, studies, against, ablate, layout)
    if against and not {*variants_named(against, runs)} <= layout.labels(board).keys():
        layout = replace(layout, methods=[*methods, against])
    if len(board.settings) > QUICK_SETTINGS:
        say(f"Making the tables and figures of {len(board.settings)} settings takes a few seconds for each.")
    pieces = contents(board, studies, against, ablate, layout)
    of_suite = suite and {run.record.setting_id for run in runs} <= set().union(*suite.settings.values())
    version = f"{suite.name}, version {suite.rules.version}" if suite and of_suite else None
    pieces.insert(0, setup_paragraph(board, layout, read_studies(folders, published=True), version))
    if gone := write_folder(folders[-1] / "paper", pieces, bibliography(cited_keys(pieces)), board.model_dump_json()):
        say(f"Removed {len(gone)} of the last run's tables and figures, which this run does not make.")
    if not any(run.record.curve[1:] for run in runs):
        say("There is no figure of recovery, because no record has further rounds. Sweep with after.rounds=10.")
    return pieces


def _narrowed(runs: list[Run], only: Sequence[str], suite: SuitePlan | None) -> list[Run]:
    if not only:
        return runs
    jobs = {}
    for record in {(run.record.setting_id, run.record.seed): run.record for run in runs}.values():
        tracks = [name for name, ids in suite.settings.items() if record.setting_id in ids] if suite else []
        jobs[record.setting_id, record.seed] = Job(parse_scenario(record.config), (), tuple(tracks))
    kept = narrowed(list(jobs.values()), only)
    scenarios = {key for key, job in jobs.items() if job in kept}
    return [run for run in runs if (run.record.setting_id, run.record.seed) in scenarios]
