"""FLOPs, bytes and rounds against hand counts: 3 clients of 85 samples, 8 rounds of 2 steps of 16, 30 public."""

import pytest

from bench.api.method import configure
from tests import tiny
from tests.by_hand import BACKWARD, FORWARD, TANGENT, WEIGHTS

VECTOR = 4 * WEIGHTS
GRADIENT = TANGENT + BACKWARD
CLIENT_ROUND = 2 * 16 * GRADIENT
MEAN_OF_TWO = 2 * 2 * WEIGHTS


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize(("regime", "per_sample"), [("linearized", GRADIENT), ("ntk", GRADIENT), ("full", TANGENT)])
def test_retrain(regime, per_sample, fast):
    cost = tiny.unlearn(tiny.experiment({"regime": regime}, fast), "retrain").cost
    assert cost.client_flops == 8 * 2 * 2 * 16 * per_sample
    assert cost.flops == cost.client_flops + 8 * MEAN_OF_TWO
    assert (cost.rounds, cost.sent_bytes, cost.uncounted) == (8, 8 * 2 * 2 * VECTOR, [])


def test_a_probe_pays_for_its_head_alone():
    assert tiny.unlearn(tiny.experiment({"regime": "probe"}), "retrain").cost.client_flops == 8 * 2 * 32 * 2 * (
        2 * 8 * 3
    )


def test_f2l2_prepares_one_gradient_per_client_and_then_needs_nobody():
    outcome = tiny.unlearn(tiny.experiment(), "f2l2", iterations=3, tolerance=1e-9)
    prepared, cost = outcome.preparation, outcome.cost
    assert (prepared.flops, prepared.sent_bytes, prepared.kept_bytes) == (255 * GRADIENT, 6 * VECTOR, 3 * VECTOR)
    assert cost.flops == MEAN_OF_TWO + 3 * 30 * GRADIENT + (1 + 3 * 2) * 2 * WEIGHTS
    assert (cost.client_flops, cost.sent_bytes, cost.rounds) == (0, 0, 0)


def test_sata_doubles_every_clients_training_and_sends_one_vector():
    outcome = tiny.unlearn(tiny.experiment(), "sata")
    prepared, cost = outcome.preparation, outcome.cost
    assert (prepared.flops, prepared.sent_bytes, prepared.kept_bytes) == (3 * 8 * CLIENT_ROUND, 0, 3 * VECTOR)
    assert (cost.flops, cost.sent_bytes, cost.rounds) == (0, VECTOR, 1)


def test_federaser_stores_every_other_round_and_trains_half_of_three():
    experiment = tiny.experiment()
    outcome = tiny.unlearn(experiment, "federaser")
    assert (outcome.preparation.flops, outcome.preparation.kept_bytes) == (0, 4 * 3 * VECTOR)
    assert (outcome.cost.client_flops, outcome.cost.rounds) == (3 * 2 * CLIENT_ROUND / 2, 3)
    assert outcome.cost.sent_bytes == 3 * 2 * 2 * VECTOR
    assert tiny.unlearn(experiment, "federaser", history="norms").preparation.kept_bytes == 3 * VECTOR + 3 * 3 * 4 * 4


def test_ascent_pays_for_its_gradients_its_stopping_rule_and_its_fisher():
    experiment = tiny.experiment({"regime": "full"})
    plain = tiny.unlearn(experiment, "sga", steps=2, threshold=0).cost
    elastic = tiny.unlearn(experiment, "ewsga", steps=2, threshold=0, fisher="retained").cost
    assert plain.flops == plain.client_flops == 2 * (16 * TANGENT + 85 * FORWARD + 2 * WEIGHTS)
    assert (plain.sent_bytes, plain.rounds) == (2 * VECTOR, 1)
    assert elastic.client_flops == plain.flops + 170 * TANGENT
    assert (elastic.sent_bytes, elastic.rounds) == ((2 * 2 + 3) * VECTOR, 2)


@pytest.mark.parametrize(
    ("name", "params", "targets", "vectors", "rounds"),
    [
        ("ewsga", {}, 1, 2, 1),
        ("ewsga", {}, 2, 2 * 2, 1),
        ("ewsga", {"fisher": "retained"}, 2, 2 + 2 * 3, 2),
        ("sga", {}, 2, 2 * 2, 1),
        ("pga", {"rounds": 0}, 1, 3, 1),
        ("pga", {"rounds": 0, "threshold": 0.3}, 2, 2 * 2, 1),
        ("fedquit", {"rounds": 0}, 1, 2, 1),
        ("fedquit", {"rounds": 0}, 2, 2 * 2, 1),
    ],
)
def test_a_target_is_sent_all_that_it_lacks_and_nothing_else(name, params, targets, vectors, rounds):
    cost = tiny.unlearn(tiny.experiment({"request.count": targets}), name, **params).cost
    assert (cost.sent_bytes, cost.rounds) == (vectors * VECTOR, rounds)


def test_exact_newton_sends_statistics_up_and_no_model_down():
    prepared = tiny.unlearn(tiny.experiment({"regime": "probe"}), "exact-newton").preparation
    assert prepared.sent_bytes == prepared.kept_bytes == 3 * (9 + 3) * 9 * 8


def test_flipping_pays_for_the_target_too():
    cost = tiny.unlearn(tiny.experiment(), "flipping", rounds=2).cost
    assert (cost.client_flops, cost.sent_bytes) == (2 * 3 * CLIENT_ROUND, 2 * 3 * 2 * VECTOR)


def test_scaffold_sends_two_vectors_each_way():
    assert tiny.unlearn(tiny.experiment({"training.algorithm": "scaffold"}), "retrain").cost.sent_bytes == 64 * VECTOR


def test_costs_accumulate_over_requests_and_a_refresh_is_billed():
    experiment = tiny.experiment({"request.kind": "sequential"})
    assert [outcome.cost.client_flops for outcome in experiment.references().retrained] == [
        16 * CLIENT_ROUND,
        24 * CLIENT_ROUND,
    ]
    second = experiment.unlearn(configure("f2l2", experiment.scenario))[1].preparation
    assert (second.flops, second.sent_bytes, second.kept_bytes) == ((255 + 170) * GRADIENT, 10 * VECTOR, 3 * VECTOR)


def test_the_budget_is_half_of_retraining():
    experiment = tiny.experiment()

    def excess(name, rounds):
        return experiment.references().budget_excess(tiny.unlearn(experiment, name, rounds=rounds))

    assert (excess("continue-to-train", 4), excess("continue-to-train", 5), excess("flipping", 4)) == (0, 0.25, 0.5)


def test_a_round_is_charged_for_the_share_of_its_clients_that_train():
    def one_client_in_each_round(ctx):
        session = ctx.session()
        for _, clients in session.rounds(6):
            session.updates(ctx.weights, clients[:1])

    experiment = tiny.experiment()
    [outcome] = experiment.unlearn(tiny.acting(one_client_in_each_round, ("retained",)))
    assert (outcome.cost.rounds, outcome.cost.charged, experiment.references().budget_excess(outcome)) == (6, 3, -0.25)
    assert tiny.unlearn(experiment, "fedosd", unlearning_rounds=2, recovery_rounds=1).cost.charged == 3
