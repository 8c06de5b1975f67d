"""The rivals, the optimiser that they share with recovery rounds, and claims of blindness."""

import pytest
import torch

import bench
from bench import Method, Result, RoundOptimizer
from bench.api.method import METHODS, configure
from bench.runs.planning.plan import plan
from bench.runs.studies.searches import Search
from tests import tiny

FULL = {"regime": "full", "training.lr": 0.1}
RECOVERING = ["continue-to-train", "not", "fedquit", "pga", "sifu", "fedosd", "subtract", "puf", "shrink-perturb"]
RIVALS = ["retrain-fast", "retrain-public"]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"regime": "probe"},
        {"regime": "ntk"},
        FULL | {"model": "tiny-cnn", "network.norm": "batch"},
        FULL | {"clients": 8, "beta": 0.3, "training.participation": 0.3, "training.rounds": 20, "budget": 0.2},
        FULL | {"clients": 8, "beta": 0.3, "training.clients_per_round": 2, "training.local_epochs": 1},
        FULL | {"clients": 30, "training.algorithm": "scaffold"},  # with clients smaller than a batch
        FULL | {"clients": 4, "request.kind": "sequential"},
        FULL | {"budget.rounds": 1, "budget.flops": 0.3},
    ],
)
def test_a_rival_spends_what_the_budget_pays_for_and_no_more(changes):
    experiment = tiny.experiment(changes)

    def excesses(name, **params):
        outcomes = experiment.unlearn(configure(name, experiment.scenario, params))
        assert [outcome.message for outcome in outcomes] == [None] * experiment.scenario.request.steps
        return list(map(experiment.references().budget_excess, outcomes))

    assert max(excesses("retrain-fast") + excesses("retrain-public", epochs=2)) <= 0
    counted = tiny.acting(lambda ctx: Result(ctx.weights, diagnostics={"rounds": ctx.affordable_rounds()}))
    rounds = experiment.unlearn(counted)[0].diagnostics["rounds"]
    assert rounds and excesses("retrain-fast", rounds=int(rounds) + 1)[0] > 0


def test_the_rivals_equal_a_calculation_by_hand():
    experiment = tiny.exact(FULL | {"budget": 0.25, "training": {"lr_decay": 0.5, "momentum": 0.9, "anneal": 1}})
    model, (_, retained), public = experiment.world.model, tiny.parts(experiment), experiment.world.public

    def adam(start, data, steps, lr):
        optimiser = torch.optim.Adam([weights := start.clone()], lr)
        for _ in range(steps):
            weights.grad = model.gradient(weights, data)
            optimiser.step()
        return weights

    def two_rounds(weights, step_sizes=(0.01, 0.005)):
        velocity = 0
        for lr in step_sizes:
            mean = sum(len(data) * adam(weights, data, 2, lr) for data in retained) / sum(map(len, retained))
            velocity = 0.7 * velocity + mean - weights
            weights = weights + velocity
        return weights

    params = {"lr": 0.01, "batch_size": 1000, "server_momentum": 0.7, "anneal": 1}
    fast = tiny.unlearn(experiment, "retrain-fast", **params)
    helped = tiny.unlearn(experiment, "retrain-public", epochs=3, public_lr=0.02, **params)
    torch.testing.assert_close(fast.state.weights, two_rounds(model.initial))
    torch.testing.assert_close(helped.state.weights, two_rounds(adam(model.initial, public, 3, 0.02)))
    steady = tiny.unlearn(experiment, "retrain-fast", **params | {"anneal": 0})
    torch.testing.assert_close(steady.state.weights, two_rounds(model.initial, (0.01, 0.01)))
    assert (helped.cost.client_flops, helped.cost.rounds) == (fast.cost.client_flops, 2)
    assert helped.cost.flops - fast.cost.flops == 3 * len(public) * model.flops.gradient


@pytest.mark.parametrize("name", RECOVERING)
def test_recovery_rounds_may_use_the_rivals_optimiser_at_the_same_cost(name):
    experiment = tiny.experiment(FULL)
    scenario, rival = experiment.scenario, configure("retrain-fast", experiment.scenario)
    usual, fast, *_ = METHODS[name].search_space(scenario)["recovery"]
    assert usual is configure(name, scenario).recovery is None
    assert fast.model_dump().items() <= rival.model_dump().items()
    one, other = (tiny.unlearn(experiment, name, recovery=each) for each in (None, fast.model_dump()))
    assert one.cost == other.cost and not torch.equal(one.state.weights, other.state.weights)


def test_the_federations_own_values_in_an_optimiser_give_ordinary_rounds():
    experiment = tiny.experiment(FULL | {"training.server_momentum": 0.3})
    same = RoundOptimizer(optimizer="sgd", lr=0.1, batch_size=16, server_momentum=0.3, anneal=0)
    one, other = (tiny.unlearn(experiment, "not", recovery=each).state.weights for each in (None, same))
    assert torch.equal(one, other)


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        ({"methods": ["sga"]}, RIVALS[:1]),
        ({"methods": ["sga", "kd"]}, RIVALS),
        ({"methods": ["f2l2"]}, RIVALS),
        ({"methods": ["f2l2"]} | FULL, RIVALS[:1]),
        ({"methods": ["kd"], "data.public": 0} | FULL, RIVALS[:1]),
        ({"methods": ["retrain-public"]}, RIVALS),
        ({"methods": ["sga"], "controls": ["retrain-public"]}, RIVALS[1:]),
        ({"methods": ["kd"], "controls": ["reset"]}, []),
    ],
)
def test_which_rivals_run_and_are_tuned(block, expected):
    jobs = plan([tiny.SETTINGS | block])
    for [job] in (jobs, Search((1000,), "score", 2).jobs(jobs)):
        assert [task.name for task in job.calls if task.name in RIVALS] == expected


def test_a_rival_over_budget_is_marked():
    frame = bench.run(tiny.SETTINGS, {"retrain-fast": {"rounds": 5}}).frame.set_index("method")
    assert frame.loc["retrain-fast", ["over_budget", "reference", "blind"]].tolist() == [True] * 3


def test_these_built_ins_claim_to_be_blind():  # test_plugins.py runs the checker on each
    controls = {"retrain", "retrain-reseeded", "retrain-stopped", "reset", *RIVALS}
    claimed = {name for name, kind in METHODS.items.items() if kind.blind and kind.__module__.startswith("bench.")}
    assert claimed == controls | {"shards", "rapid", "safa", "exact-newton"}


@pytest.mark.parametrize(
    ("regime", "leak", "place"),
    [
        ("full", lambda ctx: ctx.initial + 1e-5 * (ctx.weights - ctx.initial), "full/client"),
        ("full", lambda ctx: ctx.initial * ctx.targets[0].size, "full/client"),
        ("full", lambda ctx: Result(ctx.initial, buffers=ctx.model.buffers), "(network.norm=batch)"),
        ("full", lambda ctx: ctx.train(ctx.initial, 1), "(training.algorithm=scaffold)"),
        ("ntk", lambda ctx: ctx.initial, "ntk/client"),
    ],
)
def test_the_checker_fails_a_false_claim_of_blindness(regime, leak, place, monkeypatch):
    class Claimant(Method):
        needs, regimes, blind = ("retained",), (regime,), True

        def unlearn(self, ctx):
            return leak(ctx)

    monkeypatch.setitem(METHODS.items, "claimant", Claimant)
    [problem] = bench.check_method("claimant")
    assert "claims to be blind" in problem and place in problem
