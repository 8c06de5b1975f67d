"""FedAvg's aggregator (McMahan et al. 2017)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bench import Aggregator, register_aggregator

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Client, Round


@register_aggregator("mean")
class Mean(Aggregator):
    """The weighted mean of the clients' updates."""

    secure_aggregation = True

    def aggregate(self, updates: Tensor, clients: Sequence[Client], now: Round) -> Tensor:
        return self.mean(updates, clients)
