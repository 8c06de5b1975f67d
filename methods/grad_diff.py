"""Gradient difference (Liu, Liu and Stone, CoLLAs 2022)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bench import Provenance, register

from ._language import Forgetting, mean_loss

if TYPE_CHECKING:
    from torch import Tensor

    from bench import LanguageModel


@register("grad-diff")
class GradientDifference(Forgetting):
    """The target raises its answers' loss; then the retained clients lower theirs."""

    provenance = Provenance("Liu, Liu and Stone, CoLLAs 2022", "hand", "liu2022continual")

    def loss(self, model: LanguageModel, inputs: Tensor, aims: Sequence[Tensor]) -> Tensor:
        return -mean_loss(model, inputs)
