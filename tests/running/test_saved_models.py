import json
import re

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn

import bench
from bench import sweep
from bench.runs.artefacts.model_files import save_model
from bench.runs.planning.saved_models import has_model, remove_model
from bench.spec.sections import Data
from bench.tasks.data.corpus import select
from bench.tasks.data.registries import DATASETS
from bench.tasks.models.registry import MODELS
from tests import tiny
from tests.commands import ROOT, ages, status_of
from tests.pictures import class_folders

_, ORDINARY, HASHED, TANGENT = re.findall(r"```python\n(.*?)```", (ROOT / "docs/models.md").read_text(), re.S)
QUICK = {"regime": "full", "training.rounds": 2, "training.local_steps": 1, "controls": ["reset"]}
QUICK |= {"budget": 1, "audit.enabled": False, "audit.revive": False}
POISONED = {"regime": "full", "controls": [], "attack.fraction": 0.5}
CLEAN = {"attack.fraction": 0, "canaries.share": 0, "audit.mark": 0}


@pytest.fixture(autouse=True)
def no_pages(monkeypatch):
    monkeypatch.setattr("bench.workflows.sweeping._report", lambda out: None)


def saved(run, method, path, step=1):
    done = run._done[method, step]
    save_model(done.world, method, done.outcome, [path])
    with safe_open(path, "pt") as file:
        return load_file(path), {key: json.loads(text) for key, text in file.metadata().items() if key != "format"}


@pytest.mark.parametrize("regime", ["full", "linearized", "ntk", "probe"])
def test_the_manuals_code_gets_each_records_accuracy(regime, tmp_path):
    keys = [
        "data.train_limit=200",
        "training.local_steps=2",
        "training.rounds=3",
        "pretraining.epochs=1",
        "controls=[]",
        "attack.fraction=0.8",
        "audit.mark=0",
        "canaries.share=0",
        "audit.enabled=false",
    ]
    flags = ["--regimes", regime, "--betas", "iid", "--methods", "sata", "--set", *keys, "data.test_limit=400"]
    assert status_of(sweep, *flags, "--save-models", "--out", tmp_path) == 0
    test = select("", DATASETS["fashion-mini"].load(None), Data(test_limit=400), by_owner=False).test
    names = {"images": torch.tensor(test.sources)[:, None] / 255, "labels": torch.tensor(test.labels)}
    accuracies = set()
    for record in (tmp_path / "runs").iterdir():
        names["path"] = tmp_path / "models" / f"{record.stem}.safetensors"
        if regime in ("full", "probe"):
            exec(ORDINARY, names)
        else:
            with pytest.raises(RuntimeError, match="Unexpected key"):
                exec(ORDINARY, names)
            exec(TANGENT, names)
        assert names["accuracy"] == json.loads(record.read_text())["test_acc"]
        accuracies.add(names["accuracy"])
    assert len(accuracies) == 3


def test_a_rerun_adds_missing_models_and_leaves_none_beside_another_result(tmp_path):
    plugin, out = tmp_path / "scale.py", tmp_path / "out"
    source = "import bench\n@bench.register('scale')\nclass Scale(bench.Method):\n    def unlearn(self, ctx):\n"
    plugin.write_text(source + "        return ctx.weights * 2\n")
    flags = ["--plugin", plugin, "--methods", "scale", "f2l2", *tiny.flags(out, POISONED)]
    assert status_of(sweep, *flags) == 0 and not (out / "models").exists()
    assert status_of(sweep, *flags, "--save-models") == 0
    models, records = ages(out / "models", "*"), ages(out / "runs")
    assert len(models) == 3 and len(records) == 4  # f2l2 is unsupported
    assert status_of(sweep, *flags, "--save-models") == 0 and ages(out / "runs") == records
    plugin.write_text(source + "        return ctx.weights * 3\n")
    assert status_of(sweep, *flags, "after.rounds=1") == 0
    assert ages(out / "models", "*") == {name: age for name, age in models.items() if "scale" not in name}


def test_an_ensemble_has_a_file_for_each_member_and_none_of_an_earlier_one(tmp_path):
    flags = ["--methods", "shards", "--save-models", *tiny.flags(tmp_path, POISONED)]
    assert status_of(sweep, *flags, "methods.shards.groups=3") == 0
    [path] = (tmp_path / "runs").glob("*shards*")
    test, network = DATASETS["tiny"].load(None).test, MODELS["tiny-mlp"].build((1, 6, 6), 3)
    probabilities, files = 0, sorted((tmp_path / "models").glob("*shards*"))
    for file in files:
        network.load_state_dict(load_file(file))
        probabilities += network(torch.tensor(test.sources) / 255).softmax(1)
    assert [file.name for file in files] == [f"{path.stem}.member-{k}.safetensors" for k in (1, 2)]
    assert (probabilities.argmax(1).numpy() == test.labels).mean() == json.loads(path.read_text())["test_acc"]
    assert has_model(path)
    remove_model(path)
    assert not has_model(path) and len(list((tmp_path / "models").iterdir())) == 2


