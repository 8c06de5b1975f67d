import csv
import json
import random
import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

import bench
from bench import leaderboard
from bench.render.charts import MAX_METHODS, Point, pareto_front, track_charts
from bench.render.tables import across_partitions
from bench.render.terminal import print_board
from bench.render.text import cautions
from bench.runs.planning import suites
from bench.score.statistics import paired_tests, places
from bench.spec.choices import Choice
from bench.spec.records import Record
from bench.workflows.tracking import uploads
from tests.commands import status_of
from tests.report.folders import GOLDEN, board_of, edit


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(GOLDEN, tmp_path / "sweep")


def ranking_of(folder):
    [ranking] = board_of(folder).tracks[0].rankings
    return ranking


def pages(folder):
    return {path.name: path.read_bytes() for path in [folder / "leaderboard.md", *folder.glob("leaderboard/*")]}


def test_the_golden_table_does_not_depend_on_the_order_of_records(folder):
    assert status_of(leaderboard, GOLDEN, "--check") == 0
    made = []
    for seed in (0, 1):
        paths = sorted((folder / "runs").iterdir())
        for number, path in enumerate(random.Random(seed).sample(paths, len(paths))):
            path.rename(path.with_name(f"{seed}-{number}.json"))
        shutil.rmtree(folder / "leaderboard")
        assert status_of(leaderboard, folder) == 0
        made.append(pages(folder))
    assert made[0] == made[1]
    assert made[0]["leaderboard.md"] == pages(GOLDEN)["leaderboard.md"]


def test_check_fails_once_a_number_changes(folder):
    edit(folder, {"test_acc": 0.01}, method="sata", seed=0)
    assert status_of(leaderboard, folder, "--check") == 1
    assert pages(folder) == pages(GOLDEN)


def test_files_of_format_1_open_whole():
    for kind, pattern in ((Record, "runs/*.json"), (Choice, "tuned/*.json")):
        paths = list(GOLDEN.glob(pattern))
        assert paths
        for path in paths:
            stored = json.loads(path.read_text())
            assert stored.items() <= kind.read(path).model_dump(mode="json").items()
            assert bench.Scenario.model_validate(stored["config"]).setting_id == stored["setting_id"]


def test_intervals_and_gaps_against_scipy_and_by_hand():
    frame = bench.load_results(GOLDEN).query("partition == 'iid'")
    own, original, retrain = (frame[frame["method"] == name] for name in ("sata", "original", "retrain"))
    row = board_of(GOLDEN).settings[0].rows["sata"]
    mean, half = row["test_acc"].mean, row["test_acc"].half_width
    assert (mean - half, mean + half) == pytest.approx(stats.ttest_1samp(own["test_acc"], 0).confidence_interval())
    assert (original["bsr"].to_numpy() - retrain["bsr"].to_numpy() >= 0.2).all()
    names = ["test_acc", "bsr", "forget_acc"]
    by_hand = np.abs(own[names].to_numpy() - retrain[names].to_numpy()).mean()
    assert row["gap"].mean == pytest.approx(by_hand)


@given(st.integers(0, 999), st.integers(3, 8), st.integers(1, 6))
def test_p_values_are_scipys_after_holms_correction_and_need_three_seeds(seed, seeds, methods):
    differences = np.random.default_rng(seed).normal(1, 1, (methods, seeds))
    expected = multipletests(stats.ttest_1samp(differences, 0, axis=1).pvalue, method="holm")[1]
    tests = paired_tests([(dict(enumerate(each)), dict.fromkeys(range(9), 0)) for each in ([1, 1.01], *differences)])
    assert [test.p_holm for test in tests] == pytest.approx([np.nan, *expected], nan_ok=True)


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([[1, 5, 9], [2, 4, 10], [2, 6.1, 10.1], [20, 25, 30]], ["1=", "1=", "3", "4"]),
        ([[0, 0, 0], [4, 5, 6]], ["1", "2"]),  # p = 0.013
        ([[0, 0, 0], [4, 5, 6], *[[0, 0, 30]] * 3], ["1="] * 5),  # the same p, as one of four
        ([[0, 0], [0, 0], [0, 1]], ["1=", "1=", "3"]),
    ],
)
def test_places_follow_the_manuals_rule_for_ties(scores, expected):
    assert list(places({str(name): dict(enumerate(each)) for name, each in enumerate(scores)}).values()) == expected


