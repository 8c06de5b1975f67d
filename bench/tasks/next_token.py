"""The task of a language model: to predict each token of an answer from those before it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.spec.scenario import LANGUAGE_TASK
from bench.tasks.task import Task, register_task

if TYPE_CHECKING:
    from torch import Tensor

    from bench.tasks.data.examples import Examples

MIN_K = 0.4


def token_scores(outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A language model's outputs as three tensors (N, T), which are 0 outside the answers.

    They hold each token's log-probability, 1 where it was the model's first choice, and 1 where it carries loss.
    """
    logarithms, right, learned = outputs.chunk(3, dim=1)
    return logarithms, right, learned.detach()


@register_task(LANGUAGE_TASK)
class NextToken(Task):
    """The mean negative log-probability of an answer's tokens."""

    regimes = ("full",)

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        training = {"optimizer": "adam", "lr": 0.0007, "batch_size": 5, "server_momentum": 0.7, "rounds": 20}
        return {f"training.{key}": value for key, value in training.items()} | {
            "network.lora": 32,
            "data.public": 0.0,
            "data.validation": 0.0,
            "attack.fraction": 0.0,
            "canaries.share": 1.0,  # they follow the answers, which stay as they are
            "canaries.coarse": 0.0,
            "audit.revive": True,
        }

    def targets(self, examples: Examples) -> np.ndarray:
        return np.zeros(len(examples), np.int64)  # the tokens to predict are part of the inputs

    def width(self, classes: Sequence[str], train: Examples) -> int:
        return 0

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        logarithms, _, learned = token_scores(outputs)
        return -logarithms.sum(1) / learned.sum(1)

    def accuracy(self, outputs: Tensor, targets: Tensor) -> Tensor:
        _, right, learned = token_scores(outputs)
        return right.sum(1) / learned.sum(1)

    def observe(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        logarithms, right, learned = token_scores(outputs)
        from_end = learned.flip(1).cumsum(1).flip(1) * learned
        words = from_end > 1  # all but the end token
        count = words.sum(1).clamp(min=1)
        worst = (MIN_K * count.double() + 1e-9).long().clamp(min=1)
        losses = (-logarithms * words).sort(descending=True).values.cumsum(1)
        last_miss = from_end.where(words & (right == 0), count[:, None] + 2.0).amin(1)
        return {
            "loss": self.loss(outputs, targets),
            "accuracy": self.accuracy(outputs, targets),
            "min_k": losses.gather(1, worst[:, None] - 1)[:, 0] / worst,
            "extraction": (last_miss - 2) / count,
        }
