"""SATA (Santi, Salami and Calderara, arXiv 2510.13606). In the `ntk` regime it is the paper's SATA-NTK.

Each client also trains a model on its own data alone, and keeps its difference from w₀, the task vector. sata subtracts
λ times the target's from the trained weights, and safa adds λ times the others' mean to w₀. Parameter: `lam`, which is
λ (1 for safa; 0.4 for sata, or 0.6 in a quadratic regime).

Ours: a task vector gets as many local steps as the client's federated training. In `ntk` it is linearised at its own
weights of the round before. safa's mean is weighted by the clients' sizes.

Storage: K·P, on clients.
"""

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
