import json
import subprocess

import numpy as np
import optuna
import pytest

import bench
from bench import Range, sweep, tune
from bench.runs.artefacts.training import Training
from bench.runs.studies.study import best_of, open_storage, run_study
from bench.score.shares import MEASURES, Controls
from bench.spec.choices import Trial
from tests import tiny
from tests.commands import in_a_process, status_of


def choices(out):
    return {own["method"]: own for path in (out / "tuned").glob("*.json") for own in [json.loads(path.read_text())]}


def tuned(out, trials, *flags, changes=None):
    settings = {"training.rounds": 12, "data.validation": 0.2} | (changes or {})
    flags = flags if "--selection" in flags else (*flags, "--selection", "oracle")
    assert status_of(tune, *tiny.flags(out, settings), "--methods", "sata", "sga", "--trials", trials, *flags) == 0
    return choices(out)


def test_seven_trials_and_seven_more_equal_fourteen_and_train_once(tmp_path, monkeypatch):
    calls, train = [], Training._train
    monkeypatch.setattr(Training, "_train", lambda self, tapes: calls.append(1) or train(self, tapes))
    assert len(tuned(tmp_path / "parts", 7)["sata"]["trials"]) == 7
    whole = tuned(tmp_path / "whole", 14)
    assert tuned(tmp_path / "parts", 14) == whole
    assert len(calls) == 1
    lams = [trial["params"]["lam"] for trial in whole["sata"]["trials"]]
    assert (lams[0], len(set(lams))) == (0.6, 14)
    assert whole["sata"]["value"] == min(trial["value"] for trial in whole["sata"]["trials"])
    assert "retrain's BSR" in next((tmp_path / "whole" / "tuned").glob("*sata*.svg")).read_text()


@pytest.mark.parametrize("rule", ["oracle", "retain95", "score"])
def test_replacing_the_test_set_changes_no_choice(tmp_path, rule):
    source = tiny.PLUGIN.read_text().replace('"tiny"', '"other"').replace('"tiny-', '"unused-')
    found = []
    for test_set in ("noisy_patterns(90, seed=2)", "Images(np.zeros((5, 6, 6), np.uint8), [1] * 5)"):
        (tmp_path / "other.py").write_text(source.replace("noisy_patterns(90, seed=2)", test_set))
        flags = ["--plugin", tmp_path / "other.py", "--selection", rule, "--cache-dir", tmp_path / str(len(found))]
        found.append(tuned(tmp_path / f"out{len(found)}", 7, *flags, changes={"dataset": "other"}))
    assert found[0] == found[1]


def test_tuning_towards_the_score_uses_the_probes_of_several_seeds(tmp_path, monkeypatch):
    changes = {"regime": "full", "canaries.share": 1, "attack.fraction": 0.6, "audit.revive": True, "clients": 2}
    changes |= {"training.rounds": 20, "training.lr": 0.1, "attack.size": 3}
    judge, judged = Controls.judge, []
    monkeypatch.setattr(Controls, "judge", lambda self, method: judged.append((self, method)) or judge(self, method))
    choice = tuned(
        tmp_path,
        3,
        "--selection",
        "score",
        "--set",
        "methods.sga.lr=1",
        "methods.sga.steps=1",
        "methods.sga.threshold=0",
        changes=changes,
    )["sata"]
    assert (choice["seeds"], choice["selection"]) == ([1000, 1001, 1002], "score")
    assert [trial["value"] for trial in choice["trials"]] == [judge(*own).score for own in judged]
    assert all(
        len(method) == 3 and np.isfinite(np.delete(method, MEASURES.index("facts_revived"), 1)).all()
        for _, method in judged
    )
    weak = tuned(tmp_path / "weak", 1, "--selection", "score", changes={"attack.fraction": 0})["sata"]
    assert "tuned by gap, because on the tuning seeds no probe" in weak["warnings"][0]


