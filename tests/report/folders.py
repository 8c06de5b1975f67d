"""Folders of records to make boards from."""

import json
import tarfile
from functools import cache

import pytest

from bench.runs.planning import sweep_file
from bench.score.building import make_board
from bench.workflows.boards import read_runs, suite_plan
from tests.commands import ROOT

GOLDEN = ROOT / "tests/fixtures/sweep"
CORE_1 = ROOT / "tests/fixtures/core-1"  # version 1 of `core`: its suite file, and some of its records and studies
# Its first track with IID clients, at budgets of 10% and 50%.
SMALL, LARGE = "a01a7e3280df", "4a3e1fc05f7f"
THREE_DATASETS = "36243067ca03", "b9ebfe4ea6fa", "3a58699f2c04"  # adult, image-encoder and text-encoder


def board_of(*folders, **options):
    return make_board(read_runs(folders), **options)


def edit(folder, changes, **where):
    """Change the records that match, or with None delete them."""
    for path in list((folder / "runs").glob("*.json")):
        record = json.loads(path.read_text())
        if where.items() <= record.items():
            path.unlink() if changes is None else path.write_text(json.dumps(record | changes))


@cache
def core_files():
    with tarfile.open(CORE_1 / "files.tar.xz") as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


@cache
def core_plan():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sweep_file, "PRESETS", CORE_1)
        return suite_plan("core")


def from_core(folder, methods, settings=(SMALL,), change=lambda record: {}):
    (folder / "runs").mkdir(parents=True)
    starts = tuple(f"runs/{setting}" for setting in settings)
    for name, content in core_files().items():
        if name.startswith(starts) and (record := json.loads(content))["method"] in methods:
            (folder / name).write_text(json.dumps(record | change(record)))
    return folder
