import io
import json
import math
import re
import shlex

import numpy as np
import pandas as pd
import pytest

import bench
from bench import paper
from bench.api.method import METHODS
from bench.core.errors import InputError
from bench.plugins.loading import load_plugins
from bench.render import studies
from bench.render.explorer.views import page_data
from bench.render.figures import draw
from bench.render.paper import contents, plots
from bench.render.paper.folder import Piece, write_folder
from bench.render.paper.layout import Layout
from bench.runs.planning.sweep_file import parse_yaml
from bench.score.building import make_board
from bench.score.pairing import paired
from bench.score.statistics import paired_tests
from bench.spec.choices import Choice
from bench.spec.records import Record
from tests.commands import ROOT, status_of
from tests.report.folders import THREE_DATASETS, board_of, core_files, edit, from_core

FIXTURES = ROOT / "tests/fixtures"
STORED = json.loads((FIXTURES / "sweep/runs/0e63b95161b5-s0-1-sata.json").read_text())
STUDY = Choice.read(FIXTURES / "tuning/tuned/0e63b95161b5-sata.oracle.json")


def runs(method, accuracies, rates, **changes):
    """A record for each seed from 0. An accuracy of None is a run that diverged."""
    reference = method in ("original", "retrain", "reset", "retrain-stopped")
    shared = STORED | {"method": method, "reference": reference, "over_budget": False, "params": {}, "curve": []}
    return [
        shared
        | {"seed": seed, "status": "ok" if accuracy else "diverged", "test_acc": accuracy, "bsr": accuracy and rate}
        | changes
        for seed, (accuracy, rate) in enumerate(zip(accuracies, rates, strict=True))
    ]


# A method that keeps the accuracy of 0.8 then has its mean BSR as its score.
KEPT = [0.8] * 3
CONTROLS = [*runs("original", KEPT, [1] * 3), *runs("retrain", KEPT, [0] * 3), *runs("reset", [0.2] * 3, [0] * 3)]


def board(*methods, controls=CONTROLS, **options):
    return make_board(paired([Record(**each) for method in (controls, *methods) for each in method]), **options)


def tables(board, **layout):
    """Those of the first setting, by their kind."""
    [table] = board.tracks[0].tables
    return {
        piece.name.partition("-")[0]: piece
        for piece in contents.setting_tables(board, Layout(**layout), table, table.settings[0])
    }


def ablation(*methods):
    made = board(*methods, ablate=["sata.lam"])
    return plots.ablation_chart(made, "", made.settings[0], *made.settings[0].ablations)


def cells(piece):
    body = piece.files[".tex"].split("\\midrule\n", 1)[1].split("\\bottomrule")[0].replace("\\midrule ", "")
    rows = [line.removesuffix(" \\\\").replace("$\\pm$", "±").split(" & ") for line in body.splitlines()]
    return {row[0]: row[1:] for row in rows}


def numbers(piece):
    return pd.read_csv(io.StringIO(piece.files[".csv"].lstrip("\ufeff")))


def set_by_hand(lam, rates, accuracies=KEPT, **params):
    given = {"lam": lam, **params}
    return runs("sata", accuracies[: len(rates)], rates, params=given, overrides=given, selection="manual")


def test_means_deviations_and_bold_by_hand():
    results = board(
        runs("a", [0.80, 0.82, 0.84], [0.1, 0.2, 0.3]),
        runs("b", [0.8201] * 3, [0.3, 0.3, 0.6], selection="oracle"),
        runs("costly", [0.9] * 3, [0.0] * 3, over_budget=True),
        runs("fragile", [0.9, 0.9, None], [0.0] * 3),
        runs("partial", [0.9] * 2, [0.0] * 2),
    )
    table = tables(results)["results"]
    rows = {re.sub(r"\\textsuperscript.*", "", name): own[:3] for name, own in cells(table).items()}
    assert rows["a"] == [r"\textbf{0.20 ± 0.10}", r"\textbf{82.0 ± 2.0}", r"\textbf{20.0 ± 10.0}"]
    assert rows["b"] == ["0.40 ± 0.17", r"\textbf{82.0 ± 0.0}", "40.0 ± 17.3"]
    assert rows["costly"] == ["0.00 ± 0.00", "90.0 ± 0.0", "0.0 ± 0.0"]
    assert rows["fragile"][1] == rows["partial"][1] == "90.0 ± 0.0 (n = 2)"
    assert rows["retrain"] == ["0.00 ± 0.00", "80.0 ± 0.0", "0.0 ± 0.0"]
    marks = dict(re.findall(r"(\w+)\\textsuperscript\{(\w)\} &", table.files[".tex"]))
    notes = dict(re.findall(r" \\textsuperscript\{(\w)\}([^.]+)", table.files[".tex"]))
    assert {name: notes[letter] for name, letter in marks.items()} == {
        "b": "Parameters tuned by oracle",
        "costly": "Not ranked: over budget",
        "fragile": "A run diverged",
        "partial": "Not ranked: it lacks some of these scenarios",
    }
    own = numbers(table).set_index(["method", "measure"]).loc["b", "bsr"]
    assert (own["mean"], own["deviation"]) == pytest.approx((0.4, math.sqrt(0.03)))


