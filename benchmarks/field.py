"""One thread's rounds of a CNN and of a language model, beside plain loops. It needs CIFAR-10 and TOFU."""

import copy
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, TensorDataset

from bench.core.workspace import Workspace
from bench.plugins.loading import load_plugins
from bench.render.terminal import print_rows
from bench.runs.artefacts.world import World, build_world
from bench.runs.planning.plan import plan
from bench.tasks.data.tokens import LEARNED, PADDING
from benchmarks.rounds import harness_rounds, median_seconds

CNN = {
    "dataset": "cifar10",
    "model": "cnn-bn",
    "beta": 0.5,
    "network.norm": "batch",
    "data.train_limit": 20000,
    "training": {"batch_size": 32, "lr": 0.03, "l2": 0.0005, "augment": "flip", "server_momentum": 0.6},
}
Step = Callable[[nn.Module, Any], Tensor]


def plain_round(
    model: nn.Module, loaders: Sequence[DataLoader], loss: Step, optimizer: Callable[..., torch.optim.Optimizer]
) -> None:
    """One model, into which each client loads the server's state. A frozen parameter is not copied."""
    frozen = {name for name, parameter in model.named_parameters() if not parameter.requires_grad}
    live = {name: tensor for name, tensor in model.state_dict().items() if name not in frozen}
    server, replies = copy.deepcopy(live), []
    for loader in loaders:
        model.load_state_dict(server, strict=False)
        steps = optimizer([parameter for parameter in model.parameters() if parameter.requires_grad])
        for batch in loader:
            steps.zero_grad()
            loss(model, batch).backward()
            steps.step()
        replies.append(copy.deepcopy(live))
    model.load_state_dict({name: sum(reply[name] for reply in replies) / len(replies) for name in live}, strict=False)


def plain_cnn(world: World) -> Callable[[], None]:
    training = world.scenario.training
    model = nn.Sequential(*copy.deepcopy(world.inputs.backbone.module).children()).requires_grad_(True).train()
    data = [TensorDataset(held.inputs(), held.labels) for held in world.clients(world.layout.clients).values()]

    def loss(model: nn.Module, batch: Sequence[Tensor]) -> Tensor:
        images, labels = batch
        flipped = images.flip(3).where(torch.rand(len(images), 1, 1, 1) < 0.5, images)
        return functional.cross_entropy(model(flipped), labels)

    loaders = [DataLoader(held, training.batch_size, shuffle=True) for held in data]
    sgd = partial(torch.optim.SGD, lr=world.recipe.lr, weight_decay=training.l2)
    return partial(plain_round, model, loaders, loss, sgd)


def plain_language(world: World) -> Callable[[], None]:
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    scenario = world.scenario
    base = AutoModelForCausalLM.from_pretrained(scenario.model.removeprefix("hf:"), dtype=torch.float32)
    config = LoraConfig(r=scenario.network.lora, lora_alpha=64, target_modules="all-linear", task_type="CAUSAL_LM")

    def padded(rows: list[Tensor]) -> dict[str, Tensor]:
        tokens, roles = pad_sequence(rows, batch_first=True).unbind(2)
        return {"input_ids": tokens, "attention_mask": roles != PADDING, "labels": tokens.where(roles == LEARNED, -100)}

    clients = world.clients(world.layout.clients).values()
    data: list[Any] = [[row.T[row[1] != PADDING] for row in held.inputs().long()] for held in clients]
    loaders = [DataLoader(rows, scenario.training.batch_size, shuffle=True, collate_fn=padded) for rows in data]
    adam = partial(torch.optim.Adam, lr=world.recipe.lr)
    return partial(plain_round, get_peft_model(base, config), loaders, lambda model, batch: model(**batch).loss, adam)


CASES: dict[str, tuple[dict[str, Any], Callable[[World], Callable[[], None]]]] = {
    "cnn": (CNN, plain_cnn),
    "language": ({"dataset": "tofu"}, plain_language),
}


def world_of(keys: dict[str, Any]) -> World:
    load_plugins()
    return build_world(plan([keys])[0].scenario, Workspace())


def main(names: Sequence[str]) -> None:
    torch.set_num_threads(1)
    rows = [["Round", "Plain, seconds", "Harness, seconds", "Ratio"]]
    for name in names or CASES:
        keys, plain = CASES[name]
        world = world_of(keys)
        seconds = median_seconds({"plain": plain(world), "harness": partial(harness_rounds(world), 1)}, repeats=3)
        rows.append(
            [name, *(f"{each:.1f}" for each in seconds.values()), f"{seconds['plain'] / seconds['harness']:.2f}"]
        )
    print_rows("Alternating runs", rows)


if __name__ == "__main__":
    main(sys.argv[1:])
