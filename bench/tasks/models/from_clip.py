"""Builds CLIP's image tower through open_clip, under a zero-shot head from its text tower."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from bench.core.errors import InputError
from bench.core.seeding import seeded_torch
from bench.spec.scenario import Scenario
from bench.tasks.data.images import Preprocessing
from bench.tasks.models.backbone import Backbone
from bench.tasks.models.checks import Checks
from bench.tasks.models.clip_halves import halves
from bench.tasks.models.modules import cast, copied
from bench.tasks.models.registry import CLIP_NAMES
from bench.tasks.models.weight_files import misfit, read_weights

try:
    import open_clip
except ImportError as error:
    raise InputError("CLIP needs open_clip. In the project's folder, run: pip install '.[clip]'") from error

TAG = "openai"
PROMPTS_AT_ONCE = 64


class ZeroShot(nn.Module):
    """`visual` has open_clip's keys. A row of the head is a prompt's embedding, as long as the logit scale."""

    def __init__(self, visual: nn.Module, rows: Tensor) -> None:
        super().__init__()
        self.visual, self.head = visual, nn.utils.skip_init(nn.Linear, *rows.shape[::-1])
        self.head.load_state_dict({"weight": rows, "bias": torch.zeros(len(rows))})

    def forward(self, images: Tensor) -> Tensor:
        return self.head(normalize(self.visual(images)))


def from_clip(scenario: Scenario, classes: Sequence[str], file: Path | None) -> Backbone:
    name, choice = CLIP_NAMES[scenario.model], scenario.network
    vision = open_clip.get_model_config(name)["vision_cfg"]
    size = scenario.data.image_size or vision["image_size"]
    front = Preprocessing(size, 3, 1.0, False, "bicubic", open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)
    checks = Checks(scenario, front.shape)
    if size % vision["patch_size"]:
        raise checks.refusal(f"cuts images into patches of {vision['patch_size']}. Make data.image_size a multiple.")
    if not classes:
        raise checks.refusal(f"makes its head from the names of classes, and {scenario.dataset} has none. Use another.")
    prompts = tuple(choice.prompt.replace("{}", label.replace("_", " ")) for label in classes)
    source = str(file) if file else TAG if choice.pretrained else None
    # What else tells two builds apart: a file may be written anew, and random weights follow the seed.
    version = file.stat().st_mtime_ns if file and file.is_file() else 0 if source else scenario.seed
    visual, rows = _towers(name, source, version, size, prompts)
    module = ZeroShot(copied(visual, shared=visual.parameters()), rows)
    checks.finite(torch.stack([tensor.abs().max() for tensor in module.parameters()]))
    module.eval()
    return Backbone(cast(module, checks.dtype), front, choice.pretrained, True, _blocks(module), halves=halves)


def _blocks(module: Any) -> list[list[str]]:
    """The patch embedding, and each Transformer block. The last has the final norm and the projection too."""
    names = [f"visual.{name}" for name, _ in module.visual.named_parameters()]
    ends = [(f"visual.transformer.resblocks.{n}.",) for n in range(len(module.visual.transformer.resblocks))]
    starts = [*ends[:-1], (*ends[-1], "visual.ln_post.", "visual.proj")]
    blocks = [[name for name in names if name.startswith(start)] for start in starts]
    return [[name for name in names if not any(name in block for block in blocks)], *blocks]


@functools.lru_cache(maxsize=1)  # a sweep builds the same model for each scenario, and that takes seconds
@torch.no_grad()
def _towers(name: str, source: str | None, version: int, size: int, prompts: Sequence[str]) -> tuple[nn.Module, Tensor]:
    """The image tower, and the head's rows."""
    with seeded_torch(0 if source else version, "initialisation"):
        clip = _create(name, source, size).eval()
    tokens = open_clip.get_tokenizer(name)(list(prompts))
    texts = torch.cat([clip.encode_text(part, normalize=True) for part in tokens.split(PROMPTS_AT_ONCE)])
    return clip.visual, clip.logit_scale.exp() * texts


def _create(name: str, source: str | None, size: int) -> Any:
    file = Path(source) if source and source != TAG else None
    # open_clip would unpickle any other kind of file, and reading it here refuses those.
    if file and not {"logit_scale", "visual.proj"} <= read_weights(file).keys():
        raise InputError(
            f"{file} does not hold both of CLIP's towers under open_clip's keys. Give an open_clip_model.safetensors, "
            "or for an image encoder in timm's format set model to its name there, such as "
            "vit_base_patch16_clip_quickgelu_224.openai."
        )
    try:
        return open_clip.create_model(name, source, force_image_size=size)
    except Exception as error:  # open_clip and the hub raise many kinds
        if file:
            raise misfit(file, f"{type(error).__name__}: {error}") from error
        repository = open_clip.get_pretrained_cfg(name, TAG).get("hf_hub", name).rstrip("/")
        raise InputError(
            f"The weights of CLIP {name} cannot be loaded: {error!s:.300} Fetch open_clip_model.safetensors of "
            f"{repository} from Hugging Face elsewhere, and pass --set network.weights=FILE."
        ) from error