def test_the_canary_nearest_to_zero_is_best_and_one_seed_has_no_deviation():
    given = {"a": -3.0, "b": -0.04, "c": 1.0}
    results = board(*(runs(name, [0.8], [0.1], canary_z=z) for name, z in given.items()))
    rows = cells(tables(results)["results"])
    assert [rows[name][3] for name in given] == ["$-$3.0", r"\textbf{0.0}", "1.0"]


def test_a_rate_that_was_revived_otherwise_is_never_best():
    def revived(rate, lr):
        return {"bsr_revived": rate, "config": STORED["config"] | {"audit": {"revive": True, "revive_lr": lr}}}

    controls = [own | revived(own["bsr"], 0.01) for own in CONTROLS]
    methods = [
        runs(name, KEPT, [0] * 3, **revived(*given)) for name, given in {"a": (0.3, 0.01), "b": (0, 1e-9)}.items()
    ]
    table = numbers(tables(board(*methods, controls=controls))["results"])
    assert table.query("measure == 'bsr_revived' and best")["method"].tolist() == ["a"]


def test_bsr_is_of_the_seeds_whose_backdoor_took_and_each_partition_has_its_own_best():
    skewed = {"setting_id": "skewed", "partition": "dirichlet", "beta": 0.5}
    weak = [*runs("original", KEPT, [1, 1, 0]), *CONTROLS[3:]]
    others = [own | skewed for own in (*weak, *runs("a", KEPT, [0.5, 0.7, 0]), *runs("b", KEPT, [0.1, 0.3, 1]))]
    made = board(runs("a", KEPT, [0.1] * 3), runs("b", KEPT, [0.2] * 3), others)
    [table] = [
        own for own in contents.partition_tables(made, Layout(), *made.tracks[0].tables) if own.name.startswith("bsr-")
    ]
    assert cells(table)["a"] == [r"\textbf{10.0 ± 0.0}", "60.0 ± 14.1 (n = 2)"]
    assert cells(table)["b"] == ["20.0 ± 0.0", r"\textbf{20.0 ± 14.1 (n = 2)}"]
    assert r"took on 2 of 3 seeds at $\beta$ = 0.5" in table.files[".tex"]


def test_the_scores_of_real_records_are_the_leaderboards():
    expected = (
        bench.load_scores(FIXTURES / "sweep").query("partition == 'iid'").set_index("method").dropna(subset="score")
    )
    table = tables(board_of(FIXTURES / "sweep"))["results"]
    own = numbers(table).query("measure == 'score'").set_index("method")
    assert own["mean"].to_dict() == pytest.approx(expected["score"].to_dict())
    half_widths = 4.302653 * own["deviation"] / math.sqrt(3)
    rows = board_of(FIXTURES / "sweep").settings[0].rows
    widths = {name: half + rows[name].allowance for name, half in half_widths.items()}
    assert widths == pytest.approx(expected["score_half_width"].to_dict(), abs=1e-6)


def test_t_tests_and_holms_correction_by_hand():
    given = {"near": [1, 2, 3], "far": [9, 10, 11], "below": [-1.1, -2.1, -3.1], "twice": [2, 2.1], "once": [5]}
    found = paired_tests([(dict(enumerate(each)), dict.fromkeys(range(3), 0)) for each in given.values()])
    tests = pd.DataFrame(map(vars, found))
    t = np.array([2, 10, -2.1]) * math.sqrt(3)
    near, far, below = 1 - abs(t) / np.sqrt(2 + t**2)  # Student's distribution with two degrees of freedom
    assert tests["t"].tolist()[:3] == pytest.approx(t)
    assert tests["p"].tolist()[:3] == pytest.approx([near, far, below])
    # The largest p is raised to the corrected one before it.
    assert tests["p_holm"].tolist() == pytest.approx([2 * below, 3 * far, 2 * below, np.nan, np.nan], nan_ok=True)
    assert found[0].difference.half_width == pytest.approx(2.484138)


