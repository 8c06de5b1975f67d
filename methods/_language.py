"""What the methods for language models share. The losses are those of open-unlearning (Dorna et al. 2025)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from bench import LANGUAGE_TASK, Method, Range, Result, RoundOptimizer, Scenario

from ._budget import rounds_range, rounds_to_spend
from ._targets import on_targets

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context, LanguageModel, Samples

EPOCHS = 10


def summed_losses(model: LanguageModel, inputs: Tensor) -> Tensor:
    """S: each answer's negative log-likelihood."""
    from bench import token_scores

    return -token_scores(model(inputs))[0].sum(1)


def mean_loss(model: LanguageModel, inputs: Tensor) -> Tensor:
    """M: the mean over all the tokens of a batch."""
    return summed_losses(model, inputs).sum() / model.lengths(inputs).sum()


class Forgetting(Method):
    """The target minimises a loss of its own on the forgotten answers. Then the retained clients take rounds."""

    needs = ("target", "retained")
    secure_aggregation = False
    # What an epoch and a round cost at most, in ordinary ones. A batch is padded, and the reference takes a pass.
    epoch_price: ClassVar[float] = 1.4
    round_price: ClassVar[float] = 1.0

    lr: PositiveFloat
    rounds: NonNegativeInt
    epochs: PositiveInt | None = None  # by default as many as the budget pays for, up to EPOCHS
    batch_size: PositiveInt = 32
    decay: NonNegativeFloat = 0.01
    recovery: RoundOptimizer | None = None

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        return {"lr": scenario.training.lr or 1e-5, "rounds": rounds_to_spend(scenario) // 2}

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        lr = cls.defaults(scenario)["lr"]
        return {
            "lr": Range(lr / 10, lr * 10, log=True),
            "rounds": rounds_range(scenario, low=0, spared=1),
            "recovery": RoundOptimizer.choices(scenario),
        }

    def unsupported(self, scenario: Scenario) -> str | None:
        return None if scenario.task == LANGUAGE_TASK else "it is defined for language models only"

    def aims(self, ctx: Context, trained: LanguageModel, answers: Iterable[Tensor]) -> list[Tensor]:
        """For each answer, what the loss needs of the trained model. It is computed once."""
        return []

    def loss(self, model: LanguageModel, inputs: Tensor, aims: Sequence[Tensor]) -> Tensor:
        """F, on a batch of forgotten answers."""
        raise NotImplementedError

    def retain(self, ctx: Context, weights: Tensor) -> Tensor:
        return ctx.train(weights, self.rounds, optimizer=self.recovery)

    def unlearn(self, ctx: Context) -> Result:
        import torch

        affordable = (ctx.affordable_epochs(self.round_price * self.rounds) - 1 / 2) / self.epoch_price
        count = self.epochs or min(EPOCHS, max(1, int(affordable)))

        def forget(data: Samples, weights: Tensor) -> Tensor:
            module = ctx.model.module(weights)
            model: Any = module.network
            with torch.no_grad():
                aims = self.aims(ctx, model, (one.inputs() for one in data.batches(1)))
            adam = torch.optim.AdamW(module.trained_parameters().values(), weight_decay=self.decay)
            epochs = [torch.from_numpy(ctx.rng.permutation(len(data))).split(self.batch_size) for _ in range(count)]
            steps, warmup = [rows for epoch in epochs for rows in epoch], len(epochs[0])
            for step, rows in enumerate(steps, 1):
                # The step size rises over the first epoch, and then falls in a line.
                share = min(step / warmup, (len(steps) + 1 - step) / (len(steps) + 1 - warmup))
                adam.param_groups[0]["lr"] = self.lr * share
                adam.zero_grad()
                self.loss(model, data[rows].inputs(), [aims[row] for row in rows] if aims else []).backward()
                adam.step()
            return module.weights()

        return Result(self.retain(ctx, on_targets(ctx, forget, ctx.weights)), diagnostics={"epochs": count})