def test_timms_own_state_dicts_come_in_and_go_out(tmp_path):
    for split in ("train", "test"):
        class_folders(tmp_path / "photos" / split, count=4)
    files = {}
    for key in ("initial", "trained"):
        network = timm.create_model("test_resnet", num_classes=2).eval()
        save_file(network.state_dict(), files.setdefault(key, str(tmp_path / f"{key}.safetensors")))
    scenario = {"dataset": str(tmp_path / "photos"), "model": "test_resnet", "data.image_size": 16, "clients": 2}
    scenario |= {"training": {"rounds": 1, "local_steps": 1}, "network.norm": "batch", "controls": []}
    run = bench.run(scenario | {"imported": files, "audit.enabled": False}, [])
    torch.testing.assert_close(saved(run, "original", tmp_path / "a")[0], network.state_dict(), rtol=0, atol=0)
    state, notes = saved(run, "retrain", tmp_path / "b")
    network.load_state_dict(state)
    images, (mean, std) = torch.rand(3, 3, 16, 16), (torch.tensor(notes["inputs"][key]) for key in ("mean", "std"))
    normalised = (images - mean.view(3, 1, 1)) / std.view(3, 1, 1)
    torch.testing.assert_close(network(normalised), run.model("retrain")(images))
    assert notes["classes"] == ["cat", "dog"]


def test_a_tables_metadata_is_enough_to_encode_its_rows(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(50, 9, 80), "ward": rng.choice(["A", "B"], 80), "y": np.arange(80) % 2})
    table.loc[::5, "age"] = np.nan
    table.to_csv(tmp_path / "t.csv", index=False)
    scenario = {"dataset": str(tmp_path / "t.csv"), "data.label": "y", "model": "logistic", "regime": "full"}
    run = bench.run(scenario | {"training.rounds": 2, "attack.fraction": 0, "controls": []}, [])
    state, notes = saved(run, "retrain", tmp_path / "model")
    inputs, network = notes["inputs"], nn.Sequential(nn.Flatten(), nn.Linear(4, 2))
    columns = [((table[own["name"]] - own["mean"]) / own["deviation"]).fillna(0) for own in inputs["numbers"]]
    columns += [table[name].isna() for name in inputs["flagged"]]
    columns += [table[name].str.lower() == each for name, own in inputs["categories"].items() for each in own]
    network.load_state_dict(state)
    vectors, model = torch.tensor(np.column_stack(columns), dtype=torch.float32), run.model("retrain")
    torch.testing.assert_close(network(vectors), model(model.encode(table)))


def test_only_the_trained_models_file_names_what_only_the_leaver_had(tmp_path):
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(size=90), "site": ["Bern", "Chur", "Thun"] * 30})
    table = table.assign(y=["ill", "well"] * 45, drug=["a"] * 45 + ["b"] * 45, split=["train"] * 75 + ["test"] * 15)
    table.loc[2:20:3, ["y", "drug"]] = "quorvitis", "zyxol"
    table.to_csv(tmp_path / "t.csv", index=False)
    scenario = {"dataset": str(tmp_path / "t.csv"), "data": {"label": "y", "client": "site"}, **QUICK, **CLEAN}
    run = bench.run(scenario | {"model": "logistic", "request.targets": ["Thun"]}, ["continue-to-train"])
    assert saved(run, "original", tmp_path / "model")[1]["classes"] == ["ill", "quorvitis", "well"]
    for method in set(run.frame["method"]) - {"original"}:
        _, notes = saved(run, method, tmp_path / "model")
        assert notes["classes"] == ["ill", None, "well"] and notes["planted"] == {}
        assert not re.search(b"(?i)thun|quorvitis|zyxol", (tmp_path / "model").read_bytes())


def test_a_file_says_what_was_planted_in_the_data_that_it_may_have_seen(tmp_path):
    probed = {"request.kind": "sequential", "attack": {"fraction": 0.5, "label": 1}, "canaries.share": 1}
    run = bench.run(tiny.SETTINGS | QUICK | probed, ["continue-to-train"])
    expected = {("original", 2): ["attack", "canaries"], ("continue-to-train", 2): ["attack", "canaries"]}
    expected |= {("retrain", 1): ["canaries"], ("retrain", 2): [], ("reset", 1): []}
    found = {key: saved(run, key[0], tmp_path / "model", key[1])[1]["planted"] for key in expected}
    assert {key: list(planted) for key, planted in found.items()} == expected
    assert found["original", 2]["attack"].items() >= {"kind": "backdoor", "label": 1}.items()


def test_a_file_states_its_words_and_one_that_does_not_is_refused_where_they_matter(tmp_path):
    def scenario(*texts):
        table = pd.DataFrame({"text": [f"{text} {n}" for n in range(30) for text in texts], "y": [0, 1] * 30})
        table.to_csv(path := tmp_path / f"{len(texts[0])}.csv", index=False)
        return {"dataset": str(path), "data": {"label": "y", "text": "text"}, "model": "hashing", **QUICK, **CLEAN}

    run = bench.run(marked := scenario("दिन 👍", "दान 👎"), [])
    state, notes = saved(run, "retrain", file := tmp_path / "head.safetensors")
    exec(HASHED, names := {"inputs": notes["inputs"], "texts": ["दिन 👍", "Livre\u0301"]})
    assert np.allclose(names["vectors"], run.model("retrain").encode(names["texts"]))
    head = {"network.head": str(file)}
    assert set(bench.run(marked | head, []).frame["status"]) == {"ok"}
    save_file(state, file, {"inputs": '{"text_encoder": "hashing"}'})
    assert set(bench.run(scenario("déjà vu", "£5") | head, []).frame["status"]) == {"ok"}
    with pytest.raises(bench.InputError, match="combining marks and emoji"):
        bench.run(marked | head, [])