def test_methods_are_paired_on_the_seeds_that_both_have():
    results = board(
        runs("mine", KEPT, [0.1, 0.5, 0.3]),
        runs("worse", KEPT, [0.19, 0.6, 0.41]),
        runs("fragile", [0.8, 0.8, None], [0.2, 0.8, 0]),
        runs("retrain-stopped", KEPT, [0.0, 0.3, 0.0]),
        against="mine",
    )
    rows = cells(tables(results)["tests"])
    assert rows == {
        "worse": ["3", "0.100", "{[}0.075, 0.125{]}", "17.32", "0.003", r"\textbf{0.007}"],
        r"fragile\textsuperscript{a}": ["2", "0.200", "--", "--", "--", "--"],
        "retrain-stopped": ["3", "$-$0.200", "{[}$-$0.448, 0.048{]}", "$-$3.46", "0.074", "0.074"],
    }


def test_tests_need_a_valid_setting_three_seeds_and_one_row(caplog):
    pair = [runs("a", KEPT, [0.1, 0.2, 0.1]), runs("b", KEPT, [0.7, 0.8, 0.9])]
    assert "tests" not in tables(board(*(method[:2] for method in pair), against="a"))
    assert "on 2 of its seeds" in caplog.text
    invalid = tables(board(*pair, controls=[record | {"test_acc": 0.8} for record in CONTROLS], against="a"))
    assert "tests" not in invalid
    assert not any("textbf" in table.files[".tex"] for table in invalid.values())
    with pytest.raises(InputError, match=r"Name one: sata \(lam=1\); sata \(lam=2\)"):
        board(set_by_hand(1, [0.1] * 3), set_by_hand(2, [0.2] * 3), against="sata")


def test_an_ablation_changes_one_parameter_on_the_same_seeds():
    chart = ablation(
        runs("sata", KEPT, [0.2, 0.4, 0.9], params={"lam": 1.0}),
        set_by_hand(0.5, [0.6, 0.8]),
        set_by_hand(2.0, [0.1, 0.1, 0.1], [0.8, None, 0.8]),
        set_by_hand(3.0, [0.0] * 3, other=True),
    )
    points = {point.x: point for point in chart.panels[0].series["sata"]}
    assert {x: point.y for x, point in points.items()} == pytest.approx({0.5: 0.7, 1.0: 0.3, 2.0: 0.1})
    assert points[1.0].deviation == pytest.approx(math.sqrt(0.02))
    assert {x: point.hollow for x, point in points.items()} == {0.5: False, 1.0: False, 2.0: True}
    assert (chart.panels[2].levels["original"], "on the test set" in chart.caption) == (100, True)


def test_values_of_any_kind_stay_text_and_values_of_other_code_are_refused():
    varied = [set_by_hand(value, [0.1] * 3) for value in (None, "$\\x_", 10, 2)]
    assert re.findall(r">(null|\$\\x_|10|2)</text>", draw(ablation(*varied)))[:4] == ["$\\x_", "null", "2", "10"]
    edited = runs("sata", KEPT, [0.2] * 3, params={"lam": 2}, recipe="edited")
    with pytest.raises(InputError, match="different code"):
        ablation(*varied, edited)


def test_only_without_such_records_a_study_gives_validation_figures_of_the_trials_with_a_model(monkeypatch):
    def names(*methods):
        pieces = contents.contents(board(*methods, ablate=["sata.lam"]), [STUDY], None, ["sata.lam"], Layout())
        return [piece.name.endswith("-validation") for piece in pieces if piece.name.startswith("ablation")]

    monkeypatch.setattr(contents, "draw_for_paper", lambda chart: {})
    untouched = runs("sata", KEPT, [0.2] * 3, params={"lam": 1.0})
    assert names(untouched, runs("sata", KEPT, [0.1] * 3, params={"lam": 2.0}, selection="oracle")) == [True]
    assert names(untouched, set_by_hand(2.0, [0.1] * 3)) == [False]
    first, second, third, fourth = STUDY.trials
    changed = [second.model_copy(update={"violation": 0.1}), third.model_copy(update={"status": "diverged"})]
    study = STUDY.model_copy(update={"trials": [first, *changed, fourth]})
    [points] = studies.ablation_chart(study, "lam").panels[0].series.values()
    assert [point.y for point in points] == pytest.approx([100 * each.value for each in (first, second, fourth)])
    assert [point.hollow for point in points] == [False, True, False]


