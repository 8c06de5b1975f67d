"""UNDIAL, self-distillation with adjusted logits (Dong et al., NAACL 2025)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import PositiveFloat

from bench import Provenance, Scenario, register

from ._language import Forgetting

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context, LanguageModel

TOGETHER = 128  # tokens whose logits are worked on at once: a whole batch's would take gigabytes


@register("undial")
class Undial(Forgetting):
    """The target distils from the trained model with each true token's logit lowered."""

    epoch_price = 2.0
    provenance = Provenance("Dong et al., NAACL 2025", "hand", "dong2025undial")

    beta: PositiveFloat = 10.0

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        return super().defaults(scenario) | {"rounds": 0}

    def parties(self, scenario: Scenario) -> tuple[str, ...]:
        return ("target", "retained") if self.rounds else ("target",)

    def aims(self, ctx: Context, trained: LanguageModel, answers: Iterable[Tensor]) -> list[Tensor]:
        return [trained.states(inputs) for inputs in answers]  # their logits would take hundreds of times the memory

    def loss(self, model: LanguageModel, inputs: Tensor, aims: Sequence[Tensor]) -> Tensor:
        import torch

        tokens, total = model.tokens(inputs), inputs.new_zeros(())
        columns = (each.split(TOGETHER) for each in (model.states(inputs), torch.cat(list(aims)), tokens))
        for states, aimed, true in zip(*columns, strict=True):
            taught = model.logits(aimed)
            taught[torch.arange(len(true)), true] -= self.beta
            total = total + torch.nn.functional.cross_entropy(model.logits(states), taught.softmax(1), reduction="sum")
        return total / len(tokens)
