"""Subtraction and knowledge distillation (Wu, Zhu and Mitra, arXiv 2201.09441).

The server subtracts the sum of the target's weighted updates. It then teaches the result to answer like the old model
on the public split, without its labels. Parameters: `epochs` (10), `lr` (0.05), `temperature` (2), `momentum` (0.9),
`batch_size` (64), `clip` (1).

We found no code by the authors. The abstract confirms those two steps, but we found no source for leaving the other
clients' weights as they are after the subtraction. Ours: the defaults, and that each sum follows the server's momentum.
We also clip each gradient to the length `clip`, because on a CNN the subtraction can leave a model on which plain SGD
diverges.

Storage: K·P.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from bench import Method, Provenance, Range, Recorder, Scenario, register

from ._ascent import clipped
from ._history import Contributions, why_not_in_part

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context


@register("kd")
class Distillation(Method):
    """The server subtracts the target's summed updates, then distils the old model into the rest on public data."""

    needs = ("public",)
    needs_classes = needs_mean = True
    secure_aggregation = False
    provenance = Provenance("Wu, Zhu and Mitra 2022", "hand", "wu2022distillation")

    epochs: NonNegativeInt = 10
    lr: PositiveFloat = 0.05
    temperature: PositiveFloat = 2.0
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    batch_size: PositiveInt = 64
    clip: PositiveFloat | None = 1.0  # the subtraction can leave a model whose gradients are enormous

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        return {"lr": Range(1e-5, 0.3, log=True), "epochs": Range(1, 20), "temperature": Range(0.5, 8.0, log=True)}

    def recorders(self, scenario: Scenario) -> Sequence[Recorder]:
        return [Contributions()]

    def unsupported(self, scenario: Scenario) -> str | None:
        return why_not_in_part(scenario)

    def unlearn(self, ctx: Context) -> Tensor:
        import torch

        def divergence(logits: Tensor, taught: Tensor) -> Tensor:
            """τ²·KL(teacher ‖ student), less the teacher's entropy, which has no gradient."""
            return -(self.temperature**2) * (taught * (logits / self.temperature).log_softmax(1)).sum(1)

        student = ctx.weights - Contributions.of_targets(ctx)
        taught = ctx.public.relabel((ctx.model.logits(ctx.weights, ctx.public) / self.temperature).softmax(1))
        sgd = torch.optim.SGD([student], self.lr, self.momentum)
        for _ in range(self.epochs):
            for batch in taught.batches(self.batch_size, ctx.rng):
                gradient = ctx.model.gradient(student, batch, loss=divergence)
                student.grad = clipped(gradient, self.clip) if self.clip else gradient
                sgd.step()
        return student
