"""What makes a step fast changes no number, and on a device a step does not involve the host."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from bench import InputError
from bench.federation.clients import Client
from bench.federation.rounds import Rounds
from bench.tasks import products
from bench.tasks.data import samples
from bench.tasks.data.augmentation import crop_and_flip
from bench.tasks.data.samples import Samples, TensorPool, content_of, with_noise
from bench.tasks.models import dense
from bench.tasks.models.model import Model
from bench.tasks.models.modules import cast, copied
from bench.tasks.models.network import Network
from tests import tiny

META = torch.device("meta")
CNN = {"model": "tiny-cnn", "regime": "full"}


class Transfers(TorchDispatchMode):
    """Counts what brings a host's array to the device. Reading a value from `meta` raises, so nothing can wait."""

    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        places = {leaf.device.type for leaf in tree_leaves([args, result]) if torch.is_tensor(leaf) and leaf.ndim}
        self.count += "meta" in places and ("cpu" in places or func is torch.ops.aten.lift_fresh.default)
        return result


def transfers_of_a_round(keys, steps):
    world = tiny.experiment(keys | {"training.local_steps": steps}).world
    network = world.model.network
    network = Network(cast(copied(network.module), torch.float32, META), list(network.shapes), *network._modes)
    pool, rows, labels = content_of(world.training_data)
    data = Samples(TensorPool(pool.tensor.to(META)), rows, labels.to(META))
    client = Client(0, len(data))
    rounds = Rounds(Model(network, world.task, data[:1].inputs()), [client], lambda _: data, world.recipe)
    with Transfers() as transfers:
        assert rounds.updates(rounds.model.initial, [client]).is_meta
    return transfers.count


@pytest.mark.parametrize("keys", [{"regime": "full"}, CNN | {"network.norm": "batch", "training.augment": True}])
def test_more_steps_on_a_device_need_no_more_transfers(keys):
    assert 0 < transfers_of_a_round(keys, 2) == transfers_of_a_round(keys, 6)


def test_plain_attributes_follow_a_module_to_its_device():
    layer = nn.Linear(2, 2)
    layer.scale, layer.kept = torch.ones(2), {"order": [torch.arange(2)], "name": "a"}
    cast(layer, torch.float64, META)
    found = [(tensor.device, tensor.dtype) for tensor in (layer.weight, layer.scale, layer.kept["order"][0])]
    assert found == [(META, torch.float64), (META, torch.float64), (META, torch.int64)]


def trained(keys, fast=True):
    world = tiny.experiment(keys, fast).world
    return world.rounds(world.layout.clients).run(world.model.initial, 2) - world.model.initial


def test_how_data_is_held_and_fetched_changes_no_weight(monkeypatch):
    keys = CNN | {"training.augment": True, "training.local_steps": 5, "canaries.share": 1, "attack.fraction": 0.5}
    wanted = trained(keys)
    values = content_of(tiny.experiment(keys).world.training_data)[0].tensor.numel()
    for resident in (values, 0):  # as pixels, and as files
        monkeypatch.setattr(samples, "RESIDENT_BYTES", resident)
        monkeypatch.setitem(samples.RUN_BYTES, True, 5000)
        assert torch.equal(trained(keys), wanted)


def test_noise_lies_on_its_own_rows_alone():
    class Blank:
        def inputs(self, rows):
            return torch.zeros(len(rows), 1)

    noisy = with_noise(Samples(Blank(), np.arange(4), torch.zeros(4)), np.array([3, 1]), torch.tensor([[3.0], [1.0]]))
    assert noisy[np.array([1, 0, 3, 1])].inputs().flatten().tolist() == [1, 0, 3, 1]
    assert noisy[np.array([2])].inputs().item() == 0


def test_flipping_alone_shifts_nothing():
    image = torch.arange(32.0).view(1, 2, 4, 4)
    found = crop_and_flip(image.expand(50, -1, -1, -1), [50], np.random.default_rng(0), crop=False)
    assert {each.numpy().tobytes() for each in found} == {each.numpy().tobytes() for each in (image, image.flip(3))}


@pytest.mark.parametrize(("precision", "tolerance"), [(64, 1e-12), (32, 1e-5)])
@pytest.mark.parametrize("regime", ["full", "linearized", "ntk"])
def test_a_wide_network_trains_in_turn_to_the_reference_weights(monkeypatch, regime, precision, tolerance):
    keys = {"regime": regime, "precision": precision, "training.lr": 0.02, "training.mu": 0.01}
    wanted = trained(keys, fast=False)
    monkeypatch.setattr(products, "LEAST_PRODUCTS", 0)
    monkeypatch.setattr(dense, "CACHED_WEIGHTS", 0)
    monkeypatch.setattr("bench.federation.trainers.CACHED_WEIGHTS", 0)
    torch.testing.assert_close(trained(keys), wanted, atol=tolerance, rtol=0)


@pytest.mark.parametrize("seed", range(5))
def test_a_product_is_right_for_any_layout(monkeypatch, seed):
    monkeypatch.setattr(products, "LEAST_PRODUCTS", 0)
    torch.manual_seed(seed)
    rows, inner, columns = torch.randint(1, 40, (3,)).tolist()

    def layouts(m, n):
        return torch.randn(m, n), torch.randn(n, m).T, torch.randn(m, 2 * n)[:, ::2], torch.randn(n).expand(m, n)

    for left in layouts(rows, inner):
        for right in layouts(inner, columns):
            bias = torch.randn(columns)
            wanted = left.double() @ right.double() + bias
            torch.testing.assert_close(products.product(left, right, bias).double(), wanted, atol=1e-4, rtol=0)


@pytest.mark.parametrize("keys", [{"regime": "full"}, CNN])
def test_bf16_is_another_setting_that_trains_nearly_alike(keys):
    short = keys | {"precision": "bf16"}
    found, wanted = trained(short), trained(keys)
    assert found.dtype == torch.float32 and 1e-4 < (found - wanted).norm() / wanted.norm() < 0.2
    assert tiny.scenario(short).setting_id != tiny.scenario(keys).setting_id


def test_bf16_is_refused_in_a_tangent_model():
    with pytest.raises(InputError, match="bf16 needs regime=full"):
        tiny.scenario({"precision": "bf16"})