def test_the_pareto_front():
    front = pareto_front(Point(*pair) for pair in [(3, 1), (1, 5), (2, 5), (1, 6), (4, 2)])
    assert [point[:2] for point in front] == [(1, 5), (3, 1)]


def test_the_front_holds_the_controls_that_keep_to_the_budget_and_no_unranked_method(folder):
    edit(folder, {"over_budget": True}, method="f2l2")
    edit(folder, {"over_budget": False}, method="sga")
    board = board_of(folder)
    [panel] = track_charts(board, board.tracks[0])["figure-score-flops.svg"].panels
    on_front = {name for name, [point] in panel.series.items() if point in panel.front}
    assert {"original", "sga"} <= on_front <= {"original", "reset", "sga", "sata"}


def test_the_leading_few_are_named_and_all_have_a_point(folder):
    edit(folder, None, method="f2l2")
    for path in list(folder.glob("runs/*-retrain.json")):
        record = json.loads(path.read_text()) | {"reference": False}
        for lost in range(8):  # the later ones in the alphabet lose the least accuracy
            changes = {"method": f"m{7 - lost}", "test_acc": record["test_acc"] - lost / 1000, "over_budget": lost == 0}
            path.with_name(f"{lost}-{path.name}").write_text(json.dumps(record | changes))
    board = board_of(folder)
    chart = track_charts(board, board.tracks[0])["figure-score-flops.svg"]
    assert chart.methods == [f"m{number}" for number in range(1, MAX_METHODS + 1)]
    assert {"m0", "m7", "sata", "sga"} <= chart.panels[0].series.keys()


def test_troubled_runs_are_visible_and_get_no_good_place(folder):
    nothing = dict.fromkeys(["test_acc", "bsr", "forget_acc"])
    edit(folder, {"status": "diverged", **nothing}, method="f2l2", seed=0)
    edit(folder, None, method="sata", seed=1, partition="iid")
    edit(folder, {"over_budget": False})
    edit(folder, {"over_budget": True}, method="f2l2", seed=2)
    edit(folder, {"over_budget": True}, method="f2l2", seed=1)
    board = board_of(folder)
    cells = {row[0]: row[1] for row in across_partitions(board, board.tracks[0].tables[0], "test_acc")}
    assert cells["f2l2"].endswith("† (1 diverged)")
    assert cells["sata"].endswith("(1 missing)")
    assert cells["exact-newton"] == "unsupported"
    ranking = ranking_of(folder)
    assert (ranking.entries["f2l2"].place, ranking.scenarios, ranking.left_out) == (None, 5, 1)
    edit(folder, {"over_budget": False})
    entry = ranking_of(folder).entries["f2l2"]
    assert (entry.place, entry.unranked) == (None, "some of its runs gave no model")


def test_a_collapsed_model_does_not_win_by_its_bsr(folder):
    edit(folder, {"over_budget": False})
    edit(folder, {"test_acc": 0.0, "forget_acc": 0.0, "bsr": 0.0}, method="f2l2")
    entries = ranking_of(folder).entries
    assert entries["f2l2"]["score"].mean > max(1, entries["sata"]["score"].mean, entries["sga"]["score"].mean)


