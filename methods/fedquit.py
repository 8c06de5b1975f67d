"""FedQUIT (Mora et al.).

The target distils: it trains the model to imitate the outputs of a teacher. The teacher is the trained model, with each
sample's true class given its lowest score. The retained clients then train on. Parameters: `lr` (0.0001), `epochs` (1),
`batch_size` (32), `rounds`, `l2` (0).

As in the authors' code, the optimiser is Keras's Adam, which adds its ε before correcting for bias. `l2` stands for a
regulariser that is part of the network, and is 0.002 in their ResNet. They also keep the target's batches in order and
may stop early, which we do not.

It was compared with `e447fa0` of alessiomora/FedQUIT.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from bench import Method, Provenance, Range, RoundOptimizer, Scenario, register

from ._budget import default_rounds, rounds_range
from ._targets import on_targets

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context, Samples


def teacher(logits: Tensor, labels: Tensor) -> Tensor:
    """Class probabilities, with each true-class logit replaced by that example's smallest."""
    return logits.scatter(1, labels[:, None], logits.amin(1, keepdim=True)).softmax(1)


def divergence(logits: Tensor, taught: Tensor) -> Tensor:
    """KL(teacher ‖ student), less the teacher's entropy, which has no gradient."""
    return -(taught * logits.log_softmax(1)).sum(1)


@register("fedquit")
class FedQuit(Method):
    """The target distils from a teacher that denies the true class; then rounds on the retained clients."""

    needs = ("target", "retained")
    needs_classes = True
    secure_aggregation = False
    provenance = Provenance("Mora et al. 2024", "code", "mora2024fedquit")

    rounds: NonNegativeInt
    lr: PositiveFloat = 1e-4
    epochs: PositiveInt = 1
    batch_size: PositiveInt = 32
    l2: NonNegativeFloat = 0.0  # a regulariser that is part of the network. The authors' ResNet has 0.002
    recovery: RoundOptimizer | None = None

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        return {"rounds": default_rounds(scenario, 0.4, spared=1)}

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        highest = 0.1 if scenario.regime == "probe" else 0.01
        return {
            "lr": Range(1e-5, highest, log=True),
            "rounds": rounds_range(scenario, low=0, spared=1),
            "recovery": RoundOptimizer.choices(scenario),
        }

    def unlearn(self, ctx: Context) -> Tensor:
        import torch

        def distil(data: Samples, student: Tensor) -> Tensor:
            taught = data.relabel(teacher(ctx.model.logits(student, data), data.labels))
            adam = torch.optim.Adam([student], self.lr, weight_decay=self.l2, fused=True)
            batches = (batch for _ in range(self.epochs) for batch in taught.batches(self.batch_size, ctx.rng))
            for step, batch in enumerate(batches, 1):
                # The authors' Adam is Keras's, which adds its ε before correcting the second moment's bias.
                adam.param_groups[0]["eps"] = 1e-7 / (1 - 0.999**step) ** 0.5
                student.grad = ctx.model.gradient(student, batch, loss=divergence)
                adam.step()
            return student

        return ctx.train(on_targets(ctx, distil, ctx.weights), self.rounds, optimizer=self.recovery)
