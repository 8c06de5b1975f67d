"""Canaries, after Pawelczyk et al., "Machine unlearning fails to remove data poisoning attacks"."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bench import Metric, Scenario, margins, register_metric

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Candidate


def alignments(gradients: Tensor, noise: Tensor) -> Tensor:
    """⟨g, ξ⟩/‖g‖ for each sample whose g is not 0. If g does not depend on ξ, they are exactly standard normal."""
    gradients, noise = gradients.flatten(1).double(), noise.flatten(1).double()
    lengths = gradients.norm(dim=1)
    return ((gradients * noise).sum(1) / lengths)[lengths > 0]


@register_metric("canaries")
class Canaries(Metric):
    """Whether the model still leans on noise that was added to forgotten samples."""

    @classmethod
    def applies(cls, scenario: Scenario) -> bool:
        return scenario.canaries.share > 0 and scenario.audit.gradients

    def measure(self, candidate: Candidate) -> dict[str, Tensor | int]:
        samples, noise = self.exam.canaries
        # The margin's gradient does not vanish when the model is sure. The loss's does.
        gradients = candidate.input_gradients(samples, margins) if len(samples) else noise
        gradients = gradients * (noise != 0)  # a table's categories carry none
        found = alignments(gradients, noise)
        if not (count := len(found)):
            return {"canary_count": 0}
        return {
            "canary_z": found.sum() / count**0.5,
            # One huge weight on an input that is always 0 would swamp ‖g‖. It cannot swamp the signs.
            "canary_sign_z": alignments(gradients.sign(), noise).sum() / count**0.5,
            "canary_chi2": found.square().sum(),
            "canary_count": count,
        }
