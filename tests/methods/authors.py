"""The input that outside code was run on, as a scenario of the harness, and the numbers that it gave."""

import json
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch import nn

from bench import Dataset, Images
from bench.api.method import configure
from bench.core.workspace import Workspace
from bench.plugins.loading import load_plugins
from bench.runs.artefacts.experiment import Experiment
from bench.runs.artefacts.world import build_world
from bench.spec.scenario import parse_scenario
from bench.tasks.data.registries import DATASETS, DatasetPlugin
from bench.tasks.models.registry import MODELS, ModelPlugin
from tests.by_hand import assert_same

FOLDER = Path(__file__).parents[1] / "fixtures" / "authors"
TOLERANCE = 1e-5
load_plugins()

# Full batches, because no two programs shuffle alike. None of the authors has server momentum or our ridge.
SETTINGS = {
    "dataset": "stored",
    "model": "stored-mlp",
    "regime": "full",
    "precision": 64,
    "partition": "natural",
    "data.public": 0,
    "data.validation": 0,
    "attack.fraction": 0,
    "pretraining.epochs": 0,
    "canaries.share": 0,
    "audit.mark": 0,
    "training.batch_size": 1000,
    "training.server_momentum": 0,
    "training.mu": 0,
}


def stored(name):
    return json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8"))


def dataset(data_dir):
    given = stored("input")
    pixels = np.array([list(bytes.fromhex(image)) for image in given["images"]], np.uint8).reshape(-1, 4, 4)
    owners = list(map(str, given["clients"]))
    return Dataset(list("abcd"), Images(pixels, given["labels"], owners), Images(255 - pixels, given["labels"]))


def starting_at(weights, *layers):
    module = nn.Sequential(*layers).double()
    nn.utils.vector_to_parameters(torch.tensor(weights, dtype=torch.float64), module.parameters())
    return module


def mlp(shape, classes):
    layers = nn.Flatten(), nn.Linear(16, 5), nn.LeakyReLU(), nn.Linear(5, 4), nn.LeakyReLU(), nn.Linear(4, classes)
    return starting_at(stored("input")["mlp"], *layers)


def cnn(shape, classes):
    layers = nn.Conv2d(1, 3, 2), nn.ReLU(), nn.Conv2d(3, 5, 2), nn.ReLU(), nn.Flatten(), nn.Linear(20, classes)
    return starting_at(stored("input")["cnn"], *layers)


def registered():
    """For a while only, so that no other test finds them among the plugins."""
    stack = ExitStack()
    stack.enter_context(patch.dict(DATASETS.items, stored=DatasetPlugin(dataset, ())))
    models = {f"stored-{build.__name__}": ModelPlugin(build, False) for build in (mlp, cnn)}
    stack.enter_context(patch.dict(MODELS.items, models))
    return stack


def experiment(changes):
    return Experiment(build_world(parse_scenario(SETTINGS | changes), Workspace()))


def in_their_order(experiment, weights):
    """Our flat vector holds matrices transposed."""
    return torch.cat([tensor.flatten() for tensor in experiment.world.model.network.tensors(weights).values()])


def runs(name):
    own = stored(name)["runs"]
    return pytest.mark.parametrize("run", own.values(), ids=own)


def vector(numbers):
    return torch.tensor(numbers, dtype=torch.float64)


def trained(run):
    """The run's experiment, which must reach the weights that their unlearning began from."""
    own = experiment(run["scenario"])
    weights = in_their_order(own, own.training.trained().model.weights)
    assert_same(weights, vector(run["trained"]), TOLERANCE / 10)
    return own


def assert_agrees(name, run, experiment=None):
    experiment, expected = experiment or trained(run), vector(run["unlearned"])
    for start in (vector(run["trained"]), in_their_order(experiment, experiment.world.model.initial)):
        assert (expected - start).abs().max() > 1000 * TOLERANCE
    last = experiment.unlearn(configure(name, experiment.scenario, run["params"]))[-1]
    assert last.status == "ok", last.message
    assert_same(in_their_order(experiment, last.state.weights), expected, TOLERANCE)
