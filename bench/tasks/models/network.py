"""An nn.Module seen as a function of one flat vector of trained weights, and another of trained statistics."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules.batchnorm import _NormBase

from bench.tasks.models.layers import has_spectral_norm
from bench.tasks.models.modules import aliases, call, cast, copied

# torch's own forward-mode AD raises this on first use.
warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated", FutureWarning)

Statistics = Mapping[str, Tensor]


class Network:
    """The module is in evaluation mode, except within `training`. It keeps the weights and statistics of w₀."""

    def __init__(
        self, module: nn.Module, trained: Sequence[str], batch_norm: bool = False, dropout: bool = False, head: str = ""
    ) -> None:
        self.head, self._modes = head, (batch_norm, dropout)
        module.eval()  # an override of train() often returns nothing
        self.module = module.requires_grad_(False)
        self.shapes = {name: module.get_parameter(name).shape for name in trained}
        self._sizes = [shape.numel() for shape in self.shapes.values()]
        self._tied = aliases(module)
        norms = {name: layer for name, layer in module.named_modules() if isinstance(layer, _NormBase)}
        self._norms = norms if batch_norm else {}
        self._buffers = {
            name: buffer for prefix, norm in self._norms.items() for name, buffer in norm.named_buffers(prefix, False)
        }
        # In training mode spectral norm would carry its vectors from one client to the next.
        others = [layer for layer in module.modules() if not (isinstance(layer, _NormBase) or has_spectral_norm(layer))]
        self._switched = [*self._norms.values(), *(others if dropout else ())]

    def weights(self) -> Tensor:
        return self.flatten(self.module.get_parameter(name) for name in self.shapes)

    @staticmethod
    def flatten(tensors: Iterable[Tensor]) -> Tensor:
        # Matrices lie transposed in the flat vector, which makes the forward product twice as fast on a CPU.
        return torch.cat([(tensor.T if tensor.ndim == 2 else tensor).detach().flatten() for tensor in tensors])

    def tensors(self, weights: Tensor) -> dict[str, Tensor]:
        """Views of `weights` (..., P) by parameter name."""
        lead = weights.shape[:-1]
        return {
            name: part.view(*lead, *shape[::-1]).mT if len(shape) == 2 else part.view(*lead, *shape)
            for (name, shape), part in zip(self.shapes.items(), weights.split(self._sizes, dim=-1), strict=True)
        }

    def buffers(self, statistics: Statistics | None = None) -> Tensor | None:
        """The trained statistics as one vector: w₀'s, or those given. None if none are trained."""
        return self.flatten((statistics or self._buffers).values()) if self._buffers else None

    def statistics(self, buffers: Tensor | None) -> Statistics:
        """Copies by name, which a forward pass within `training` updates in place."""
        if buffers is None:
            return {}
        parts = buffers.split([buffer.numel() for buffer in self._buffers.values()])
        return {
            name: (part if buffer.is_floating_point() else part.round()).view_as(buffer).to(buffer, copy=True)
            for (name, buffer), part in zip(self._buffers.items(), parts, strict=True)
        }

    def __call__(self, weights: Tensor, inputs: Tensor, statistics: Statistics | None = None) -> Tensor:
        return call(self.module, {**self.tensors(weights), **(statistics or {})}, self._tied, inputs)

    def ordinary(self) -> "Network":
        """The same function without any shortcut, as a real client would compute it."""
        return self

    def tangent(self, anchor: Tensor, offset: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """f(x; anchor) and J(x; anchor)·offset. One pass gives both, and the graph of the first."""
        with forward_ad.dual_level():
            value, change = forward_ad.unpack_dual(self(forward_ad.make_dual(anchor, offset), inputs))
        assert change is not None
        return value, change

    @contextmanager
    def training(self) -> Iterator[None]:
        """Put the layers that the scenario lets train into training mode."""
        for layer in self._switched:
            layer.training = True
        try:
            yield
        finally:
            for layer in self._switched:
                layer.training = False

    def trains_on(self, inputs: Tensor) -> bool:
        """BatchNorm refuses a batch that has only one value for each channel."""
        try:
            if self._norms:
                self.estimated_buffers(self.weights(), [inputs])
        except ValueError:
            return False
        return True

    def estimated_buffers(self, weights: Tensor, batches: Iterable[Tensor]) -> Tensor | None:
        """The mean of the batches' statistics, with nothing left of any earlier ones."""
        statistics = {name: torch.zeros_like(buffer) for name, buffer in self._buffers.items()}
        momenta = {norm: norm.momentum for norm in self._norms.values()}
        try:
            for norm in momenta:
                norm.training = True
            for count, inputs in enumerate(batches, 1):
                for norm in momenta:
                    norm.momentum = 1 / count
                self(weights, inputs, statistics)
        finally:
            for norm, momentum in momenta.items():
                norm.training, norm.momentum = False, momentum
        return self.buffers(statistics)

    def reinitialised(self) -> Tensor:
        """Weights drawn anew by each layer's own rule."""
        module = copied(self.module).cpu()
        for layer in module.modules():
            if callable(reset := getattr(layer, "reset_parameters", None)):
                reset()
        return self.flatten(module.get_parameter(name) for name in self.shapes).to(self.weights())

    def holding(self, weights: Tensor, buffers: Tensor | None) -> "Network":
        """A copy with a module of its own, whose parameters and statistics are these. The frozen base is shared."""
        frozen = (parameter for name, parameter in self.module.named_parameters() if name not in self.shapes)
        module = copied(self.module, shared=frozen)
        held = dict(module.named_parameters()) | dict(module.named_buffers())
        for name, tensor in {**self.tensors(weights.detach()), **self.statistics(buffers)}.items():
            held[name].copy_(tensor)
        return Network(module, list(self.shapes), *self._modes, self.head)

    def converted(self, dtype: torch.dtype) -> "Network":
        """For evaluation alone."""
        return Network(cast(copied(self.module), dtype), list(self.shapes), head=self.head)
