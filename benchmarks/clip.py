"""CLIP's zero-shot logits beside open_clip's own, and training with and without the cached prefix. Needs resisc12."""

import tempfile
import time
from pathlib import Path

import open_clip
import torch
from PIL import Image

from bench.core.workspace import Workspace, open_cache
from bench.plugins.loading import load_plugins
from bench.runs.artefacts.world import World, build_world
from bench.spec.scenario import parse_scenario
from bench.tasks.models.registry import CLIP_NAMES

SIZE, ROUNDS = 112, 8
RECIPE = {
    "dataset": "resisc12",
    "model": "clip-vit-b16",
    "clients": 2,
    "data": {"image_size": SIZE, "train_limit": 48, "test_limit": 100, "public": 0, "validation": 0},
    "network": {"trained": "last-blocks", "blocks": 2},
    "training": {"optimizer": "adamw", "lr": 5e-5, "batch_size": 24},
}


@torch.no_grad()
def open_clips_logits(world: World) -> torch.Tensor:
    name, corpus = CLIP_NAMES[world.scenario.model], world.inputs.corpus
    model, _, transform = open_clip.create_model_and_transforms(name, "openai", force_image_size=SIZE)
    texts = open_clip.get_tokenizer(name)([f"a photo of a {label.replace('_', ' ')}." for label in corpus.classes])
    return model.eval().get_logits(torch.stack([transform(Image.open(path)) for path in corpus.test.sources]), texts)[0]


def timed_training(world: World) -> tuple[torch.Tensor, list[float]]:
    """The weights, and each round's seconds of processor time."""
    rounds, weights, seconds = world.rounds(world.layout.clients), world.model.initial, []
    for _ in range(ROUNDS):
        began = time.process_time()
        weights = rounds.run(weights, 1)
        seconds.append(time.process_time() - began)
    return weights, seconds


def main() -> None:
    load_plugins()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as empty:
        workspace = Workspace(cache=open_cache(Path(empty)))
        cached, plain = (build_world(parse_scenario(RECIPE), workspace, fast) for fast in (True, False))
        (weights, fast), (wanted, slow) = timed_training(cached), timed_training(plain)
        logits = cached.model.outputs(cached.model.initial, cached.test)
    print(f"The logits of {len(logits)} images differ by {(logits - open_clips_logits(plain)).abs().max():.1e} at most")
    moved = (wanted - plain.model.initial).abs().max()
    print(f"The weights differ by {(weights - wanted).abs().max():.1e} at most, and moved by up to {moved:.1e}")
    print(f"{ROUNDS} rounds take {sum(fast):.0f} s from an empty cache, and {sum(slow):.0f} s without one")
    print(f"After the first round, the cache is {sum(slow[1:]) / sum(fast[1:]):.1f} times as fast")


if __name__ == "__main__":
    main()
