"""A causal language model with adapters, as a network from rows of tokens to the scores of their answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.tasks.data.samples import Samples
from bench.tasks.data.tokens import LEARNED, PADDING
from bench.tasks.models.flops import FlopCounter, SampleFlops
from bench.tasks.models.network import Network
from bench.tasks.models.operators import plain_operators
from bench.tasks.models.vocabulary import scores

TOGETHER = 768  # rows of similar length go through the model together, up to this many tokens with their padding


class LanguageModel(nn.Module):
    """`ctx.model.module(weights).network` in the task `next-token`. Its methods take `Samples.inputs()`.

    An answer's positions come row after row, and its end token is one of them.
    """

    def __init__(self, adapted: Any) -> None:
        super().__init__()
        self.adapted = adapted  #: The model as `peft` wraps it.

    @property
    def blocks(self) -> int:
        """How many transformer blocks it has."""
        return self.adapted.config.num_hidden_layers

    def forward(self, inputs: Tensor) -> Tensor:
        """What `bench.token_scores` reads."""
        head, learned = self.adapted.get_output_embeddings(), inputs[:, 1] == LEARNED
        found = scores(self.states(inputs), head.weight, head.bias, self.tokens(inputs))
        blank = inputs.new_zeros(learned.shape)
        return torch.cat([*(blank.masked_scatter(learned, values) for values in found), learned.to(blank)], dim=1)

    def states(self, inputs: Tensor) -> Tensor:
        """What the output layer reads to predict each token of the answers, (M, D)."""
        return self._hidden(inputs, None)[:, :-1][inputs[:, 1, 1:] == LEARNED]

    def logits(self, states: Tensor) -> Tensor:
        """The logits (M, V) of `states`."""
        return self.adapted.get_output_embeddings()(states)

    def tokens(self, inputs: Tensor) -> Tensor:
        """The answers' own tokens, (M)."""
        return inputs[:, 0][inputs[:, 1] == LEARNED].long()

    def lengths(self, inputs: Tensor) -> Tensor:
        """How many tokens each answer has, (N)."""
        return (inputs[:, 1] == LEARNED).sum(1)

    def activations(self, inputs: Tensor, block: int) -> Tensor:
        """The output of a block other than the last, counted from 0, at the answers' positions, (M, D)."""
        return self._hidden(inputs, block)[inputs[:, 1] == LEARNED]

    def _hidden(self, inputs: Tensor, block: int | None) -> Tensor:
        """(N, T, D). Padding comes last, where a causal model's tokens cannot see it, so it needs no mask."""
        body, parts, order = self.adapted.get_base_model().base_model, [], []
        with plain_operators(inputs.dtype):
            for rows, longest in _by_length(inputs):
                found = body(inputs[rows, 0, :longest].long(), use_cache=False, output_hidden_states=block is not None)
                hidden = found.last_hidden_state if block is None else found.hidden_states[block + 1]
                parts.append(functional.pad(hidden.to(inputs.dtype), (0, 0, 0, inputs.shape[2] - longest)))
                order.append(rows)
        return torch.cat(parts)[torch.cat(order).argsort()]


def _by_length(inputs: Tensor) -> Iterator[tuple[Tensor, int]]:
    lengths, rows = (inputs[:, 1] != PADDING).sum(1).sort(descending=True, stable=True)
    while len(rows):
        longest = max(1, int(lengths[0]))
        count = max(1, TOGETHER // longest)
        yield rows[:count], longest
        lengths, rows = lengths[count:], rows[count:]


@dataclass(frozen=True)
class TokenFlops(SampleFlops):
    """A row's cost is a sum of multiples of 1, its length, its length squared and its answer's length."""

    forward_terms: tuple[int, ...]
    gradient_terms: tuple[int, ...]

    def forward_on(self, samples: Samples) -> int:
        return int(_sizes(samples.inputs()).sum(0) @ self.forward_terms)

    def gradient_on(self, samples: Samples) -> int:
        return int(_sizes(samples.inputs()).sum(0) @ self.gradient_terms)


def count_tokens(network: Network, like: Tensor) -> TokenFlops:
    """Counts four short rows, which fix the four multiples. Padding is never billed."""
    uncounted: set[str] = set()
    rows = [like.new_tensor([[0] * len(roles), roles])[None] for roles in ([1, 2], [1, 1, 2], [1, 2, 2], [1, 1, 1, 2])]

    def count(row: Tensor, backward: bool) -> int:
        counts: list[int] = []
        leaf = network.weights().requires_grad_(backward)
        with torch.enable_grad(), FlopCounter(counts.append, uncounted):
            outputs = network(leaf, row)
            if backward:
                torch.autograd.grad(outputs.sum(), leaf)
        return sum(counts)

    sizes = np.concatenate([_sizes(row) for row in rows])
    counts = [[count(row, backward) for backward in (False, True)] for row in rows]
    terms = np.linalg.solve(sizes, counts).round().astype(np.int64).T
    forward, gradient = (terms @ (1, 64, 64**2, 32)).tolist()  # of a typical row
    return TokenFlops(forward, gradient, frozenset(uncounted), tuple(terms[0].tolist()), tuple(terms[1].tolist()))


def _sizes(inputs: Tensor) -> np.ndarray:
    lengths, learned = (inputs[:, 1] != PADDING).sum(1), (inputs[:, 1] == LEARNED).sum(1)
    return torch.stack([torch.ones_like(lengths), lengths, lengths**2, learned], dim=1).cpu().numpy()


def own_log_probabilities(model: LanguageModel, inputs: Tensor) -> Tensor:
    """Of the answers' tokens, from the logits that the model itself gives."""
    logits = model.adapted(input_ids=inputs[:, 0].long()).logits[:, :-1][inputs[:, 1, 1:] == LEARNED]
    return -functional.cross_entropy(logits, model.tokens(inputs), reduction="none")
