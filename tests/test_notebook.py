import pytest
import torch

import bench
from bench.evaluation.scores import Holdout, outputs_of
from tests import tiny


@pytest.mark.parametrize("regime", ["linearized", "probe", "full", "ntk"])
def test_an_exported_model_gives_the_logits_that_were_measured(regime):
    run = bench.run(tiny.SETTINGS | {"regime": regime}, ["sata"])
    world, model = run._world, run.model("sata")
    images = torch.from_numpy(world.inputs.corpus.test.sources[:, None]) / 255
    measured = outputs_of(world, run._outcomes["sata", 1].result, Holdout(world, "test").clean)
    torch.testing.assert_close(model(images), measured.float() / world.model._temperature, atol=1e-4, rtol=1e-4)
    accuracy = (model(images).argmax(1).numpy() == world.inputs.corpus.test.labels).mean()
    assert accuracy == run.frame.set_index("method").loc["sata", "test_acc"]
    model(images).sum().backward()
    assert any(parameter.grad is not None and parameter.grad.any() for parameter in model.parameters())


def test_asking_for_a_model_that_does_not_exist():
    run = bench.run(tiny.SETTINGS, ["exact-newton"])
    with pytest.raises(bench.InputError, match="unsupported"):
        run.model("exact-newton")
    with pytest.raises(bench.InputError, match="was not run"):
        run.model("sata")
