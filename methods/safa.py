"""SAFA, the ablation in the SATA paper.

`sata` describes both methods.

Storage: K·P, on clients.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from bench import Provenance, Scenario, register

from ._task_vectors import TaskArithmetic, TaskVectors

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context


@register("safa")
class Safa(TaskArithmetic):
    """Add λ times the mean of the retained clients' task vectors to w₀."""

    needs = ("retained",)
    blind = True
    secure_aggregation = True
    provenance = Provenance("Santi, Salami and Calderara 2025", "hand", "santi2025sata")

    def is_blind(self, scenario: Scenario) -> bool:
        return scenario.regime != "ntk"  # there the tangent model stays where training left it

    def unlearn(self, ctx: Context) -> Tensor:
        return ctx.initial + self.lam * ctx.mean(ctx.collect(TaskVectors(), "task-vector", ctx.retained), ctx.retained)
