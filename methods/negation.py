"""NoT, unlearning by weight negation (CVPR 2025).

The server negates the first trained weight matrix or kernel, but not its bias, and the retained clients train on.
Parameter: `rounds`. The paper is about ordinary networks. In regimes other than `full` the method amounts to continued
training, so there it runs but is not ranked.

It was compared with `9c89bd7` of alessiomora/puf_unlearning.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from bench import Provenance, Scenario, register

from .continue_to_train import ContinueToTrain

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Context


@register("not")
class Negation(ContinueToTrain):
    """The server negates the first layer's weights; then rounds on the retained clients."""

    secure_aggregation = True
    provenance = Provenance("Khalil et al., CVPR 2025", "third-party", "khalil2025not")

    def unranked(self, scenario: Scenario) -> str | None:
        if scenario.regime == "full":
            return None
        return "its paper negates a layer of an ordinary network, and here it is continued training in disguise"

    def unlearn(self, ctx: Context) -> Tensor:
        weights = ctx.weights.clone()
        # Position embeddings and class tokens come first in a transformer, but they are not layers.
        layers = (t for name, t in ctx.model.tensors(weights).items() if name.endswith("weight") and t.ndim > 1)
        next(layers).neg_()
        return ctx.train(weights, self.rounds, optimizer=self.recovery)
