"""The retained optimum of a linear head from sufficient statistics. It shows what F2L2's public Hessian costs.

Each client sends its Gram matrix XᵀX, where X holds its features, and the products of its labels and features. From
these the server computes the retained clients' exact optimum. The method is ours, and shows what f2l2 loses by using
the public Hessian. A Gram matrix and label products reveal more about a client than a gradient does.

Storage: K Gram matrices.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bench import Method, Provenance, Recorder, Scenario, register

from ._linear import design, solve_ridge, to_matrix, to_vector, weight_of

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context, Samples, Tape


def statistics(data: Samples, classes: int) -> Tensor:
    """The feature Gram matrix XᵀX stacked on the label-feature products YᵀX."""
    import torch

    def of_batch(features: Tensor, labels: Tensor) -> Tensor:
        return torch.cat([features, torch.nn.functional.one_hot(labels, classes)], dim=1).T @ features

    return torch.stack([of_batch(*batch) for batch in design(data)]).sum(0)


class Statistics(Recorder):
    def on_end(self, tape: Tape) -> None:
        for client, own in tape.ask(lambda data: statistics(data, tape.model.classes)):
            tape.keep(f"statistics/{client.id}", own)


@register("exact-newton")
class ExactNewton(Method):
    """The server solves the retained least-squares problem from each client's Gram matrix."""

    regimes = ("probe",)
    blind = True
    secure_aggregation = False
    provenance = Provenance("This benchmark", "hand")

    def parties(self, scenario: Scenario) -> tuple[str, ...]:
        return ("target",) if scenario.request.partial else ()

    def is_blind(self, scenario: Scenario) -> bool:
        return not scenario.request.partial  # a subtraction leaves its rounding

    def recorders(self, scenario: Scenario) -> Sequence[Recorder]:
        return [Statistics()]

    def unsupported(self, scenario: Scenario) -> str | None:
        unique = scenario.training.mu + scenario.training.l2 > 0
        return super().unsupported(scenario) or (None if unique else "without a ridge there may be no single optimum")

    def unlearn(self, ctx: Context) -> Tensor:
        recorded, classes, mu = ctx.recording(Statistics()), ctx.model.classes, ctx.model.mu
        scale = {client.id: weight_of(ctx, client) / client.size for client in ctx.retained}
        total = recorded[f"statistics/{ctx.retained[0].id}"] * scale[ctx.retained[0].id]
        for client in ctx.retained[1:]:
            total += recorded[f"statistics/{client.id}"] * scale[client.id]
        if shrinking := [target for target in ctx.targets if target.id in scale]:
            forgotten = ctx.ask(shrinking, lambda data: statistics(data, classes))
            total -= sum(own * scale[target.id] for target, own in zip(shrinking, forgotten, strict=True))
        mean = total / sum(weight_of(ctx, client) for client in ctx.retained)
        gram, products = mean[:-classes], mean[-classes:]
        ridge = mu + ctx.scenario.training.l2
        return to_vector(ctx, solve_ridge(gram, ridge, products + mu * to_matrix(ctx, ctx.initial)))
