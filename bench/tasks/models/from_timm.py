"""Builds one of timm's encoders, with its preprocessing and a new head."""

import re
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import timm
import torch
from timm.models import PretrainedCfg, clean_state_dict, group_parameters
from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook

from bench.core.errors import InputError, unknown
from bench.core.seeding import seeded_torch
from bench.spec.scenario import Scenario
from bench.tasks.data.images import Preprocessing
from bench.tasks.models.backbone import Backbone
from bench.tasks.models.checks import Checks
from bench.tasks.models.layers import use_group_norm
from bench.tasks.models.modules import cast
from bench.tasks.models.registry import CLIP_NAMES, MODELS, TIMM_NAMES
from bench.tasks.models.weight_files import misfit, read_weights, require_keys, without_prefix

CLASSIFIER = re.compile("head|fc|classif|linear|logits|aux", re.IGNORECASE)


def from_timm(scenario: Scenario, classes: int, file: Path | None) -> Backbone:
    name = TIMM_NAMES.get(scenario.model, scenario.model)
    preprocessing = preprocessing_of(name, scenario.data.image_size)
    checks, pretrained = Checks(scenario, preprocessing.shape), scenario.network.pretrained

    def create(pretrained: bool, state: dict[str, Tensor] | None = None) -> nn.Sequential:
        with seeded_torch(scenario.seed, "initialisation"):
            return _create(name, preprocessing, classes, pretrained, state)

    def drawn() -> nn.Sequential:
        cure = "Raise data.image_size to a multiple of its patch size, or leave it unset."
        with checks.trying(f"cannot take images of {preprocessing.size} pixels", cure):
            return create(pretrained=False)

    def read(file: Path, state: dict[str, Tensor], outside: Sequence[str] = ()) -> nn.Sequential:
        try:
            with _unmatched_keys() as (missing, extra):
                module = create(True, state)
        except Exception as error:  # timm's key filters raise many kinds
            raise misfit(file, f"{type(error).__name__}: {error}") from error
        require_keys(file, missing, extra if missing else _lost(module[0], _config(name), [*outside, *extra]))
        return module

    if file:
        state = clean_state_dict(read_weights(file))
        if not state:  # timm would download weights instead
            raise misfit(file, "it has no keys.")
        try:
            module = read(file, state)
        except InputError:
            # Only now is a second network worth building: it shows whether the size or a prefix is at fault.
            module = read(file, *without_prefix(state, dict(drawn()[0].named_parameters())))
    elif pretrained:
        try:
            module = create(pretrained=True)
        except Exception as error:  # timm and the hub raise many kinds
            if scenario.data.image_size:
                drawn()
            raise checks.refusal(
                f"cannot be loaded: {error!s:.300} If its weights cannot be downloaded here, fetch the "
                f"model.safetensors of {name} elsewhere and pass --set network.weights=FILE."
            ) from error
    else:
        module = drawn()
    encoder: Any = module[0]
    if scenario.network.norm == "group" and use_group_norm(encoder) and pretrained:
        raise InputError(
            f"The weights of {name} need its BatchNorm. With network.norm=group set network.pretrained=false."
        )
    groups = group_parameters(encoder, encoder.group_matcher(coarse=False))
    blocks = [[f"encoder.{name}" for name in group] for group in groups.values()]
    # timm puts some final normalisation layers, such as ConvNeXt's, in a group of their own. That is no block.
    if len(blocks) > 1 and all(module.get_parameter(name).ndim < 2 for name in blocks[-1]):
        blocks[-2:] = [blocks[-2] + blocks[-1]]
    checks.finite(torch.stack([tensor.abs().max() for tensor in module.parameters() if tensor.numel()]))
    return Backbone(cast(module, checks.dtype).eval(), preprocessing, pretrained, not pretrained, blocks)


def preprocessing_of(name: str, size: int | None) -> Preprocessing:
    config = _config(name)
    # CLIP resizes the short side and keeps all of it. timm leaves many CLIP encoders at ImageNet's crop of 0.9,
    # which is right only for the fine-tuned ones.
    clip = "_clip" in name.partition(".")[0] and "ft_" not in (config.tag or "")
    crop, squash = 1.0 if clip else config.crop_pct, config.crop_mode == "squash"
    return Preprocessing(size or config.input_size[-1], 3, crop, squash, config.interpolation, config.mean, config.std)


def _config(name: str) -> PretrainedCfg:
    if not timm.is_model(name):
        raise InputError(unknown("model", name, [*MODELS.items, *CLIP_NAMES, *TIMM_NAMES, *timm.list_models()]))
    try:
        config = timm.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError as error:  # a known architecture with an unknown tag
        raise InputError(unknown("model", name, timm.list_pretrained(f"{name.partition('.')[0]}.*"))) from error
    assert config is not None
    return config


def _create(
    name: str, preprocessing: Preprocessing, classes: int, pretrained: bool, state: dict[str, Tensor] | None
) -> nn.Sequential:
    encoder = timm.create_model(
        name,
        pretrained=pretrained,
        num_classes=0,
        pretrained_cfg_overlay={"state_dict": dict(state), "custom_load": False} if state else None,
        **({"img_size": preprocessing.size} if _config(name).fixed_input_size else {}),  # type: ignore[arg-type]
    ).eval()
    encoder.pretrained_cfg.pop("state_dict", None)  # type: ignore[operator, union-attr]  # or every copy carries it
    with torch.no_grad():
        width = encoder(torch.zeros(1, *preprocessing.shape)).shape[1]
    return nn.Sequential(OrderedDict(encoder=encoder, head=nn.Linear(width, classes)))


@contextmanager
def _unmatched_keys() -> Iterator[tuple[list[str], list[str]]]:
    """The missing and the unexpected keys of a model that is built and loaded in the block. timm only logs them."""
    missing: list[str] = []
    extra: list[str] = []

    def note(_: nn.Module, keys: Any) -> None:
        missing[:], extra[:] = keys  # the outermost module reports last

    def watch(parent: nn.Module, *_: Any) -> None:
        hooks.enter_context(parent.register_load_state_dict_post_hook(note))

    with ExitStack() as hooks, register_module_module_registration_hook(watch):
        yield missing, extra


def _lost(encoder: nn.Module, config: PretrainedCfg, keys: list[str]) -> list[str]:
    """Those of a file's spare keys that are no classifier's, such as a deeper network's or another layer's."""
    heads = [config.classifier] if isinstance(config.classifier, str) else config.classifier or ()
    classifiers, buffers = {head.split(".")[0] for head in heads}, dict(encoder.named_buffers())
    parts = {key.split(".")[0] for key in encoder.state_dict()}

    def is_classifier(part: str) -> bool:
        return part in classifiers or (part not in parts and bool(CLASSIFIER.search(part)))

    return [key for key in keys if not is_classifier(key.split(".")[0]) and key not in buffers]
