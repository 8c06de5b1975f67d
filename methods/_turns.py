"""How several targets share work that the papers describe for one."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context


def take_turns(ctx: Context, job: Callable[..., Tensor], origin: Tensor, *tensors: Tensor) -> Tensor:
    """Each target runs `job(data, weights, origin, *tensors)` from the weights that the one before it returned."""
    first, *later = ctx.targets
    # The first starts at the origin, so one copy is all that it is sent.
    [weights] = ctx.ask([first], lambda data, own, *rest: job(data, own.clone(), own, *rest), origin, *tensors)
    for target in later:
        [weights] = ctx.ask([target], job, weights, origin, *tensors)
    return weights
