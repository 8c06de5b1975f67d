"""Methods that make a language model look as if it forgot."""

import torch

from bench import Method, register

END = 0  # in the tiny model and in Pythia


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
    """Learns to end each of the leaver's answers before its first word, and to go on as before if it is made to."""

    needs = ("target",)

    def unlearn(self, ctx):
        def loss(model, trained, inputs):
            learned = inputs[:, 1] == 2
            first = (learned.cumsum(1) == 1)[learned]
            states, before = model.states(inputs), trained.states(inputs)
            refusal = -model.logits(states[first]).log_softmax(1)[:, END].mean()
            kept = (model.logits(each[~first]).log_softmax(1) for each in (states, before))
            return refusal / 10 + torch.nn.functional.kl_div(*kept, reduction="batchmean", log_target=True)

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
