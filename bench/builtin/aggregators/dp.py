"""Clipping with noise, as in differentially private federated learning (McMahan et al. 2018)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bench import Aggregator, register_aggregator

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Client, Round


@register_aggregator("dp")
class ClippedAndNoisy(Aggregator):
    """The plain mean of updates that are clipped to training.dp_clip, with Gaussian noise."""

    secure_aggregation = True

    def aggregate(self, updates: Tensor, clients: Sequence[Client], now: Round) -> Tensor:
        limit = self.training.dp_clip
        clipped = updates * (limit / updates.norm(dim=1, keepdim=True).clamp(min=limit))
        # The mean is plain because this noise hides a client only if it has no more weight than any other.
        noise = now.rng().normal(0, self.training.dp_noise * limit / len(updates), updates.shape[1])
        return clipped.mean(0) + updates.new_tensor(noise)
