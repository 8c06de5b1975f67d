"""Our methods against numbers that their authors' code gave. Each file of numbers says what was run, and how."""

from unittest.mock import patch

import pytest
import torch

from bench.api.method import configure
from bench.api.model import MeteredModel
from bench.methods.fedosd import decayed
from bench.methods.pruning import Pruning
from tests.by_hand import assert_same
from tests.methods import authors
from tests.methods.authors import TOLERANCE, assert_agrees, runs, trained, vector


@pytest.fixture(autouse=True)
def stored_plugins():
    with authors.registered():
        yield


@runs("f2l2")
def test_f2l2(run):
    """The whole update. Our default solver, conjugate gradients, finds the limit of their Adam steps.

    Their solver starts at a fresh draw and ours at w₀, so theirs was given w₀. There is no ridge, as in their recipe:
    with one, ours adds it to the gradient and to the Hessian, and theirs to the Hessian alone, over the batch size.
    """
    experiment = trained(run)
    assert experiment.world.layout.public.tolist() == authors.stored("f2l2")["public"]
    assert_agrees("f2l2", run, experiment)


@runs("pga")
def test_pga(run):
    """The whole update: the reference, the radius, the ascent and recovery. Both sides get the same random models.

    Their clipping adds 10⁻⁶ to the norm.
    """
    experiment = trained(run)
    draws = [scale * experiment.world.model.initial for scale in authors.stored("pga")["random_scales"]]
    with patch.object(MeteredModel, "random_weights", side_effect=draws):
        assert_agrees("pga", run, experiment)


@runs("fedosd")
def test_fedosd(run):
    """The whole update, in both phases.

    By a slip, their first recovery round still has the unlearning step size. Here ours is given it too.
    """

    def as_theirs(lr, scenario, index):
        first = scenario.training.rounds + run["params"]["unlearning_rounds"]
        return decayed(run["params"]["unlearning_lr"] if index == first else lr, scenario, index)

    with patch("bench.methods.fedosd.decayed", as_theirs):
        assert_agrees("fedosd", run)


@runs("fedquit")
def test_fedquit(run):
    """The whole update: distillation and recovery.

    Our `l2` covers every tensor, where their ResNet's covers the kernels and the head.
    They also keep the target's batches in order, clip
    probabilities at 10⁻⁷, and may stop either phase early. None of these three comes into play on this input.
    """
    assert_agrees("fedquit", run)


@runs("federaser")
def test_federaser(run):
    """With `variant=code`, the whole update. The default is their training, calibration and mean in the paper's loop.

    The default gives each client's update the length of its stored one. The code gives the mean update the distance
    from the retained clients' stored mean to the global model after that round, and keeps each interval's last round.
    """
    assert_agrees("federaser", run)


@runs("sifu")
def test_sifu(run):
    """The whole update, after the last request: Ψ, the rollback, the noise and the rounds. Theirs was given our noise.

    Ours runs a fixed number of rounds and does not clip gradients. Two more departures have no effect on this input.
    Ours weighs a client within its round, and theirs among all clients, drawn or not. Of several targets ours takes
    the earliest checkpoint, and theirs that of the highest Ψ just before any passes the threshold.
    """
    assert_agrees("sifu", run)


@runs("fused")
def test_fused(run):
    """The whole update, with the adapters merged. Theirs was given our first adapters and our wrong labels.

    Both sides drop the same inputs. Ours averages as the scenario does, and theirs always without weights.
    """

    def dropout(inputs, share, training):
        kept = torch.arange(inputs[0].numel()).view_as(inputs[0]) % 10 > 0
        return inputs * kept / (1 - share) if training else inputs

    with patch("torch.nn.functional.dropout", dropout):
        assert_agrees("fused", run)


@runs("pruning")
def test_pruning(run):
    """The scores, but not the fine-tuning: theirs is central, and ours is federated rounds.

    Ours prunes the highest scores, and exactly its share of the channels. Theirs prunes the lowest, down from a
    threshold that takes one more, and spares narrow layers. So ours is given the channels that theirs chose.
    """
    experiment = trained(run)
    first, second = vector(run["unlearned"]).split([15, 65, 84])[:2]
    pruned = torch.cat([first[-3:], second[-5:]]) == 0
    with patch.object(Pruning, "choose", autospec=True, return_value=pruned) as choose:
        assert_agrees("pruning", run, experiment)
    assert vector(run["scores"]).std() > 1000 * TOLERANCE
    assert_same(torch.cat(choose.call_args.args[1]), vector(run["scores"]), TOLERANCE)


@runs("crab")
def test_crab(run):
    """Only what is stored: the rounds of each window, their divergences and their clients.

    Their loop leaves out a window's first model, so it credits each divergence to the round before. Ours does not, so
    their selection was given that model too. The update cannot be compared: their code has no rollback, and restarts
    every round from a stored model, so that its result depends on the last stored round alone.
    """
    experiment = trained(run)
    [recorder] = configure("crab", experiment.scenario, run["params"]).recorders(experiment.scenario)
    stored = experiment.training.recordings([recorder])[recorder]
    kept = [index for index in range(experiment.scenario.training.rounds) if f"weights/{index}" in stored]
    assert kept == list(map(int, run["kept"]))
    for index, theirs in run["kept"].items():
        assert sorted(stored[f"clients/{index}"][:, 0].tolist()) == theirs["clients"]
        assert stored[f"divergence/{index}"].item() == pytest.approx(theirs["divergence"], rel=TOLERANCE)


@runs("conda")
def test_conda(run):
    """The whole update. With several targets their code counts all but the first as retained too, and ours does not."""
    assert_agrees("conda", run)


@runs("fast-fedul")
def test_fast_fedul(run):
    """The whole update. Ours keeps a share of each round's updates where they keep a number.

    Two departures have no effect on this input. Ours weighs a client within its round, and theirs among all clients.
    Ours also fades the sum in the rounds after the target's last.
    """
    assert_agrees("fast-fedul", run)
