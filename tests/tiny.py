"""Shortcuts to a tiny scenario."""

from pathlib import Path

from bench.config import parse_scenario
from bench.engine.experiment import Experiment
from bench.engine.world import build_world
from bench.plugins.loading import load_plugins, read_plugins
from bench.plugins.registry import configure
from bench.workspace import Workspace

PLUGIN = Path(__file__).with_name("tiny_plugin.py")
load_plugins(read_plugins([PLUGIN]))

SETTINGS = {
    "dataset": "tiny",
    "model": "tiny-mlp",
    "clients": 3,
    "attack.size": 2,
    "pretraining.epochs": 0,
    "training.rounds": 8,
    "training.local_steps": 2,
    "training.batch_size": 16,
}


def scenario(changes=None):
    return parse_scenario(SETTINGS | (changes or {}))


def experiment(changes=None, fast=True):
    workspace = Workspace()
    return Experiment(build_world(scenario(changes), workspace, fast), workspace.cache)


def unlearn(experiment, name, **params):
    """The outcome of the first request, which must have gone well."""
    outcome = experiment.unlearn(configure(name, experiment.scenario, params))[0]
    assert outcome.status == "ok", outcome.message
    return outcome
