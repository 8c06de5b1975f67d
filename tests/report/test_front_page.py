"""A suite's front page, made from a part of the published records."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

import bench
from bench import leaderboard
from bench.render import figures, pages
from bench.render.charts import front_charts
from bench.render.front_tables import ACROSS_BETA, advice_rows, answers, named_rankings, score_rows, track_cells
from bench.runs.planning import sweep_file
from bench.score.board import CONTROLS, RIVALS
from bench.workflows.boards import suite_plan
from tests.commands import ROOT, status_of
from tests.report.folders import CORE_1, LARGE, SMALL, board_of, core_plan, edit, from_core

RANKED = ["not", "fedosd", "sga", "continue-to-train", "mode"]
METHODS = [*CONTROLS, *RANKED, "fedrecover"]


@pytest.fixture(scope="module")
def core():
    return core_plan()


@pytest.fixture
def folder(tmp_path):
    return from_core(tmp_path / "results/core", METHODS, (SMALL, LARGE))


def test_each_reader_gets_only_ranked_methods_that_need_nobody_else(folder, core):
    board = board_of(folder, suite=core)
    rows = advice_rows(board, board.tracks[0].rankings[0])
    assert [row[1] for row in rows[1:]] == [*RIVALS, "not", "mode", "fedosd", "none", "sga"]
    assert rows[-1][7:9] == ["no", "no"] and rows[1][7:9] == ["is a rival", "–"]
    anyone, server, leaver = answers(board, board.tracks[0].rankings[0]).values()
    assert re.findall(r"(\S+) \(", anyone) == ["retrain-fast", "not"] and "No method is shown to beat" in anyone
    assert server == "No ranked method works in this case." and "sga (0.72 ±" in leaver
    cells = {row[0]: row[1:] for row in score_rows(board, named_rankings(board))}
    assert ["†" in cell for cell in cells["fedrecover"][:2]] == [True, False]


def test_a_method_that_once_diverged_is_offered_last_and_only_where_nothing_is_better(folder, core):
    for name in RIVALS:
        edit(folder, None, method=name)
    for name in ("not", "continue-to-train"):
        edit(folder, {"status": "diverged"}, method=name, seed=0)
    board = board_of(folder, suite=core)
    rows = advice_rows(board, board.tracks[0].rankings[0])[1:]
    assert [row[1] for row in rows] == ["mode", "fedosd", "sga", "not", "none", "sga"]
    assert "1 of 5 runs diverged" in rows[3][-1] and rows[3][7] == "–"


def test_beating_the_rival_takes_three_seeds_and_survives_holms_correction_for_the_track(folder, core):
    edit(folder, None, method="retrain-fast")
    edit(folder, {"method": "retrain-fast"}, method="retrain-stopped")  # a rival that can be beaten

    def tested():
        rankings = board_of(folder, suite=core).tracks[0].rankings
        rivals = [ranking.entries["retrain-fast"] for ranking in rankings]
        pairs = zip(rankings, rivals, strict=True)
        return [(entry, rival) for ranking, rival in pairs for entry in ranking.entries.values() if entry.place]

    pairs = tested()
    tests = [stats.ttest_rel(*(list(each.scores_by_seed.values()) for each in pair)) for pair in pairs]
    errors = np.array([np.diff(test.confidence_interval())[0] / 2 for test in tests])
    wider = errors + [max(each.allowance for each in pair) for pair in pairs]
    p = 2 * stats.t.sf(np.abs([test.statistic for test in tests]) * errors / wider, 4)
    survives = multipletests(p, method="holm")[0]
    expected = np.where(survives, ["yes" if test.statistic < 0 else "no" for test in tests], "tie")
    assert [entry.beats_rival for entry, _ in pairs] == list(expected)
    assert set(expected) == {"yes", "no", "tie"}
    for seed in (2, 3, 4):
        edit(folder, None, seed=seed)
    assert {entry.beats_rival for entry, _ in tested()} == {"too few seeds"}


def test_correlations_equal_scipys_on_scores_from_separate_folders(folder, core, tmp_path):
    def scores(setting, without=()):
        part = from_core(tmp_path / f"{setting}{without}", METHODS, [setting])
        for seed in without:
            edit(part, None, seed=seed)
        return bench.load_scores(part).set_index("method")["score"]

    halves = (scores(LARGE, without)[[*RANKED, "fedrecover"]] for without in ((1, 3), (0, 2, 4)))
    budgets = (scores(setting)[RANKED] for setting in (SMALL, LARGE))
    expected = [stats.spearmanr(*pair).statistic for pair in (halves, budgets)]
    assert board_of(folder, suite=core).tracks[0].rankings[1].agreement == pytest.approx(expected)


def test_the_figure_plots_the_records_own_means_at_the_least_budget(folder, core):
    probes, parts = front_charts(board_of(folder, suite=core))["figure-hiding.svg"].panels
    scores = bench.load_scores(folder).query("budget == 0.1").set_index("method")
    runs = bench.load_results(folder).query("setting_id == @SMALL").groupby("method")[["bsr", "canary_z"]].mean()
    for name in ("fedosd", "sga", "original"):
        assert probes.series[name][0][:2] == pytest.approx((100 * runs.loc[name, "bsr"], runs.loc[name, "canary_z"]))
        assert parts.series[name][0][:2] == pytest.approx(tuple(scores.loc[name, ["residue", "damage"]]))


def test_false_residue_is_the_worst_share_of_the_rival_in_any_setting(folder, core):
    z = bench.load_results(folder).query("setting_id == @SMALL").groupby("method")["canary_z"].mean()
    planted = z["retrain"] - 0.4 * (z["original"] - z["retrain"])
    edit(folder, {"canary_z": planted}, method="retrain-stopped", setting_id=SMALL)
    board = board_of(folder, suite=core)
    assert track_cells(board, board.tracks[0])[-1] == "0.40"


def test_the_page_says_what_is_missing_or_invalid_and_its_links_lead_somewhere(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "draw", lambda chart: chart.digest)
    edit(folder, {"test_acc": 0.83}, method="reset", setting_id=LARGE)
    edit(folder, None, seed=2)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sweep_file, "PRESETS", CORE_1)
    (stale := tmp_path / "leaderboard/gone/leaderboard.md").parent.mkdir(parents=True)
    stale.touch()
    assert (status_of(leaderboard, "--check"), status_of(leaderboard), status_of(leaderboard, "--check")) == (1, 0, 0)
    page = (tmp_path / "leaderboard.md").read_text()
    assert "| 8 of 40 | 1 of 2 |" in page
    assert re.search(r"Not valid: .*: retraining adds 0\.\d points", page)
    assert "These tracks have no records here: attacks, class," in page
    assert not stale.exists()
    for path in tmp_path.rglob("*.md"):
        assert all((path.parent / link).is_file() for link in re.findall(r"\]\((.*?)\)", path.read_text()))


def test_the_pages_numbers_are_those_of_board_json_and_every_point_is_in_the_legend(tmp_path, core):
    others = ["sata", "safa", "sifu"]
    board = board_of(from_core(tmp_path, [*CONTROLS, *RANKED, *others], [SMALL, "1ac254b44b2b"]), suite=core)
    [track], files = json.loads(board.model_dump_json())["tracks"], pages.pages(board, Path())
    both = files[Path("leaderboard.md")] + files[Path("leaderboard/table-across.md")]
    lines = [line.split("|")[1:-1] for line in both.splitlines() if line.startswith("| ")]
    rows = [[cell.strip() for cell in line] for line in lines]
    entries, settings = track["rankings"][0]["entries"], track["tables"][0]["settings"]
    for name in ["not", *others]:
        score, scores, across = entries[name]["measures"]["score"], *(row for row in rows if row[0] == name)
        assert scores[1].split()[0] == f"{score['mean']:.2f}"
        means = {key: [each["rows"][name]["measures"][key]["mean"] for each in settings] for key in ACROSS_BETA}
        rates = [f"{100 * mean:.1f}" for mean in means["test_acc"] + means["bsr"]]
        assert across[1:7] == [f"{mean:.2f}" for mean in means["score"]] + rates
    advice = [row for row in rows if len(row) == 11 and row[1] in entries]
    assert len(advice) > 5
    for row in advice:
        score, share = map(entries[row[1]]["measures"].get, ("score", "preparation_share"))
        assert [*row[2:4], row[6]] == [
            f"{score['mean']:.2f}",
            f"{score['half_width']:.2f}",
            f"{100 * share['mean']:.1f}",
        ]
    [curve] = [panel.series["not"] for panel in files[Path("leaderboard/figure-beta-fashion-mnist.svg")].panels[:1]]
    assert [point.y for point in curve] == pytest.approx(
        [each["rows"]["not"]["measures"]["score"]["mean"] for each in settings]
    )
    chart = files[Path("leaderboard/figure-hiding.svg")]
    texts = re.findall(r">([^<]+)</text>", figures.draw(chart))
    first, second = sorted({*RANKED, *others} - {*chart.methods})
    assert {*chart.methods, *CONTROLS, f"1 {first}", f"2 {second}"} <= {*texts} and texts.count("1") == 2


def test_records_from_outside_the_suite_get_an_ordinary_page(folder, core):
    edit(folder, {"setting_id": "other"}, setting_id=LARGE)
    assert board_of(folder, suite=core).suite is None
    assert suite_plan(str(folder)) is None


def test_the_committed_page_is_short_and_has_the_main_methods_across_beta():
    lines, more = ((ROOT / name).read_text().splitlines() for name in ("leaderboard.md", "leaderboard/table-across.md"))
    across = {line.split()[1] for line in more if re.match(r"\| [^|]+ \|( [\d.]+ \|){12}", line)}
    assert len(lines) <= 150 and not any(re.search(r"\d / \d", line) for line in lines + more)
    assert across >= {"f2l2", "sata", "federaser", "ewsga", "sga", "flipping", "continue-to-train", "retrain"}
