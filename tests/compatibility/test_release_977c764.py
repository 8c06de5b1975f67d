"""Files from the release whose defaults were the last of format 1. Add to these tests, and never loosen them."""

import json
import re
import shutil

import pytest

import bench
from bench import sweep
from bench.runs.planning.plan import plan
from bench.runs.planning.sweep_file import parse_yaml
from tests import tiny
from tests.commands import ROOT, status_of

STORED = ROOT / "tests/fixtures/977c764"
SMALL = {"dataset": "tiny", "model": "tiny-mlp", "audit.enabled": False, "controls": ["reset"]}
OLD_DEFAULTS = parse_yaml(re.findall(r"```yaml\n(.*?)```", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.S)[0], "")


def test_its_records_load_whole():
    frame = bench.load_results(STORED).set_index(["setting_id", "method"], drop=False)
    for path in (paths := list(STORED.glob("runs/*.json"))):
        stored = json.loads(path.read_text())
        row = frame.loc[stored["setting_id"], stored["method"]]
        assert all(row[key] == value for key, value in stored.items() if value is not None)
    assert len(paths) == len(frame) == 12


@pytest.mark.parametrize("block", OLD_DEFAULTS, ids=lambda block: block["regime"])
def test_the_changelogs_keys_give_its_settings_and_its_controls_numbers(block):
    stored = bench.load_results(STORED).set_index(["setting_id", "method"])
    for row in bench.run(block | SMALL, []).frame.to_dict("records"):
        old = stored.loc[row["setting_id"], row["method"]]
        assert old["config"]["training"].items() <= row["config"]["training"].items()
        assert row["flops_unlearn"] == old["flops_unlearn"]
        for column in ("test_acc", "bsr", "l2_to_retrain"):
            assert row[column] == pytest.approx(old[column], rel=1e-3)  # float32, from another CPU


def test_a_sweep_with_the_new_defaults_leaves_its_records_alone(tmp_path):
    out = shutil.copytree(STORED, tmp_path / "out")
    (file := tmp_path / "sweep.yaml").write_text(json.dumps([SMALL | {"methods": []}]))
    assert status_of(sweep, file, "--plugin", tiny.PLUGIN, "--out", out) == 0
    assert all((out / "runs" / path.name).read_bytes() == path.read_bytes() for path in STORED.glob("runs/*"))
    assert bench.load_results(out)["setting_id"].nunique() == bench.load_results(STORED)["setting_id"].nunique() + 1


def test_its_record_with_an_idle_key_runs_again_as_the_same_setting(tmp_path):
    path = next(path for path in STORED.glob("runs/*-retrain.json") if '"prox":0.5' in path.read_text())
    assert status_of(sweep, path, "--plugin", tiny.PLUGIN, "--out", tmp_path) == 0
    assert (tmp_path / "runs" / path.name).is_file()


def test_its_study_chooses_parameters_for_the_changelogs_keys(tmp_path):
    (file := tmp_path / "sweep.yaml").write_text(json.dumps([OLD_DEFAULTS[0] | SMALL | {"methods": ["sata"]}]))
    assert status_of(sweep, file, "--plugin", tiny.PLUGIN, "--tuned", STORED, "--out", tmp_path) == 0
    [choice] = STORED.glob("tuned/*.json")
    row = bench.load_results(tmp_path).set_index("method").loc["sata"]
    assert (row["selection"], row["params"]) == ("oracle", json.loads(choice.read_text())["params"])


@pytest.mark.parametrize(
    ("name", "params"),
    [("fedquit", {"adam": "torch"}), ("fedosd", {"late_recovery_lr": True}), ("pruning", {"cut": "count"})],
)
def test_a_stored_file_may_name_a_parameter_that_is_gone(name, params):
    [job] = plan([{"methods": {name: params | {"recovery": None}}}])
    assert job.calls[-1].overrides == {"recovery": None}
