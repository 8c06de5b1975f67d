"""F2L2 (Jin, Chen, Zhang and Li, arXiv 2306.02216).

The server takes one Newton step: it multiplies the retained clients' gradient by the inverse of the Hessian, the matrix
of the loss's second derivatives, which it estimates on the public split. Parameters: `damping`, `iterations` (200),
`tolerance` (0.001), `gradient` (`retained`), `solver` (`exact`), `lr` (0.01).

Damping shortens the step. By default it only brings the ridge up to 0.003 (0.001 in `probe`), and is at least 0.00003.
The step is solved by conjugate gradients, or by Cholesky factorisation in `probe`, which finds the limit of the
authors' solver. With `solver=adam` it is solved as the authors do: Adam takes `iterations` steps of size `lr` from w₀,
and the checked iterate with the lowest objective is kept. The gradient is the mean of the retained clients', as in
their code. `gradient=target` derives it from the target's, as in the paper; that is right only at an exact optimum. The
clients' final gradients are billed as preparation and storage, which the paper does not count.

Storage: K·P. It was compared with `3de5cd9` of Nanboy-Ronan/2F2L-Federated-Unlearning: the default solver with the
limit of their Adam, and `solver=adam` with its steps; its published figure is reached on their draw only.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from bench import Method, Provenance, Range, Recorder, Result, Scenario, register

from ._linear import design, solve_ridge, to_matrix, to_vector, weight_of

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Client, Context, Tape


class FinalGradients(Recorder):
    """Each client's full-batch gradient at the trained weights."""

    def on_end(self, tape: Tape) -> None:
        for client, gradient in tape.ask(lambda data, w: tape.model.gradient(w, data, ridge=True), tape.weights):
            tape.keep(f"gradient/{client.id}", gradient)

    def refresh(self, tape: Tape) -> None:
        self.on_end(tape)


@register("f2l2")
class F2L2(Method):
    """One Newton step by the server, with the Hessian of its public data."""

    regimes = ("linearized", "probe")
    secure_aggregation = False
    provenance = Provenance("Jin et al. 2023", "code", "jin2023forgettable", {"gradient": "retained"})

    damping: NonNegativeFloat
    iterations: PositiveInt = 200
    tolerance: PositiveFloat = 1e-3
    gradient: Literal["retained", "target"] = "retained"
    solver: Literal["exact", "adam"] = "exact"  # adam is the authors'
    lr: PositiveFloat = 0.01  # adam's

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        # Damping shortens the step, so it only makes up for a ridge that is too weak for a small public split.
        enough = 0.001 if scenario.regime == "probe" else 0.003
        return {"damping": round(max(3e-5, enough - scenario.training.mu - scenario.training.l2), 9)}

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        if scenario.regime == "probe":
            return {"damping": Range(1e-6, 1e-2, log=True)}
        return {"damping": Range(1e-5, 0.1, log=True), "iterations": Range(10, 500, log=True)}

    def parties(self, scenario: Scenario) -> tuple[str, ...]:
        # The server's recording cannot tell one part of a client's data from another.
        return ("public", "target") if scenario.request.partial else ("public",)

    def unsupported(self, scenario: Scenario) -> str | None:
        if self.gradient == "target" and scenario.request.partial and scenario.training.weighting == "equal":
            return "with equal weighting, the forgotten part's gradient does not give the retained clients'"
        return super().unsupported(scenario)

    def recorders(self, scenario: Scenario) -> Sequence[Recorder]:
        return [FinalGradients()]

    def unlearn(self, ctx: Context) -> Result:
        gradient, ridge = self._retained_gradient(ctx), ctx.model.mu + ctx.scenario.training.l2 + self.damping

        def product(vector: Tensor) -> Tensor:
            return ctx.model.curvature(vector, ctx.public) + ridge * vector

        if self.solver == "adam":
            step = self._adam(product, gradient, start=ctx.initial)
            residual = (product(step) - gradient).norm().item()
        elif ctx.scenario.regime == "probe":
            gram = sum(features.T @ features for features, _ in design(ctx.public)) / len(ctx.public)
            assert not isinstance(gram, float)
            rows = to_matrix(ctx, gradient)
            solved = solve_ridge(gram, ridge, rows)
            step, residual = to_vector(ctx, solved), (solved @ gram + ridge * solved - rows).norm().item()
        else:
            step, residual = self._conjugate_gradients(product, gradient)
        return Result(ctx.weights - step, diagnostics={"residual": residual}, newton_damping=self.damping)

    def _retained_gradient(self, ctx: Context) -> Tensor:
        recorded = ctx.recording(FinalGradients())

        def stored(clients: Sequence[Client]) -> list[Tensor]:
            return [recorded[f"gradient/{client.id}"] for client in clients]

        if ctx.scenario.request.partial:
            forgotten = ctx.ask(ctx.targets, lambda data, w: ctx.model.gradient(w, data, ridge=True), ctx.weights)
        else:
            forgotten = stored(ctx.targets)
        retained_weight = sum(weight_of(ctx, client) for client in ctx.retained)
        if self.gradient == "target":
            return (
                -sum(weight_of(ctx, client) for client in ctx.targets)
                / retained_weight
                * ctx.mean(forgotten, ctx.targets)
            )
        gradient = ctx.mean(stored(ctx.retained), ctx.retained)
        staying = {client.id: client for client in ctx.retained}
        for target, own in zip(ctx.targets, forgotten, strict=True):
            if rest := staying.get(target.id):  # its recorded gradient covers the forgotten part too
                share = target.size * weight_of(ctx, rest) / rest.size / retained_weight
                gradient += share * (recorded[f"gradient/{target.id}"] - own)
        return gradient

    def _adam(self, product: Callable[[Tensor], Tensor], goal: Tensor, start: Tensor) -> Tensor:
        """As the authors solve it. They keep the step that follows the lowest undamped objective that they check."""
        import torch

        solution = best = start.clone()
        adam, lowest = torch.optim.Adam([solution], self.lr, fused=True), float("inf")
        slowing = torch.optim.lr_scheduler.StepLR(adam, step_size=400, gamma=0.9)
        for index in range(self.iterations):
            curved = product(solution)
            objective = (solution @ ((curved - self.damping * solution) / 2 - goal)).item()
            solution.grad = curved - goal
            adam.step()
            slowing.step()
            if objective < lowest and (index % 5 == 0 or index >= 0.8 * self.iterations):
                best, lowest = solution.clone(), objective
        return best

    def _conjugate_gradients(self, product: Callable[[Tensor], Tensor], goal: Tensor) -> tuple[Tensor, float]:
        """Written out in torch, so that it runs on the device and its products are metered."""
        solution, residual, direction = goal * 0, goal.clone(), goal.clone()
        squared = residual @ residual
        enough = self.tolerance**2 * squared
        for _ in range(self.iterations):
            if squared <= enough:
                break
            curved = product(direction)
            length = squared / (direction @ curved)
            solution += length * direction
            residual -= length * curved
            squared, before = residual @ residual, squared
            direction = residual + squared / before * direction
        return solution, squared.sqrt().item()
