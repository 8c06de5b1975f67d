"""State dicts with the keys that a network has outside the harness, which splits a timm model and wraps a lone head."""

import functools
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from bench.core.errors import InputError
from bench.core.seeding import seeded_torch
from bench.spec.scenario import Scenario
from bench.tasks.data.images import Preprocessing
from bench.tasks.models.backbone import Backbone
from bench.tasks.models.registry import CLIP_NAMES, MODELS, TIMM_NAMES
from bench.tasks.models.weight_files import misfit, read_weights, require_keys, without_prefix

Shapes = dict[str, torch.Size]


class OuterKeys:
    """Translates between the keys of a backbone's module and the network's own."""

    def __init__(self, scenario: Scenario, backbone: Backbone) -> None:
        self._built = backbone.module.state_dict(keep_vars=True)
        self._inner, shapes = {name: name for name in self._built}, {}
        if scenario.model not in MODELS and not isinstance(backbone.preprocessing, Preprocessing):
            self._inner = {name.removeprefix(f"{backbone.head_name}."): name for name in self._built}
        elif scenario.model not in {*MODELS.items, *CLIP_NAMES} and (shapes := _timm_classifier(scenario, backbone)):
            encoder = {name.removeprefix("encoder."): name for name in self._built if name.startswith("encoder.")}
            self._inner = encoder | {name: f"head.{name.rpartition('.')[2]}" for name in shapes}
        self._shapes = {key: self._built[inner].shape for key, inner in self._inner.items()} | shapes

    def written(self, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Each tensor is a copy, because safetensors refuses two keys that share memory."""
        return {
            key: state[inner].detach().cpu().reshape(self._shapes[key]).clone(memory_format=torch.contiguous_format)
            for key, inner in self._inner.items()
        }

    def read(self, file: Path) -> dict[str, Tensor]:
        """A whole state dict for the backbone's module. A file that does not fit it is refused."""
        built, inner = self._built, self._inner
        parameters = {
            id(built[name]): key for key, name in inner.items() if isinstance(built[name], torch.nn.Parameter)
        }
        given, outside = without_prefix(read_weights(file), parameters.values())
        # A tied tensor may be stored under one of its names, and BatchNorm's counter is often left out.
        stored = {id(built[inner[key]]) for key in given if key in inner}
        lacking = [key for key, name in inner.items() if id(built[name]) not in stored]
        missing = [key for key in lacking if not key.endswith("num_batches_tracked")]
        require_keys(file, missing, [*outside, *(key for key in given if key not in inner)])
        found: dict[int, Tensor] = {}
        for key, tensor in given.items():
            checked = self._checked(file, key, tensor)
            if not torch.equal(found.setdefault(id(built[inner[key]]), checked), checked):
                raise misfit(file, f"{key!r} differs from another key with which the model shares its values.")
        return {name: found.get(id(tensor), tensor.detach().clone()) for name, tensor in built.items()}

    def outer_key(self, name: str) -> str:
        return next(key for key, inner in self._inner.items() if inner == name)

    def _checked(self, file: Path, key: str, tensor: Tensor) -> Tensor:
        like, shape = self._built[self._inner[key]].detach(), self._shapes[key]
        if tensor.shape != shape and (shape or tensor.numel() != 1):
            raise misfit(file, f"{key!r} has the shape {tuple(tensor.shape)}, and the model's has {tuple(shape)}.")
        if like.is_floating_point() and not tensor.is_floating_point():
            raise misfit(file, f"{key!r} is of the type {tensor.dtype}, and the model's holds floating-point numbers.")
        converted = tensor.to(like).reshape(like.shape)
        if count := int((~converted.isfinite() & (converted != like)).sum()):  # a mask's own infinities may stay
            raise InputError(
                f"In {file}, {count} of the {like.numel()} values of {key!r} are NaN or infinite. Give a checkpoint "
                "from before the training diverged."
            )
        return converted


def _timm_classifier(scenario: Scenario, backbone: Backbone) -> Shapes:
    """The keys and shapes of timm's own classifier, if it is a linear map of the encoder's output."""
    head, name = backbone.head, TIMM_NAMES.get(scenario.model, scenario.model)
    shapes = _added_by_classes(name, head.out_features)
    sizes = {"weight": head.weight.numel(), "bias": head.out_features}
    found = {(key.rpartition(".")[2], shape.numel()) for key, shape in shapes.items()}
    return shapes if found == set(sizes.items()) else {}


@functools.cache
def _added_by_classes(name: str, classes: int) -> Shapes:
    import timm

    with seeded_torch(0, "classifier keys"):
        without = set(timm.create_model(name, num_classes=0).state_dict())
        whole = timm.create_model(name, num_classes=classes).state_dict()
    return {key: tensor.shape for key, tensor in whole.items() if key not in without}
