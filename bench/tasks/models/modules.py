"""Copies, casts and calls an nn.Module, also where it shares layers or keeps tensors as plain attributes."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.utils._pytree import tree_leaves, tree_map_only

from bench.tasks.models.operators import plain_operators


def copied(module: nn.Module, shared: Iterable[nn.Parameter] = ()) -> nn.Module:
    """The `shared` parameters take no memory until one side writes to them, and then only that side changes."""
    # deepcopy refuses the computed tensors that weight_norm, pruning or a kept activation leave on a layer.
    kept = tree_leaves([vars(layer) for layer in module.modules()])
    computed = [tensor for tensor in kept if isinstance(tensor, Tensor) and not tensor.is_leaf]
    ready = {id(tensor): tensor.detach().clone() for tensor in computed}
    for parameter in shared:
        ready[id(parameter)] = nn.Parameter(torch._lazy_clone(parameter.detach()), parameter.requires_grad)  # noqa: SLF001
    return copy.deepcopy(module, ready)


def cast(module: nn.Module, dtype: torch.dtype, device: torch.device | None = None) -> nn.Module:
    """Also the tensors that a layer keeps as plain attributes, or in a list, tuple or dict, which torch leaves."""

    def moved(tensor: Tensor) -> Tensor:
        return tensor.to(device, dtype if tensor.is_floating_point() else None)

    for layer in module.to(device, dtype).modules():
        for name, value in vars(layer).items():
            if name not in ("_parameters", "_buffers") and any(map(_is_plain_tensor, tree_leaves(value))):
                vars(layer)[name] = tree_map_only(_is_plain_tensor, moved, value)
    return module


def _is_plain_tensor(value: object) -> bool:
    return isinstance(value, Tensor) and not isinstance(value, nn.Parameter)


def aliases(module: nn.Module) -> dict[str, str]:
    """For each further place that holds a tied parameter, the parameter's first name."""
    first = {parameter: name for name, parameter in module.named_parameters()}
    return {
        name: first[parameter]
        for prefix, layer in module.named_modules()
        for name, parameter in layer.named_parameters(prefix, recurse=False, remove_duplicate=False)
        if name != first[parameter]
    }


def call(module: nn.Module, tensors: Mapping[str, Tensor], tied: Mapping[str, str], inputs: Tensor) -> Any:
    """The module's output with `tensors` in the place of its own. `tied` is its `aliases`."""
    # torch's own tying swaps a layer that is used twice two times, and then fails to put its weights back.
    everywhere = {**tensors, **{alias: tensors[name] for alias, name in tied.items() if name in tensors}}
    with plain_operators(inputs.dtype):
        return functional_call(module, everywhere, (inputs,), tie_weights=False)


def run(module: nn.Module, inputs: Tensor) -> Any:
    return call(module, {}, {}, inputs)
