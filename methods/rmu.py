"""RMU, representation misdirection (Li et al., ICML 2024)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import NonNegativeInt, PositiveFloat

from bench import Provenance, Unsupported, register

from ._language import Forgetting

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context, LanguageModel


@register("rmu")
class Rmu(Forgetting):
    """The target steers a block's outputs to a random vector; then the others steer theirs back to where they were."""

    round_price = 1.4
    provenance = Provenance("Li et al., ICML 2024", "hand", "li2024wmdp")

    length: PositiveFloat = 2.0  # of the random vector
    block: NonNegativeInt | None = None  # by default the middle one

    def activations(self, model: LanguageModel, inputs: Tensor) -> Tensor:
        block = (model.blocks - 1) // 2 if self.block is None else self.block
        if block >= model.blocks - 1:
            raise Unsupported(f"its block must come before the last of the model's {model.blocks}")
        return model.activations(inputs, block)

    def aims(self, ctx: Context, trained: LanguageModel, answers: Iterable[Tensor]) -> list[Tensor]:
        import numpy as np

        inputs = list(answers)
        like = self.activations(trained, inputs[0])[0]
        vector = like.new_tensor(
            np.random.default_rng(ctx.scenario.seed).random(len(like))
        )  # every target's is the same
        return [(vector * self.length / vector.norm()).expand(int(trained.lengths(one)), -1) for one in inputs]

    def loss(self, model: LanguageModel, inputs: Tensor, aims: Sequence[Tensor]) -> Tensor:
        import torch

        squares = (self.activations(model, inputs) - torch.cat(list(aims))).square().mean(1)
        return torch.stack([answer.mean() for answer in squares.split(model.lengths(inputs).tolist())]).mean()

    def retain(self, ctx: Context, weights: Tensor) -> Tensor:
        import torch

        session = ctx.session(optimizer=self.recovery)

        def steer_back(batches: Iterator[tuple[Tensor, Tensor]], start: Tensor, trained: Tensor) -> Tensor:
            module = ctx.model.module(start)
            model: Any = module.network
            reference: Any = ctx.model.module(trained).requires_grad_(False).network
            lr = self.recovery.lr if self.recovery else self.lr
            adam = torch.optim.AdamW(module.trained_parameters().values(), lr, weight_decay=self.decay)
            for inputs, _ in batches:
                adam.zero_grad()
                self.loss(model, inputs, [self.activations(reference, inputs)]).backward()
                adam.step()
            return module.weights() - start

        for _, clients in session.rounds(self.rounds):
            updates = torch.stack(session.ask(clients, steer_back, weights, ctx.weights))
            weights = session.step(weights, session.aggregate(updates, clients))
        return weights
