"""One thread's rounds on the recipe of FedOSD's code, beside the matrix-product rate. It needs Fashion-MNIST."""

from functools import partial

import torch
from torch import nn

from bench import register_model
from bench.core.workspace import Workspace
from bench.plugins.loading import load_plugins
from bench.runs.artefacts.world import World, build_world
from bench.spec.scenario import parse_scenario
from bench.tasks.products import product
from benchmarks.rounds import harness_rounds, median_seconds

RECIPE = {
    "dataset": "fashion-mnist",
    "model": "wide-mlp",
    "regime": "full",
    "clients": 10,
    "data": {"public": 0, "validation": 0},
    "training": {"local_epochs": 1, "batch_size": 200, "lr": 0.05, "lr_decay": 0.999, "server_momentum": 0},
}


@register_model("wide-mlp")
def wide_mlp(shape: tuple[int, ...], classes: int) -> nn.Module:
    """Two hidden layers of 400 units."""
    hidden = [nn.Linear(784, 400), nn.ReLU(), nn.Linear(400, 400), nn.ReLU()]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(400, classes))


def wide_world() -> World:
    load_plugins()
    return build_world(parse_scenario(RECIPE), Workspace())


def main() -> None:
    torch.set_num_threads(1)
    world, square = wide_world(), torch.randn(2048, 2048)
    products = {"torch's product": partial(torch.mm, square, square), "oneDNN's": partial(product, square, square)}
    seconds = median_seconds({"round": partial(harness_rounds(world), 1), **products})
    rate = sum(map(len, world.layout.clients.values())) * world.model.flops.gradient / seconds["round"]
    print(f"{seconds['round']:.2f} s a round, which is {rate / 1e9:.0f} GFLOP/s")
    for name in products:
        print(f"{rate * seconds[name] / (2 * 2048**3):.0%} of the rate of {name}")


if __name__ == "__main__":
    main()
