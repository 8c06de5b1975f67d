"""The usual crop and flip. torchvision would give a whole batch one draw, and take it from torch's global stream."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

PADDING = 4


def crop_and_flip(images: Tensor, sizes: Sequence[int], rng: np.random.Generator, crop: bool = True) -> Tensor:
    """Shift each of (N, C, H, W) by up to PADDING pixels, filling with zeros, and mirror half of them.

    The images are batches of these `sizes`, and each batch has its own draws.
    """
    count, channels, height, width = images.shape
    padding = min(PADDING, min(height, width) // 4) if crop else 0
    draws = [(*rng.integers(0, 2 * padding + 1, (2, size, 1)), rng.random((size, 1)) < 0.5) for size in sizes]
    top, left, mirrored = map(np.concatenate, zip(*draws, strict=True))
    columns = left + np.where(mirrored, np.arange(width)[::-1], np.arange(width))
    row, column = (torch.as_tensor(index, device=images.device) for index in (top + np.arange(height), columns))
    if padding:
        rows = row.view(count, 1, height, 1).expand(-1, channels, -1, width + 2 * padding)
        images = functional.pad(images, [padding] * 4).gather(2, rows)
    return images.gather(3, column.view(count, 1, 1, width).expand(-1, channels, height, -1))