def test_retain95_forgets_most_while_keeping_the_accuracy(tmp_path):
    choice = tuned(tmp_path, 12, "--selection", "retain95", changes={"training.rounds": 40})["sata"]
    original = tuned(tmp_path / "zero", 1, changes={"training.rounds": 40, "methods.sga.lr": 1e-12})["sga"]
    floor = 0.95 * original["trials"][0]["accuracy"]
    feasible = [trial for trial in choice["trials"] if trial["accuracy"] >= floor]
    assert 0 < len(feasible) < 12
    assert choice["params"] == min(feasible, key=lambda trial: trial["value"])["params"]


def test_the_sweep_uses_the_choices_says_where_it_has_none_and_refuses_the_tuning_seed(tmp_path, capsys):
    best = tuned(tmp_path, 6)["sata"]["params"]
    flags = [*tiny.flags(tmp_path, {"training.rounds": 12, "data.validation": 0.2}), "--tuned", tmp_path]
    assert status_of(sweep, *flags, "--methods", "sata", "f2l2") == 0
    assert "no oracle parameters, so the defaults are used for f2l2" in capsys.readouterr().err
    frame = bench.load_results(tmp_path).set_index("method")
    assert (frame.loc["sata", "params"], frame.loc[["sata", "f2l2"], "selection"].tolist()) == (
        best,
        ["oracle", "default"],
    )
    assert status_of(sweep, *flags, "--methods", "sata", "--seeds", 1000) == 2
    assert "tuned on seed 1000" in capsys.readouterr().err
    assert status_of(tune, *tiny.flags(tmp_path), "--seeds", 0) == 2


def test_a_diverged_or_over_budget_trial_is_a_bad_trial(tmp_path, capsys):
    (tmp_path / "wild.py").write_text(
        """
from bench import Method, register

@register("wild")
class Wild(Method):
    needs = ("retained",)
    rounds: int = 0

    @classmethod
    def search_space(cls, scenario):
        return {"rounds": [0, 6, 8]}

    def unlearn(self, ctx):
        return ctx.train(ctx.initial, self.rounds, replay=True) / bool(self.rounds)
"""
    )
    assert status_of(tune, *tiny.flags(tmp_path), "--plugin", tmp_path / "wild.py", "--methods", "wild") == 0
    choice = choices(tmp_path)["wild"]
    assert (choice["selection"], choice["seeds"], len(choice["trials"])) == ("score", [1000, 1001, 1002], 3)
    assert (choice["trials"][0]["status"], choice["params"], choice["feasible"]) == ("diverged", {"rounds": 6}, False)
    assert "no trial is feasible" in capsys.readouterr().out


@pytest.mark.parametrize(("value", "on_edge"), [(0.0101, True), (0.02, False), (99, True), (100, True)])
def test_a_best_value_on_the_edge_is_reported(value, on_edge):
    trial = Trial(params={"lam": value}, value=0, violation=0, status="ok")
    assert bool(best_of([trial], {"lam": Range(0.01, 100.0, log=True)})[1]) == on_edge


@pytest.mark.parametrize("killed_at", [0, 3, 6])
def test_a_study_killed_in_a_trial_and_in_a_write_resumes_as_if_unbroken(tmp_path, killed_at):
    def study(name, lives):
        def objective(params):
            next(lives)
            return Trial(params=params, value=(params["x"] - 0.3) ** 2, violation=0, status="ok")

        return run_study(open_storage(tmp_path / name), "s", {"x": Range(0.0, 1.0)}, {"x": 0.9}, objective, 9, 0)

    with pytest.raises(StopIteration):
        study("broken.log", iter(range(killed_at)))
    with (tmp_path / "broken.log").open("a") as file:
        file.write('{"op_code": 5, "wor')
    assert study("broken.log", iter(range(9))) == study("whole.log", iter(range(9)))


def test_two_processes_share_the_studies_and_optuna_dashboard_opens_them(tmp_path):
    from optuna_dashboard._storage_url import get_storage

    command = in_a_process("tune", *tiny.flags(tmp_path), "--methods", "sata", "sga", "safa", "--trials", 6)
    command += ["--seeds", "1000"]
    assert [process.wait() for process in [subprocess.Popen(command) for _ in range(2)]] == [0, 0]
    [journal] = (tmp_path / "studies").glob("*.log")
    assert [study.n_trials for study in optuna.get_all_study_summaries(get_storage(str(journal)))] == [6, 6, 6]
