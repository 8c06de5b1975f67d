"""Each method's result against its definition, worked with explicit Jacobians on unequal clients."""

import pytest
import torch
from torch.nn import functional

from bench.api.method import configure
from bench.core.seeding import stream
from bench.methods.fedosd import orthogonal, unlearning_loss
from bench.methods.fedrecover import Curvature
from bench.observe.evaluator import Evaluator
from bench.tasks.data.samples import join
from tests import tiny
from tests.by_hand import BYTES, assert_same, mean
from tests.methods.case import Case


@pytest.fixture
def case():
    return Case()


@pytest.mark.parametrize("regime", ["linearized", "probe", "full", "ntk"])
def test_training_retraining_and_continuing(regime):
    case = Case({"regime": regime})
    assert_same(case.weights("original"), case.hand.rounds(case.initial, case.everyone, 4))
    assert_same(case.weights("retrain"), case.hand.rounds(case.initial, case.retained, 4))
    assert_same(case.weights("continue-to-train", rounds=2), case.hand.rounds(case.trained, case.retained, 2))
    assert torch.equal(case.weights("reset"), case.initial)


def test_reseeding_changes_the_batch_order_alone(case):
    assert_same(case.weights("retrain-reseeded"), case.weights("retrain"))
    batched = Case({"training.batch_size": 8})
    assert (batched.weights("retrain-reseeded") - batched.weights("retrain")).norm() > 1e-3


@pytest.mark.parametrize("regime", ["linearized", "probe"])
@pytest.mark.parametrize("kind", ["client", "samples"])
def test_f2l2_is_a_newton_step_on_the_public_hessian(regime, kind):
    case = Case({"regime": regime, "request.kind": kind})
    hessian = case.hand.hessian([case.world.public]) + 0.01 * torch.eye(len(case.initial)).double()
    params = {"damping": 0.01, "iterations": 1000, "tolerance": 1e-12}
    retained = mean([case.hand.gradient(case.trained, data, ridge=True) for data in case.retained], case.retained)
    result = case.result("f2l2", **params)
    assert_same(result.state.weights, case.trained - torch.linalg.solve(hessian, retained))
    assert result.diagnostics["residual"] < 1e-10
    share = len(case.target) / sum(map(len, case.retained))
    from_target = -share * case.hand.gradient(case.trained, case.target, ridge=True)
    expected = case.trained - torch.linalg.solve(hessian, from_target)
    assert_same(case.weights("f2l2", gradient="target", **params), expected)


def test_f2l2_with_the_retained_data_as_public_data_gives_the_optimum(case):
    vars(case.world)["public"] = join(case.retained)
    found = case.weights("f2l2", damping=0, iterations=2000, tolerance=1e-13)
    assert_same(found, case.hand.optimum(case.retained))


def test_f2l2_takes_fresh_gradients_for_each_later_request():
    case = Case({"request.kind": "sequential"})
    method = configure("f2l2", case.world.scenario, {"damping": 0, "iterations": 1000, "tolerance": 1e-12})
    first, second = (outcome.state.weights for outcome in case.experiment.unlearn(method))
    [last] = tiny.parts(case.experiment, 2)[1]
    step = torch.linalg.solve(case.hand.hessian([case.world.public]), case.hand.gradient(first, last, ridge=True))
    assert_same(second, first - step)


@pytest.mark.parametrize(
    "request_", [{"kind": "client"}, {"kind": "samples"}, {"kind": "class", "classes": ["b"]}, {"kind": "sequential"}]
)
def test_exact_newton_is_the_retained_optimum(request_):
    case = Case({"regime": "probe", "request": request_, "precision": 64})
    for outcome in case.experiment.unlearn(configure("exact-newton", case.world.scenario)):
        assert_same(outcome.state.weights, case.hand.optimum(tiny.parts(case.experiment, outcome.step)[1]))


@pytest.mark.parametrize("regime", ["linearized", "full", "ntk"])
def test_sata_and_safa_use_stand_alone_task_vectors(regime):
    case = Case({"regime": regime})

    def task_vector(data):
        weights = case.initial
        for _ in range(4):
            weights = weights + case.hand.update(weights, data)
        return weights - case.initial

    assert_same(case.weights("sata", lam=0.7), case.trained - 0.7 * task_vector(case.target))
    retained = mean([task_vector(data) for data in case.retained], case.retained)
    assert_same(case.weights("safa", lam=0.7), case.initial + 0.7 * retained)


