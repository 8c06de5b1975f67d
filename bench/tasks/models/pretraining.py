"""Everything that the server fits on its public split: w₀, the temperature and the step size."""

import math

import torch
from torch import Tensor, nn

from bench.core.seeding import seeded_torch, stream
from bench.spec.sections import Pretraining
from bench.tasks import losses
from bench.tasks.data.samples import Samples
from bench.tasks.models.model import Model
from bench.tasks.models.modules import run

POWER_ITERATIONS = 20


@torch.enable_grad()
def pretrain(module: nn.Module, public: Samples, loss: losses.Loss, recipe: Pretraining, seed: int) -> None:
    """Train all of `module` in place with Adam."""
    module.train()
    adam = torch.optim.Adam(module.parameters(), fused=True)
    with seeded_torch(seed, "dropout"):
        for epoch in range(recipe.epochs):
            scale = (1 + math.cos(math.pi * epoch / recipe.cosine)) / 2 if recipe.cosine else 1
            adam.param_groups[0]["lr"] = recipe.lr * scale
            for batch in public.batches(recipe.batch_size, stream(seed, "pretraining", epoch)):
                # BatchNorm cannot train on a batch of one.
                if len(batch) > 1 or min(len(public), recipe.batch_size) == 1:
                    loss(run(module, batch.inputs()), batch.labels).mean().backward()
                    adam.step()
                    module.zero_grad()
    module.eval()


def standardiser(public_features: Tensor) -> tuple[Tensor, Tensor]:
    """The centre, and the one scale that gives the public features a mean squared norm of 1."""
    centre = public_features.mean(0)
    scale = (public_features - centre).square().sum(1).mean().sqrt()
    return centre, scale if scale > 0 else torch.ones_like(scale)


def fit_head(features: Tensor, labels: Tensor, width: int, loss: losses.Loss, ridge: float) -> tuple[Tensor, Tensor]:
    """The weight and bias of a linear head that minimise the loss plus a ridge on the weight."""
    inputs = features.double()
    weight = inputs.new_zeros(width, inputs.shape[1], requires_grad=True)
    bias = inputs.new_zeros(width, requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=200, history_size=20, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        value = loss(inputs @ weight.T + bias, labels).mean() + ridge / 2 * weight.square().sum()
        value.backward()
        return value

    optimizer.step(objective)
    return weight.detach().to(features), bias.detach().to(features)


def fit_temperature(model: Model, public: Samples) -> float:
    from scipy.optimize import minimize_scalar  # slow to import, and a plan does not need it

    outputs, labels = model.outputs(model.network.weights(), public).double(), public.labels

    def loss(log_temperature: float) -> float:
        return losses.cross_entropy(outputs / math.exp(log_temperature), labels).mean().item()

    return math.exp(minimize_scalar(loss, bounds=(math.log(0.02), math.log(10)), method="bounded").x)


def safe_step_size(model: Model, public: Samples, seed: int) -> float:
    """Half the inverse of the public Hessian's largest eigenvalue. Client data has no say, or retrain would leak it."""
    vector = torch.from_numpy(stream(seed, "power-iteration").normal(size=len(model.initial))).to(model.initial)
    for _ in range(POWER_ITERATIONS):
        vector = model.curvature(vector / vector.norm(), public)
    return min(0.5 / (vector.norm().item() + model.training.mu + model.training.l2), model.regime.step_limit)
