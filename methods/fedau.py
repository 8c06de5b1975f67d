"""FedAU (Gu et al., IJCAI 2024), with the auxiliary head fitted after the request and not during training.

The target fits an auxiliary head A, a second last layer beside the model's W. Its labels are a fixed wrong one for each
forgotten sample, and the true ones for any that the target keeps. The server sets W to (1 − α)W + αA. For a class, A
learns to name that class for all of the target's samples, and the server sets W to W − A. Several targets share one
round, and their heads are averaged without weights. Parameters: `alpha` (0.9), `epochs` (10, or fewer on a small
budget), `lr_scale` (1), `rounds` (0).

The authors train A throughout training and through the shared body, which needs the request in advance. For a whole
client they also move A halfway to W before each round. Ours, as in the version in puf's repository: A starts at a fresh
draw after the request, and is fitted on the frozen body with the clients' optimiser. That version has α = 0.96, may
draw a sample's true label, and trains on afterwards. Ours too: an epoch is a pass over the batches of one round, and
`probe` keeps its squared loss.

For a whole client A sees only wrong labels, so the default loses most of the accuracy. Our variant with `rounds` adds
recovery, which needs the others.

It was compared with `9c89bd7` of alessiomora/puf_unlearning, which also fits the head after the request; for a whole
client.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from bench import Method, Provenance, Range, RoundOptimizer, Scenario, Unsupported, register

from ._budget import retained_in_a_round, rounds_range, rounds_to_spend, target_count
from ._labels import flipped

if TYPE_CHECKING:
    from torch import Tensor
    from torch.optim import Optimizer

    from bench import Client, Context, Samples, Session

EPOCHS = 10


def head_name(ctx: Context) -> str:
    from torch import nn

    trained = ctx.model.tensors(ctx.weights)
    for name, layer in reversed(list(ctx.model.module(ctx.weights).network.named_modules())):
        if isinstance(layer, nn.Linear) and layer.out_features == ctx.model.classes and f"{name}.weight" in trained:
            return name
    raise Unsupported("it replaces the last linear layer, and this model does not train one")


def relabelled_targets(ctx: Context) -> tuple[Session, list[Client]]:
    """The targets, each with all of its data under the labels that the auxiliary head is to learn."""
    import torch

    request, classes = ctx.scenario.request, ctx.model.classes
    if not request.partial:
        session = ctx.session()
        session.relabel(ctx.targets, lambda data: flipped(ctx, data).labels)
        return session, ctx.targets
    kept = {client.id: client.size for client in ctx.retained}
    whole = [replace(target, size=target.size + kept.get(target.id, 0), forgotten=False) for target in ctx.targets]
    if request.kind == "samples":
        return ctx.session(rejoin=partial(flipped, ctx)), whole

    def spread(data: Samples) -> Tensor:
        forgotten = data.labels[data.labels < 0] + classes
        return forgotten[torch.arange(len(data)) % len(forgotten)]

    # Negative labels tell the forgotten samples from the others once they are joined.
    session = ctx.session(rejoin=lambda data: data.relabel(data.labels - classes))
    session.relabel(whole, spread)
    return session, whole


def clients_optimiser(scenario: Scenario, tensors: list[Tensor], lr: float) -> Optimizer:
    from torch import optim

    training = scenario.training
    if training.optimizer == "sgd":
        return optim.SGD(tensors, lr, training.momentum, weight_decay=training.l2)
    if training.optimizer == "adam":
        return optim.Adam(tensors, lr, weight_decay=training.l2)
    return optim.AdamW(tensors, lr, weight_decay=training.weight_decay)


@register("fedau")
class FedAu(Method):
    """The target fits a second head to wrong labels on the frozen body, and the server mixes it into the model's."""

    needs_classes = True
    regimes = ("full", "probe")
    secure_aggregation = False
    provenance = Provenance("Gu et al., IJCAI 2024", "third-party", "gu2024fedau", {"rounds": 0})

    epochs: PositiveInt  # passes over the batches of one round
    alpha: Annotated[float, Field(ge=0, le=1)] = 0.9  # the auxiliary head's share. A class request subtracts it whole
    lr_scale: PositiveFloat = 1.0  # the step size, as a multiple of the clients' usual one
    rounds: NonNegativeInt = 0  # the authors have no recovery
    recovery: RoundOptimizer | None = None

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        # In clients' turns: half of the budget, as a target may be larger than the others, less the body's one pass.
        turns = rounds_to_spend(scenario) * retained_in_a_round(scenario) / target_count(scenario) / 2 - 0.5
        alone = scenario.regime == "probe" or scenario.network.trained == "head"
        return {"epochs": min(EPOCHS, max(1, int(turns * (1 if alone else 3))))}

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        return ({} if scenario.request.kind == "class" else {"alpha": Range(0.05, 1.0)}) | {
            "lr_scale": Range(0.01, 3.0, log=True),
            "rounds": rounds_range(scenario, low=0, spared=1),
            "recovery": RoundOptimizer.choices(scenario),
        }

    def parties(self, scenario: Scenario) -> tuple[str, ...]:
        # What a target keeps of its data counts as retained.
        return ("target", "retained") if self.rounds or scenario.request.partial else ("target",)

    def unsupported(self, scenario: Scenario) -> str | None:
        if scenario.network.frozen_head:
            return "it changes the head alone, and network.frozen_head keeps that fixed"
        return super().unsupported(scenario)

    def unlearn(self, ctx: Context) -> Tensor:
        import torch
        from torch.nn import functional

        name = head_name(ctx)

        def head_of(weights: Tensor) -> list[Tensor]:
            tensors = ctx.model.tensors(weights)
            return [tensors[key] for key in (f"{name}.weight", f"{name}.bias") if key in tensors]

        def loss(outputs: Tensor, labels: Tensor) -> Tensor:
            if ctx.scenario.quadratic:
                return (outputs - functional.one_hot(labels, ctx.model.classes)).square().sum(1).mean() / 2
            return functional.cross_entropy(outputs, labels)

        def fit(batches: Iterator[tuple[Tensor, Tensor]], trained: Tensor, *head: Tensor) -> list[Tensor]:
            body = ctx.model.module(trained).requires_grad_(False)
            steps = [(body.with_features(inputs)[1], labels) for inputs, labels in batches]
            own = [tensor.requires_grad_() for tensor in head]
            optimiser = clients_optimiser(ctx.scenario, own, self.lr_scale * session.lr)
            for features, labels in steps * self.epochs:
                if features.shape != (len(labels), own[0].shape[1]):
                    raise Unsupported("it fits a head that reads one vector for each sample, and this one does not")
                optimiser.zero_grad()
                loss(functional.linear(features, *own), labels).backward()
                optimiser.step()
            return [tensor.detach() for tensor in own]

        session, targets = relabelled_targets(ctx)
        next(session.rounds(1), None)
        replies = session.ask(targets, fit, ctx.weights, *head_of(ctx.model.random_weights()))
        weights, equals = ctx.weights.clone(), [replace(target, size=1) for target in targets]
        for tensor, versions in zip(head_of(weights), zip(*replies, strict=True), strict=True):
            auxiliary = ctx.mean(versions, equals)
            by_class = ctx.scenario.request.kind == "class"
            tensor.copy_(tensor - auxiliary if by_class else torch.lerp(tensor, auxiliary, self.alpha))
        return ctx.train(weights, self.rounds, optimizer=self.recovery) if self.rounds else weights
