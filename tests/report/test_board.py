"""The board as the one source of every view."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bench
from bench import leaderboard, paper
from bench.render import exports, figures, pages
from bench.render.explorer.views import page_data
from bench.render.paper import contents
from bench.render.paper.layout import Layout
from bench.render.terminal import print_board
from bench.render.wandb.runs import of_board
from bench.score.board import CONTROLS, Board
from bench.spec.records import columns_of
from tests.commands import ROOT, status_of
from tests.report.folders import GOLDEN, board_of, core_plan, edit, from_core


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "draw", lambda chart: chart.digest)
    monkeypatch.setattr(contents, "draw_for_paper", lambda chart: {".svg": chart.digest})
    return shutil.copytree(GOLDEN / "runs", tmp_path / "sweep/runs").parent


def views(board, capsys):
    print_board(board)
    files = {path: getattr(content, "digest", content) for path, content in pages.pages(board, Path()).items()}
    pieces = [] if board.suite else contents.contents(board, [], "sga", [], Layout())
    uploads = list(of_board(board, finished=True)), page_data(board)
    return capsys.readouterr().out, files, exports.to_csv(board), exports.to_latex(board), pieces, uploads


@pytest.mark.parametrize("of_suite", [False, True])
def test_a_board_read_back_from_its_file_gives_the_same_views(folder, tmp_path, capsys, of_suite):
    if of_suite:  # shards has an infinite speedup
        board = board_of(from_core(tmp_path, [*CONTROLS, "shards", "sga", "f2l2"]), suite=core_plan())
    else:
        edit(folder, {"status": "diverged", "test_acc": None}, method="sata", seed=0)
        board = board_of(folder, against="sga")
    pages.write_pages(board, tmp_path)
    text = (tmp_path / "board.json").read_text()
    json.loads(text, parse_constant=pytest.fail)
    assert bool(board.suite) == of_suite == ('"inf"' in text)
    assert views(Board.model_validate_json(text), capsys) == views(board, capsys)


def test_rendering_loads_no_plugin_and_the_command_no_torch(tmp_path):
    out = from_core(tmp_path / "out", [*CONTROLS, "sga"])
    pages.write_pages(board_of(out), out)
    code = f"""
import pathlib, sys
from bench import leaderboard
from bench.render import exports, pages, terminal
from bench.score.board import Board
board = Board.model_validate_json(pathlib.Path({str(out / "board.json")!r}).read_bytes())
pages.pages(board, pathlib.Path()), exports.to_latex(board), terminal.print_board(board)
assert not [name for name in sys.modules if name.startswith(("bench.methods", "bench.builtin", "bench.api"))]
from bench.workflows.boards import suite_plan
assert suite_plan("core") and leaderboard.main([{str(out)!r}, "--check"]) == 0
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT, stdout=subprocess.DEVNULL)


def test_a_users_own_index_html_is_left_alone(folder, caplog):
    (folder / "index.html").write_text("mine")
    pages.write_pages(board_of(folder), folder)
    assert (folder / "index.html").read_text() == "mine" and "left alone" in caplog.text


def test_the_cost_that_the_page_limits_is_the_budgets(tmp_path):
    runs = board_of(from_core(tmp_path, [*CONTROLS[:1], "fedrecover", "kd", "not"])).runs
    spent = {
        (run.relative["budget_used"] > 0.1 + 1e-9, run.record.over_budget) for run in runs if run.record.status == "ok"
    }
    assert spent - {(True, None)} == {(True, True), (False, False)}


def test_a_task_without_classes_shows_its_losses_and_gives_no_place(folder, capsys):
    edit(folder, dict.fromkeys(columns_of("rates", "behaviour", "loss-attack")) | {"client_acc": {}})
    curve = [{"round": 0, "test_loss": 0.5}, {"round": 1, "test_loss": 0.4}]
    edit(folder, {"test_loss": 0.25, "forget_loss": 1.5, "retain_loss": 0.125, "curve": curve}, status="ok")
    edit(folder, {"test_loss": 0.75}, method="sata")
    assert status_of(leaderboard, folder, "--csv", folder / "all.csv", "--latex", folder / "all.tex") == 0
    assert status_of(paper, folder, "--against", "sata") == 0
    board = board_of(folder)
    print_board(board)
    results = next(folder.glob("paper/results-*.tex"))
    for text in [capsys.readouterr().out, *(path.read_text() for path in (folder / "leaderboard.md", results))]:
        assert "no classes" in text and re.search(r"sata\W+0\.75", text)
        assert not re.search(r"Place|textbf|\bnan\b|Gap, points", text)
    scores = bench.load_scores(folder)
    assert scores["score"].isna().all() and not scores["valid"].any()
    assert {row[1] for row in list(of_board(board, True))[-1].table[1:]} == {"–"}


def test_a_plugin_in_a_built_ins_place_is_named_and_never_pooled_with_it(folder):
    mine = {"replaced": ["method sga"], "description": "Mine.", "citation": "Me"}
    edit(folder, mine, method="sga", partition="iid")
    edit(folder, {"replaced": ["attack backdoor"]}, method="retrain")
    board = board_of(folder)
    assert {"sga", "sga [plugin]"} <= board.tracks[0].rankings[0].entries.keys()
    page = pages.pages(board, Path())[Path("leaderboard.md")]
    assert r"| sga \[plugin\] | Mine. | Me |" in page and "`[plugin]` marks" in page
    assert "A plugin took the place of the built-in attack backdoor." in page


def test_an_older_record_is_described_by_a_built_in_only_if_it_has_its_citation(tmp_path):
    folder = from_core(tmp_path, [*CONTROLS, "pga", "kd"])
    edit(folder, {"params": {"radius_of": "square"}}, method="pga")  # the variant that its grade is of
    edit(folder, {"citation": None, "evidence": None}, method="kd")
    kd, pga = board_of(folder).methods.values()
    assert (kd.description, kd.citation, kd.evidence) == ("", None, "not checked")
    assert ("climbs" in pga.description, pga.evidence) == (True, "reproduces a published figure")


def test_a_users_column_has_its_own_title_format_and_direction_in_each_version(folder):
    declared = {"margin": {"title": "Margin %", "format": "percent", "better": "higher"}}
    edit(folder, {"margin": 0.25, "metrics": {"margin": "aaaaaa"}, "metric_columns": declared, "over_budget": False})
    edit(folder, {"margin": 0.5}, method="sga")
    assert (status_of(leaderboard, folder), status_of(paper, folder)) == (0, 0)
    assert "| Method | Margin % ↑ |" in next(folder.glob("leaderboard/table-*.md")).read_text()
    assert re.search(r"sga .*textbf\{50\.0 \S+ 0\.0\} \\\\", next(folder.glob("paper/results-*.tex")).read_text())
    edit(folder, {"margin": 0.9, "metrics": {"margin": "bbbbbb"}}, seed=0)
    measures = board_of(folder).settings[0].rows["sata"].measures
    assert [measures[f"margin [{code * 6}]"].mean for code in "ab"] == [0.25, 0.9]


@pytest.mark.parametrize("given", [{"format": "%d"}, {"format": ">99999999"}, {"better": "up"}, {"title": 1}])
def test_a_column_that_cannot_be_shown_is_refused(folder, given):
    with pytest.raises(bench.InputError, match=next(iter(given))):
        bench.Column(**{"title": "Mine"} | given)
    edit(folder, {"metric_columns": {"mine": {"title": "Mine"} | given}}, method="sga", seed=0)
    with pytest.raises(bench.InputError, match=r"sga\.json is damaged"):
        board_of(folder)
