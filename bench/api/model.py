"""The model as a plugin sees it. Every call is billed by formula to whoever is being metered."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor

from bench.api.differentiable import Differentiable
from bench.federation.meter import bill, billed_by_formula
from bench.tasks.data.samples import Samples
from bench.tasks.losses import Loss
from bench.tasks.models.model import Model


class MeteredModel:
    """The network as `ctx.model` and `tape.model` give it. Weights are flat vectors (P), and every call is metered.

    It runs in evaluation mode. Losses, gradients and the like are means over the samples given.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self.classes: int = model.classes  #: The number of classes, C.
        self.mu: float = model.training.mu  #: `training.mu`, the strength of the ridge.

    @property
    def buffers(self) -> Tensor | None:
        """The normalisation statistics as one vector, which rounds move. None unless `network.norm` is `batch`."""
        return None if self._model.buffers is None else self._model.buffers.clone()

    def tensors(self, weights: Tensor) -> dict[str, Tensor]:
        """Views of a flat vector by parameter name, first layer first. Write to them to fill a vector."""
        return self._model.network.tensors(weights)

    def random_weights(self) -> Tensor:
        """A fresh random initialisation of the trained parameters."""
        with billed_by_formula():
            return self._model.network.reinitialised()

    def module(self, weights: Tensor) -> Differentiable:
        """An nn.Module that holds a copy of `weights`, at the current anchor and statistics."""
        with billed_by_formula():
            return Differentiable(self._model, weights)

    def logits(self, weights: Tensor, samples: Samples) -> Tensor:
        """The logits (N, C), without a graph. To differentiate them, use `module`."""
        with self._billing(self._model.flops.forward_on(samples)):
            return self._model.outputs(weights, samples) / self._model.temperature

    def accuracy(self, weights: Tensor, samples: Samples) -> float:
        """The share of the samples whose largest logit is that of their label, or of an answer's tokens."""
        with self._billing(self._model.flops.forward_on(samples)):
            return self._model.task.accuracy(self._model.outputs(weights, samples), samples.labels).mean().item()

    def loss(self, weights: Tensor, samples: Samples) -> float:
        """The regime's loss, without its ridge."""
        with self._billing(self._model.flops.forward_on(samples)):
            return self._model.loss(self._model.outputs(weights, samples), samples.labels).mean().item()

    def gradient(self, weights: Tensor, samples: Samples, loss: Loss | None = None, ridge: bool = False) -> Tensor:
        """The gradient of the regime's loss, or of `loss(logits, labels)`, which returns one value per sample.

        With `ridge` it includes the terms of `training.mu` and `training.l2`.
        """
        with self._billing(self._model.flops.gradient_on(samples)):
            total = self._model.gradient(weights, samples, loss)
        for strength, centre in self._model.ridges() if ridge else ():
            total.add_(weights - centre, alpha=strength)
        return total

    def curvature(self, vector: Tensor, samples: Samples) -> Tensor:
        """JᵀJ·vector: the product with the Hessian of a quadratic regime, without its ridge."""
        if not self._model.regime.quadratic:
            raise ValueError("curvature is defined in the linearized and probe regimes only")
        with self._billing(self._model.flops.gradient_on(samples)):
            return self._model.curvature(vector, samples)

    def fisher(self, weights: Tensor, samples: Samples) -> Tensor:
        """The diagonal of the empirical Fisher information: the squares of per-sample gradients."""
        with self._billing(self._model.flops.gradient_on(samples)):
            return self._model.fisher(weights, samples)

    @contextmanager
    def _billing(self, flops: int) -> Iterator[None]:
        bill(flops, uncounted=self._model.flops.uncounted)
        with billed_by_formula():
            yield
