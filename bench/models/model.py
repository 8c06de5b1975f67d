"""A network under a regime: its predictions, loss and derivatives, each billed to whoever asks."""

import copy
from collections.abc import Iterator

import torch
from torch import Tensor

from bench.data.samples import Samples
from bench.federation.meter import bill, billed_by_formula
from bench.models import losses
from bench.models.dense import DenseKernel, leaks_of
from bench.models.flops import SampleFlops, count_sample
from bench.models.kernel import Batch, Kernel
from bench.models.network import Network


class Model:
    """All results are means over the samples given. Names with an underscore are for the harness alone."""

    def __init__(self, network: Network, regime: str, mu: float, sample: Tensor, fast: bool = True) -> None:
        self.mu = mu
        self._network, self._regime, self._sample, self._fast = network, regime, sample, fast
        self._initial = network.weights()
        self._quadratic = regime in ("linearized", "probe")
        self._anchor = None if regime == "full" else self._initial
        self._temperature = 1.0
        self._loss = losses.squared if self._quadratic else losses.cross_entropy
        self._slope = losses.squared_slope if self._quadratic else losses.cross_entropy_slope
        leaks = leaks_of(network) if fast else None
        fixed_anchor = self._initial if self._quadratic else None
        self._kernel = Kernel(network) if leaks is None else DenseKernel(network, leaks, fixed_anchor)
        self._flops: SampleFlops = count_sample(network, sample, regime != "full", linear=regime == "probe")
        self.classes = network(self._initial, sample).shape[1]
        self._chunk = min(1024, max(32, 2**29 // max(1, self._flops.forward)))

    def tensors(self, weights: Tensor) -> dict[str, Tensor]:
        """Views of a flat vector by parameter name, first layer first."""
        return self._network.tensors(weights)

    def random_weights(self) -> Tensor:
        """A fresh random initialisation of the trained parameters."""
        with billed_by_formula():
            return self._network.reinitialised()

    def logits(self, weights: Tensor, samples: Samples) -> Tensor:
        return self._outputs(weights, samples) / self._temperature

    def accuracy(self, weights: Tensor, samples: Samples) -> float:
        return (self._outputs(weights, samples).argmax(1) == samples._labels).double().mean().item()

    def gradient(
        self, weights: Tensor, samples: Samples, loss: losses.Loss | None = None, ridge: bool = False
    ) -> Tensor:
        """The gradient of the regime's loss, or of `loss(logits, labels)`, which returns one value per sample."""
        total = self._accumulate(self._point(weights), samples, self._slope_of(loss))
        return total.add_(weights - self._initial, alpha=self.mu) if ridge else total

    def curvature(self, vector: Tensor, samples: Samples) -> Tensor:
        """JᵀJ·vector: the product with the Hessian of a quadratic regime, without its ridge."""
        if not self._quadratic:
            raise ValueError("curvature is defined in the linearized and probe regimes only")
        return self._accumulate(vector.detach().contiguous(), samples, None)

    def fisher(self, weights: Tensor, samples: Samples) -> Tensor:
        """The diagonal of the empirical Fisher information: the squares of per-sample gradients."""
        self._bill(self._flops.gradient * len(samples))
        with billed_by_formula():
            point, total = self._point(weights), torch.zeros_like(self._initial)
            for batch in self._batches(samples):
                total += self._kernel.squared_gradients(point, self._anchor, batch, self._slope)
            return total

    def _at(self, anchor: Tensor | None) -> "Model":
        """A view of this model whose anchor can move on its own."""
        view = copy.copy(self)
        view._move_anchor(anchor)
        return view

    def _move_anchor(self, anchor: Tensor | None) -> None:
        if self._regime == "ntk" and anchor is not None:
            self._anchor = anchor.detach().clone()

    def _in_double(self) -> "Model":
        return Model(self._network.in_double(), self._regime, self.mu, self._sample.double(), self._fast)

    def _slope_of(self, loss: losses.Loss | None) -> losses.Slope:
        return self._slope if loss is None else losses.slope_of(loss, self._temperature)

    def _bill(self, flops: int) -> None:
        bill(flops, uncounted=self._flops.uncounted)

    def _point(self, weights: Tensor) -> Tensor:
        return weights.detach().contiguous() if self._anchor is None else weights.detach() - self._anchor

    def _outputs(self, weights: Tensor, samples: Samples) -> Tensor:
        self._bill(self._flops.forward * len(samples))
        with billed_by_formula():
            point = self._point(weights)
            parts = samples.batches(self._chunk)
            return torch.cat([self._kernel.outputs(point, self._anchor, part._pool, part._rows) for part in parts])

    def _accumulate(self, point: Tensor, samples: Samples, slope: losses.Slope | None) -> Tensor:
        self._bill(self._flops.gradient * len(samples))
        with billed_by_formula():
            total = torch.zeros_like(point)
            for batch in self._batches(samples):
                self._kernel.accumulate(total[None], 1.0, 1.0, point[None], self._anchor, batch, slope)
            return total

    def _batches(self, samples: Samples) -> Iterator[Batch]:
        for part in samples.batches(self._chunk):
            shares = self._initial.new_full((1, len(part)), 1 / len(samples))
            yield Batch(part._pool, part._rows[None], part._labels[None], shares)