@pytest.mark.parametrize("norms", ["global", "tensor"])
def test_federaser_gives_new_directions_the_stored_lengths(case, norms):
    history, sizes = case.history(), [323] if norms == "global" else [288, 8, 24, 3]
    velocity = mean(case.of_retained(history[0][1]), case.retained)
    weights, calibrated = case.initial + velocity, []
    for data, old in zip(case.retained, case.of_retained(history[2][1]), strict=True):
        pairs = zip(old.split(sizes), case.hand.update(weights, data, steps=1).split(sizes), strict=True)
        calibrated.append(torch.cat([stored.norm() * new / new.norm() for stored, new in pairs]))
    found = case.weights("federaser", norms=norms)
    assert_same(found, weights + 0.9 * velocity + mean(calibrated, case.retained))
    assert torch.equal(case.weights("federaser", norms=norms, history="norms"), found)


def test_sga_climbs_the_clipped_loss_and_stops_at_its_threshold(case):
    steps = [case.trained]
    for _ in range(3):
        gradient = case.hand.gradient(steps[-1], case.target)
        assert gradient.norm() > 0.01
        steps.append(steps[-1] + 0.5 * 0.01 * gradient / gradient.norm())
    assert_same(case.weights("sga", lr=0.5, clip=0.01, steps=3, threshold=0), steps[3])
    assert_same(case.weights("sga", lr=0.5, clip=0.01, steps=3, threshold=1), steps[1])


@pytest.mark.parametrize("source", ["retained", "target"])
def test_ewsga_solves_its_implicit_step(case, source):
    data = join(case.retained) if source == "retained" else case.target
    errors = case.hand.outputs(case.trained, data) - functional.one_hot(data.labels, 3)
    fisher = torch.einsum("nc,ncp->np", errors, case.hand.jacobian(data)).square().mean(0)
    first, second = (
        case.weights("ewsga", lr=0.1, lam=500, clip=1e6, steps=steps, threshold=0, fisher=source) for steps in (1, 2)
    )
    for before, after in ((case.trained, first), (first, second)):
        pull = 500 * fisher * (after - case.trained)
        assert_same(after, before + 0.1 * (case.hand.gradient(before, case.target) - pull))


def test_flipping_trains_everyone_with_the_targets_labels_all_changed(case):
    shifts = torch.from_numpy(stream(0, "method", 1).integers(1, 3, len(case.target)))
    flipped = case.target.relabel((case.target.labels + shifts) % 3)
    assert (flipped.labels != case.target.labels).all()
    assert_same(case.weights("flipping", rounds=2), case.hand.rounds(case.trained, [*case.retained, flipped], 2))


def test_not_negates_the_first_weight_matrix(case):
    negated = torch.cat([-case.trained[:288], case.trained[288:]])
    assert_same(case.weights("not", rounds=2), case.hand.rounds(negated, case.retained, 2))


def test_pga_climbs_from_the_reference_and_stays_in_its_ball(case):
    last, updates = case.history()[-1]
    reference = last + mean(case.of_retained(updates), case.retained)
    first = case.hand.gradient(reference, case.target)
    second = case.hand.gradient(reference + 0.01 * first, case.target)
    found = case.weights("pga", rounds=0, epochs=2, threshold=0)
    assert_same(found, reference + 0.01 * first + 0.01 * (0.9 * first + second))
    far = case.result("pga", rounds=0, lr=10, threshold=0)
    assert (far.state.weights - reference).norm().item() == pytest.approx(far.diagnostics["radius"])


def test_pga_as_in_its_notebook_stops_on_the_distance_to_the_targets_last_model(case):
    last, updates = case.history()[-1]
    own = last + updates[case.target_number]
    steps = [case.weights("pga", rounds=0, epochs=count, threshold=0, lr=0.05) for count in (1, 2, 3)]
    distances = [(step - own).square().sum().item() for step in steps]
    assert distances == sorted(distances)
    limit = (distances[0] + distances[1]) / 2
    assert_same(case.weights("pga", rounds=0, lr=0.05, epochs=5, threshold=1, stop_distance=limit), steps[1])
    plain, squared = (case.result("pga", rounds=0, radius_of=of).diagnostics["radius"] for of in ("distance", "square"))
    assert squared / plain == pytest.approx(3**0.5, rel=0.01)
    short = [case.hand.update(steps[0], data, steps=1) for data in case.retained]
    found = case.weights("pga", rounds=1, epochs=1, threshold=0, lr=0.05, work=0.5)
    assert_same(found, steps[0] + mean(short, case.retained))


