"""Submissions on the published board. Each is some published records under another name."""

import json
from pathlib import Path

import pytest

import bench
from bench.render import pages
from bench.render.explorer.views import page_data
from bench.runs.planning import sweep_file
from bench.score.board import RIVALS
from bench.spec.submissions import digest_of_files
from bench.workflows import publishing
from tests.report.folders import CORE_1, core_plan, edit, from_core

CONTROLS = ["original", "retrain", "reset"]


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sweep_file, "PRESETS", CORE_1)
    monkeypatch.setattr(publishing, "suite_plan", lambda name: core_plan())
    from_core(Path("results/core"), [*CONTROLS, "retrain-fast", "sga"])


def submitted(name, recomputed, **manifest):
    def change(record):
        return {"method": name} if record["method"] == "not" else {"recipe": "tuned anew"} if record["params"] else {}

    folder = from_core(Path("results/submissions", name), [*CONTROLS, *RIVALS, "not"], change=change)
    facts = {"format_version": 1, "suite": "core", "version": 1, "only": [], "plugins": ["plugins/mine.py"]}
    (folder / "submission.json").write_text(json.dumps(facts | {"about": "A <b>|test"} | manifest))
    (folder / "plugins").mkdir()
    (folder / "plugins/mine.py").write_text("raise SystemExit('the board ran a submitted plugin')")
    if recomputed:
        (folder / "recomputed.json").write_text(json.dumps({"format_version": 1, "files": digest_of_files(folder)}))
    return folder


def entries(board):
    return board.tracks[0].rankings[0].entries


def test_a_row_says_that_it_was_submitted_and_whether_it_was_recomputed():
    before = entries(publishing.published_board())
    edit(submitted("edited", True), {"test_acc": 0.8}, method="edited")
    assert "retrain-public" not in entries(publishing.published_board())
    submitted("checked", True)
    after = entries(board := publishing.published_board())
    assert after.keys() - before.keys() == {"checked", "edited", "retrain-public"}
    assert all(repr(after[name].measures) == repr(entry.measures) for name, entry in before.items())
    assert {name for name, entry in after.items() if entry.submitted} == after.keys() - before.keys()
    page = pages.pages(board, Path())[Path("leaderboard.md")]
    assert "| checked (submitted and recomputed) | 0.21 § |" in page and "| edited (submitted and not" in page
    assert r"| results/submissions/checked | A \<b\>\|test |" in page
    [runs] = page_data(board)["runs"].values()
    assert "--plugin results/submissions/checked/plugins/mine.py" in runs["checked"]["command"]
    assert Path(runs["checked"]["command"].split()[3]).is_file()


def test_a_submission_cannot_take_a_rows_name_or_add_a_setting(caplog):
    folder = submitted("sga", False)
    with pytest.raises(bench.InputError, match="has a method called sga"):
        publishing.published_board()
    edit(folder, {"basis": "other data"})
    with pytest.raises(bench.InputError, match="of no published scenario"):
        publishing.published_board()
    manifest = folder / "submission.json"
    manifest.write_text(manifest.read_text().replace('"version": 1', '"version": 0'))
    assert not any(run.submitted for run in publishing.published_board().runs) and "is left out" in caplog.text
