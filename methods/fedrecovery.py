"""FedRecovery (Zhang et al., TIFS 2023). The formulas were not confirmed against the paper.

A round's residual is the difference between its mean update with and without the target. The server subtracts a
weighted mean of the residuals, and adds noise of standard deviation `sigma` (0.001).

Its formulas are not confirmed against the paper, and the noise gives no privacy guarantee here. Its paper compares with
a retrained model that has the same noise, and we do not. The rounds' weights sum to 1, so it removes about one round's
worth of the target's influence, which leaves the backdoor in. Tuning may therefore raise `sigma` to about 0.09, and
such a result measures damage by noise.

The version in FedAU's repository does not confirm ours. Its residual is a share of the retained clients' mean update,
in which the target's own cancels out. It also divides each round's weight by the earlier rounds' alone, and multiplies
it by 5. We follow neither.

Storage: K·P·T. It agrees with no outside code: the version in `175a7e5` of Liar-Mask/FedAU computes something else.
"""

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
