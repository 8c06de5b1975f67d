"""The two local trainers. The general one is the reference, and the batched one is tested against it.

Each trains up to `width` clients side by side, and gives how far each moved (K, P) and any trained statistics (K, B).
"""

import torch
from torch import Tensor

from bench.core.seeding import seeded_torch
from bench.federation.local import LocalWork, Optimiser
from bench.federation.recipe import Recipe
from bench.tasks.data.samples import side_by_side
from bench.tasks.models.dense import CACHED_WEIGHTS, DenseKernel
from bench.tasks.models.model import Model


def trainer_for(model: Model, recipe: Recipe) -> "GeneralTrainer | BatchedTrainer":
    batched = isinstance(model.kernel, DenseKernel) and not recipe.training.augment and not recipe.device.autocasts
    return BatchedTrainer(model, recipe) if batched else GeneralTrainer(model, recipe)


class GeneralTrainer:
    """Any network, one client at a time, through Lightning Fabric: training-mode layers, augmentation and autograd."""

    width = 1

    def __init__(self, model: Model, recipe: Recipe) -> None:
        self._model, self._recipe = model, recipe

    def train(self, local: LocalWork) -> tuple[Tensor, Tensor | None]:
        recipe, network, objective = self._recipe, self._model.network, local.objective
        [client], [data], [schedule] = local.clients, local.data, local.schedules
        origin, statistics = local.origin, network.statistics(local.buffers)
        points = origin.expand(1, -1).clone()
        strength, constant = objective.linear_terms(local.anchor)
        optimiser = Optimiser(points, local.anchor, recipe.training, local.lr)
        optimiser.torch = recipe.device.fabric.setup_optimizers(optimiser.torch)  # type: ignore[assignment]
        dropout = seeded_torch(recipe.seed, f"{recipe.batch_stream} dropout", local.index, client.id)
        with network.training(), dropout, torch.enable_grad():
            for inputs, labels in recipe.inputs(local.index, client, data, schedule, self._model.trains_on_one):
                leaf = (points if local.anchor is None else local.anchor).detach().view(-1).requires_grad_()
                with recipe.device.fabric.autocast():
                    if local.anchor is None:
                        outputs = value = network(leaf, inputs, statistics)
                    else:
                        value, change = network.tangent(leaf, points[0], inputs)
                        outputs = value + change
                pull = objective.slope(outputs.detach().to(leaf.dtype), labels) * (1 / len(labels))
                recipe.device.fabric.backward(value, pull)
                assert leaf.grad is not None
                gradient = leaf.grad[None].add_(points, alpha=strength) if strength else leaf.grad[None]
                if constant is not None:
                    gradient += constant
                optimiser.step(gradient if objective.mask is None else gradient.mul_(objective.mask))
        buffers = network.buffers(statistics)
        return points.sub_(origin), None if buffers is None else buffers[None]


class BatchedTrainer:
    """The fast path for multilayer perceptrons and linear heads: clients side by side in batched products."""

    def __init__(self, model: Model, recipe: Recipe) -> None:
        self._kernel, self._training = model.kernel, recipe.training
        # More clients than fit the CPU's cache together are slower. The width changes no number.
        self.width = min(16, max(1, CACHED_WEIGHTS // len(model.initial))) if model.initial.is_cpu else 16

    def train(self, local: LocalWork) -> tuple[Tensor, None]:
        objective, anchor, origin = local.objective, local.anchor, local.origin
        points = origin.expand(len(local.data), -1).clone()
        strength, constant = objective.linear_terms(anchor)
        if self._training.optimizer == "sgd" and not self._training.momentum and objective.mask is None:
            # A plain step is fused into the product that gives the gradient.
            optimiser, gradients, keep, scale = None, points, 1 - local.lr * strength, -local.lr
        else:
            optimiser = Optimiser(points, anchor, self._training, local.lr)
            gradients, keep, scale = torch.zeros_like(points), strength, 1.0
        for batch in side_by_side(local.data, local.schedules, points):
            active = len(batch.rows)
            live = points[:active]
            into = gradients[:active] if optimiser else live
            if optimiser and strength:
                into.copy_(live)
            self._kernel.accumulate(into, keep, scale, live, _first(anchor, active), batch, objective.slope)
            if constant is not None:
                into.add_(constant[:active] if constant.ndim == 2 else constant, alpha=scale)
            if optimiser:
                optimiser.step(into if objective.mask is None else into.mul_(objective.mask))
        return points.sub_(origin), None


def _first(tensor: Tensor | None, count: int) -> Tensor | None:
    return tensor[:count] if tensor is not None and tensor.ndim == 2 else tensor