def folder_of(path, *methods):
    (path / "runs").mkdir(parents=True)
    for number, record in enumerate(own for method in (CONTROLS, *methods) for own in method):
        (path / "runs" / f"{number}.json").write_text(json.dumps(record))
    return path


def test_the_manuals_command_joins_folders_and_keeps_names_as_text(tmp_path, monkeypatch):
    odd, rival = "_a&b--$x$%", runs("f2l2", KEPT, [0.3, 0.4, 0.8])
    curves = [[0.1, 0.2, 0.3], [0.3, 0.6, 0.9], [0.2, 0.4]]
    mine = [
        own | {"curve": [{"test_acc": 0.8, "bsr": rate} for rate in curve]}
        for own, curve in zip(runs("shrink", KEPT, [0.1, 0.3, 0.2]), curves, strict=True)
    ]
    folder_of(tmp_path / "results/theirs", rival, runs(odd, KEPT, [0.5] * 3), runs("undrawn", KEPT, [0.9] * 3))
    (folder_of(tmp_path / "results/mine", mine) / "tuned").mkdir()
    study = STUDY.model_dump_json().replace("sata", "shrink").replace("lam", "keep")
    (tmp_path / "results/mine/tuned/study.json").write_text(study)
    monkeypatch.chdir(tmp_path)
    line = re.search(r"python -m bench.paper (.*)", (ROOT / "docs/writing.md").read_text())[1]
    assert status_of(paper, "results/theirs", *shlex.split(line), "--methods", "shrink", odd, "f2l2") == 0
    out = tmp_path / "results/mine/paper"
    made = {(path.name.partition("-")[0], path.suffix): path for path in out.iterdir()}
    assert all(made[kind, ".pdf"].read_bytes().startswith(b"%PDF") for kind in ("ablation", "recovery", "trade"))
    assert r"\_a\&b-{}-\$x\$\% &" in made["results", ".tex"].read_text()
    assert pd.read_csv(made["tests", ".csv"]).set_index("method").loc["f2l2", "difference"] == pytest.approx(0.3)
    legend = made["trade", ".svg"].read_text()
    assert (">_a&amp;b--$x$%<" in legend, "undrawn" in legend) == (True, False)
    assert ">Validation accuracy %<" in made["ablation", ".svg"].read_text()
    recovery = pd.read_csv(made["recovery", ".csv"]).query("y_axis == 'BSR %'")
    assert recovery[["x", "y", "deviation"]].to_numpy() == pytest.approx(np.array([[0, 20, 10], [1, 40, 20]]))
    assert not (tmp_path / "results/theirs/paper").exists()


def test_a_difference_from_retraining_is_taken_seed_by_seed():
    controls = [*CONTROLS[:3], *runs("retrain", [0.7, 0.8, 0.9], [0] * 3, comm_bytes=5000), *CONTROLS[6:]]
    given = {"a": [0.71, 0.82, 0.93], "b": [0.69, 0.79, 0.89], "fragile": [0.75, None, 0.95]}
    methods = [runs(name, accuracies, [0.1] * 3, comm_bytes=2000) for name, accuracies in given.items()]
    columns = ["test_acc:diff", "comm_bytes:diff"]
    rows = cells(tables(board(*methods, controls=controls, wanted=columns), columns=columns)["results"])
    assert rows["a"][0] == "+2.0 ± 1.0"
    assert rows["b"] == [r"\textbf{$-$1.0 ± 0.0}", r"\textbf{$-$3 kB ± 0 B}"]
    assert (rows[r"fragile\textsuperscript{a}"][0], rows["retrain"][0]) == ("+5.0 ± 0.0 (n = 2)", "0.0 ± 0.0")


