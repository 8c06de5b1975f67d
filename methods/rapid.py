"""Rapid retraining (Liu et al., INFOCOM 2022), with the optimiser of the authors' code.

The retained clients retrain from w₀ for fewer rounds, with steps that are scaled by the loss's curvature. Parameters:
`rounds`, `lr` (0.01; 0.00002 in `linearized`), `warmup` (11, or a third of a smaller budget), `period` (5).

The warm-up rounds and every fifth one are ordinary. The others use AdaHessian, which is Adam with a random estimate of
the Hessian's diagonal in its second moment. They cost up to three and a half times as much. This follows the authors'
code. We recall that the paper uses the Fisher information in the Hessian's place, but could not confirm it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from bench import Method, Provenance, Range, Scenario, register

from ._budget import rounds_to_spend

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context

BETAS, EPSILON = (0.9, 0.999), 1e-8
PERIOD = 5
PRICE = 3.5  # of a second-order round, in ordinary ones: a product with the Hessian costs over two gradients


def descend(parameters: Sequence[Tensor], losses: Iterable[Callable[[], Tensor]], lr: float) -> None:
    """AdaHessian, in place: Adam with Hutchinson's estimate of the Hessian's diagonal in its second moment."""
    import torch

    moments = [(torch.zeros_like(own), torch.zeros_like(own)) for own in parameters]
    for count, loss in enumerate(losses, 1):
        gradients = torch.autograd.grad(loss(), parameters, create_graph=True, materialize_grads=True)
        signs = [torch.randint_like(own, 2) * 2 - 1 for own in parameters]
        along = torch.stack([(gradient * sign).sum() for gradient, sign in zip(gradients, signs, strict=True)]).sum()
        products = torch.autograd.grad(along, parameters, materialize_grads=True)
        with torch.no_grad():
            for own, (first, second), gradient, product in zip(parameters, moments, gradients, products, strict=True):
                first.lerp_(gradient, 1 - BETAS[0])
                second.lerp_(product.square(), 1 - BETAS[1])  # (z ⊙ Hz)² = (Hz)²
                scale = (second / (1 - BETAS[1] ** count)).sqrt_().add_(EPSILON)
                own.addcdiv_(first, scale, value=-lr / (1 - BETAS[0] ** count))


def is_plain(index: int, warmup: int, period: int) -> bool:
    return index < warmup or index % period == 0


@register("rapid")
class Rapid(Method):
    """Retrain from w₀ for fewer rounds, with local steps scaled by the Hessian's diagonal."""

    needs = ("retained",)
    blind = True
    secure_aggregation = True
    provenance = Provenance("Liu et al., INFOCOM 2022", "hand", "liu2022rapid")

    rounds: NonNegativeInt
    warmup: NonNegativeInt  # these first rounds, and every `period`-th, are ordinary ones
    period: PositiveInt = PERIOD
    lr: PositiveFloat = 0.01

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        left, rounds = float(rounds_to_spend(scenario)), 0
        warmup = min(11, int(left) // 3)
        while (left := left - (1 if is_plain(rounds, warmup, PERIOD) else PRICE)) >= 0:
            rounds += 1
        # A tangent model's Hessian has almost no curvature in some weights, where the usual step would be enormous.
        return {"rounds": rounds, "warmup": warmup} | ({"lr": 2e-5} if scenario.regime == "linearized" else {})

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        return {"lr": Range(1e-5, 0.3, log=True), "rounds": Range(1, cls.defaults(scenario)["rounds"])}

    def unlearn(self, ctx: Context) -> Tensor:
        import torch

        def second_order(batches: Iterator[tuple[Tensor, Tensor]], weights: Tensor) -> Tensor:
            module = ctx.model.module(weights).train()
            losses = (partial(module.loss, inputs, labels, ridge=True) for inputs, labels in batches)
            descend(list(module.trained_parameters().values()), losses, self.lr)
            return module.weights() - weights

        weights, session = ctx.initial, ctx.session(replay=True)
        for index, clients in session.rounds(self.rounds):
            if is_plain(index, self.warmup, self.period):
                updates = session.updates(weights, clients)
            else:
                updates = torch.stack(session.ask(clients, second_order, weights, anchor=weights))
            weights = session.step(weights, session.aggregate(updates, clients))
        return weights
