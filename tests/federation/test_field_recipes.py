"""Training as the field does it, against a plain PyTorch loop."""

import copy

import numpy as np
import pytest
import torch
from torch.nn import functional

import bench
from bench import InputError, Result
from bench.tasks.data.augmentation import crop_and_flip
from tests import tiny
from tests.by_hand import assert_same
from tests.language.tiny_language import FOR_LANGUAGE

SCRATCH = {
    "model": "tiny-cnn",
    "regime": "full",
    "precision": 64,
    "beta": 0.5,
    "data.public": 0,
    "training": {"local_epochs": 1, "lr": 0.1, "server_momentum": 0},
    "training.rounds": 3,
    "training.local_steps": 5,  # the default, since epochs take its place
}
KEYS = {"training.momentum": 0.9, "training.l2": 0.05, "training.lr_decay": 0.7, "network.norm": "batch"}
ANNEALED = {0: [1, 1, 1], 0.5: [1, 1, 2 / 3], 1: [1, 2 / 3, 1 / 3]}
EVERYTHING = SCRATCH | KEYS | {"training.augment": True, "network.dropout": True, "training.clients_per_round": 2}


def plain_fedavg(world, holdings):
    """The harness gives the first weights and the order of the batches, and nothing else."""
    scenario, training = world.scenario, world.scenario.training
    server, data = copy.deepcopy(world.inputs.backbone.module).requires_grad_(True), world.clients(holdings)
    for index in range(training.rounds):
        states, lr = [], training.lr * training.lr_decay**index * ANNEALED[training.anneal][index]
        for client, own in data.items():
            local = copy.deepcopy(server)
            local[1].train(scenario.network.norm == "batch")
            if training.optimizer == "adam":
                optimizer = torch.optim.Adam(local.parameters(), lr, weight_decay=training.l2)
            else:
                optimizer = torch.optim.SGD(local.parameters(), lr, training.momentum, weight_decay=training.l2)
            for rows in world.recipe.batches(index, client):
                optimizer.zero_grad()
                functional.cross_entropy(local(own[rows].inputs()), own[rows].labels).backward()
                optimizer.step()
            states.append(local.state_dict())
        sizes = [len(own) if training.weighting == "size" else 1 for own in data.values()]
        mean = {key: sum(n * own[key].double() for n, own in zip(sizes, states, strict=True)) for key in states[0]}
        server.load_state_dict({key: total / sum(sizes) for key, total in mean.items()})
    return {key: tensor for key, tensor in server.state_dict().items() if tensor.is_floating_point()}


@pytest.mark.parametrize(
    "keys",
    [
        *({key: value} for key, value in KEYS.items()),
        KEYS,
        {"training.anneal": 0.5},
        {"training.anneal": 1, "training.lr_decay": 0.7},
        {"model": "tiny-mlp", **KEYS, "network.norm": "frozen"},
        {"network.norm": "group", "training.weighting": "equal"},
        {"training.optimizer": "adam", "training.l2": 0.05, "training.drop_last": True},
    ],
    ids=str,
)
def test_weights_and_buffers_equal_those_of_a_plain_loop(keys):
    run, world = bench.run(tiny.SETTINGS | SCRATCH | keys, []), tiny.experiment(SCRATCH | keys).world
    for name, holdings in (("original", world.layout.clients), ("retrain", world.layout.retained(1))):
        found, expected = run.model(name).network.state_dict(), plain_fedavg(world, holdings)
        assert_same({key: found[key] for key in expected}, expected)
        assert ("1.running_mean" in found and bool(found["1.running_mean"].any())) == (
            keys.get("network.norm") == "batch" and "model" not in keys
        )


@pytest.mark.parametrize("kind", ["client", "samples"])
def test_with_everything_on_retraining_ignores_the_forgotten_data_to_the_bit(kind):
    before = tiny.experiment(EVERYTHING | {"request.kind": kind})
    after = tiny.with_changed_images(before, before.world.layout.forgotten(1))
    for part in ("weights", "buffers"):
        assert torch.equal(*(getattr(own.references().retrained[0].state, part) for own in (before, after)))
        assert not torch.equal(*(getattr(own.training.trained().model, part) for own in (before, after)))


@pytest.mark.parametrize("key", ["training.augment", "network.dropout"])
def test_augmentation_and_dropout_change_training_and_not_evaluation(key):
    with_it, without = tiny.experiment(SCRATCH | {key: True}), tiny.experiment(SCRATCH)
    weights = with_it.training.trained().model.weights
    assert (weights - without.training.trained().model.weights).norm() > 1e-3
    assert torch.equal(*(own.world.model.outputs(weights, own.world.training_data) for own in (with_it, without)))


def test_a_method_that_returns_only_weights_gets_statistics_from_the_retained_clients_alone():
    before = tiny.experiment(SCRATCH | {"network.norm": "batch", "training.batch_size": 1000})
    after = tiny.with_changed_images(before, before.world.layout.forgotten(1))
    [ours], [theirs] = (own.unlearn(tiny.acting(lambda ctx: ctx.initial)) for own in (before, after))
    assert torch.equal(ours.state.buffers, theirs.state.buffers)
    retained = torch.cat([data.inputs() for data in tiny.parts(before)[1]])
    assert_same(ours.state.buffers[:2], before.world.inputs.backbone.module[0](retained).mean((0, 2, 3)))
    forward = 2 * (2 * 16 * 9 + 32 * 3)
    assert (ours.statistics, ours.cost.rounds, ours.cost.client_flops) == ("retained", 1, len(retained) * forward)

    [kept] = before.unlearn(tiny.acting(lambda ctx: Result(ctx.initial, buffers=ctx.model.buffers)))
    assert (kept.statistics, kept.cost.rounds) == ("own", 0)
    assert torch.equal(kept.state.buffers, before.training.trained().model.buffers)