def test_rounds_to_recover_are_a_bound_and_never_best_if_a_seed_did_not_recover():
    def recovering(name, *curves):
        points = [{"curve": [{"test_acc": accuracy} for accuracy in curve]} for curve in curves]
        return [record | curve for record, curve in zip(runs(name, KEPT, [0.1] * 3), points, strict=True)]

    slow = recovering("slow", [0.5, 0.8, 0.7], [0.5, 0.6, 0.9], [0.8, 0.8, 0.8])
    stuck = recovering("stuck", [0.8] * 3, [0.5, 0.6, 0.79], [0.5, 0.6, 0.9])
    rows = cells(tables(board(slow, stuck), columns=["rounds_to_recover"])["results"])
    assert (rows["slow"], rows["stuck"]) == ([r"\textbf{1.0 ± 1.0}"], [r"$\geq$ 1.7"])
    assert "textbf" not in tables(board(stuck), columns=["rounds_to_recover"])["results"].files[".tex"]


def test_methods_choose_and_order_the_rows_but_not_holms_family():
    rates = {"a": [0.1, 0.2, 0.1], "b": [0.3, 0.5, 0.4], "c": [0.7, 0.6, 0.9]}
    made = board(*(runs(name, KEPT, each) for name, each in rates.items()), against="b")
    chosen = tables(made, methods=["c", "b"])
    assert list(cells(chosen["results"])) == ["c", "b", "retrain", "original", "reset"]
    assert cells(chosen["results"])["b"][0].startswith(r"\textbf")
    assert cells(chosen["tests"]) == {"c": cells(tables(made)["tests"])["c"]}
    assert "2 tests of all the methods" in chosen["tests"].files[".tex"]
    assert list(cells(tables(made, methods=["retrain", "b"])["results"])) == ["retrain", "b"]


def test_a_name_has_no_tag_unless_two_rows_would_look_alike():
    made = board(runs("a", KEPT, [0.1] * 3), runs("a", KEPT, [0.2] * 3, selection="score"))
    assert list(cells(tables(made, names={"a": "A"})["results"]))[:2] == [
        "A (untuned)",
        r"A (tuned)\textsuperscript{a}",
    ]
    assert next(iter(cells(tables(made, names={"a": "A"}, methods=["a [score]"])["results"]))) == "A"


def test_every_built_in_method_has_a_printed_name():
    load_plugins()
    printed = parse_yaml((ROOT / "bench/builtin/printed_names.yaml").read_text("utf-8"), "the file")
    assert printed["methods"].keys() == METHODS.built_in().keys()


def test_a_language_models_table_and_page_have_its_measures_and_say_what_accuracy_means(tmp_path, monkeypatch):
    def of_language(record):
        config = record["config"] | {"task": "next-token", "model": "hf:org/tiny"}
        config["network"] = config["network"] | {"lora": 8}
        config["training"] = config["training"] | {"aggregator": "median"}
        return {"config": config, "model": "hf:org/tiny", "answer_prob": 0.1 * record["seed"], "truth_ratio": 0.5}

    monkeypatch.setattr(contents, "draw_for_paper", lambda chart: {})
    from_core(tmp_path, ["original", "retrain", "reset", "not"], change=of_language)
    assert status_of(paper, tmp_path) == 0
    [table] = (path.read_text() for path in tmp_path.glob("paper/results-*.tex"))
    assert all(text in table for text in ("(org/tiny,", "Retained token", r"0.200 $\pm$ 0.158", "are of tokens"))
    setup = (tmp_path / "paper/setup.tex").read_text()
    assert "LoRA adapters of rank 8 are trained, the server aggregates by the median" in setup
    assert status_of(paper, tmp_path, "--rename", "test_acc=Utility") == 0
    assert "Utility" in next(tmp_path.glob("paper/results-*.tex")).read_text()
    [view] = page_data(board_of(tmp_path))["experiments"][0]["views"]
    assert view["rows"][0]["cells"]["truth_ratio"][1] == "0.500" and "are of tokens" in " ".join(view["notes"])


MINE = """
from bench import Method, Provenance, register

@register("mine")
class Mine(Method):
    provenance = Provenance("Unpublished", key="{key}", name="Mine & co")
"""


