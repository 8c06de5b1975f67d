"""FedRecovery (Zhang et al., TIFS 2023). The formulas were not confirmed against the paper."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pydantic import NonNegativeFloat

from bench import Method, Provenance, Range, Recorder, Scenario, register

from ._history import Updates, why_not_in_part

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context


@register("fedrecovery")
class FedRecovery(Method):
    """The server subtracts a weighted mean of the target's per-round residuals, and adds noise."""

    needs_mean = True
    secure_aggregation = False
    provenance = Provenance("Zhang et al., TIFS 2023", "hand", "zhang2023fedrecovery")

    sigma: NonNegativeFloat = 1e-3

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        return {"sigma": Range(1e-5, 1.0, log=True)}

    def recorders(self, scenario: Scenario) -> Sequence[Recorder]:
        return [Updates()]

    def unsupported(self, scenario: Scenario) -> str | None:
        return why_not_in_part(scenario)

    def unlearn(self, ctx: Context) -> Tensor:
        stored = ctx.recording(Updates())
        residuals, importance = ctx.weights * 0, 0.0
        for index in range(ctx.scenario.training.rounds):
            updates = {
                c: stored[key] for c in ctx.retained + ctx.targets if (key := f"update/{index}/{c.id}") in stored
            }
            if not updates:
                continue
            retained = [client for client in updates if not client.forgotten]
            step = ctx.mean(list(updates.values()), list(updates))
            retained_step = ctx.mean([updates[client] for client in retained], retained) if retained else 0
            weight = (step @ step).item()
            residuals += weight * (step - retained_step)
            importance += weight
        noise = ctx.weights.new_tensor(ctx.rng.normal(0, self.sigma, len(ctx.weights)))
        return ctx.weights - residuals / (importance or 1) + noise
