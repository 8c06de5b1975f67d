"""Folders of records to make boards from."""

import json

from bench.score.building import make_board
from bench.workflows.boards import read_runs
from tests.commands import ROOT

GOLDEN = ROOT / "tests/fixtures/sweep"
# The first track of `core` with IID clients, at budgets of 10% and 50%.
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


def from_core(folder, methods, settings=(SMALL,), change=lambda record: {}):
    (folder / "runs").mkdir(parents=True)
    for path in (path for setting in settings for path in (ROOT / "results/core/runs").glob(f"{setting}-*")):
        if (record := json.loads(path.read_text()))["method"] in methods:
            (folder / "runs" / path.name).write_text(json.dumps(record | change(record)))
    return folder
