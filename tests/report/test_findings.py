"""The front page's findings, against the same facts from `load_scores` and scipy."""

import re

import pytest
from scipy import stats

import bench
from bench.render.findings import findings
from bench.score.board import CONTROLS
from tests.report.folders import LARGE, SMALL, board_of, core_plan, edit, from_core

METHODS = ["not", "fedosd", "sga", "continue-to-train", "mode", "sata", "safa", "sifu"]


@pytest.fixture
def folder(tmp_path):
    return from_core(tmp_path, [*CONTROLS, *METHODS], (SMALL, LARGE))


def answers(folder):
    return list(findings(board_of(folder, suite=core_plan())).values())


def scores(folder, budget):
    return bench.load_scores(folder).query("budget == @budget").set_index("method")


def test_where_no_method_beats_its_rival_that_comes_first(folder):
    wins, _, secure, _ = answers(folder)
    assert wins.startswith("None is shown to") and "Of 16 comparisons with a rival, the method wins 0" in wins
    assert secure.endswith("No such method wins on any track.")


def test_a_win_is_named_with_its_ranking_and_counts_as_secure_only_if_the_method_is(folder):
    edit(folder, {"test_acc": 0.3}, method="retrain-fast", setting_id=SMALL)
    edit(folder, None, method="retrain-fast", setting_id=LARGE)
    for name in {*METHODS} - {"not", "sifu", "safa", "continue-to-train"}:
        edit(folder, None, method=name)
    wins = answers(folder)[0]
    assert re.findall(r"“(\S+)” on fashion-mnist at 10%", wins) == ["safa", "not", "sifu"] and "at 50%" not in wins
    assert "Of 4 comparisons with a rival, the method wins 3 and loses 1" in wins
    runs = bench.load_results(folder).query("setting_id == @SMALL").set_index(["method", "seed"])
    share = (runs.loc["safa", "flops_prepare"] / runs.loc["retrain", "flops_unlearn"]).mean()
    assert re.findall(r"\((.*?)\)", wins) == [f"with up to {share:.0%} of retraining's FLOPs spent beforehand"]
    edit(folder, None, setting_id=LARGE)
    assert re.findall(r"“(\S+)” on fashion-mnist", answers(folder)[-1].partition("beat the rival here")[2]) == [
        "safa",
        "not",
    ]


def test_hiding_is_a_stopped_backdoor_beside_another_trace(folder):
    table = scores(folder, 0.5).loc[METHODS]
    stopped = table[[shares["bsr"] <= 0.1 for shares in table["shares"]]]
    hidden = {name: f"{residue:.2f}" for name, residue in stopped["residue"].items() if residue >= 0.25}
    answer = answers(folder)[1]
    assert f"{len(stopped)} of the 8 ranked" in answer and 0 < len(hidden) < len(stopped) < 8
    assert dict(re.findall(r"“(\S+)” \(([\d.]+)\)", answer)) == hidden and "mark" not in answer
    edit(folder, {"traces": {"mark of 0.weight": [0.0, 0.0]}})
    for name in ("original", "not", "continue-to-train"):  # the last does not stop the backdoor
        edit(folder, {"traces": {"mark of 0.weight": [1.0, 50.0]}}, method=name)
    assert f"In 1 of the {len(stopped)}, the weights" in answers(folder)[1]


def test_the_best_under_secure_aggregation_and_the_correlation(folder):
    small, large = (scores(folder, budget)["score"] for budget in (0.1, 0.5))
    secure = large[["not", "continue-to-train", "mode", "sata", "safa"]]
    *_, under_secure, order = answers(folder)
    assert under_secure.startswith("5 of the 8 ranked methods of fashion-mnist at 50%")
    assert f"“{secure.idxmin()}”, with a score of {secure.min():.2f}" in under_secure
    assert f"has {large['retrain-fast']:.2f}" in under_secure
    correlation = stats.spearmanr(small[METHODS], large[METHODS]).statistic
    assert order.endswith(f"It is much the same on fashion-mnist at 10% ({correlation:.2f}).")