def test_fedosd_as_its_authors_run_it_has_a_step_size_for_each_phase_and_plain_means():
    case = Case({"regime": "full", "training.lr_decay": 0.5})
    params = {"unlearning_rounds": 1, "unlearning_lr": 0.01, "recovery_lr": 0.004, "server": "plain"}
    weights, case.hand.lr = case.weights("fedosd", recovery_rounds=0, **params), 0.01
    wish = case.hand.update(case.trained, case.target, loss=unlearning_loss)
    assert (weights - case.trained).norm().item() == pytest.approx(wish.norm().item())
    for case.hand.lr in (0.002, 0.001):
        updates, away = torch.stack([case.hand.update(weights, data) for data in case.retained]), weights - case.trained
        rest = updates - (updates @ away)[:, None] * away / (away @ away)
        weights = weights + (rest * updates.norm(dim=1, keepdim=True) / rest.norm(dim=1, keepdim=True)).mean(0)
    assert_same(case.weights("fedosd", recovery_rounds=2, **params), weights)


def test_f2l2_with_its_authors_solver_takes_adam_steps_from_the_first_draw(case):
    hessian = case.hand.hessian([case.world.public])
    goal = mean([case.hand.gradient(case.trained, data, ridge=True) for data in case.retained], case.retained)
    step = case.initial.clone().requires_grad_()
    adam = torch.optim.Adam([step], 0.001, weight_decay=0.01)
    for _ in range(5):
        adam.zero_grad()
        (step @ hessian @ step / 2 - goal @ step).backward()
        adam.step()
    found = case.weights("f2l2", solver="adam", damping=0.01, lr=0.001, iterations=5)
    assert_same(found, case.trained - step.detach())


@pytest.mark.parametrize("kind", ["client", "samples"])
def test_the_newton_methods_and_the_certificate_follow_equal_weighting_and_weight_decay(kind):
    changes = {"training": {"weighting": "equal", "l2": 0.05}, "audit.optimum": True}
    case = Case({"regime": "probe", "request.kind": kind} | changes)
    decay = 0.05 * torch.eye(len(case.initial)).double()

    def gradient(at):
        return torch.stack([case.hand.gradient(at, data, ridge=True) for data in case.retained]).mean(0) + 0.05 * at

    hessian = torch.stack([case.hand.hessian([data]) for data in case.retained]).mean(0) + decay
    exact = case.result("exact-newton")
    assert_same(exact.state.weights, case.initial - torch.linalg.solve(hessian, gradient(case.initial)))
    found = Evaluator(case.experiment.references()).measure(exact).columns
    assert max(found["optimum_bound"], found["l2_to_optimum"]) < 1e-8
    step = torch.linalg.solve(case.hand.hessian([case.world.public]) + decay, gradient(case.trained))
    assert_same(case.weights("f2l2", damping=0), case.trained - step)


def test_the_methods_that_replay_meet_a_client_drawn_in_the_targets_place():
    case = Case({"clients": 5, "training.clients_per_round": 2, "training.rounds": 6, "training.server_momentum": 0})
    clients = list(case.world.clients(case.world.layout.clients))
    turns = [[client.id for client in case.world.recipe.turns(index, clients)] for index in range(6)]
    assert any(case.target_number in own for own in turns)
    assert_same(case.weights("fedrecover", period=1), case.weights("retrain"), 1e-12)
    cost = case.result("federaser", interval=1).cost
    assert cost.sent_bytes == 2 * BYTES * sum(client != case.target_number for own in turns[1:] for client in own)


def test_fedquit_takes_an_adam_step_towards_its_teacher():
    case = Case({"regime": "full"})
    logits = case.hand.outputs(case.trained, case.target)
    for row, label in zip(logits, case.target.labels, strict=True):
        row[label] = row.min()

    def divergence(student, _):
        return functional.kl_div(student.log_softmax(1), logits.softmax(1), reduction="none").sum(1)

    gradient = case.hand.gradient(case.trained, case.target, loss=divergence)
    distilled = case.trained - 1e-4 * gradient / (gradient.abs() + 1e-7 / 0.001**0.5)
    assert_same(case.weights("fedquit", rounds=1, batch_size=1000), case.hand.rounds(distilled, case.retained, 1))


