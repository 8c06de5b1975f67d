"""Finds bad input, and work that cannot fit in memory or on disk, before anything is trained."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch
from rich.filesize import decimal

from bench.api.attack import attack_of
from bench.api.method import recorders_of
from bench.core.errors import InputError
from bench.core.hashing import digest
from bench.core.workspace import Workspace
from bench.runs.artefacts.imported import read_imported
from bench.runs.artefacts.inputs import stamped_blank
from bench.runs.artefacts.world import checked_layout
from bench.runs.planning.fit import refuse_misfit
from bench.runs.planning.jobs import Job
from bench.spec.scenario import Scenario, regime_of
from bench.tasks.data.catalog import by_owner, inventory, load_corpus
from bench.tasks.data.layout import Layout
from bench.tasks.models.backbones import build_backbone
from bench.tasks.models.devices import open_device

RECORD_BYTES, CURVE_POINT_BYTES, SAMPLE_BYTES = 4096, 400, 21
_SHAPES_THE_MODEL = {"dataset", "model", "regime", "data", "network", "precision", "pretraining", "audit", "canaries"}
_SHAPES_THE_MODEL |= {"imported", "task"}


@dataclass(frozen=True)
class Needs:
    """Estimates, in bytes, that take no credit for what the cache holds already."""

    cache: int
    largest_scenario: int
    records: int
    memory: int


def estimate(jobs: Sequence[Job], workspace: Workspace) -> Needs:
    open_device(workspace.device)
    sizes: dict[str, tuple[int, int, int, tuple[int, ...]]] = {}
    features: dict[str, int] = {}
    scenarios, memory, records, outcomes = [], 0, 0, 0
    last_data = None
    for job in jobs:
        scenario = job.scenario
        if (data := (scenario.dataset, scenario.data, by_owner(scenario))) != last_data:
            inventory(scenario, workspace)
            corpus, last_data = load_corpus(scenario, workspace), data
        refuse_misfit(job, workspace)
        clients = len((layout := checked_layout(scenario, corpus)).clients)
        key = digest(scenario.model_dump(mode="json", include=_SHAPES_THE_MODEL))
        if key not in sizes:
            sizes[key] = _model_sizes(scenario, layout, workspace)
        parameters, whole, width, shape = sizes[key]
        if scenario.attack.fraction:
            stamped_blank(attack_of(scenario, corpus.classes), corpus, shape)
        number, steps = 8 if scenario.precision == 64 else 4, scenario.request.steps
        features[key] = 2 * (len(corpus.train) + len(corpus.test)) * width * number
        actual = scenario.model_copy(update={"clients": clients})
        recorders = {recorder for call in job.calls for recorder in recorders_of(call.method(scenario), scenario)}
        floats = sum(recorder.expected_floats(actual, parameters) for recorder in recorders)
        scenarios.append((floats + 2 * (2 + steps) * parameters) * number * (1 + scenario.audit.shadows))
        training_at_once = scenario.training.clients_per_round or clients * scenario.training.participation
        memory = max(memory, round((clients + 2 * training_at_once) * parameters * number))
        records += len(job.calls) * steps * (RECORD_BYTES + CURVE_POINT_BYTES * scenario.after.rounds)
        samples = len(corpus.test) * (1 + bool(scenario.attack.fraction)) + len(layout.forgotten(steps))
        records += len(job.calls) * steps * samples * SAMPLE_BYTES
        outcomes += len(job.calls) * steps * 2 * parameters * number  # they may be evicted while their scenario runs
        if job.saves_models:
            tangent = regime_of(scenario).anchor is not None and not regime_of(scenario).on_features
            records += len(job.calls) * steps * whole * number * (1 + tangent)
    largest = max(scenarios) + max(features.values(), default=0)
    return Needs(sum(scenarios) + sum(features.values()) + outcomes, largest, records, memory)


def workers_that_fit(needs: Needs) -> int:
    """One for each of torch's threads, as memory allows. This process holds the data by now, as each worker will."""
    each = 2 * psutil.Process().memory_info().rss + needs.memory
    return max(1, min(torch.get_num_threads(), psutil.virtual_memory().total // each - 1))


def refuse_if_too_large(needs: Needs, out: Path, workspace: Workspace, workers: int) -> None:
    cache = workspace.cache
    if needs.largest_scenario > cache.limit_bytes:
        raise InputError(
            f"One scenario needs about {decimal(needs.largest_scenario)} of cache, and the limit is "
            f"{decimal(cache.limit_bytes)}. Raise --cache-limit, or leave out methods that store history."
        )
    if needs.memory * workers > (installed := psutil.virtual_memory().total):
        raise InputError(
            f"The clients' models need about {decimal(needs.memory * workers)} of memory, and this machine has "
            f"{decimal(installed)}. Use fewer clients, fewer workers or fewer trained layers."
        )
    peak = min(needs.cache, max(cache.limit_bytes, needs.largest_scenario * workers))
    wanted: Counter[int] = Counter()
    for folder, size in ((cache.folder, max(0, peak - cache.used_bytes())), (out, needs.records)):
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        wanted[disk := existing.stat().st_dev] += size
        if wanted[disk] > (free := shutil.disk_usage(existing).free):
            raise InputError(
                f"The sweep needs about {decimal(wanted[disk])} on the disk of {folder}, which has {decimal(free)} "
                "free. Free some space, lower --cache-limit, or move --cache-dir or --out."
            )


def _model_sizes(scenario: Scenario, layout: Layout, workspace: Workspace) -> tuple[int, int, int, tuple[int, ...]]:
    """The trained numbers, all the numbers of the network, those cached for each input, and the input's shape."""
    backbone = build_backbone(scenario, load_corpus(scenario, workspace), layout, workspace)
    read_imported(scenario, backbone, workspace)
    parameters = sum(backbone.module.get_parameter(name).numel() for name in backbone.trained_names(scenario))
    whole = sum(tensor.numel() for tensor in backbone.module.state_dict().values())
    shape, cached = backbone.preprocessing.shape, backbone.head.in_features if regime_of(scenario).on_features else 0
    if split := backbone.split(scenario):
        cached = split[0](backbone.head.weight.new_zeros(1, *shape)).numel()
    return parameters, whole, cached, shape
