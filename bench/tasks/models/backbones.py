"""Builds a scenario's network, from a plugin, timm, open_clip or a text encoder, and checks it before any training."""

import torch
from torch import Tensor, nn

from bench.core.notices import warn
from bench.core.seeding import seeded_torch
from bench.core.workspace import Workspace
from bench.spec.scenario import HUB_PREFIX, LANGUAGE_TASK, Scenario, regime_of
from bench.tasks.data.answers import Answers
from bench.tasks.data.catalog import inventory
from bench.tasks.data.corpus import Corpus
from bench.tasks.data.images import Images, Preprocessing
from bench.tasks.data.layout import Layout
from bench.tasks.models.backbone import Backbone
from bench.tasks.models.checks import Checks
from bench.tasks.models.from_hub import from_hub
from bench.tasks.models.from_plugin import from_plugin
from bench.tasks.models.from_vectors import from_vectors
from bench.tasks.models.modules import run
from bench.tasks.models.registry import CLIP_NAMES, MODELS
from bench.tasks.models.weight_files import load_weights
from bench.tasks.task import task_of

DEFAULT_IMAGE_SIZE = 32


def build_backbone(scenario: Scenario, corpus: Corpus, layout: Layout, workspace: Workspace) -> Backbone:
    if scenario.task == LANGUAGE_TASK or scenario.model.startswith(HUB_PREFIX) or isinstance(corpus.train, Answers):
        task_of(scenario)
        return from_hub(scenario, corpus, workspace)
    with seeded_torch(0, "model check"):
        backbone = _build(scenario, corpus, layout, workspace)
        checks = Checks(scenario, backbone.preprocessing.shape)
        if scenario.network.head:
            load_weights(backbone.head, workspace.locate(scenario.network.head))
            checks.finite(nn.utils.parameters_to_vector(backbone.head.parameters()))
        if isinstance(front := backbone.preprocessing, Preprocessing):
            if not front.squash and (oblong := inventory(scenario, workspace).notes["oblong"]):
                warn(f"{oblong} images of {scenario.dataset} are far from square, and are cropped to their centre.")
            if scenario.model not in MODELS or MODELS[scenario.model].channels_last:
                backbone.module.register_forward_pre_hook(_channels_last)
        if scenario.model in MODELS and MODELS[scenario.model].channels_last:
            with checks.trying("fails with channels_last=True", "Use reshape in the place of view, or leave it out."):
                run(backbone.module, checks.inputs(2))
        if not regime_of(scenario).on_features:
            if not (trained := backbone.trained_names(scenario)):
                raise checks.refusal("has no weights to train. Check requires_grad, network.trained and frozen_head.")
            checks.trainable(backbone.module, trained)
    return backbone


def _build(scenario: Scenario, corpus: Corpus, layout: Layout, workspace: Workspace) -> Backbone:
    file = workspace.locate(scenario.network.weights) if scenario.network.weights else None
    width = task_of(scenario).width(corpus.classes, corpus.train)
    if not isinstance(corpus.train, Images):
        return from_vectors(scenario, corpus, layout, workspace, width, file)
    if scenario.model in MODELS:
        return from_plugin(scenario, _plugin_preprocessing(scenario, corpus.train), width, file)
    if scenario.model in CLIP_NAMES:
        from bench.tasks.models.from_clip import from_clip  # open_clip is an extra

        return from_clip(scenario, corpus.classes, file)
    from bench.tasks.models.from_timm import from_timm  # importing timm takes seconds

    return from_timm(scenario, width, file)


def _plugin_preprocessing(scenario: Scenario, images: Images) -> Preprocessing:
    native = (DEFAULT_IMAGE_SIZE, DEFAULT_IMAGE_SIZE, 3) if images.in_files else images.sources.shape[1:]
    return Preprocessing(scenario.data.image_size or min(native[:2]), channels=1 if len(native) == 2 else 3)


def _channels_last(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    # Convolutions and pooling are much faster in this layout. Copying forces it on one-channel images too.
    return (torch.empty_like(inputs[0], memory_format=torch.channels_last).copy_(inputs[0]),)
