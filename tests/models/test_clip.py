"""CLIP with three tiny blocks and random weights, so that nothing is downloaded."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from bench import InputError, margins
from bench.core.workspace import Workspace
from bench.observe.evaluator import Evaluator
from bench.runs.artefacts.identity import basis_digest
from bench.runs.artefacts.model_files import save_model
from bench.runs.planning.plan import plan
from bench.runs.studies.searches import Search
from bench.tasks.models import prefix
from bench.tasks.models.registry import CLIP_NAMES
from tests import tiny

open_clip = pytest.importorskip("open_clip")

NAME, SIZE = "tiny-clip", 16
CONFIG = {
    "embed_dim": 8,
    "quick_gelu": True,
    "vision_cfg": {"image_size": 24, "patch_size": 8, "layers": 3, "width": 16, "head_width": 4},
    "text_cfg": {"context_length": 16, "width": 8, "heads": 2, "layers": 1},
}
LAST_TWO = {"network.trained": "last-blocks", "network.blocks": 2}
PLANTED = {"canaries.share": 1, "attack.fraction": 0.5}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip")
    (folder / f"{NAME}.json").write_text(json.dumps(CONFIG))
    open_clip.add_model_config(folder)
    torch.manual_seed(0)
    state = open_clip.create_model(NAME).state_dict()
    # Biases start at 0 and gains at 1, which would hide a mistake in either.
    save_file({key: value + 0.1 * torch.randn_like(value) for key, value in state.items()}, folder / "w.safetensors")
    return folder / "w.safetensors"


@pytest.fixture
def clip(weights, tmp_path, monkeypatch):
    monkeypatch.setitem(CLIP_NAMES, "clip-vit-b16", NAME)
    rng = np.random.default_rng(0)
    for label in ("golf_course", "lake", "river"):
        (folder := tmp_path / "photos" / label).mkdir(parents=True)
        for number in range(10):
            Image.fromarray(rng.integers(0, 256, (20, 22, 3), np.uint8)).save(folder / f"{number}.png")
    model = {"model": "clip-vit-b16", "network.weights": str(weights), "data.image_size": SIZE}
    return model | {"dataset": str(tmp_path / "photos"), "regime": "full", "data.public": 0, "training.rounds": 2}


@pytest.mark.parametrize("trained", [{}, LAST_TWO])
def test_zero_shot_logits_of_a_folder_are_open_clips_own(clip, weights, trained):
    world = tiny.experiment(clip | trained | {"network.prompt": "{} from above"}).world
    model, _, transform = open_clip.create_model_and_transforms(NAME, str(weights), force_image_size=SIZE)
    images = torch.stack([transform(Image.open(path)) for path in world.inputs.corpus.test.sources])
    texts = open_clip.get_tokenizer(NAME)(["golf course from above", "lake from above", "river from above"])
    wanted = model.eval().get_logits(images, texts)[0]
    torch.testing.assert_close(world.model.outputs(world.model.initial, world.test), wanted, atol=1e-4, rtol=0)
    assert not any(name.startswith("head") for name in world.model.network.shapes)


@pytest.mark.parametrize(("regime", "blocks"), [("full", 1), ("ntk", 2), ("full", 3)])
def test_the_cached_prefix_changes_neither_weights_nor_costs_nor_input_gradients(clip, regime, blocks):
    keys = clip | LAST_TWO | PLANTED | {"regime": regime, "network.blocks": blocks, "network.frozen_head": False}
    cached, plain = (tiny.exact(keys, fast).world for fast in (True, False))
    assert [isinstance(world.model.network, prefix.PrefixedNetwork) for world in (cached, plain)] == [True, False]
    found, wanted = (world.rounds(world.layout.clients).run(world.model.initial, 2) for world in (cached, plain))
    assert (wanted - plain.model.initial).abs().max() > 1e-3
    torch.testing.assert_close(found, wanted, atol=1e-10, rtol=0)
    assert cached.model.flops == plain.model.flops
    torch.testing.assert_close(*(world.model.input_gradients(wanted, world.test, margins) for world in (cached, plain)))


def test_a_sample_is_billed_for_every_token_of_every_block(clip):
    flops = tiny.experiment(clip | LAST_TWO).world.model.flops
    tokens, width = 5, 16
    block = tokens * 12 * width**2 + 2 * tokens**2 * width
    assert flops.forward == 2 * (4 * 3 * 8 * 8 * width + 3 * block + width * 8 + 8 + 8 * 3)


def test_each_clean_poisoned_or_noisy_image_passes_through_the_prefix_once(clip, monkeypatch):
    counts, encoded = [], prefix.encoded
    monkeypatch.setattr(prefix, "encoded", lambda *given: counts.append(len(given[2])) or encoded(*given))
    for regime in ("full", "ntk"):
        world = tiny.experiment(clip | LAST_TWO | PLANTED | {"regime": regime}).world
        world.rounds(world.layout.clients).run(world.model.initial, 2)
    assert len(world.layout.poisoned) and len(world.layout.canaries)
    assert sum(counts) == 1 + sum(map(len, world.layout.clients.values()))  # and one blank, which tries the model
    augmented = tiny.experiment(clip | LAST_TWO | {"training.augment": True}).world
    assert not isinstance(augmented.model.network, prefix.PrefixedNetwork)


def test_other_weights_do_not_meet_the_cached_prefix(clip, weights, tmp_path):
    state = load_file(weights)
    save_file(state | {"visual.conv1.weight": -state["visual.conv1.weight"]}, tmp_path / "other.safetensors")
    other = {"network.weights": str(tmp_path / "other.safetensors")}
    worlds = [tiny.experiment(clip | LAST_TWO | keys).world for keys in ({}, other)]
    assert not torch.allclose(*(world.model.outputs(world.model.initial, world.test) for world in worlds))


def test_a_probe_fits_its_head_on_the_embeddings(clip):
    experiment = tiny.experiment(clip | {"regime": "probe", "data.public": 0.3})
    assert tiny.unlearn(experiment, "f2l2").state.weights.shape == (3 * 8 + 3,)


def test_a_saved_model_loads_into_open_clip(clip, tmp_path):
    experiment = tiny.experiment(clip | LAST_TWO)
    world, outcome = experiment.world, tiny.unlearn(experiment, "original")
    save_model(world, "original", outcome, [tmp_path / "saved.safetensors"])
    state, model = load_file(tmp_path / "saved.safetensors"), open_clip.create_model(NAME, force_image_size=SIZE).eval()
    assert set(model.load_state_dict(state, strict=False).unexpected_keys) == {"head.weight", "head.bias"}
    logits = model.encode_image(world.test.inputs(), normalize=True) @ state["head.weight"].T + state["head.bias"]
    torch.testing.assert_close(logits, world.model.outputs(outcome.state.weights, world.test), atol=1e-4, rtol=0)


def test_the_twins_are_measured_without_input_gradients_also_in_tuning(clip):
    experiment = tiny.experiment(clip | LAST_TWO | PLANTED | {"audit.twins": True, "audit.gradients": False})
    columns = Evaluator(experiment.references()).measure(tiny.unlearn(experiment, "original")).columns
    assert "lean" in columns["traces"] and "canary_z" not in columns
    assert not Search((1000,), "score", 1).at_seed(experiment.scenario, 1000).audit.gradients


def test_renaming_a_class_sets_records_apart(clip, tmp_path):
    before = basis_digest(tiny.scenario(clip), Workspace())
    (tmp_path / "photos/lake").rename(tmp_path / "photos/pond")
    assert basis_digest(tiny.scenario(clip), Workspace()) != before


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"network.weights": None}, "cannot be loaded.*--set network.weights=FILE"),
        ({"network.weights": "w.pt"}, r"Only \.safetensors"),
        ({"network.weights": "timm.safetensors"}, "both of CLIP's towers"),
        ({"network.weights": "short.safetensors"}, "does not fit the model.*ln_post"),
        ({"data.image_size": 20}, "patches of 8"),
        ({"network.prompt": "a photo"}, "where the class's name goes"),
    ],
)
def test_bad_input_names_its_cure(clip, weights, tmp_path, monkeypatch, keys, words):
    monkeypatch.chdir(tmp_path)
    torch.save(state := load_file(weights), "w.pt")
    save_file({"cls_token": torch.zeros(1)}, "timm.safetensors")
    save_file({key: value for key, value in state.items() if "ln_post" not in key}, "short.safetensors")
    with pytest.raises(InputError, match=words):
        tiny.experiment(clip | keys)


def test_a_prompt_is_refused_where_nothing_reads_it():
    with pytest.raises(InputError, match="prompt has no effect with model=mlp"):
        plan([{"network.prompt": "a {}"}])
