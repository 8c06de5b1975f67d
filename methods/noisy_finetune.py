"""Noisy fine-tuning with clipped gradients (Koloskova et al., ICML 2025).

The server clips the weights to the length `weight_clip` (20). It then takes steps of size `lr` with the weight decay
`decay` (50), a gradient clipped to `gradient_clip` (10), and Gaussian noise. The number of steps and the noise follow
from these and from `rho` (1), and a larger `rho` gives less noise. The retained clients then train on for `rounds`.

The source is not federated. Ours: a step is a round, in which each retained client sends the gradient of one batch. The
authors' `lr` of 0.01 takes 11 steps. If that is over half of the budget, the default rises to at most 0.018, which
takes 6. We claim no privacy guarantee.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from pydantic import NonNegativeInt, PositiveFloat

from bench import Method, Provenance, Range, Result, RoundOptimizer, Scenario, register

from ._ascent import clipped
from ._budget import rounds_range, rounds_to_spend

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context, Samples

# The authors' step size, and shorter ways to the same end. The last is the longest step that their decay allows.
STEP_SIZES = (0.01, 0.012, 0.014, 0.016, 0.018)


@register("noisy-finetune")
class NoisyFinetune(Method):
    """Clip the weights, take a few noisy steps with strong decay on the retained data, and then train on."""

    needs = ("retained",)
    regimes = ("full", "probe")
    secure_aggregation = True
    provenance = Provenance("Koloskova et al., ICML 2025", "hand", "koloskova2025certified")

    rounds: NonNegativeInt
    lr: PositiveFloat
    weight_clip: PositiveFloat = 20.0
    gradient_clip: PositiveFloat = 10.0
    decay: PositiveFloat = 50.0
    rho: PositiveFloat = 1.0
    recovery: RoundOptimizer | None = None

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        total = rounds_to_spend(scenario)
        steps = {lr: cls(rounds=0, lr=lr).noisy_steps() for lr in STEP_SIZES}
        lr = next((lr for lr in STEP_SIZES if steps[lr] <= total / 2), STEP_SIZES[-1])
        return {"lr": lr, "rounds": max(0, total - steps[lr])}

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        return {
            "rho": Range(0.3, 300.0, log=True),
            "rounds": rounds_range(scenario, low=0, spared=cls(**cls.defaults(scenario)).noisy_steps()),
            "recovery": RoundOptimizer.choices(scenario),
        }

    def unsupported(self, scenario: Scenario) -> str | None:
        if self.lr * self.decay >= 1:
            return "its decay would overshoot zero, since lr times decay is not below 1"
        return super().unsupported(scenario)

    def noisy_steps(self) -> int:
        without_decay = math.ceil(self.weight_clip / (self.lr * self.gradient_clip))
        with_decay = math.ceil(
            math.log(2 * self.decay * self.weight_clip / self.gradient_clip) / (self.lr * self.decay)
        )
        return min(without_decay, with_decay) if with_decay > 0 else without_decay

    def sigma(self) -> float:
        kept = 1 - self.lr * self.decay
        kept_by_all = kept ** self.noisy_steps()
        diameter = 2 * self.weight_clip * kept_by_all + 2 * self.gradient_clip * (1 - kept_by_all) / self.decay
        return diameter * math.sqrt((1 - kept**2) / (2 * self.rho * (1 - kept_by_all**2)))

    def unlearn(self, ctx: Context) -> Result:
        def batch_gradient(data: Samples, weights: Tensor) -> Tensor:
            return ctx.model.gradient(weights, next(data.batches(ctx.scenario.training.batch_size, ctx.rng)))

        weights, steps, sigma = clipped(ctx.weights, self.weight_clip), self.noisy_steps(), self.sigma()
        drawn = [clients for _, clients in ctx.session().rounds(steps)]
        # A round that draws nobody must still add its noise.
        for clients in drawn + [[]] * (steps - len(drawn)):
            gradient = ctx.mean(ctx.ask(clients, batch_gradient, weights), clients) if clients else weights * 0
            weights = weights - self.lr * (clipped(gradient, self.gradient_clip) + self.decay * weights)
            weights += weights.new_tensor(ctx.rng.normal(0, sigma, len(weights)))
        weights = ctx.train(weights, self.rounds, optimizer=self.recovery)
        return Result(weights, diagnostics={"noisy_steps": steps, "sigma": sigma})
