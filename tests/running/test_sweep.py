import json
import shutil
import subprocess
import sys
from importlib import import_module
from types import SimpleNamespace

import pytest

import bench
from bench import list as listing
from bench import sweep
from bench.runs.artefacts.training import Training
from tests import tiny
from tests.commands import ages, numbers, status_of
from tests.language.tiny_language import FOR_LANGUAGE

PLUGIN = """
from bench import Method, register

@register("mine")
class Mine(Method):
    def unlearn(self, ctx):
        return {}
"""


@pytest.fixture
def trainings(monkeypatch):
    calls, train = [], Training._train
    monkeypatch.setattr(Training, "_train", lambda self, decks: calls.append(decks) or train(self, decks))
    return calls


def test_the_same_command_gives_the_same_numbers_whatever_else_runs(out, tmp_path):
    assert status_of(sweep, *tiny.flags(out), "--methods", "all") == 0
    shutil.rmtree(tmp_path / "cache")
    assert status_of(sweep, *tiny.flags(tmp_path / "again")) == 0
    everything, eight = numbers(out), numbers(tmp_path / "again")
    assert (len(everything), len(eight)) == (42, 12)
    assert eight.items() <= everything.items()
    frame = bench.load_results(out).set_index("method")
    unsupported = ["exact-newton", "fedau", "fedquit", "fused", "noisy-finetune", "pga", "pruning", "shrink-perturb"]
    assert frame["status"].drop([*unsupported, *FOR_LANGUAGE]).eq("ok").all()
    assert frame.loc["retrain", ["l2_to_retrain", "js_to_retrain", "agreement"]].tolist() == [0, 0, 1]
    assert frame.loc["f2l2", ["comm_bytes", "rounds", "flops_unlearn_clients"]].tolist() == [0, 0, 0]
    assert "| f2l2 |" in (out / "leaderboard.md").read_text()


def test_a_rerun_does_only_what_is_new_or_edited(out, tmp_path, trainings):
    (plugin := tmp_path / "mine.py").write_text(PLUGIN.format("ctx.initial"))
    flags = [*tiny.flags(out), "--plugin", plugin, "--methods", "mine", "sata"]
    status_of(sweep, *flags)
    before, old = ages(out / "runs"), numbers(out)
    plugin.write_text(PLUGIN.format("ctx.weights"))
    status_of(sweep, *flags, "f2l2")
    changed = [name for name, age in ages(out / "runs").items() if age != before.get(name)]
    assert sorted(name.rpartition("-")[2] for name in changed) == ["f2l2.json", "mine.json"]
    [mine] = [name for name in changed if "mine" in name]
    assert numbers(out)[mine]["l2_to_retrain"] != old[mine]["l2_to_retrain"]
    assert len(trainings) == 1
    status_of(sweep, *flags, "federaser")
    assert len(trainings) == 2


def test_changed_data_or_settings_never_show_old_numbers(out, tmp_path):
    from tests.pictures import class_folders, picture

    root = class_folders(tmp_path / "pets")
    flags = [*tiny.flags(out, {"dataset": root, "data.image_size": 4}), "--methods", "retrain-from-scratch"]
    status_of(sweep, *flags)
    before = numbers(out)
    for number in range(20):
        picture(root / "cat" / f"{number}.png", 255)
    status_of(sweep, *flags)
    assert numbers(out).keys() == before.keys()
    assert all(record["l2_bound"] != before[name]["l2_bound"] for name, record in numbers(out).items())
    status_of(sweep, *flags, "--set", "training.mu=0.5")
    assert len(numbers(out)) == 10