def test_scores_by_hand_from_records_without_the_new_probes():
    means = bench.load_results(GOLDEN).query("partition == 'iid'").groupby("method")[["test_acc", "bsr", "gap"]].mean()
    scores = bench.load_scores(GOLDEN).query("partition == 'iid'").set_index("method")
    error, bsr = 1 - means["test_acc"], means["bsr"] - means.loc["retrain", "bsr"]
    residue = (bsr / bsr["original"]).clip(lower=0)
    damage = (np.log(error / error["retrain"]) / np.log(error["reset"] / error["retrain"])).clip(lower=0)
    for name, expected in {"residue": residue, "damage": damage, "score": np.maximum(residue, damage)}.items():
        assert scores[name].to_dict() == pytest.approx(expected.to_dict(), nan_ok=True)
    assert scores["gap"].to_dict() == pytest.approx(means["gap"].to_dict(), nan_ok=True)
    assert scores.loc["sata", ["valid", "seeds", "budget"]].tolist() == [True, 3, 0.5]
    assert scores["speedup"].isna().all()


def test_speedup_and_the_chi_squared_flag(folder):
    edit(folder, {"test_acc": 0.2}, method="reset")
    progress = [{"round": 1, "flops": 1000, "test_acc": 0.6}, {"round": 2, "flops": 2000, "test_acc": 0.8}]
    edit(folder, {"test_acc": 0.8, "bsr": 0.0, "progress": progress}, method="retrain")
    edit(folder, {"bsr": 1.0}, method="original")
    for name, bsr, chi2 in (("f2l2", 0.25, 110.0), ("sga", 0.26, 140.0)):
        changes = {"test_acc": 0.7, "bsr": bsr, "flops_unlearn": 500, "canary_chi2": chi2, "canary_count": 100}
        edit(folder, changes, method=name)
    scores = bench.load_scores(folder).query("partition == 'iid'").set_index("method").loc[["f2l2", "sga"]]
    assert scores["speedup"].tolist() == pytest.approx([3, np.nan], nan_ok=True)
    assert scores["chi2_failed"].tolist() == [False, True]


def test_an_invalid_setting_gives_no_place_in_any_view_and_names_the_keys_to_change(folder, capsys):
    edit(folder, {"over_budget": False})
    edit(folder, {"test_acc": 0.99}, method="reset")
    board = board_of(folder)
    assert {entry.place for setting in board.settings for entry in setting.ranking.entries.values()} == {None}
    assert not board.tracks[0].rankings
    assert status_of(leaderboard, folder, "--latex", folder / "all.tex") == 0
    print_board(board)
    for text in (capsys.readouterr().out, (folder / "leaderboard.md").read_text(), (folder / "all.tex").read_text()):
        assert "retraining adds -" in text and "raise training.rounds" in text
        assert not re.search(r"Place|\[\d=?\\?\]", text)
    assert bench.load_scores(folder)["score"].isna().all()
    [table] = [run.table for run in uploads(folder, True) if run.kind in ("leaderboard", "score")]
    assert {row[table[0].index("Place")] for row in table[1:]} == {"–"}


def test_several_machines_are_named_and_a_method_needs_the_machine_of_its_controls(folder, caplog):
    edit(folder, {"over_budget": False, "device": "cpu", "threads": 1})
    assert not cautions(ranking_of(folder)) and not caplog.messages
    edit(folder, {"threads": 2}, seed=1)
    edit(folder, {"device": "H100"}, seed=0, method="sga")
    ranking = ranking_of(folder)
    assert "H100 with 1 thread; cpu with 1 thread; cpu with 2 threads" in cautions(ranking)[0]
    assert "several machines" in caplog.text
    assert [ranking.entries[name].place is None for name in ("sga", "sata")] == [True, False]
    assert "ran on H100" in bench.load_scores(folder).query("method == 'sga'")["unranked"].iloc[0]


