"""Our default variants against numbers from their authors' code or a third party's. Each file says what was run."""

from unittest.mock import patch

import pytest
import torch

from bench.api.model import MeteredModel
from tests.methods import authors
from tests.methods.authors import assert_agrees, runs, trained


@pytest.fixture(autouse=True)
def stored_plugins():
    with authors.registered():
        yield


def drawing(weights):
    return patch.object(MeteredModel, "random_weights", return_value=weights)


@runs("puf")
def test_puf(run):
    """The whole update, against the authors: the negated round and recovery, of which ours has a fixed length."""
    assert_agrees("puf", run)


@runs("shrink-perturb")
def test_shrink_perturb(run):
    """The whole update, against the authors. Their training is central, which a round of one full-batch step equals."""
    experiment = trained(run)
    fresh = torch.empty_like(experiment.world.model.initial)
    tensors = experiment.world.model.network.tensors(fresh).values()
    numbers = authors.vector(authors.stored("input")["mlp"][::-1]).split([tensor.numel() for tensor in tensors])
    for tensor, part in zip(tensors, numbers, strict=True):
        tensor.copy_(part.view(tensor.shape))
    with drawing(fresh):
        assert_agrees("shrink-perturb", run, experiment)


@runs("not")
def test_not(run):
    """The whole update, against a third party: the negation and recovery."""
    assert_agrees("not", run)


@runs("mode")
def test_mode(run):
    """The whole update, against a third party. Their second model starts at a fresh draw, and was given w₀."""
    assert_agrees("mode", run)


@runs("fedau")
def test_fedau(run):
    """The whole update, against a third party that also fits the head afterwards. Both sides get the same draws.

    Their random labels may be the true ones. Ours are always wrong, as the authors' are.
    """
    experiment = trained(run)
    fresh = experiment.world.model.initial.clone()
    fresh[-4:] = 0  # the head's bias
    with drawing(fresh), patch("bench.methods.fedau.flipped", lambda _, data: data.relabel((data.labels + 1) % 4)):
        assert_agrees("fedau", run, experiment)