def test_a_method_that_raises_or_diverges_is_recorded_and_the_sweep_goes_on(out, tmp_path, capsys):
    source = PLUGIN.format("1 / 0") + PLUGIN.format("ctx.weights / 0").replace("mine", "wild")
    (plugin := tmp_path / "mine.py").write_text(source)
    flags = [*tiny.flags(out), "--plugin", plugin, "--methods", "wild", "sata"]
    assert status_of(sweep, *flags) == 0
    assert status_of(sweep, *flags, "mine", "safa") == 1
    frame = bench.load_results(out).set_index("method")
    assert frame.loc[["mine", "wild", "safa"], "status"].tolist() == ["failed", "diverged", "ok"]
    assert frame.loc[["mine", "wild"], ["test_acc", "bsr"]].isna().all(axis=None)
    assert "mine failed: ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--methods f2l3", "Did you mean 'f2l2'"),
        ("--datasets fashion-mimi", "Did you mean 'fashion-mini'"),
        ("--datasets MNIST", "Did you mean 'mnist'"),
        ("--models resnet81", "Did you mean 'resnet"),
        ("--regimes linearised", "Did you mean 'linearized'"),
        ("--betas 0", "greater than 0"),
        ("--betas -1", "greater than 0"),
        ("--betas nan", "finite"),
        ("--set clients=290", "Use fewer clients"),
        ("--set clients=10001", "less than or equal to 10000"),
        ("--set training.round=3", "Did you mean 'training.rounds'"),
        ("--set methods.sata.lamda=3", "Did you mean 'methods.sata.lam'"),
        ("--set methods.sata=3", "needs a parameter"),
        ("--set rounds", "KEY=VALUE"),
        ("--set attack.size=9", "6 pixels wide"),
        ("--set request.kind=class", "needs request.classes"),
        ("--device tpu", "--device cpu"),
        ("--cache-limit 0.00001", "Raise --cache-limit"),
        ("--plugin nowhere.py", "nowhere.py"),
        ("--tuned nowhere", "no tuned parameters"),
    ],
)
def test_bad_input_is_refused_before_any_training(out, capsys, trainings, arguments, words):
    assert status_of(sweep, *tiny.flags(out), *arguments.split()) == 2
    assert words in capsys.readouterr().err
    assert not trainings
    assert not out.exists()


def test_a_dry_run_lists_what_is_left_and_estimates_the_disk(out, tmp_path, capsys, monkeypatch):
    status_of(sweep, *tiny.flags(out), "--methods", "sga")
    capsys.readouterr()
    flags = [*tiny.flags(out), "--methods", "sga", "fedrecovery"]
    assert status_of(sweep, *flags, "--dry-run") == 0
    text = capsys.readouterr().out
    assert "): fedrecovery\n1 left in 1 scenarios" in text
    assert f"{(8 * 3 + 6 + 2) * 323 * 4 / 1000:.1f} kB of cache" in text
    assert len(numbers(out)) == 6
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert status_of(sweep, *flags) == 2
    assert "Free some space" in capsys.readouterr().err


def test_a_record_is_reproduced_from_its_own_file(out, tmp_path):
    status_of(sweep, *tiny.flags(out, {"beta": 0.5, "methods.sata.lam": 0.3}), "--methods", "sata", "--seeds", 3)
    [path] = (out / "runs").glob("*sata*")
    shutil.rmtree(tmp_path / "cache")
    assert status_of(sweep, path, "--plugin", tiny.PLUGIN, "--out", tmp_path / "again") == 0
    assert numbers(out).items() <= numbers(tmp_path / "again").items()  # which has the rival too


def test_a_record_of_a_later_release_is_not_overwritten(out, capsys):
    status_of(sweep, *tiny.flags(out), "--methods", "sata")
    [path] = (out / "runs").glob("*sata*")
    path.write_text(later := json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    assert status_of(sweep, *tiny.flags(out), "--methods", "sata") == 2
    assert "Upgrade" in capsys.readouterr().err
    assert path.read_text() == later


def test_light_commands_do_not_import_torch(out):
    status_of(sweep, *tiny.flags(out))
    script = f"""
import sys, bench, bench.sweep, bench.leaderboard, bench.list
assert "pydantic" not in sys.modules
assert bench.sweep.main({tiny.flags(out)!r}) == bench.leaderboard.main([{str(out)!r}]) == bench.list.main([]) == 0
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_listing_names_everything(capsys):
    assert status_of(listing) == 0
    assert {"fedosd", "cars196", "cnn", "clip-vit-b16", "paper-f2l2"} <= set(capsys.readouterr().out.split())


def test_the_package_lists_its_commands(capsys):
    from bench.__main__ import main

    main()
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()[2:]]
    assert {"sweep", "tune", "leaderboard"} < set(names)
    assert all(callable(import_module(f"bench.{name}").main) for name in names)
