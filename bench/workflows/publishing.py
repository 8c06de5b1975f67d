"""The published board: a suite's own records, and the submissions to it."""

from collections.abc import Mapping
from pathlib import Path

from bench.core.errors import InputError
from bench.core.notices import warn
from bench.runs.planning.suites import read_suite
from bench.score.board import RIVALS, Board, Submitted
from bench.score.building import make_board
from bench.score.naming import plugin_name
from bench.score.pairing import scenario_of
from bench.spec.records import Record
from bench.spec.submissions import MANIFEST, Manifest, was_recomputed
from bench.workflows.boards import read_files, runs_of, suite_plan

SUITE = "core"
RECORDS, SUBMISSIONS = Path("results", SUITE), Path("results/submissions")


def published_board() -> Board:
    """From the clone that is the working directory. No submitted code is run."""
    folders = {RECORDS: read_files(RECORDS)}
    origins: dict[str, Submitted] = {}
    for folder in sorted(path for path in SUBMISSIONS.glob("[!.]*") if path.is_dir()):
        manifest = Manifest.read(folder / MANIFEST)
        if (manifest.suite, manifest.version) != (SUITE, read_suite(SUITE).rules.version):
            warn(f"{folder} is left out: it was made for version {manifest.version} of the suite {manifest.suite}.")
            continue
        submitted = Submitted(folder.as_posix(), manifest.about, manifest.plugins, was_recomputed(folder))
        earlier = [record for files in folders.values() for record in files.values()]
        folders[folder] = _admitted(read_files(folder), submitted, earlier)
        origins |= dict.fromkeys(folders[folder], submitted)
    runs = runs_of(folders)
    for run in runs:
        run.submitted = origins.get(run.file)
    return make_board(runs, suite_plan(SUITE))


def _admitted(files: Mapping[str, Record], submitted: Submitted, earlier: list[Record]) -> dict[str, Record]:
    """A submission must not rename or change the rows before it. Its rivals count only where there are none."""
    scenarios, names = set(map(scenario_of, earlier)), {plugin_name(each) for each in earlier if not each.reference}
    rivals = {(record.setting_id, record.method) for record in earlier if record.method in RIVALS}
    for file, record in files.items():
        if scenario_of(record) not in scenarios:
            raise InputError(f"{file} is of no published scenario. Run python -m bench.verify {submitted.folder}.")
        if not record.reference and plugin_name(record) in names:
            raise InputError(f"{file}: the board has a method called {record.method}. Submit it under another name.")

    def counts(record: Record) -> bool:
        return record.method not in RIVALS or (
            submitted.recomputed and (record.setting_id, record.method) not in rivals
        )

    return {file: record for file, record in files.items() if counts(record)}
