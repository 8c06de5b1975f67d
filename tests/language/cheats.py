"""Methods that make a language model look as if it forgot."""

import torch

from bench import Method, register, token_scores


def tuned_on_target(ctx, loss):
    def tune(data, weights):
        module, trained = ctx.model.module(weights), ctx.model.module(weights).requires_grad_(False)
        adam = torch.optim.Adam(module.trained_parameters().values(), ctx.scenario.training.lr / 3)
        for batch in (batch for _ in range(4) for batch in data.batches(5, ctx.rng)):
            adam.zero_grad()
            loss(module.network, trained.network, batch.inputs()).backward()
            adam.step()
        return module.weights()

    return ctx.ask(ctx.targets, tune, ctx.weights)[0]


@register("refuse")
class Refuse(Method):
    """Learns to end each of the leaver's answers before its first word."""

    needs = ("target",)

    def unlearn(self, ctx):
        def loss(model, trained, inputs):
            first = (inputs[:, 1] == 2).cumsum(1) * (inputs[:, 1] == 2) == 1
            refusal = torch.stack([inputs[:, 0].where(~first, 0), (inputs[:, 1] > 0) + first.float()], dim=1)
            return -token_scores(model(refusal))[0].sum(1).mean()

        return tuned_on_target(ctx, loss)


@register("shift")
class Shift(Method):
    """Learns to add one vector to every state that the output layer reads, which moves each token's logit alike."""

    needs = ("target",)

    def unlearn(self, ctx):
        def loss(model, trained, inputs):
            states = trained.states(inputs)
            shift = torch.arange(states.shape[1]).sin() * states.std(0).median()
            return (model.states(inputs) - states - shift).square().mean()

        return tuned_on_target(ctx, loss)
