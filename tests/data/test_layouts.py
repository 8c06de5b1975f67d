import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bench import InputError, Scenario
from bench.api.method import configure
from bench.builtin.attacks.backdoor import Backdoor
from bench.builtin.partitions.dirichlet import dirichlet
from bench.builtin.partitions.shards import shards
from bench.builtin.partitions.specialist import specialist
from bench.core.workspace import Workspace
from bench.observe.exams import Exams
from bench.runs.artefacts.experiment import Experiment
from bench.runs.artefacts.identity import basis_digest, method_digest
from bench.runs.artefacts.outcomes import References
from bench.runs.artefacts.world import build_world, checked_layout
from bench.tasks.data import samples
from bench.tasks.data.catalog import load_corpus
from tests import tiny
from tests.pictures import class_folders


def layout_of(changes):
    scenario = tiny.scenario(changes)
    return checked_layout(scenario, load_corpus(scenario, Workspace()))


@given(st.integers(1, 400), st.floats(-6, 3), st.integers(0, 99))
def test_dirichlet_ends_and_leaves_no_client_empty(clients, log_beta, seed):
    owner = dirichlet(
        Scenario(clients=clients, beta=10**log_beta), np.arange(400) % 7, None, np.random.default_rng(seed)
    )
    sizes = np.bincount(owner)
    assert len(sizes) == clients
    assert sizes.min() >= min(10, 400 // clients)


@pytest.mark.parametrize("beta", [0.1, 0.5, 5])
def test_dirichlet_shares_have_the_distributions_variance(beta):
    labels = np.arange(100_000) % 500
    owner = dirichlet(Scenario(beta=beta, clients=5), labels, None, np.random.default_rng(0))
    assert (np.bincount(labels[owner == 2], minlength=500) / 200).var() == pytest.approx(0.16 / (5 * beta + 1), rel=0.2)


@given(st.integers(0, 99), st.sampled_from(["iid", 0.05, 1.0]), st.sampled_from(["client", "samples", "sequential"]))
def test_every_sample_is_in_one_place_and_only_forgotten_ones_are_poisoned(seed, beta, kind):
    layout = layout_of({"seed": seed, "beta": beta, "request.kind": kind})
    steps = len(layout.requests)
    places = [layout.public, layout.validation, layout.forgotten(steps), *layout.retained(steps).values()]
    assert sorted(np.concatenate(places)) == list(range(300))
    assert (len(layout.public), len(layout.validation)) == (30, 15)
    assert set(layout.poisoned) <= set(layout.forgotten(1))
    assert len(layout.poisoned) == round(0.5 * len(layout.forgotten(1)))


def test_the_default_target_has_the_median_size():
    layout = layout_of({"beta": 0.5, "clients": 5})
    assert len(layout.forgotten(1)) == np.median([len(rows) for rows in layout.clients.values()])


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"count": 3}, "every client"),
        ({"kind": "class", "classes": ["a", "b", "c"]}, "every client"),
        ({"kind": "class", "classes": ["zebra"]}, "Unknown class 'zebra'"),
        ({"kind": "samples", "share": 1e-6}, "names no sample"),
        ({"targets": []}, "is empty"),
        ({"targets": [7]}, "numbered 0 to 2"),
    ],
)
def test_an_impossible_request_is_refused(request_, words):
    with pytest.raises(InputError, match=words):
        layout_of({"request": request_})


@pytest.mark.parametrize("resident_bytes", [2**28, 3000, 0])
def test_the_trigger_reaches_the_model_after_resizing_and_stays_out_of_clean_data(
    tmp_path, monkeypatch, resident_bytes
):
    monkeypatch.setattr(samples, "RESIDENT_BYTES", resident_bytes)
    scenario = tiny.scenario(
        {"dataset": str(class_folders(tmp_path / "pets")), "data.image_size": 5, "attack": {"label": 1, "size": 2}}
    )
    world = build_world(scenario, Workspace())
    test = Exams(Experiment(world).references(), "test")[1]

    def stamped(data):
        return (data.inputs()[..., -2:, -2:] == 1).flatten(1).all(1)

    assert stamped(world.training_data).nonzero()[:, 0].tolist() == world.layout.poisoned.tolist()
    assert (world.training_data[world.layout.poisoned].labels == 1).all()
    assert stamped(test.attacked).all()
    assert not stamped(test.held_out).any()
    assert torch.equal(test.attacked.inputs()[..., :-2, :], test.held_out.inputs()[..., :-2, :])


def test_colour_and_blended_triggers():
    grey = np.full((2, 3, 8, 8), 100, np.uint8)
    colour, blend = (
        Backdoor(trigger=kind, size=4).stamp(grey.copy(), None).astype(int) for kind in ("colour", "blend")
    )
    assert colour[0, :, 4, 4:6].T.tolist() == [[255, 0, 255], [0, 255, 0]]
    assert 80 <= blend.min() < 90 < 120 < blend.max() <= 131
    assert (blend[0] == blend[1]).all()


