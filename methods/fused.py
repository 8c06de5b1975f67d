"""FUSED, unlearning by adapters (Zhong et al., CVPR 2025), as the authors' code has it.

The model is frozen, and the retained clients train adapters, each of which adds a product of two thin matrices to a
layer. Parameters: `rounds`, `lr` (0.005), `momentum` (0.9), `decay` (0.0005), `rank` (16), `dropout` (0.1), `layers`
(`ends` or `last`).

`ends` adapts the first and the last layer, and `last` adapts the last four. A forgotten class is trained with wrong
labels. The result has the adapters merged in, but whoever keeps them can take them out again, so nothing is erased.
This follows the authors' code. We recall that the paper chooses the layers by how far they move, and trains a sparse
addition, but could not confirm it. Ours: clients take the scenario's local steps.

It was compared with `19bf530` of Zhong-Zhengyi/FUSED-Code.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from bench import Method, Provenance, Range, Scenario, Unsupported, register

from ._budget import default_rounds, rounds_range
from ._labels import flipped

if TYPE_CHECKING:
    from torch import Tensor, nn

    from bench import Context, Differentiable

SCALE = 2  # LoRA's α over the rank, which are 32 and 16 in the authors' code
Probability = Annotated[float, Field(ge=0, lt=1)]


def adapt(module: Differentiable, layers: Sequence[str], adapters: Sequence[Tensor], dropout: float) -> Differentiable:
    """Freeze the module, and add SCALE·B·A·x to the output of each of `layers`. `adapters` is A, B, A, B and so on."""
    from torch import nn
    from torch.nn import functional

    def add(down: Tensor, up: Tensor, layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        thinned = functional.dropout(inputs[0], dropout, module.training)
        if isinstance(layer, nn.Conv2d):
            narrow = functional.conv2d(thinned, down, None, layer.stride, layer.padding, layer.dilation)
            return output + SCALE * functional.conv2d(narrow, up[:, :, None, None])
        return output + SCALE * functional.linear(functional.linear(thinned, down), up)

    for name, down, up in zip(layers, adapters[::2], adapters[1::2], strict=True):
        module.network.get_submodule(name).register_forward_hook(partial(add, down, up))
    return module.requires_grad_(False)


@register("fused")
class Fused(Method):
    """Freeze the model, and train low-rank adapters on a few layers with the retained clients."""

    regimes = ("full", "probe")
    secure_aggregation = True
    provenance = Provenance("Zhong et al., CVPR 2025", "code", "zhong2025fused")

    rounds: NonNegativeInt
    lr: PositiveFloat = 0.005
    momentum: Probability = 0.9
    decay: NonNegativeFloat = 0.0005
    rank: PositiveInt = 16
    dropout: Probability = 0.1
    layers: Literal["ends", "last"] = "ends"  # the authors' choices for LeNet and for ResNet-18

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        # An adapter costs several times as much as the head that it adapts.
        return {"rounds": default_rounds(scenario, 0.1 if scenario.regime == "probe" else 0.7)}

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        return {"lr": Range(1e-4, 0.3, log=True), "layers": ["ends", "last"], "rounds": rounds_range(scenario)}

    def parties(self, scenario: Scenario) -> tuple[str, ...]:
        return ("target", "retained") if scenario.request.kind == "class" else ("retained",)

    def unlearn(self, ctx: Context) -> Tensor:
        import torch

        weights, layers = ctx.weights.clone(), self.adapted_layers(ctx)
        matrices = [ctx.model.tensors(weights)[f"{name}.weight"] for name in layers]
        adapters = []
        for matrix in matrices:
            bound = matrix[0].numel() ** -0.5  # as a new layer of torch's is drawn
            down = matrix.new_tensor(ctx.rng.uniform(-bound, bound, (self.rank, *matrix.shape[1:])))
            adapters += [down, matrix.new_zeros(len(matrix), self.rank)]

        def train(batches: Iterator[tuple[Tensor, Tensor]], *sent: Tensor) -> list[Tensor]:
            own = [tensor.requires_grad_() for tensor in sent[: len(adapters)]]
            module = adapt(ctx.model.module(ctx.weights), layers, own, self.dropout).train()
            sgd = torch.optim.SGD(own, self.lr, self.momentum, weight_decay=self.decay)
            for inputs, labels in batches:
                sgd.zero_grad()
                module.loss(inputs, labels).backward()
                sgd.step()
            return [tensor.detach() for tensor in own]

        session = ctx.session(rejoin=partial(flipped, ctx) if ctx.scenario.request.kind == "class" else None)
        informed: set[int] = set()
        for _, clients in session.rounds(self.rounds):
            frozen = [] if informed.issuperset(client.id for client in clients) else [ctx.weights]  # sent only once
            informed.update(client.id for client in clients)
            replies = session.ask(clients, train, *adapters, *frozen)
            adapters = [ctx.mean(versions, clients) for versions in zip(*replies, strict=True)]
        for matrix, down, up in zip(matrices, adapters[::2], adapters[1::2], strict=True):
            matrix += SCALE * torch.tensordot(up, down, dims=1)
        return weights

    def adapted_layers(self, ctx: Context) -> list[str]:
        from torch import nn

        def fits(layer: nn.Module) -> bool:
            if type(layer) is nn.Conv2d:
                return layer.groups == 1 and layer.padding_mode == "zeros" and layer.kernel_size != (1, 1)
            return type(layer) is nn.Linear

        modules = dict(ctx.model.module(ctx.weights).network.named_modules())
        names = [name.removesuffix(".weight") for name in ctx.model.tensors(ctx.weights) if name.endswith(".weight")]
        if not (names := [name for name in names if fits(modules[name])]):
            raise Unsupported("it adapts plain linear layers and convolutions, and this model trains none")
        return names[-4:] if self.layers == "last" else list(dict.fromkeys([names[0], names[-1]]))
