"""How several targets share work that the papers describe for one."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context


def on_targets(ctx: Context, job: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """All targets run `job(data, *tensors)` in one round, and the server averages the weights that they return."""
    replies = ctx.ask(ctx.targets, job, *tensors)
    return replies[0] if len(replies) == 1 else ctx.mean(replies, ctx.targets)