def test_three_datasets_stand_side_by_side_with_the_boards_numbers_names_and_setup(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(contents, "draw_for_paper", lambda chart: {})
    monkeypatch.chdir(tmp_path)
    from_core(tmp_path / "out", ["original", "retrain", "reset", "sifu", "not", "sga"], THREE_DATASETS)
    edit(tmp_path / "out", {"method": "mine", "citation": "Unpublished"}, method="sga")
    (tmp_path / "out/tuned").mkdir()
    for name in (name for name in core_files() if name.startswith("tuned/")):
        (tmp_path / "out" / name).write_bytes(core_files()[name])
    (tmp_path / "mine.py").write_text(MINE.format(key="my:key"))
    flags = ["--methods", "mine", "sifu", "retrain", "--columns", "score", "forget_acc:diff", "--plugin", "mine.py"]
    assert status_of(paper, "out", *flags, "--rename", "trec=Questions") == 0
    text = (tmp_path / "out/paper/comparison.tex").read_text()
    assert re.findall(r"multicolumn\{2\}\{c\}\{(.*?)\}", text) == ["CIFAR-10", "Questions", "Adult"]
    rows = cells(Piece("", {".tex": re.sub(r"\\textbf\{(.*?)\}|\\textsuperscript\{.*?\}", r"\1", text)}))
    assert list(rows) == [r"Mine \& co~\cite{my:key}", r"SIFU~\cite{fraboni2024sifu}", "Retraining"]
    stored = json.loads((tmp_path / "out/paper/board.json").read_text())["tracks"][0]["tables"]
    for name, row in zip(["mine", "sifu"], rows.values(), strict=False):
        expected = []
        for table in stored:
            score, change = map(table["settings"][0]["ranking"]["entries"][name]["measures"].get, flags[5:7])
            expected.append(f"{score['mean']:.2f} ± {score['deviation']:.2f}")
            expected.append(f"{100 * change['mean']:+.1f} ± {100 * change['deviation']:.1f}".replace("-", "$-$"))
        assert row == expected
    assert re.findall(r"@\w+\{(.*),", (tmp_path / "out/paper/cited.bib").read_text()) == ["fraboni2024sifu"]
    assert "cite my:key, for which your own" in capsys.readouterr().err
    setup = (tmp_path / "out/paper/setup.tex").read_text()
    assert (
        "SIFU are those with the least score in 10 trials on the validation split of the seeds 1000 and 1001" in setup
    )
    assert r"Mine \& co were tuned by the rule score." in setup and "NoT" not in setup
    assert "On Questions, 10 clients train for 150 rounds" in setup and "the seeds 0, 1, 2, 3, and 4" in setup
    (tmp_path / "mine.py").write_text(MINE.format(key="a}b"))
    assert status_of(paper, "out", *flags, "--only", "dataset=adult") == 2
    assert "The cite key of mine" in capsys.readouterr().err


def test_a_run_removes_only_what_the_last_one_wrote(tmp_path):
    write_folder(tmp_path, [Piece("old", {".tex": "1", ".pdf": b"1"}), Piece("kept", {".tex": "1"})], "", "")
    (tmp_path / "main.tex").write_text("mine")
    assert write_folder(tmp_path, [Piece("kept", {".tex": "2"})], "", "") == ["old"]
    assert {path.name for path in tmp_path.iterdir()} == {
        "kept.tex",
        "main.tex",
        "overview.tex",
        "cited.bib",
        "board.json",
    }
    (tmp_path / "overview.tex").write_text("\\input{main}")
    with pytest.raises(InputError, match="not from this command"):
        write_folder(tmp_path, [], "", "")
    assert (tmp_path / "main.tex").read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--against", "sat"], "Did you mean 'sata'?"),
        (["--methods", "f2l2"], "--methods: no record is of that method"),
        (["--ablate", "sata"], "takes METHOD.PARAMETER"),
        (["--ablate", "sat.lam"], "no record or study is of that method"),
        (["--ablate", "sata.lamb"], "Did you mean 'lam'?"),
        (["--ablate", "sata.lam"], "--set methods.sata.lam=VALUE"),
        (["--columns", "test_ac:diff"], "Did you mean 'test_acc:diff'?"),
        (["--columns", "rounds_to_recover"], "after.rounds=10"),
        (["--rename", "sat=Ours"], "Did you mean 'sata'?"),
        (["--only", "beta=0.3"], "Choose from: iid"),
        (["nowhere"], "does not exist"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(tmp_path, capsys, flags, message):
    assert status_of(paper, folder_of(tmp_path, set_by_hand(1.0, [0.1] * 3)), *flags) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "paper").exists()
