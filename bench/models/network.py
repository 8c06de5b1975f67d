"""An nn.Module seen as a function of one flat vector of trained weights."""

import copy
import warnings
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.attention import SDPBackend, sdpa_kernel

# torch's own forward-mode AD raises this on first use.
warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated", FutureWarning)


class Network:
    """The module stays in evaluation mode: dropout is off and normalisation statistics keep their values at w₀."""

    def __init__(self, module: nn.Module, trained: Sequence[str]) -> None:
        self.module = module.eval().requires_grad_(False)
        self.shapes = {name: module.get_parameter(name).shape for name in trained}
        self._sizes = [shape.numel() for shape in self.shapes.values()]

    def weights(self) -> Tensor:
        return self._flat(self.module)

    def tensors(self, weights: Tensor) -> dict[str, Tensor]:
        """Views of `weights` (..., P) by parameter name."""
        lead = weights.shape[:-1]
        return {
            name: part.view(*lead, *shape[::-1]).mT if len(shape) == 2 else part.view(*lead, *shape)
            for (name, shape), part in zip(self.shapes.items(), weights.split(self._sizes, dim=-1), strict=True)
        }

    def __call__(self, weights: Tensor, inputs: Tensor) -> Tensor:
        # Fused attention has no forward-mode derivative.
        with sdpa_kernel(SDPBackend.MATH):
            return functional_call(self.module, self.tensors(weights), (inputs,))

    def tangent(self, anchor: Tensor, offset: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """f(x; anchor) and J(x; anchor)·offset."""
        value, change = torch.func.jvp(lambda weights: self(weights, inputs), (anchor,), (offset,))[:2]
        return value, change

    def reinitialised(self) -> Tensor:
        """Weights drawn anew by each layer's own rule."""
        module = copy.deepcopy(self.module).cpu()
        for layer in module.modules():
            if callable(reset := getattr(layer, "reset_parameters", None)):
                reset()
        return self._flat(module).to(self.weights())

    def in_double(self) -> "Network":
        return Network(copy.deepcopy(self.module).double(), list(self.shapes))

    def _flat(self, module: nn.Module) -> Tensor:
        # Matrices lie transposed in the flat vector, which makes the forward product twice as fast on a CPU.
        parameters = (module.get_parameter(name).detach() for name in self.shapes)
        return torch.cat([(tensor.T if tensor.ndim == 2 else tensor).flatten() for tensor in parameters])
