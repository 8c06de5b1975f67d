"""Bounds on distances between weights in the quadratic regimes, in float64. See docs/forgetting.md."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bench import Metric, Scenario, register_metric

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Candidate, Exam, Samples

EXACT_NORM_WEIGHTS = 512  # up to here a Hessian is written out column by column


@register_metric("certificate")
class Certificate(Metric):
    """Upper bounds on the distance to the retained optimum and to the retrained weights."""

    @classmethod
    def applies(cls, scenario: Scenario) -> bool:
        return scenario.audit.enabled and scenario.quadratic and scenario.training.mu + scenario.training.l2 > 0

    def __init__(self, exam: Exam) -> None:
        super().__init__(exam)
        training, retained = exam.scenario.training, exam.retained
        self._model, self._mu = exam.in_double, training.mu + training.l2
        # The retained objective is the plain mean of these parts' mean losses.
        owners = np.unique(retained.clients) if training.weighting == "equal" else ()
        self._parts = [retained.data[retained.clients == owner] for owner in owners] or [retained.data]
        self._retrain_bound = None if exam.retrained is None else self._optimum_bound(exam.retrained.weights)

    def measure(self, candidate: Candidate) -> dict[str, Any]:
        weights = candidate.weights
        if weights.ndim > 1:  # an ensemble is no point of the objective
            return {}
        found: dict[str, Any] = {"optimum_bound": self._optimum_bound(weights)}
        if self.exam.scenario.audit.optimum and self._optimum is not None:
            found["l2_to_optimum"] = (weights.double() - self._optimum).norm()
        if candidate.newton_damping is not None and candidate.start is not None:
            found |= self._newton_bounds(candidate.start, weights, candidate.newton_damping)
        for to_optimum, to_retrain in (("optimum_bound", "l2_bound"), ("newton_bound", "newton_l2_bound")):
            if to_optimum in found and self._retrain_bound is not None:
                found[to_retrain] = found[to_optimum] + self._retrain_bound
        return found

    def _newton_bounds(self, start: Tensor, weights: Tensor, damping: float) -> dict[str, Any]:
        """For a step from `start` to `weights` that solved with the public Hessian and this damping."""
        step, gradient = start.double() - weights.double(), self._gradient(start)
        ridge = self._mu + damping
        residual = (self._model.curvature(step, self.exam.public) + ridge * step - gradient).norm().item()
        mismatch, exact = self._hessian_mismatch(damping)
        bound = (mismatch * gradient.norm().item() / self._mu + residual) / ridge
        return {"newton_bound": bound, "newton_residual": residual, "newton_bound_exact": exact}

    def _retained(self, mean_over: Callable[[Samples], Tensor]) -> Tensor:
        return sum(map(mean_over, self._parts[1:]), mean_over(self._parts[0])) / len(self._parts)

    def _gradient(self, weights: Tensor) -> Tensor:
        return self._retained(lambda part: self._model.gradient(weights.double(), part, ridge=True))

    def _optimum_bound(self, weights: Tensor) -> float:
        return self._gradient(weights).norm().item() / self._mu

    @cached_property
    def _optimum(self) -> Tensor | None:
        from scipy.sparse.linalg import cg

        initial = self.exam.initial.double()
        hessian = _operator(
            lambda v: self._retained(lambda part: self._model.curvature(v, part)) + self._mu * v, initial
        )
        step, unfinished = cg(hessian, self._gradient(initial).cpu().numpy(), rtol=1e-11)
        return None if unfinished else initial - initial.new_tensor(step)

    def _hessian_mismatch(self, damping: float) -> tuple[float, bool]:
        """‖Ĥ − H_R‖₂, and whether it is exact. Lanczos iteration gives a lower estimate."""
        import torch
        from scipy.sparse.linalg import eigsh

        public, initial = self.exam.public, self.exam.initial
        if self.exam.scenario.regime == "probe":
            # A linear head's Hessian is the features' Gram matrix once for each class.
            values = torch.linalg.eigvalsh(_gram(public) - self._retained(_gram))
            return (values + damping).abs().max().item(), True
        exact = len(initial) <= EXACT_NORM_WEIGHTS
        model, like = (self._model, initial.double()) if exact else (self.exam.original.model, initial)

        def product(vector: Tensor) -> Tensor:
            retained = self._retained(lambda part: model.curvature(vector, part))
            return model.curvature(vector, public) - retained + damping * vector

        difference = _operator(product, like)
        if exact:
            return float(np.linalg.norm(difference @ np.eye(len(like)), 2)), True
        start = self.exam.rng("lanczos").normal(size=len(like))
        return float(abs(eigsh(difference, k=1, ncv=8, tol=0.05, v0=start, return_eigenvectors=False)[0])), False


def _operator(product: Callable[[Tensor], Tensor], like: Tensor) -> Any:
    from scipy.sparse.linalg import LinearOperator

    def on_arrays(vector: np.ndarray) -> np.ndarray:
        return product(like.new_tensor(vector.ravel())).cpu().double().numpy()

    return LinearOperator((len(like), len(like)), matvec=on_arrays, dtype=np.float64)


def _gram(samples: Samples) -> Tensor:
    import torch

    designs = (torch.nn.functional.pad(part.inputs().double(), (0, 1), value=1.0) for part in samples.batches(4096))
    return torch.stack([design.T @ design for design in designs]).sum(0) / len(samples)
