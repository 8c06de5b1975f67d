import pytest

import bench
from bench.api.method import METHODS, configure
from bench.runs.planning.plan import plan
from bench.runs.planning.sweep_file import read_sweep
from bench.spec.format1 import FORMAT_1_DEFAULTS
from bench.spec.scenario import changed_keys, flatten, parse_scenario
from tests import tiny
from tests.pictures import picture

OWNERS = """
import numpy as np
from bench import Dataset, Images, register_dataset

@register_dataset("clinics")
def clinics(data_dir):
    pixels, labels = np.random.default_rng(0).integers(0, 255, (90, 4, 4), dtype=np.uint8), np.arange(90) % 2
    return Dataset(["a", "b"], Images(pixels, labels, np.resize(["x", "y", "z"], 90)), Images(pixels // 2, labels))
"""


def test_the_default_scenario_is_plain_fedavg_from_a_random_start_with_every_probe():
    scenario = bench.Scenario()
    assert (scenario.regime, scenario.pretraining.epochs, scenario.training.server_momentum) == ("full", 0, 0)
    assert (scenario.canaries.share, scenario.audit.revive, scenario.budget.flops) == (1, True, 0.1)
    assert [job.scenario.regime for job in plan(read_sweep("quick"))] == ["full", "linearized"]


@pytest.mark.parametrize(
    ("given", "key", "expected"),
    [
        ({"training.local_steps": 3}, "training.local_epochs", None),
        ({"model": "resnet18"}, "training.lr", 0.01),
        ({"model": "resnet18", "network.pretrained": False}, "training.lr", 0.1),
        ({"dataset": "trec", "regime": "full"}, "training.lr", 0.1),
        ({"data.validation": 0}, "audit.revive", False),
        ({"attack.fraction": 1}, "canaries.share", 0),
        ({"attack.fraction": 0}, "canaries.share", 0.5),
        ({"request.kind": "class", "request.classes": [1]}, "canaries.share", 0.5),
        ({"dataset": "tofu"}, "canaries.share", 1),
        ({"attack.kind": "label-flip"}, "canaries.share", 1),
        ({"imported.initial": "a", "imported.trained": "b"}, "canaries.share", 0),
        ({"imported.initial": "a", "imported.trained": "b"}, "audit.revive", False),
    ],
)
def test_a_default_gives_way_to_what_the_user_set(given, key, expected):
    [job] = plan([given])
    assert flatten(job.scenario.model_dump())[key] == expected


def test_every_key_has_a_frozen_default_that_no_digest_covers():
    assert flatten(bench.Scenario().model_dump()).keys() == FORMAT_1_DEFAULTS.keys()
    assert changed_keys(parse_scenario(FORMAT_1_DEFAULTS)) == {}


@pytest.mark.parametrize(
    "changes",
    [
        {"regime": "full"},
        {"regime": "probe", "budget": 0.1},
        {"regime": "full", "training.participation": 0.5, "request.count": 2},
    ],
)
def test_no_method_is_over_budget_or_diverges_on_its_defaults(changes):
    block = tiny.SETTINGS | {"clients": 8, "training.rounds": 40, "budget": 0.25, "audit.enabled": False} | changes
    frame = bench.run(block | {"controls": []}, "all").frame.query("not reference").set_index("method")
    assert set(frame["status"]) == {"ok", "unsupported"} and not frame["over_budget"].any()
    # fedrecover's estimates may fail in any round, fused's adapters are larger than this network,
    # and noisy-finetune takes at least six rounds.
    assert set(frame.index[frame["message"].fillna("").str.contains("budget")]) <= {
        "fedrecover",
        "fused",
        "noisy-finetune",
    }
    assert len(frame) == sum(not method.reference for method in METHODS.items.values())


def test_a_default_that_cannot_fit_is_unsupported_until_the_user_sets_a_parameter():
    block = tiny.SETTINGS | {"budget": 0.01, "controls": [], "audit.enabled": False}
    default = bench.run(block, ["continue-to-train"]).frame.query("not reference").iloc[0]
    assert default["status"] == "unsupported" and "12.50 times the budget" in default["message"]
    asked = bench.run(block, {"continue-to-train": {"rounds": 1}}).frame.query("not reference").iloc[0]
    assert (asked["status"], asked["over_budget"]) == ("ok", True)


def test_saving_models_needs_a_word_on_the_attack_and_plants_nothing_else_unasked():
    with pytest.raises(bench.InputError, match=r"--save-models.*attack.fraction=0"):
        plan([{}], saves_models=True)
    blocks = [{"attack.fraction": 0}, {"attack.fraction": 0, "canaries.share": 0.5}, {"attack.kind": "backdoor"}]
    clean, noisy, poisoned = plan(blocks, saves_models=True)
    assert [job.scenario.canaries.share for job in (clean, noisy, poisoned)] == [0, 0.5, 1]
    assert [job.scenario.audit.mark for job in (clean, noisy, poisoned)] == [0, 0, 0.3]
    assert clean.tuned_at == plan(blocks[:1])[0].scenario


def test_a_plugins_own_clients_are_not_dealt_out_anew_unasked(tmp_path):
    (plugin := tmp_path / "clinics.py").write_text(OWNERS)
    block = {"dataset": "clinics", "training.rounds": 1, "audit.enabled": False, "controls": []}
    with pytest.raises(bench.InputError, match=r"names its clients.*partition=natural"):
        bench.run(block, [], plugins=[plugin])
    assert bench.run(block | {"partition": "natural"}, [], plugins=[plugin]).frame["clients"][0] == 3
    assert bench.run(block | {"beta": "iid", "clients": 4}, [], plugins=[plugin]).frame["clients"][0] == 4


def test_a_files_own_clients_win_over_a_preset_that_was_written_for_other_data(tmp_path):
    rows = [f"{row}.png,{'ab'[row % 2]},{'xyz'[row % 3]}" for row in range(6)]
    (table := tmp_path / "manifest.csv").write_text("\n".join(["path,label,client", *rows]))
    for row in range(6):
        picture(tmp_path / f"{row}.png", row)
    for changes, partition in (({}, "natural"), ({"beta": [0.5]}, "dirichlet")):
        jobs = plan(read_sweep("quick"), {"dataset": [str(table)]} | changes)
        assert {job.scenario.partition for job in jobs} == {partition}


@pytest.mark.parametrize(("budget", "interval"), [(0.1, 7), (0.25, 4), (0.5, 2)])
def test_federaser_takes_the_shortest_interval_that_fits_the_budget(budget, interval):
    assert configure("federaser", tiny.scenario({"training.rounds": 21, "budget": budget})).interval == interval
