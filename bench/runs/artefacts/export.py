"""A method's weights as an ordinary nn.Module, from images in [0, 1] or from vectors to logits."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.func import jvp

from bench.runs.artefacts.adapters import as_peft
from bench.runs.artefacts.world import World
from bench.tasks.data.images import Preprocessing
from bench.tasks.data.vectors import Vectoriser
from bench.tasks.models.ensemble import log_mean_probabilities
from bench.tasks.models.modules import aliases, call, copied, run
from bench.tasks.models.state import ModelState


class Classifier(nn.Module):
    """Normalises as the scenario did, and divides the outputs by the regime's temperature."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, mean: Tensor, std: Tensor, temperature: float) -> None:
        super().__init__()
        self.network, self.temperature = network, temperature
        self.register_buffer("mean", mean.view(-1, 1, 1))
        self.register_buffer("std", std.view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return run(self.network, (images - self.mean) / self.std) / self.temperature


class VectorClassifier(nn.Module):
    """Reads the vectors that `encode` makes of a DataFrame or of a list of texts."""

    def __init__(self, network: nn.Module, front: Vectoriser, temperature: float) -> None:
        super().__init__()
        self.network, self.temperature, self._front = network, temperature, front

    def encode(self, sources: Any) -> Tensor:
        like = next(self.parameters())
        return torch.from_numpy(self._front.vectors(sources, like.new_empty(0, device="cpu").numpy().dtype)).to(like)

    def forward(self, vectors: Tensor) -> Tensor:
        return run(self.network, vectors) / self.temperature


class Tangent(nn.Module):
    """f(x; anchor) + J(x; anchor)·offsets. The anchor is frozen, and the offsets can be trained."""

    def __init__(self, anchor: nn.Module, offsets: dict[str, Tensor]) -> None:
        super().__init__()
        self.anchor, self.names = anchor.requires_grad_(False), list(offsets)
        self.offsets = nn.ParameterList(tensor.contiguous().clone() for tensor in offsets.values())

    def forward(self, inputs: Tensor) -> Tensor:
        point = {name: self.anchor.get_parameter(name) for name in self.names}
        offsets = dict(zip(self.names, self.offsets, strict=True))
        tied = aliases(self.anchor)
        value, change = jvp(lambda weights: call(self.anchor, weights, tied, inputs), (point,), (offsets,))[:2]
        return value + change


class Together(nn.Module):
    """An ensemble. Its logits are the logarithms of its members' mean probabilities."""

    def __init__(self, members: list[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        if isinstance(members[0], VectorClassifier):
            self.encode = members[0].encode

    def forward(self, inputs: Tensor) -> Tensor:
        return log_mean_probabilities(member(inputs) for member in self.members)


def as_network(world: World, weights: Tensor, buffers: Tensor | None = None) -> nn.Module:
    """A copy of the scenario's whole network, frozen layers included, with these weights and statistics."""
    inputs, trained = world.inputs, world.model.network
    network: nn.Module = copied(inputs.backbone.module).requires_grad_(True)
    if inputs.standardiser:
        # The head was trained on standardised features, so the standardising is folded into it.
        (centre, scale), (weight, bias) = inputs.standardiser, trained.tensors(weights).values()
        head = network.get_submodule(inputs.backbone.head_name)
        head.load_state_dict({"weight": weight / scale, "bias": bias - weight @ centre / scale})
    else:
        network.load_state_dict({**trained.tensors(weights), **trained.statistics(buffers)}, strict=False)
    return network


def as_module(world: World, state: ModelState) -> nn.Module:
    if world.secrets:
        return as_peft(world, state.weights)
    if len(state.members) > 1:
        return Together([as_module(world, member) for member in state.members]).eval()
    model, inputs, weights = world.model.at(state), world.inputs, state.weights
    if model.anchor is None or inputs.standardiser:
        network = as_network(world, weights, state.buffers)
    else:
        network = Tangent(as_network(world, model.anchor), model.network.tensors(weights - model.anchor))
    preprocessing = inputs.backbone.preprocessing
    if not isinstance(preprocessing, Preprocessing):
        return VectorClassifier(network, preprocessing, model.temperature).eval()
    mean, std = (torch.tensor(values).to(weights) for values in (preprocessing.mean, preprocessing.std))
    return Classifier(network, mean, std, model.temperature).eval()
