"""Turns the FLOPs of a long sweep's training into hours, for settings that nobody has timed."""

from collections.abc import Sequence

import numpy as np

from bench.api.method import Method, Recorder, overrides, parties_of, recorders_of
from bench.core.workspace import Workspace
from bench.federation.recipe import schedule
from bench.runs.artefacts.world import checked_layout
from bench.runs.planning.jobs import Job
from bench.spec.scenario import LANGUAGE_TASK, Scenario, regime_of
from bench.tasks.data.catalog import load_corpus
from bench.tasks.models.backbones import build_backbone
from bench.tasks.models.flops import count_sample
from bench.tasks.models.network import Network

GPU_RATE, CORE_RATE = 5e12, 5e10  # FLOP/s, assumed


def hours_left(jobs: Sequence[Job], workspace: Workspace) -> str | None:
    """None for less than a core-hour, whose time goes elsewhere, and where some FLOPs cannot be told beforehand."""
    settings = {job.scenario.setting_id: job.scenario for job in jobs}
    if any(scenario.task == LANGUAGE_TASK or scenario.network.trained != "all" for scenario in settings.values()):
        return None
    each = {setting: _training_flops(scenario, workspace) for setting, scenario in settings.items()}
    flops = sum(each[job.scenario.setting_id] * _trainings(job) for job in jobs)
    if flops < 3600 * CORE_RATE:
        return None
    return (
        f"Time: about {_rounded(flops / GPU_RATE / 3600)} hours on a GPU that sustains {GPU_RATE / 1e12:g} TFLOP/s, or "
        f"{_rounded(flops / CORE_RATE / 3600)} core-hours at {CORE_RATE / 1e9:g} GFLOP/s. These rates are assumed, not "
        f"measured. That counts {_rounded(flops / 1e15)} PFLOP of training, if each method spends its whole budget "
        "and the cache is empty. It leaves out measuring."
    )


def _training_flops(scenario: Scenario, workspace: Workspace) -> float:
    regime, training = regime_of(scenario), scenario.training
    if regime.on_features:  # a linear head's are too few to matter
        return 0
    layout = checked_layout(scenario, corpus := load_corpus(scenario, workspace))
    backbone = build_backbone(scenario, corpus, layout, workspace)
    network = Network(backbone.module, backbone.trained_names(scenario), head=backbone.head_name)
    blank = backbone.head.weight.new_zeros(1, *backbone.preprocessing.shape)
    gradient = count_sample(network, blank, tangent=regime.anchor is not None, linear=False).gradient
    sizes, rng = [len(rows) for rows in layout.clients.values()], np.random.default_rng(0)
    samples = sum(len(step) for size in sizes for step in schedule(size, training, rng))
    drawn = training.clients_per_round / len(sizes) if training.clients_per_round else training.participation
    return training.rounds * min(1, drawn) * samples * gradient


def _trainings(job: Job) -> float:
    """The job's work in trainings: the first, the retraining, each recorder that may train, and the other calls."""
    scenario = job.scenario
    methods = [call.method(scenario) for call in job.calls if call.name != "retrain"]
    recorders = {recorder for method in methods for recorder in recorders_of(method, scenario)}
    afterwards = sum(not overrides(recorder, Recorder, "on_round") for recorder in recorders)
    in_a_request = 1 + sum(_share(method, scenario) for method in methods)
    return (1 + afterwards + scenario.request.steps * in_a_request) * (1 + scenario.audit.shadows)


def _share(method: Method, scenario: Scenario) -> float:
    if not parties_of(method, scenario):
        return 0
    if method.reference and not method.rival:
        return getattr(method, "rounds", scenario.training.rounds) / scenario.training.rounds
    return scenario.budget.flops


def _rounded(number: float) -> str:
    return f"{float(f'{number:.2g}'):,.10g}"
