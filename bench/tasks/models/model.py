"""A network under a task and a regime: its predictions, loss and derivatives. Plugins get a metered view of it."""

import copy

import torch
from torch import Tensor

from bench.spec.scenario import regime_of
from bench.tasks import losses
from bench.tasks.data.samples import Samples, in_chunks
from bench.tasks.models.dense import DenseKernel, leaks_of
from bench.tasks.models.flops import SampleFlops, count_sample
from bench.tasks.models.kernel import Kernel
from bench.tasks.models.language import LanguageModel, count_tokens
from bench.tasks.models.network import Network
from bench.tasks.models.state import ModelState
from bench.tasks.models.tangent_inputs import traced_tangent
from bench.tasks.task import Task


class Model:
    """All results are means over the samples given. `initial` is w₀ if that is not the network's own weights."""

    def __init__(
        self,
        network: Network,
        task: Task,
        sample: Tensor,
        fast: bool = True,
        initial: Tensor | None = None,
    ) -> None:
        regime = regime_of(task.scenario)
        self.network, self.task, self.regime, self.training = network, task, regime, task.scenario.training
        self._sample, self._fast = sample, fast
        weights = network.weights()
        self.initial, self.initial_buffers = weights if initial is None else initial, network.buffers()
        self.anchor, self.buffers = weights if regime.anchor else None, self.initial_buffers
        self.temperature = 1.0
        self.loss: losses.Loss = task.loss
        self.slope: losses.Slope = task.slope
        leaks = leaks_of(network) if fast else None
        self.kernel = (
            Kernel(network) if leaks is None else DenseKernel(network, leaks, weights if regime.quadratic else None)
        )
        self.flops: SampleFlops
        if isinstance(network.module, LanguageModel):
            self.flops = count_tokens(network, sample)
        else:
            self.flops = count_sample(network, sample, tangent=regime.anchor is not None, linear=regime.on_features)
        self.classes = network(weights, sample).shape[1]
        self.trains_on_one = network.trains_on(sample)
        self._chunk = min(1024, max(32, 2**29 // max(1, self.flops.forward)))

    def at(self, state: ModelState | None = None) -> "Model":
        """A view of this model whose anchor and statistics can move on their own."""
        view = copy.copy(self)
        if state is not None:
            view.move_anchor(state.anchor)
            view.move_buffers(state.buffers)
        return view

    def state(self, weights: Tensor) -> ModelState:
        return ModelState(weights, self.anchor if self.regime.anchor == "moving" else None, self.buffers)

    def move_anchor(self, anchor: Tensor | None) -> None:
        if self.regime.anchor == "moving" and anchor is not None:
            self.anchor = anchor.detach().clone()

    def move_buffers(self, buffers: Tensor | None) -> None:
        if buffers is not None:
            self.buffers, self.kernel = buffers, Kernel(self.network, buffers)

    def rebuilt(self, dtype: torch.dtype | None = None) -> "Model":
        """The same model with nothing cached, in another precision if one is given."""
        network = self.network.converted(dtype) if dtype else self.network
        sample, initial = (tensor.to(dtype=dtype) for tensor in (self._sample, self.initial))
        model = Model(network, self.task, sample, self._fast, initial)
        model.temperature = self.temperature
        return model

    def ridges(self) -> list[tuple[float, Tensor]]:
        """The strength and the centre of each quadratic term in the training objective."""
        decay = [(self.training.l2, torch.zeros_like(self.initial))] if self.training.l2 else []
        return [(self.training.mu, self.initial), *decay]

    def slope_of(self, loss: losses.Loss | None) -> losses.Slope:
        return self.slope if loss is None else losses.slope_of(loss, self.temperature)

    def outputs(self, weights: Tensor, samples: Samples) -> Tensor:
        point, batches = self._point(weights), in_chunks(samples, self._chunk, self.initial)
        return torch.cat([self.kernel.outputs(point, self.anchor, batch) for batch in batches])

    def gradient(self, weights: Tensor, samples: Samples, loss: losses.Loss | None = None) -> Tensor:
        return self._accumulate(self._point(weights), samples, self.slope_of(loss))

    def curvature(self, vector: Tensor, samples: Samples) -> Tensor:
        return self._accumulate(vector.detach().contiguous(), samples, None)

    def fisher(self, weights: Tensor, samples: Samples) -> Tensor:
        point, total = self._point(weights), torch.zeros_like(self.initial)
        for batch in in_chunks(samples, self._chunk, self.initial):
            total += self.kernel.squared_gradients(point, self.anchor, batch, self.slope)
        return total

    @torch.enable_grad()
    def input_gradients(self, weights: Tensor, samples: Samples, of: losses.Loss) -> Tensor:
        """The gradient of `of(logits, labels)` with respect to each sample's input."""
        parts: list[Tensor] = []
        for batch in samples.batches(self._chunk):
            inputs = batch.inputs().requires_grad_()
            parts += torch.autograd.grad(of(self.traced_logits(weights, inputs), batch.labels).sum(), inputs)
        return torch.cat(parts)

    def traced_logits(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """Logits that autograd can follow back to the inputs."""
        point = self._point(weights)
        if self.anchor is None:
            return self.network(point, inputs, self.network.statistics(self.buffers)) / self.temperature
        return traced_tangent(self.network, self.anchor, point, inputs) / self.temperature

    def _point(self, weights: Tensor) -> Tensor:
        return weights.detach().contiguous() if self.anchor is None else weights.detach() - self.anchor

    def _accumulate(self, point: Tensor, samples: Samples, slope: losses.Slope | None) -> Tensor:
        total = torch.zeros_like(point)
        for batch in in_chunks(samples, self._chunk, self.initial):
            self.kernel.accumulate(total[None], 1.0, 1.0, point[None], self.anchor, batch, slope)
        return total
