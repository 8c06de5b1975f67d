"""Samples per second in federated rounds, beside plain PyTorch and the machine's matrix-product rate."""

import statistics
import timeit
from collections.abc import Callable
from functools import partial

import torch

from bench.core.workspace import Workspace
from bench.plugins.loading import load_plugins
from bench.render.terminal import print_rows
from bench.runs.artefacts.world import World, build_world
from bench.spec.scenario import parse_scenario
from benchmarks.plain import plain_rounds, vmapped_rounds

REPEATS = 7
RECIPE = {"clients": 5, "pretraining.epochs": 1, "training": {"local_steps": 5, "lr": 0.02, "server_momentum": 0.9}}
CASES = [("mlp", "linearized", 20), ("mlp", "full", 20), ("cnn", "full", 3), ("cnn", "linearized", 1)]


def harness_rounds(world: World) -> Callable[[int], object]:
    return partial(world.rounds(world.layout.clients).run, world.model.initial)


def median_seconds(runs: dict[str, Callable[[], object]], repeats: int = REPEATS) -> dict[str, float]:
    """The contenders take turns, so that a slow spell of the machine hits them all. The first turn warms up."""
    turns = [{name: timeit.timeit(run, number=1) for name, run in runs.items()} for _ in range(repeats + 1)]
    return {name: statistics.median(turn[name] for turn in turns[1:]) for name in runs}


def main() -> None:
    load_plugins()
    square = torch.randn(2048, 2048)
    peak = 2 * 2048**3 / median_seconds({"product": lambda: square @ square})["product"]
    rows = [["Model", "Regime", "Path", "Samples/s", "Against plain", "Of the product rate"]]
    for model, regime, count in CASES:
        scenario = parse_scenario(RECIPE | {"model": model, "regime": regime})
        world = build_world(scenario, Workspace())
        paths = {"plain": plain_rounds(world), "harness": harness_rounds(world)}
        if model == "mlp":
            paths["reference"] = harness_rounds(build_world(scenario, Workspace(), fast=False))
        if regime == "full":
            paths["vmap"] = vmapped_rounds(world)
        seconds = median_seconds({name: partial(run, count) for name, run in paths.items()})
        samples = count * scenario.clients * scenario.training.local_steps * scenario.training.batch_size
        for name, own in seconds.items():
            share = samples / own * world.model.flops.gradient / peak
            rows.append(
                [model, regime, name, f"{samples / own:,.0f}", f"{seconds['plain'] / own:.1f}×", f"{share:.0%}"]
            )
    print_rows(f"{torch.get_num_threads()} threads; matrix products run at {peak / 1e9:.0f} GFLOP/s", rows)


if __name__ == "__main__":
    main()
