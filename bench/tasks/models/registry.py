"""The model plugins, and short names for the models of timm and open_clip."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bench.core.registry import Registry

if TYPE_CHECKING:
    from torch import nn

ModelBuilder = Callable[[Any, int], "nn.Module"]
CLIP_NAMES = {"clip-vit-b16": "ViT-B-16-quickgelu"}
TIMM_NAMES = {
    "clip-vit-b32": "vit_base_patch32_clip_quickgelu_224.openai",
    "blip2-vit-g": "eva_giant_patch14_clip_224.laion400m",
}


@dataclass(frozen=True)
class ModelPlugin:
    build: ModelBuilder
    channels_last: bool


MODELS: Registry[ModelPlugin] = Registry("model")


def register_model(name: str, *, channels_last: bool = False) -> Callable[[ModelBuilder], ModelBuilder]:
    """Decorator for `build(shape, classes) -> nn.Module`. A shape is (channels, height, width) or (entries,).

    docs/models.md says what is checked."""
    return MODELS.decorator(name, lambda build: ModelPlugin(build, channels_last))
