import re

import numpy as np
import pytest
import torch

import bench
from bench.api.exam import Candidate
from tests import tiny
from tests.commands import ROOT


@pytest.mark.parametrize(
    "changes",
    [
        *({"regime": regime} for regime in ("linearized", "probe", "full", "ntk")),
        {"regime": "full", "model": "tiny-cnn", "network.norm": "batch"},
        {"pretraining": {"anchor_only": True}, "pretraining.epochs": 2},
    ],
)
def test_an_exported_model_gives_the_logits_that_were_measured(changes):
    run = bench.run(tiny.SETTINGS | changes, ["sata"])
    world, model = run._done["sata", 1].world, run.model("sata")
    images = torch.from_numpy(world.inputs.corpus.test.sources[:, None]) / 255
    measured = Candidate(world.model, run._done["sata", 1].outcome.state).logits(
        world.inputs.samples("test", np.arange(90))
    )
    torch.testing.assert_close(model(images), measured.float(), atol=1e-4, rtol=1e-4)
    accuracy = (model(images).argmax(1).numpy() == world.inputs.corpus.test.labels).mean()
    assert accuracy == run.frame.set_index("method").loc["sata", "test_acc"]
    model(images).sum().backward()
    assert any(parameter.grad is not None and parameter.grad.any() for parameter in model.parameters())


def test_the_manuals_recorder_runs_and_gets_a_score(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.S)
    (plugin := tmp_path / "take_out.py").write_text(next(block for block in blocks if "(Recorder)" in block))
    scenario = tiny.SETTINGS | {"regime": "full", "training.server_momentum": 0, "training.rounds": 20}
    scenario |= {"attack.size": 4, "controls": ["reset"]}
    run = bench.run(scenario, {name: {"rounds": 1} for name in ("take-out", "subtract")}, plugins=[plugin])
    frame, scores = run.frame.set_index("method"), run.scores.set_index("method")
    same = ["l2_to_retrain", "storage_bytes"]
    assert frame.loc["take-out", same].tolist() == pytest.approx(frame.loc["subtract", same].tolist(), rel=1e-4)
    assert scores.loc[["original", "retrain"], "score"].tolist() == [1, 0]
    assert scores.loc["reset", "damage"] == 1 > scores.loc["take-out", "score"]


def test_asking_for_a_model_that_does_not_exist():
    run = bench.run(tiny.SETTINGS, ["exact-newton"])
    with pytest.raises(bench.InputError, match="unsupported"):
        run.model("exact-newton")
    with pytest.raises(bench.InputError, match="was not run"):
        run.model("sata")
