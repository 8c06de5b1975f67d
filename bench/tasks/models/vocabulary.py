"""The true tokens' log-probabilities under a frozen output layer, where a small language model spends most time."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from bench.tasks.products import product

BLOCK_LOGITS = 2**17  # a block of the vocabulary stays in a CPU's cache while it is exponentiated and used again
MOST_ROWS = 320


def plain_scores(states: Tensor, weight: Tensor, bias: Tensor | None, tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Each token's log-probability, and whether it has the largest logit. It is the reference for `scores`."""
    logits = functional.linear(states, weight, bias).to(states.dtype)
    chosen = logits.gather(1, tokens[:, None])[:, 0]
    return chosen - logits.logsumexp(1), (chosen >= logits.amax(1)).to(states)


def scores(states: Tensor, weight: Tensor, bias: Tensor | None, tokens: Tensor) -> tuple[Tensor, Tensor]:
    if not states.is_cpu:
        return plain_scores(states, weight, bias, tokens)
    parts = zip(states.split(MOST_ROWS), tokens.split(MOST_ROWS), strict=True)
    logarithms, right = zip(*(_InBlocks.apply(s, weight, bias, t, s.requires_grad) for s, t in parts), strict=True)
    return torch.cat(logarithms), torch.cat(right)


class _InBlocks(torch.autograd.Function):
    """Never holds all the logits. The forward pass also sums the derivative, so the backward pass needs none."""

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, weight: Tensor, bias: Tensor | None, tokens: Tensor, derives: bool
    ) -> tuple[Tensor, Tensor]:
        width = BLOCK_LOGITS // max(1, len(states))
        top, chosen = states.new_full((len(states), 1), -torch.inf), states.new_zeros(len(states), 1)
        total, expected = torch.zeros_like(top), torch.zeros_like(states)
        blocks, places = (tokens // width)[:, None], (tokens % width)[:, None]
        wanted = set(blocks.flatten().tolist())
        for number, rows in enumerate(weight.split(width)):
            offsets = None if bias is None else bias[number * width : (number + 1) * width]
            logits = product(states, rows.T, offsets).to(states.dtype)
            if number in wanted:
                chosen = logits.gather(1, places.clamp(max=len(rows) - 1)).where(blocks == number, chosen)
            before, top = top, top.maximum(logits.amax(1, keepdim=True))
            # Far below the top, exp would give subnormal numbers, on which a CPU's products are very slow.
            powers, shrink = logits.sub_(top).clamp_(min=-60).exp_(), (before - top).exp()
            total.mul_(shrink).add_(powers.sum(1, keepdim=True))
            if derives:
                expected.mul_(shrink).add_(product(powers, rows))
        ctx.save_for_backward(states, weight, bias, tokens, weight[tokens] - expected / total if derives else None)
        ctx.mark_non_differentiable(right := (chosen >= top)[:, 0].to(states))
        return (chosen - top - total.log())[:, 0], right

    @staticmethod
    def backward(ctx: Any, *pulls: Tensor) -> tuple[Tensor | None, ...]:
        *given, derivative = ctx.saved_tensors
        if torch.is_grad_enabled():  # a second derivative is wanted
            [pull] = torch.autograd.grad(plain_scores(*given)[0], given[0], pulls[0], create_graph=True)
            return pull, None, None, None, None
        return pulls[0][:, None] * derivative, None, None, None, None
