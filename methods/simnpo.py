"""SimNPO (Fan et al., arXiv 2410.07163)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import PositiveFloat

from bench import Provenance, register

from ._language import Forgetting, summed_losses

if TYPE_CHECKING:
    from torch import Tensor

    from bench import LanguageModel


@register("simnpo")
class SimNpo(Forgetting):
    """As npo, with each answer's loss per token and no reference model."""

    provenance = Provenance("Fan et al. 2024", "hand", "fan2024simnpo")

    beta: PositiveFloat = 4.5
    delta: float = 0.0

    def loss(self, model: LanguageModel, inputs: Tensor, aims: Sequence[Tensor]) -> Tensor:
        from torch.nn.functional import softplus

        excess = summed_losses(model, inputs) / model.lengths(inputs) - self.delta
        return 2 / self.beta * softplus(-self.beta * excess).mean()
