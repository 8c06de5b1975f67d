"""Negative preference optimisation (Zhang, Lin, Bai and Mei, COLM 2024)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from pydantic import PositiveFloat

from bench import Provenance, register

from ._language import Forgetting, summed_losses

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context, LanguageModel


@register("npo")
class Npo(Forgetting):
    """The target makes its answers less likely than the trained model does, ever more gently; then rounds."""

    provenance = Provenance("Zhang et al., COLM 2024", "hand", "zhang2024npo")

    beta: PositiveFloat = 0.1

    def aims(self, ctx: Context, trained: LanguageModel, answers: Iterable[Tensor]) -> list[Tensor]:
        return [summed_losses(trained, inputs) for inputs in answers]

    def loss(self, model: LanguageModel, inputs: Tensor, aims: Sequence[Tensor]) -> Tensor:
        import torch

        excess = summed_losses(model, inputs) - torch.cat(list(aims))
        return 2 / self.beta * torch.nn.functional.softplus(-self.beta * excess).mean()
