"""Counts the FLOPs of products and solves. A multiply-add is 2; elementwise work is not counted.

PyTorch's FlopCounterMode gives 0 for matrix-vector products, in-place products and all of torch.linalg.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from bench.tasks.data.samples import Samples
from bench.tasks.models.network import Network

Formula = Callable[[Sequence[Any], Any], float]


def _product(left: int) -> Formula:
    def flops(args: Sequence[Any], _: Any) -> float:
        columns = args[left + 1].shape[-1] if args[left + 1].ndim > 1 else 1
        return 2 * args[left].numel() * columns

    return flops


def _convolution(inputs: Tensor, weight: Tensor, outputs: Tensor, transposed: bool) -> int:
    return 2 * (inputs if transposed else outputs).numel() * math.prod(weight.shape[1:])


def _trilinear(args: Sequence[Any], _: Any) -> int:
    """nn.Bilinear and its derivatives: a multiply-add for each sample and weight."""
    shapes = [list(tensor.shape) for tensor in args[:3]]
    for shape, added in zip(shapes, args[3:6], strict=True):
        for axis in sorted(added):
            shape.insert(axis, 1)
    return 2 * math.prod(map(max, *shapes))


def _cube(matrix: Tensor) -> int:
    return matrix.numel() * matrix.shape[-1]


_FORMULAS: dict[str, Formula] = {
    **dict.fromkeys(["mm", "bmm", "mv", "dot", "vdot"], _product(0)),
    **dict.fromkeys(["addmm", "baddbmm", "addbmm", "addmv"], _product(1)),
    "linear_pointwise": lambda args, out: 2 * args[0].shape[-1] * out.numel(),
    "addr": lambda args, out: 2 * out.numel(),
    "trilinear": _trilinear,
    "convolution": lambda args, out: _convolution(args[0], args[1], out, args[6]),
    "convolution_backward": lambda args, _: sum(args[10][:2]) * _convolution(args[1], args[2], args[0], args[7]),
    "linalg_vector_norm": lambda args, _: 2 * args[0].numel(),
    "linalg_cholesky_ex": lambda args, _: _cube(args[0]) / 3,
    "linalg_lu_factor_ex": lambda args, _: 2 * _cube(args[0]) / 3,
    "linalg_inv_ex": lambda args, _: 2 * _cube(args[0]),
    "linalg_solve_ex": lambda args, out: 2 * _cube(args[0]) / 3 + 2 * args[0].shape[-1] * out[0].numel(),
    "linalg_lu_solve": lambda args, out: 2 * args[0].shape[-1] * out.numel(),
    "linalg_solve_triangular": lambda args, out: args[0].shape[-1] * out.numel(),
    "cholesky_solve": lambda args, out: 2 * args[1].shape[-1] * out.numel(),
    "linalg_pinv": lambda args, _: 23 * args[0].numel() * min(args[0].shape[-2:]),  # a full SVD and one product
    "linalg_check_errors": lambda args, _: 0,
}
_HEAVY = re.compile(
    r"linalg|cholesky|solve|(?<!s)qr|fft|attention|conv(?!ert)|dist|rnn|lstm|gru|linear(?!\dd)|matmul|mm$"
)


class FlopCounter(TorchDispatchMode):
    """Calls `on_flops` for each operator it has a formula for, and names other heavy ones in `uncounted`."""

    def __init__(self, on_flops: Callable[[int], None], uncounted: set[str]) -> None:
        super().__init__()
        self._on_flops, self._uncounted = on_flops, uncounted

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operator imports the compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__.strip("_")
        if name in _FORMULAS:
            self._on_flops(round(_FORMULAS[name](args, result)))
        elif _HEAVY.search(name):
            self._uncounted.add(name)
        return result


@dataclass(frozen=True)
class SampleFlops:
    """What one sample costs in each kind of step. They are counted once and multiplied."""

    forward: int
    gradient: int  # a product with JᵀJ costs the same
    uncounted: frozenset[str]

    def forward_on(self, samples: Samples) -> int:
        return self.forward * len(samples)

    def gradient_on(self, samples: Samples) -> int:
        return self.gradient * len(samples)


def count_sample(network: Network, sample: Tensor, tangent: bool, linear: bool) -> SampleFlops:
    uncounted: set[str] = set()
    # What a second sample adds. Products of weights alone, as in spectral norm, are not done for each sample.
    one, two = (_count(network.ordinary(), torch.cat([sample] * copies), uncounted) for copies in (1, 2))
    forward, backward = two[0] - one[0], two[1] - one[1]
    # A tangent, like a backward pass, repeats each product once per operand that depends on the weights.
    # A linear head is its own tangent model.
    prediction = forward + backward if tangent and not linear else forward
    return SampleFlops(prediction, prediction + backward, frozenset(uncounted))


def _count(network: Network, inputs: Tensor, uncounted: set[str]) -> tuple[int, int]:
    """The FLOPs of a forward and of a backward pass."""
    counts: list[int] = []
    leaf = network.weights().requires_grad_()
    with torch.enable_grad(), FlopCounter(counts.append, uncounted):
        outputs = network(leaf, inputs)
        forward = sum(counts)
        torch.autograd.grad(outputs.sum(), leaf)
    return forward, sum(counts) - forward
