"""Class-discriminative pruning (Wang et al., WWW 2022).

The server zeroes the convolution channels that are most specific to the forgotten class, and the clients train on
without that class. Parameters: `share` (0.05), `prune` (`highest`), `images` (256), `rounds`.

Each client reports its channels' mean activations for each class. The server scores the channels by TF-IDF, which is
high for a channel that responds to this class and few others. The paper's abstract says that the highest scores are
pruned, but the authors' code prunes the lowest (`prune=lowest`). That code also takes one channel more than its share,
and spares layers whose share is less than one channel, which we do not. Their fine-tuning is central, and ours is
federated. Ours: when several classes are forgotten, a channel gets its largest score among them.

Only a part was compared: the scores and pruned weights of `d34fdce` of wangjunxiao/unlearning.
"""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from bench import Method, Provenance, Range, Result, RoundOptimizer, Scenario, Unsupported, register

from ._budget import default_rounds, rounds_range

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context, Samples


def tf_idf(activations: Tensor) -> Tensor:
    """How much each channel of one layer speaks for each class. Both tensors are (classes, channels)."""
    frequency = (activations / activations.sum(1, keepdim=True)).nan_to_num()
    active = (activations >= activations.mean(0)).sum(0).to(activations)
    return frequency * (len(activations) / (1 + active)).log()


@register("pruning")
class Pruning(Method):
    """Zero the channels that speak most for the forgotten class, then rounds on the other classes."""

    needs = ("target", "retained")
    needs_classes = True
    regimes = ("full",)
    secure_aggregation = False
    provenance = Provenance("Wang et al., WWW 2022", "hand", "wang2022pruning")

    rounds: NonNegativeInt
    share: Annotated[float, Field(gt=0, lt=1)] = 0.05
    prune: Literal["highest", "lowest"] = "highest"  # the paper's choice, and that of the authors' code
    images: PositiveInt = 256
    recovery: RoundOptimizer | None = None

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        return {"rounds": default_rounds(scenario, 2 / 3, spared=1)}

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        return {
            "share": Range(0.01, 0.6, log=True),
            "rounds": rounds_range(scenario, low=0, spared=1),
            "recovery": RoundOptimizer.choices(scenario),
        }

    def unsupported(self, scenario: Scenario) -> str | None:
        if scenario.request.kind != "class":
            return "it prunes the channels of a class, so it serves class requests only"
        return super().unsupported(scenario)

    def unlearn(self, ctx: Context) -> Result:
        scores, weights = self.scores(ctx), ctx.weights.clone()
        chosen = self.choose(list(scores.values()))
        tensors = ctx.model.tensors(weights)
        for layer, channels in zip(scores, chosen.split([len(own) for own in scores.values()]), strict=True):
            for name in tensors.keys() & {f"{layer}.weight", f"{layer}.bias"}:
                tensors[name][channels] = 0
        return Result(
            ctx.train(weights, self.rounds, optimizer=self.recovery), diagnostics={"pruned": int(chosen.sum())}
        )

    def choose(self, scores: list[Tensor]) -> Tensor:
        """Whether each channel goes, for all layers in one vector."""
        import torch

        pooled = torch.cat(scores) * (-1 if self.prune == "highest" else 1)
        chosen = torch.zeros_like(pooled, dtype=torch.bool)
        chosen[pooled.argsort(stable=True)[: math.ceil(round(self.share * len(pooled), 9))]] = True
        return chosen

    def scores(self, ctx: Context) -> dict[str, Tensor]:
        """For each trained convolution, its channels' largest score for any forgotten class."""
        import torch
        from torch import nn

        trained, everyone = ctx.model.tensors(ctx.weights), ctx.targets + ctx.retained
        layers = {
            name: layer.out_channels
            for name, layer in ctx.model.module(ctx.weights).network.named_modules()
            if isinstance(layer, nn.Conv2d) and f"{name}.weight" in trained
        }
        if not layers:
            raise Unsupported("it prunes the channels of convolutions, and this model trains none")
        share = self.images / sum(client.size for client in everyone)

        @torch.no_grad()
        def report(data: Samples, weights: Tensor) -> tuple[Tensor, Tensor]:
            """For each class, the number of images looked at and the sum of their channels' mean activations."""
            part = data[ctx.rng.permutation(len(data))[: math.ceil(share * len(data))]]
            module, means = ctx.model.module(weights), {n: weights.new_zeros(len(part), c) for n, c in layers.items()}

            def note(name: str, layer: nn.Module, inputs: object, output: Tensor) -> None:
                means[name] = output.relu().mean((2, 3))

            for name in layers:
                module.network.get_submodule(name).register_forward_hook(partial(note, name))
            module(part.inputs())
            members = nn.functional.one_hot(part.labels, ctx.model.classes).to(weights)
            return members.sum(0), members.T @ torch.cat(list(means.values()), dim=1)

        counts, sums = map(torch.stack, zip(*ctx.ask(everyone, report, ctx.weights), strict=True))
        activations = sums.sum(0) / counts.sum(0).clamp(min=1)[:, None]
        forgotten = (counts[: len(ctx.targets)].sum(0) > 0) & (counts[len(ctx.targets) :].sum(0) == 0)
        if not forgotten.any():
            raise Unsupported("the forgotten samples carry no label of their own, so there is no class to prune")
        parts = activations.split(list(layers.values()), dim=1)
        return {name: tf_idf(part)[forgotten].amax(0) for name, part in zip(layers, parts, strict=True)}
