"""MoDe, momentum degradation with memory guidance (Zhao et al., IEEE IoT Journal 2024).

The retained clients train a second model. In each round the main model keeps the share `lam` of its weights, takes the
rest from the second model, and trains with that model's labels on the target's data. Parameters: `rounds`,
`guidance_rounds` (0), `lam` (0.95), and three step sizes as multiples of the usual one: `degradation_scale` (1),
`target_scale` (1) and `retained_scale` (0.005).

We found no code by the authors, and follow the baseline in puf's repository. That runs 6 rounds and 4
`guidance_rounds`. So few rounds at the default `lam` leave most of the old model in place. Ours: the second model
starts at w₀ and takes retraining's rounds, and the main model's rounds take no server momentum.

It was compared with `9c89bd7` of alessiomora/puf_unlearning.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from bench import Method, Provenance, Range, Scenario, register

from ._budget import retained_in_a_round, rounds_range, target_count

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context, Samples


def affordable(scenario: Scenario) -> Range:
    """A round trains the retained clients twice, and every target once after a forward pass."""
    targets = 0.5 if scenario.request.kind == "class" else target_count(scenario) / retained_in_a_round(scenario)
    return rounds_range(scenario, share=1 / (2 + 2 * targets))


@register("mode")
class MoDe(Method):
    """Blend in a second model that never saw the target, and let it label the target's data."""

    needs = ("target", "retained")
    needs_classes = True
    secure_aggregation = True
    provenance = Provenance("Zhao et al., IEEE Internet of Things Journal 2024", "third-party", "zhao2024mode")

    rounds: PositiveInt
    guidance_rounds: NonNegativeInt = 0  # further rounds, in which the second model rests
    lam: Annotated[float, Field(ge=0, le=1)] = 0.95
    # Step sizes, as multiples of the clients' usual one.
    degradation_scale: NonNegativeFloat = 1.0
    target_scale: NonNegativeFloat = 1.0
    retained_scale: NonNegativeFloat = 0.005

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        return {"rounds": max(1, int(0.8 * affordable(scenario).high))}  # a target may be larger than the others

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        scales = Range(0.001, 1.0, log=True)
        return {
            "lam": Range(0.2, 0.99),
            "retained_scale": scales,
            "target_scale": scales,
            "rounds": affordable(scenario),
        }

    def unlearn(self, ctx: Context) -> Tensor:
        import torch

        def guesses(data: Samples, guide: Tensor) -> Tensor:
            return ctx.model.logits(guide, data).argmax(1)

        weights, second = ctx.weights, ctx.initial
        degradation, guidance = ctx.session(replay=True), ctx.session()
        own_rounds = degradation.rounds(self.rounds)
        for count, (_, clients) in enumerate(guidance.rounds(self.rounds + self.guidance_rounds)):
            if own_round := next(own_rounds, None):
                drawn = own_round[1]
                updates = degradation.updates(second, drawn, lr=self.degradation_scale * degradation.lr)
                second = degradation.step(second, degradation.aggregate(updates, drawn))
                weights = self.lam * weights + (1 - self.lam) * second
            if own_round or not count:
                guidance.relabel(ctx.targets, guesses, second)
            kept = guidance.updates(weights, clients, lr=self.retained_scale * guidance.lr)
            guided = guidance.updates(weights, ctx.targets, lr=self.target_scale * guidance.lr)
            weights = weights + ctx.mean(torch.cat([kept, guided]), clients + ctx.targets)
        return weights
