import shutil

import pytest

import bench
from bench import leaderboard
from bench.render import pages
from tests.commands import status_of
from tests.report.folders import board_of, from_core

CONTROLS = ["original", "retrain", "reset"]
FILES = {"runs": {"__all__": {"file"}}}


def on_another_cpu(record):
    """Every control ends a little elsewhere."""
    if not record["reference"]:
        return {}
    progress = [point | {"test_acc": point["test_acc"] - 0.03} for point in record["progress"]]
    return {"test_acc": record["test_acc"] - 0.03, "canary_z": record["canary_z"] + 1, "progress": progress}


def judged(*folders):
    [setting] = board_of(*folders).settings
    return {name: [row[column].mean for column in ("score", "speedup", "gap")] for name, row in setting.rows.items()}


@pytest.fixture
def ours(tmp_path):
    return from_core(tmp_path / "ours", [*CONTROLS, "sga"])


@pytest.mark.parametrize("controls", [CONTROLS, []])
def test_folders_from_one_machine_give_the_board_of_one_folder(ours, tmp_path, controls):
    yours, whole = from_core(tmp_path / "b", [*controls, "not"]), from_core(tmp_path / "c", [*CONTROLS, "sga", "not"])
    assert board_of(ours, yours).model_dump_json(exclude=FILES) == board_of(whole).model_dump_json(exclude=FILES)


def test_a_method_from_another_cpu_is_judged_by_its_own_controls_and_marked(ours, tmp_path, monkeypatch):
    yours = from_core(tmp_path / "yours", [*CONTROLS, "not"], change=on_another_cpu)
    merged, alone = judged(ours, yours), judged(yours)
    by_ours = judged(from_core(tmp_path / "pooled", [*CONTROLS, "sga", "not"]))
    assert merged.pop("not") == pytest.approx(alone["not"])
    assert all(abs(own - other) > 0.001 for own, other in zip(alone["not"], by_ours.pop("not"), strict=True))
    assert str(merged) == str(by_ours)  # NaN equals NaN here
    monkeypatch.setattr(pages, "track_charts", lambda *_: {})
    (out := tmp_path / "board").mkdir()
    assert status_of(leaderboard, ours, yours, out, "--csv", out / "all.csv") == 0
    page = (out / "leaderboard.md").read_text()
    assert [line.split("|")[2] for line in page.splitlines() if "another machine's controls |" in line] == [" not "]
    assert "[other CPU" not in page and not (yours / "leaderboard.md").exists()
    assert status_of(leaderboard, ours, yours, out, "--check") == 0


def test_a_run_that_two_folders_have_counts_once(ours, tmp_path, caplog):
    twin = shutil.copytree(ours, tmp_path / "twin")
    assert len(board_of(ours, twin).runs) == 20 and not caplog.messages
    other = from_core(tmp_path / "other", [*CONTROLS, "sga"], change=lambda record: {"test_acc": 0.5})
    assert board_of(ours, other).model_dump_json() == board_of(ours).model_dump_json()
    assert "An earlier folder also has sga" in caplog.text


def test_a_run_without_its_own_retraining_and_a_mistyped_folder_are_refused(ours, tmp_path):
    bare = from_core(tmp_path / "bare", ["not"], change=lambda record: {"artefacts": {"retrained": "elsewhere"}})
    with pytest.raises(bench.InputError, match="where it gets its own controls"):
        board_of(ours, bare)
    with pytest.raises(bench.InputError, match="does not exist"):
        board_of(ours, tmp_path / "mistyped")