def test_fedosd_moves_orthogonally_to_every_retained_gradient():
    case = Case({"regime": "full"})

    def loss(logits, labels):
        return -torch.log(1 - logits.softmax(1)[torch.arange(len(labels)), labels] / 2)

    wish = case.hand.update(case.trained, case.target, loss=loss)
    rows = torch.stack([case.hand.update(case.trained, data) for data in case.retained])
    move = case.weights("fedosd", unlearning_rounds=1, recovery_rounds=0) - case.trained
    assert_same(rows @ move, torch.zeros(2).double())
    rest = wish - rows.T @ torch.linalg.lstsq(rows.T, wish).solution
    assert_same(move, rest * wish.norm() / rest.norm())
    recovery = case.weights("fedosd", unlearning_rounds=1, recovery_rounds=1) - case.trained - move
    assert recovery.norm() > 1e-3
    assert abs(recovery @ move) < 1e-12


def test_fedosd_does_not_inflate_a_vector_inside_the_span():
    rows = torch.tensor([[1.0, 2.0, 0.0], [0.0, 1.0, 0.0]])
    assert not orthogonal(torch.tensor([[3.0, 0.1, 0.0]]), rows).any()


def test_fedrecover_with_every_round_exact_is_retraining():
    case = Case({"training.batch_size": 8, "training.participation": 0.7})
    assert_same(case.weights("fedrecover", period=1), case.weights("retrain"), 1e-12)


def bfgs(pairs):
    last_step, last_change = pairs[-1]
    matrix = torch.eye(len(last_step)).double() * (last_change @ last_step) / (last_step @ last_step)
    for step, change in pairs:
        pushed = matrix @ step
        matrix = matrix - pushed.outer(pushed) / (step @ pushed) + change.outer(change) / (change @ step)
    return matrix


def test_fedrecovers_compact_matrix_is_bfgs_on_the_last_two_pairs():
    steps = torch.randn(4, 6, generator=torch.Generator().manual_seed(0)).double()
    pairs, curvature = [(step, step * torch.arange(1, 7)) for step in steps[:3]], Curvature()
    for pair in [(steps[0] * 0, steps[0]), *pairs]:
        curvature.add(*pair)
    assert_same(curvature @ steps[2], pairs[2][1])
    assert_same(curvature @ steps[3], bfgs(pairs[1:]) @ steps[3])


def test_fedrecover_estimates_a_round_from_the_stored_updates(case):
    stored, replayed = case.history(), []
    case.hand.rounds(case.initial, case.retained, 4, replayed)
    estimates = []
    for place, client in enumerate(case.staying):
        pairs = [(replayed[t][0] - stored[t][0], stored[t][1][client] - replayed[t][1][place]) for t in (1, 2)]
        estimates.append(stored[3][1][client] - bfgs(pairs) @ (replayed[3][0] - stored[3][0]))
    result = case.result("fedrecover", warmup=3, final=0, period=10)
    assert result.diagnostics["replaced_estimates"] == 0
    momentum = 0.9 * (replayed[3][0] - replayed[2][0])
    assert_same(result.state.weights, replayed[3][0] + momentum + mean(estimates, case.retained))


def test_fedrecovery_subtracts_weighted_residuals_and_adds_noise(case):
    steps = [(mean(own, case.everyone), mean(case.of_retained(own), case.retained)) for _, own in case.history()]
    total = sum(step.square().sum() for step, _ in steps)
    expected = case.trained - sum(step.square().sum() / total * (step - retained) for step, retained in steps)
    assert_same(case.weights("fedrecovery", sigma=0), expected)
    assert (case.weights("fedrecovery", sigma=0.1) - expected).std().item() == pytest.approx(0.1, rel=0.15)


def test_several_targets_share_a_round_and_are_averaged_by_size():
    case = Case({"regime": "full", "request.count": 2})
    steps = [0.1 * case.hand.gradient(case.trained, data) for data in case.forgotten]
    assert len(case.forgotten[0]) != len(case.forgotten[1])
    assert_same(case.weights("sga", lr=0.1, steps=1, clip=1e9), case.trained + mean(steps, case.forgotten))
