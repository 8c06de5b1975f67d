"""Under training.secure the server gets sums alone, whatever a plugin tries."""

import pytest
import torch

from bench import InputError, Recorder
from bench.api.method import configure
from bench.federation.secure import REASON
from tests import tiny
from tests.by_hand import assert_same

OPEN = {"regime": "full", "clients": 4, "training.rounds": 4}
EVERYONE = ("target", "retained")


@pytest.fixture(scope="module")
def secure():
    return tiny.exact(OPEN | {"training.secure": True})


@pytest.fixture(scope="module")
def plain():
    return tiny.exact(OPEN)


@pytest.mark.parametrize("name", ["federaser", "kd", "sga", "puf", "fedosd", "shards"])
def test_a_method_that_reads_one_client_is_unsupported(secure, name):
    [outcome] = secure.unlearn(configure(name, secure.scenario))
    assert (outcome.status, outcome.message) == ("unsupported", REASON)


@pytest.mark.parametrize(("name", "params"), [("not", {}), ("sata", {}), ("safa", {}), ("puf", {"mode": "regular"})])
def test_secrecy_changes_no_weight_and_no_cost(secure, plain, name, params):
    hidden, seen = (tiny.unlearn(each, name, **params) for each in (secure, plain))
    assert torch.equal(hidden.state.weights, seen.state.weights) and hidden.cost == seen.cost


def gradients(ctx, clients=None):
    return ctx.ask(clients or ctx.retained, lambda data, w: ctx.model.gradient(w, data), ctx.weights)


def updates(ctx):
    return ctx.session().updates(ctx.weights, ctx.retained)


LEAKS = {
    "a reply as the result": lambda ctx: ctx.weights - gradients(ctx)[0],
    "a reply's length": lambda ctx: gradients(ctx)[0].norm().item(),
    "a branch on a reply": lambda ctx: bool(gradients(ctx)[0][0] > 0),
    "an array": lambda ctx: gradients(ctx)[0].numpy().max(),
    "a number as the reply": lambda ctx: float(ctx.ask(ctx.retained, len)[0]),
    "a write into the server's tensor": lambda ctx: ctx.weights.add_(gradients(ctx)[0]),
    "an assignment": lambda ctx: ctx.weights.__setitem__(slice(None), gradients(ctx)[0]),
    "two clients in one formula": lambda ctx: ctx.mean([a.max(b) for a, b in [gradients(ctx)[:2]] * 3], ctx.retained),
    "a median": lambda ctx: updates(ctx).median(0).values,
    "a sum that leaves one out": lambda ctx: ctx.mean(updates(ctx)[1:], ctx.retained[1:]),
    "a sum of one": lambda ctx: ctx.mean(gradients(ctx, ctx.targets), ctx.targets),
    "a federation of one": lambda ctx: ctx.train(ctx.weights, 1, among=ctx.retained[:1]),
    "training on from a reply": lambda ctx: ctx.train(gradients(ctx)[0], 1),
}


@pytest.mark.parametrize("action", LEAKS.values(), ids=LEAKS)
def test_no_way_leads_to_one_clients_numbers(secure, plain, action):
    [refused], [allowed] = (each.unlearn(tiny.acting(action, EVERYONE)) for each in (secure, plain))
    assert (refused.status, refused.message, allowed.status) == ("unsupported", REASON, "ok")


def test_clients_may_change_their_own_messages_before_the_sum(secure, plain):
    def normalised(ctx):
        return ctx.weights + ctx.mean([row / row.norm() for row in updates(ctx)], ctx.retained)

    assert_same(*(each.unlearn(tiny.acting(normalised, EVERYONE))[0].state.weights for each in (secure, plain)))


class Sums(Recorder):
    keeper: int | None  # how many places along the one who keeps a client's sum is, or None for the server

    def on_round(self, tape, index, clients, updates):
        tape.keep(f"mean/{index}", tape.mean(updates, clients))
        for client, update in zip(clients, updates, strict=True):
            tape.notes[client] = tape.notes.get(client, 0) + update

    def on_end(self, tape):
        for client, total in tape.notes.items():
            tape.keep(
                f"sum/{client.id}", total, on=None if self.keeper is None else tape.clients[client.id - self.keeper]
            )


@pytest.mark.parametrize(("keeper", "status"), [(0, "ok"), (1, "unsupported"), (None, "unsupported")])
def test_only_a_client_itself_may_keep_its_updates(secure, keeper, status):
    def subtract(ctx):
        return ctx.weights - ctx.collect(Sums(keeper=keeper), f"sum/{ctx.targets[0].id}", ctx.targets)[0]

    assert secure.unlearn(tiny.acting(subtract, EVERYONE, [Sums(keeper=keeper)]))[0].status == status


def test_an_ordinary_round_may_draw_a_single_client():
    tiny.unlearn(tiny.exact(OPEN | {"training.secure": True, "training.clients_per_round": 1}), "rapid", rounds=1)


def test_an_aggregator_that_reads_each_update_is_refused():
    with pytest.raises(InputError, match="median reads each update"):
        tiny.exact(OPEN | {"training.secure": True, "training.aggregator": "median"})
