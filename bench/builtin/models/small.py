"""The small networks of the default presets and of the checker."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import TYPE_CHECKING

from bench import register_model

if TYPE_CHECKING:
    from torch import nn


@register_model("mlp")
def mlp(shape: tuple[int, int, int], classes: int) -> nn.Module:
    """Hidden layers of 100 and 50 units with leaky ReLU."""
    from torch import nn

    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(math.prod(shape), 100),
        nn.LeakyReLU(),
        nn.Linear(100, 50),
        nn.LeakyReLU(),
        nn.Linear(50, classes),
    )


@register_model("cnn", channels_last=True)
def cnn(shape: tuple[int, int, int], classes: int) -> nn.Module:
    """Two 5×5 convolutions of 8 and 16 channels with pooling, then a hidden layer of 64 units."""
    from torch import nn

    channels, height, width = shape
    return nn.Sequential(
        nn.Conv2d(channels, 8, 5, padding=2),
        nn.MaxPool2d(2),
        nn.LeakyReLU(),
        nn.Conv2d(8, 16, 5, padding=2),
        nn.MaxPool2d(2),
        nn.LeakyReLU(),
        nn.Flatten(),
        nn.Linear(16 * (height // 4) * (width // 4), 64),
        nn.LeakyReLU(),
        nn.Linear(64, classes),
    )


@register_model("cnn-bn", channels_last=True)
def cnn_bn(shape: tuple[int, int, int], classes: int) -> nn.Module:
    """Three 3×3 convolutions of 16, 48 and 96 channels with pooling and BatchNorm. Set network.norm to batch."""
    from torch import nn

    channels, height, width = shape
    layers: list[nn.Module] = []
    for before, after in pairwise((channels, 16, 48, 96)):
        layers += [
            nn.Conv2d(before, after, 3, padding=1, bias=False),
            nn.MaxPool2d(2),
            nn.BatchNorm2d(after),
            nn.ReLU(),
        ]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(96 * (height // 8) * (width // 8), classes))


@register_model("mlp-bn")
def mlp_bn(shape: tuple[int, ...], classes: int) -> nn.Module:
    """One hidden layer of 100 units with BatchNorm. Set network.norm to batch."""
    from torch import nn

    hidden = [nn.Linear(math.prod(shape), 100), nn.BatchNorm1d(100), nn.LeakyReLU()]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(100, classes))
