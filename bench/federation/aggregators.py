"""What an aggregator plugin declares: how the server makes one update of the clients' many."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, TypeVar

import numpy as np

from bench.core.registry import Registry
from bench.core.seeding import stream
from bench.spec.sections import Training

if TYPE_CHECKING:
    from torch import Tensor

    from bench.federation.clients import Client

AggregatorClass = TypeVar("AggregatorClass", bound="type[Aggregator]")


@dataclass(frozen=True)
class Round:
    """The round that an aggregator or a training algorithm is in."""

    index: int  #: Its number, from 0. Rounds after a request count on from the end of training.
    _seed: int
    _purpose: str

    def rng(self, client: Client | None = None) -> np.random.Generator:
        """A new generator for the server, or for one client. Retraining meets the same draws as training."""
        if client is None:
            return stream(self._seed, f"{self._purpose} server", self.index)
        return stream(self._seed, self._purpose, self.index, client.id)


class Aggregator:
    """Training, retraining and the rounds after a request all use the scenario's."""

    #: Whether it needs only a sum of what each client can work out alone, so that it may serve `training.secure`.
    secure_aggregation: ClassVar[bool] = False

    def __init__(self, training: Training, mean: Callable[[Tensor, Sequence[Client]], Tensor]) -> None:
        self.training = training  #: The scenario's `training.` keys.
        self.mean = mean  #: `mean(vectors, clients)` is weighted as `training.weighting` says.

    def aggregate(self, updates: Tensor, clients: Sequence[Client], now: Round) -> Tensor:
        """The server's update (P), from one row of `updates` for each client. Every aggregator defines this."""
        raise NotImplementedError(f"{type(self).__name__} must define aggregate(self, updates, clients, now)")


AGGREGATORS: Registry[type[Aggregator]] = Registry("aggregator")


def register_aggregator(name: str) -> Callable[[AggregatorClass], AggregatorClass]:
    """Class decorator that makes an `Aggregator` known as `training.aggregator=name`."""
    return AGGREGATORS.class_decorator(name, Aggregator)
