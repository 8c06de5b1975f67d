"""A linear head in the `probe` regime, written as one matrix whose last column is the bias."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Samples


def design(data: Samples) -> Iterator[tuple[Tensor, Tensor]]:
    """Batches of features with a constant 1 appended, in float64, and their labels."""
    from torch.nn.functional import pad

    return ((pad(batch.inputs().double(), (0, 1), value=1.0), batch.labels) for batch in data.batches(4096))


def to_matrix(weights: Tensor, classes: int) -> Tensor:
    import torch

    return torch.cat([weights[:-classes].view(classes, -1), weights[-classes:, None]], dim=1).double()


def to_vector(matrix: Tensor) -> Tensor:
    import torch

    return torch.cat([matrix[:, :-1].flatten(), matrix[:, -1]])


def solve_ridge(gram: Tensor, ridge: float, rows: Tensor) -> Tensor:
    """rows·(gram + ridge·I)⁻¹. One feature-sized factor serves every class."""
    import torch

    shifted = gram.clone()
    shifted.diagonal().add_(ridge)
    return torch.cholesky_solve(rows.T, torch.linalg.cholesky(shifted)).T
