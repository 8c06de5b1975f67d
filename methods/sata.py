"""SATA (Santi, Salami and Calderara, arXiv 2510.13606). In the `ntk` regime it is the paper's SATA-NTK."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bench import Provenance, Scenario, register

from ._task_vectors import TaskArithmetic, TaskVectors

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context


@register("sata")
class Sata(TaskArithmetic):
    """Subtract λ times the target's stand-alone task vector."""

    needs = ("target",)
    secure_aggregation = True
    provenance = Provenance("Santi, Salami and Calderara 2025", "hand", "santi2025sata")

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        # A client that trains alone moves further than it moved the federation, so λ = 1 takes out too much.
        return {"lam": 0.6 if scenario.quadratic else 0.4}

    def unlearn(self, ctx: Context) -> Tensor:
        return ctx.weights - self.lam * sum(ctx.collect(TaskVectors(), "task-vector", ctx.targets))