def test_a_suites_name_stands_for_its_published_records(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(suites, "PUBLISHED", shutil.copytree(GOLDEN, tmp_path / "package/core").parent)
    assert bench.load_results("core").equals(bench.load_results(GOLDEN))
    assert bench.load_scores("core").equals(bench.load_scores(GOLDEN))


def test_a_method_tried_once_leaves_the_others_places_and_not_is_unranked_on_a_tangent_model(folder):
    edit(folder, {"over_budget": False})
    before = {name: (entry.place, entry["score"].mean) for name, entry in ranking_of(folder).entries.items()}
    for path in (folder / "runs").glob("*-sata.json"):
        record = json.loads(path.read_text())
        path.with_name(f"not-{path.name}").write_text(json.dumps(record | {"method": "not"}))
    path.with_name("once.json").write_text(json.dumps(record | {"method": "once"}))
    entries = ranking_of(folder).entries
    assert {name: (entries[name].place, entries[name]["score"].mean) for name in before} == before
    assert (entries["once"].place, entries["not"].place) == (None, None)
    assert "ordinary network" in entries["not"].unranked


def test_a_backdoor_that_did_not_take_is_marked_and_left_out(folder):
    edit(folder, {"bsr": 0.0}, method="original", seed=0, partition="iid")
    board = board_of(folder)
    runs = bench.load_results(folder).query("partition == 'iid'").set_index(["method", "seed"])
    difference = (
        runs.loc[("sata", 0), ["test_acc", "forget_acc"]] - runs.loc[("retrain", 0), ["test_acc", "forget_acc"]]
    )
    assert runs.loc[("sata", 0), "gap"] == pytest.approx(difference.abs().mean())
    kept = runs.loc["original", "bsr"][1:].mean()
    assert board.settings[0].rows["original"]["bsr"].mean == pytest.approx(kept)
    status_of(leaderboard, folder)
    assert "did not take on every seed: IID (2 of 3)" in (folder / "leaderboard.md").read_text()


def test_unlike_runs_are_never_pooled(folder):
    edit(folder, {"recipe": "edited"}, method="sata", seed=0)
    edit(folder, {"selection": "oracle"}, method="sga", seed=0)
    edit(folder, {"basis": "other-data"}, seed=2)
    board = board_of(folder)
    assert sorted(table.seeds for table in board.tracks[0].tables) == [[0, 1], [2]]
    assert {"sata [version edited]", "sga [oracle]", "sga [default]"} <= {run.variant for run in board.runs}


def test_damaged_and_doubled_records_are_named(folder, capsys):
    first, second, third = sorted((folder / "runs").iterdir())[1:4]
    shutil.copy(third, folder / "runs" / "copy.json")
    assert status_of(leaderboard, folder) == 2
    assert "two records" in capsys.readouterr().err
    first.write_text(first.read_text()[:100])
    second.write_text(json.dumps(json.loads(second.read_text()) | {"test_acc": 83.0}))
    assert status_of(leaderboard, folder) == 2
    errors = capsys.readouterr().err
    assert f"{first.name} is damaged" in errors
    assert f"{second.name} is damaged (test_acc" in errors


def test_names_from_users_stay_text(folder):
    name = "=A1|<b>[x](y) 5%_$\\x$"
    edit(folder, {"dataset": name})
    assert status_of(leaderboard, folder, "--csv", folder / "all.csv", "--latex", folder / "all.tex") == 0
    assert r"### =A1\|\<b\>\[x\](y) 5%\_\$\\x\$, tiny-mlp" in (folder / "leaderboard.md").read_text()
    assert (
        r"=A1\textbar{}\textless{}b\textgreater{}{[}x{]}(y) 5\%\_\$\textbackslash{}x\$"
        in (folder / "all.tex").read_text()
    )
    assert "&lt;b&gt;" in (folder / "leaderboard/figure-score-flops.svg").read_text()
    rows = list(csv.DictReader((folder / "all.csv").read_text("utf-8-sig").splitlines()))
    assert (len(rows), {row["dataset"] for row in rows}) == (48, {"'" + name})