def test_every_method_runs_with_everything_on_and_its_record_says_whose_statistics_it_has():
    frame = bench.run(tiny.SETTINGS | EVERYTHING | {"after.rounds": 1, "budget": 4}, "all").frame.set_index("method")
    names = ["exact-newton", "f2l2", "fused", "kd", "pruning", "retrain-public", *FOR_LANGUAGE]
    unsupported = dict.fromkeys(names, "unsupported")
    assert frame["status"][frame["status"] != "ok"].to_dict() == unsupported
    assert frame.loc[["original", "retrain", "sata"], "statistics"].tolist() == ["own", "own", "retained"]
    assert frame.loc["sata", "parties"] == ["retained", "target"]


def test_batchnorm_skips_a_batch_of_one_only_where_it_cannot_train_on_it(tmp_path):
    (tmp_path / "flat.py").write_text(
        "import bench\nfrom torch.nn import *\n"
        "bench.register_model('flat')(lambda shape, classes: Sequential(Flatten(), BatchNorm1d(36), Linear(36, 3)))"
    )
    changes = SCRATCH | {"network.norm": "batch", "beta": "iid", "training.batch_size": 47}  # 95 = 2·47 + 1
    for model, steps in (("flat", 2), ("tiny-cnn", 3)):
        run = bench.run(tiny.SETTINGS | changes | {"model": model}, ["sga"], plugins=[tmp_path / "flat.py"])
        assert run.model("original").network[1].num_batches_tracked == 3 * steps


@pytest.mark.parametrize("regime", ["linearized", "probe"])
def test_without_a_public_split_a_regime_that_needs_one_is_unsupported(regime):
    frame = bench.run(tiny.SETTINGS | {"regime": regime, "data.public": 0}, ["f2l2"]).frame
    assert set(frame["status"]) == {"unsupported"}
    assert frame["message"].str.contains("data.public is 0").all()


def test_without_a_public_split_w0_is_the_draw_and_a_method_that_needs_one_is_unsupported():
    scratch, drawn = (tiny.experiment(SCRATCH | {"pretraining.epochs": epochs}) for epochs in (5, 0))
    assert torch.equal(scratch.world.model.initial, drawn.world.model.initial)
    [outcome] = scratch.unlearn(tiny.acting(lambda ctx: ctx.public, ("public",)))
    assert (outcome.status, "public split" in outcome.message) == ("unsupported", True)


def test_with_anchor_only_the_weights_start_at_the_draw_and_the_tangent_is_the_pretrained_networks():
    recipe = {"loss": "cross-entropy", "cosine": 2}
    drawn, pretrained, model = (
        tiny.experiment({"pretraining": recipe | {"anchor_only": only}, "pretraining.epochs": epochs}).world.model
        for epochs, only in ((0, False), (3, False), (3, True))
    )
    assert torch.equal(model.initial, drawn.initial)
    assert torch.equal(model.anchor, pretrained.initial)
    assert not torch.equal(model.anchor, model.initial)


def test_progress_is_the_accuracy_that_a_shorter_training_ends_with():
    def frame(changes):
        return bench.run(tiny.SETTINGS | SCRATCH | changes, []).frame.set_index("method")

    frame({"training.rounds": 4})  # so that the weights are cached, and the progress is not
    long, short = frame({"training.rounds": 4, "audit.progress": 2}), frame({"training.rounds": 2})
    for name in ("original", "retrain"):
        accuracy = {point["round"]: point["test_acc"] for point in long.loc[name, "progress"]}
        assert (accuracy[2], accuracy[4]) == (short.loc[name, "test_acc"], long.loc[name, "test_acc"])


def test_each_image_gets_its_own_shift_and_flip():
    image = torch.arange(1.0, 2 * 16 * 16 + 1).view(1, 2, 16, 16)
    padded = functional.pad(image[0], [4] * 4)
    crops = [padded[:, top : top + 16, left : left + 16] for top in range(9) for left in range(9)]
    every = {crop.numpy().tobytes() for own in crops for crop in (own, own.flip(2))}
    found = crop_and_flip(image.expand(2000, -1, -1, -1), [1500, 500], np.random.default_rng(0))
    assert {crop.numpy().tobytes() for crop in found} == every


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"network.norm": "batch"}, "needs regime=full"),
        ({"regime": "probe", "training.augment": True}, "computed once"),
        ({"training.optimizer": "adam", "training.momentum": 0.9}, "SGD's"),
        ({"training.optimizer": "adamw", "training.l2": 0.1}, "training.weight_decay"),
        ({"training.algorithm": "scaffold", "training.momentum": 0.9}, "plain SGD"),
        ({"training.clients_per_round": 4}, "more than the 3 clients"),
        ({"training.clients_per_round": 2, "training.participation": 0.5}, "Keep one"),
        ({"partition": "shards", "shards": 200}, "cannot fill"),
        ({"training.algorithm": "fedavq"}, "Did you mean 'fedavg'"),
        ({"attack.sise": 3}, "Did you mean 'attack.size'"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(changes, words):
    with pytest.raises(InputError, match=words):
        tiny.experiment(changes)


def test_rounds_after_an_annealed_training_have_the_whole_step_size():
    recipe = tiny.experiment(SCRATCH | {"training.anneal": 1}).world.recipe
    assert [recipe.step_size(index) for index in range(2, 5)] == pytest.approx([0.1 / 3, 0.1, 0.1])
