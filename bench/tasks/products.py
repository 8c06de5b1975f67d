"""Large matrix products through oneDNN. On AMD's processors torch's default library runs at half of its rate."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

LEAST_PRODUCTS = 2**22  # below this many, the call's own cost outweighs the gain


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """left (M, K) @ right (K, N) + bias (N), outside autograd."""
    large = left.numel() * right.shape[1] >= LEAST_PRODUCTS
    if large and left.is_cpu and left.dtype == right.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        dense = right if right.is_contiguous() or right.T.is_contiguous() else right.contiguous()
        return torch.ops.mkldnn._linear_pointwise(left, dense.T, bias, "none", [], "")  # noqa: SLF001
    return left @ right if bias is None else torch.addmm(bias, left, right)


class FastProducts(TorchDispatchMode):
    """Sends a network's linear layers through `product`. It pays only where each operator has much to do."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operator imports the compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if func is torch.ops.aten.mm.default:
            return product(*args)
        if func is torch.ops.aten.addmm.default and not kwargs and args[0].shape == args[2].shape[1:]:
            return product(args[1], args[2], args[0].contiguous())
        return func(*args, **(kwargs or {}))
