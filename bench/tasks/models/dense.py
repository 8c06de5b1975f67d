"""The fast path for multilayer perceptrons and linear heads: clients side by side, batched products, no autograd."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.tasks.data.samples import Batch, Pool, TensorPool
from bench.tasks.losses import Slope
from bench.tasks.models.kernel import Kernel
from bench.tasks.models.network import Network
from bench.tasks.products import product

CACHED_WEIGHTS = 2**19  # of the clients that a CPU trains side by side
KEPT_BYTES = 2**27  # of one pool's activations at the anchor; beyond it they are computed at each step
Layers = list[tuple[Tensor, Tensor]]  # weight (..., out, in) and bias (..., out)


def leaks_of(network: Network) -> list[float] | None:
    """The negative slope after each hidden layer, or None if the network is not a plain, wholly trained MLP."""
    module = network.module
    if type(module) is not nn.Sequential or len(network.shapes) != len(list(module.parameters())):
        return None
    if any(layer._forward_hooks or layer._forward_pre_hooks for layer in module.modules()):  # noqa: SLF001
        return None
    layers = list(module)[1:] if type(module[0]) is nn.Flatten and module[0].start_dim == 1 else list(module)
    linear, between = layers[::2], layers[1::2]
    plain = (
        all(type(layer) is nn.Linear for layer in linear)
        and all(type(layer) in (nn.ReLU, nn.LeakyReLU) for layer in between)
        and len(network.shapes) == 2 * len(linear) == 2 * (len(between) + 1)
    )
    leaks = [float(getattr(layer, "negative_slope", 0)) for layer in between]
    return leaks if plain and min(leaks, default=0) >= 0 else None


@dataclass(frozen=True)
class _Pass:
    layers: Layers  # where the derivatives are taken
    inputs: list[Tensor]  # what each layer received, (K, B, in)
    value: Tensor
    change: Tensor | None

    @property
    def outputs(self) -> Tensor:
        return self.value if self.change is None else self.value + self.change


class DenseKernel(Kernel):
    def __init__(self, network: Network, leaks: list[float], fixed_anchor: Tensor | None) -> None:
        super().__init__(network)
        self._leaks = leaks
        self._in_turn = (weights := network.weights()).is_cpu and 2 * len(weights) > CACHED_WEIGHTS
        self._fixed_anchor = fixed_anchor
        self._fixed_layers = None if fixed_anchor is None else self._layers(fixed_anchor)
        self._activations: dict[Pool, list[Tensor]] = {}

    def outputs(self, point: Tensor, anchor: Tensor | None, batch: Batch) -> Tensor:
        return self._forward(self._layers(point), anchor, batch).outputs[0]

    def accumulate(
        self,
        into: Tensor,
        keep: float,
        scale: float,
        points: Tensor,
        anchor: Tensor | None,
        batch: Batch,
        slope: Slope | None,
    ) -> None:
        point_layers = self._layers(points)
        forward = self._forward(point_layers, anchor, batch)
        pulls = self._backward(forward, self._pull(forward, batch, slope) * batch.shares[..., None])
        targets = point_layers if into is points else self._layers(into)
        for (weight, bias), pull, inputs in zip(targets, pulls, forward.inputs, strict=True):
            if self._in_turn and len(pull) == 1:
                (weight if keep == 1 else weight.mul_(keep))[0].T.add_(product(inputs[0].T, pull[0]), alpha=scale)
            else:
                weight.mT.baddbmm_(inputs.mT, pull, beta=keep, alpha=scale)
            bias.mul_(keep).add_(pull.sum(1), alpha=scale)

    def squared_gradients(self, point: Tensor, anchor: Tensor | None, batch: Batch, slope: Slope) -> Tensor:
        # A layer's per-sample gradient is an outer product, so its square is the outer product of the squares.
        forward = self._forward(self._layers(point), anchor, batch)
        parts = []
        for pull, inputs in zip(
            self._backward(forward, self._pull(forward, batch, slope)), forward.inputs, strict=True
        ):
            squares = pull[0].square() * batch.shares[0, :, None]
            parts += [(inputs[0].square().T @ squares).flatten(), squares.sum(0)]
        return torch.cat(parts)

    def _layers(self, weights: Tensor) -> Layers:
        tensors = list(self.network.tensors(weights).values())
        return list(zip(tensors[::2], tensors[1::2], strict=True))

    def _forward(self, point_layers: Layers, anchor: Tensor | None, batch: Batch) -> _Pass:
        pool, rows, index = batch.pool, batch.rows, batch.index.flatten()
        gathered = pool.tensor.index_select(0, index) if isinstance(pool, TensorPool) else pool.inputs(rows.ravel())
        first = gathered.view(*rows.shape, -1).to(point_layers[0][0].dtype)
        if anchor is None:
            *hidden, value = self._activate(point_layers, first)
            return _Pass(point_layers, [first, *hidden], value, None)
        if anchor is self._fixed_anchor and self._fixed_layers and isinstance(pool, TensorPool) and self._fits(pool):
            layers = self._fixed_layers
            *hidden, value = (kept.index_select(0, index).view(*rows.shape, -1) for kept in self._kept(layers, pool))
        else:
            layers = self._layers(anchor)
            *hidden, value = self._activate(layers, first)
        change = self._affine(point_layers[0], first)
        for offset, (weight, _), inputs, leak in zip(point_layers[1:], layers[1:], hidden, self._leaks, strict=True):
            change = self._affine(offset, inputs).add_(self._times(_gate(change, inputs, leak), weight.mT))
        return _Pass(layers, [first, *hidden], value, change)

    def _activate(self, layers: Layers, inputs: Tensor) -> list[Tensor]:
        activations = []
        for layer, leak in zip(layers, self._leaks, strict=False):
            inputs = functional.leaky_relu_(self._affine(layer, inputs), leak)
            activations.append(inputs)
        return [*activations, self._affine(layers[-1], inputs)]

    def _fits(self, pool: TensorPool) -> bool:
        return len(pool.tensor) * sum(bias.nbytes for _, bias in self._fixed_layers or ()) <= KEPT_BYTES

    def _kept(self, layers: Layers, pool: TensorPool) -> list[Tensor]:
        """Every image's activations at the anchor, which never moves in the quadratic regimes."""
        if pool not in self._activations:
            dtype = layers[0][0].dtype
            chunks = [self._activate(layers, chunk.flatten(1).to(dtype)) for chunk in pool.tensor.split(2048)]
            self._activations[pool] = [torch.cat(parts) for parts in zip(*chunks, strict=True)]
        return self._activations[pool]

    @staticmethod
    def _pull(forward: _Pass, batch: Batch, slope: Slope | None) -> Tensor:
        if slope is None:
            assert forward.change is not None
            return forward.change
        return slope(forward.outputs.flatten(0, 1), batch.labels.flatten(0, 1)).view_as(forward.value)

    def _backward(self, forward: _Pass, pull: Tensor) -> list[Tensor]:
        pulls = [pull]
        for (weight, _), inputs, leak in zip(
            forward.layers[:0:-1], forward.inputs[:0:-1], self._leaks[::-1], strict=True
        ):
            pulls.append(_gate(self._times(pulls[-1], weight), inputs, leak))
        return pulls[::-1]

    def _affine(self, layer: tuple[Tensor, Tensor], inputs: Tensor) -> Tensor:
        return self._times(inputs, layer[0].mT, layer[1])

    def _times(self, inputs: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
        """The matrix and the bias are shared, or there is one for each client."""
        if self._in_turn and (matrix.ndim == 2 or len(matrix) == 1):
            flat = product(inputs.flatten(0, -2), matrix.flatten(0, -2), None if bias is None else bias.flatten())
            return flat.unflatten(0, inputs.shape[:-1])
        if bias is None:
            return inputs @ matrix
        return functional.linear(inputs, matrix.T, bias) if matrix.ndim == 2 else bias[:, None].baddbmm(inputs, matrix)


def _gate(signal: Tensor, activation: Tensor, leak: float) -> Tensor:
    """The signal times the activation function's derivative, which the sign of its result gives away."""
    return torch.ops.aten.leaky_relu_backward(signal, activation, leak, True)