def test_the_triggers_of_the_reproductions():
    def lit(**keys):
        return np.argwhere(Backdoor(margin=1, **keys).stamp(np.zeros((1, 1, 28, 28), np.uint8), None)[0, 0]).tolist()

    assert lit(trigger="dots") == [[24, 26], [25, 25], [26, 24], [26, 26]]
    assert lit(size=5) == [[row, column] for row in range(22, 27) for column in range(22, 27)]


def test_skip_label_poisons_a_share_of_the_other_classes():
    layout = layout_of({"attack": {"skip_label": True, "label": 2}})
    assert (layout.poisoned % 3 != 2).all()
    assert len(layout.poisoned) == round(0.5 * (layout.forgotten(1) % 3 != 2).sum())


@given(st.integers(0, 99), st.sampled_from([1, 2, 4]))
def test_shards_are_equal_and_hold_one_label_each(seed, count):
    labels = np.random.default_rng(seed).permutation(400) % 5
    owner = shards(Scenario(partition="shards", shards=count, clients=10), labels, None, np.random.default_rng(seed))
    held = np.bincount(owner * 5 + labels, minlength=50).reshape(10, 5)
    assert held.sum(1).tolist() == [40] * 10
    assert not (held % (40 // count)).any()
    assert count == 1 or (held > 0).sum(1).max() > 1


@given(st.integers(0, 99), st.sampled_from([(2, [200] * 2), (5, [80] * 5), (9, [72] + [41] * 8)]))
def test_a_specialist_holds_nine_tenths_of_the_first_class(seed, case):
    (clients, sizes), labels = case, np.random.default_rng(seed).permutation(400) % 5
    owner = specialist(Scenario(beta="specialist", clients=clients), labels, None, np.random.default_rng(seed))
    assert (owner[labels == 0] == 0).sum() == 72
    assert np.bincount(owner).tolist() == sizes


def test_a_specialist_needs_other_clients():
    with pytest.raises(InputError, match="specialist needs from 2 to"):
        layout_of({"beta": "specialist", "clients": 1, "request.kind": "samples"})


def test_without_the_servers_splits_the_clients_hold_everything():
    layout = layout_of({"data.public": 0, "data.validation": 0})
    assert [len(rows) for rows in (layout.public, layout.validation, *layout.clients.values())] == [0, 0, 100, 100, 100]


def test_features_are_encoded_once_for_all_seeds_and_again_for_another_trigger(tmp_path, monkeypatch):
    from safetensors.torch import save_file

    from bench.tasks.data.features import FeatureCache

    save_file(tiny.experiment().world.inputs.backbone.module.state_dict(), tmp_path / "encoder.safetensors")
    encode, seen = FeatureCache._encode, []

    def counting(self, pool, rows):
        seen.extend((len(pool._images), row, pool._stamp.args[0].trigger if pool._marks[row] else None) for row in rows)
        return encode(self, pool, rows)

    monkeypatch.setattr(FeatureCache, "_encode", counting)
    for changes in ({}, {"seed": 1, "beta": 0.5}, {"attack.trigger": "blend"}, {}):
        world = tiny.experiment(
            {"regime": "probe", "network.weights": str(tmp_path / "encoder.safetensors")} | changes
        ).world
        Exams(References(world, None, []), "test")
        assert world.public.inputs().square().sum(1).mean().item() == pytest.approx(1)
    assert len(seen) == len(set(seen))
    assert sum(size == 90 for size, _, _ in seen) == 3 * 90


FORGET_B = {"data.public": 0.2, "request": {"kind": "class", "classes": ["b"]}}


@given(st.integers(0, 99))
def test_a_forgotten_class_leaves_the_public_split_and_nothing_else_moves(seed):
    usual, blind = layout_of({"seed": seed, "data.public": 0.2}), layout_of({"seed": seed} | FORGET_B)
    assert blind.public.tolist() == [row for row in usual.public if row % 3 != 1]
    assert np.array_equal(blind.validation, usual.validation)
    assert all(np.array_equal(blind.clients[client], rows) for client, rows in usual.clients.items())


@pytest.mark.parametrize("regime", ["full", "linearized", "probe"])
def test_retraining_ignores_every_image_of_a_forgotten_class(regime):
    before = tiny.experiment(FORGET_B | {"regime": regime, "pretraining.epochs": 1, "training.rounds": 2})
    after = tiny.with_changed_images(before, np.flatnonzero(before.world.inputs.corpus.train.labels == 1))
    assert torch.equal(before.references().retrained[0].state.weights, after.references().retrained[0].state.weights)


def test_only_what_reads_the_public_split_is_set_apart_from_results_that_knew_the_class():
    def identities(changes):
        scenario = tiny.scenario(FORGET_B | {"regime": "full", "pretraining.epochs": 0} | changes)
        methods = configure("retrain", scenario), tiny.acting(len, ("public",))
        recipes = [method_digest(method, scenario) for method in methods]
        return np.array([basis_digest(scenario, Workspace()), *recipes])

    without_public = identities({"data.public": 0})
    assert (identities({}) != without_public).tolist() == [False, False, True]
    assert identities({"pretraining.epochs": 1})[0] != without_public[0]
