"""What the gradient-ascent methods share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context, Samples

WATCHED = 256  # the stopping rule looks at this many forgotten samples, so that it costs little beside a step


def watched_part(ctx: Context, data: Samples) -> Samples:
    return data[ctx.rng.permutation(len(data))[:WATCHED]]


def epochs_of(ctx: Context, data: Samples, epochs: int) -> Iterator[Samples]:
    for _ in range(epochs):
        yield from data.batches(ctx.scenario.training.batch_size, ctx.rng)


def clipped(gradient: Tensor, limit: float) -> Tensor:
    return gradient * (limit / gradient.norm().clamp(min=limit))
