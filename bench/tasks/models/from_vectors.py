"""Builds what reads a table or texts: their vectors, and a model plugin or a new linear head on them."""

import json
from pathlib import Path

import numpy as np
from torch import nn

from bench.core.errors import InputError, unknown
from bench.core.seeding import seeded_torch
from bench.core.sources import source_digest
from bench.core.workspace import Workspace
from bench.spec.scenario import Scenario, regime_of
from bench.tasks.data.corpus import Corpus
from bench.tasks.data.examples import Rows
from bench.tasks.data.layout import Layout
from bench.tasks.data.vectors import PlainColumns, TableEncoding, TaskInputs, Vectoriser
from bench.tasks.models.backbone import Backbone
from bench.tasks.models.devices import dtype_of
from bench.tasks.models.from_plugin import from_plugin
from bench.tasks.models.registry import MODELS
from bench.tasks.models.text_encoders import (
    HASHING,
    SENTENCE_NAMES,
    HashedWords,
    SentenceEncoder,
    names_a_text_encoder,
    reads_plain_words,
)
from bench.tasks.models.weight_files import stated_inputs
from bench.tasks.task import Task, task_of

MAX_VALUES = 2**28


def from_vectors(
    scenario: Scenario, corpus: Corpus, layout: Layout, workspace: Workspace, width: int, file: Path | None
) -> Backbone:
    if scenario.training.augment or scenario.data.image_size:
        raise InputError(
            f"training.augment and data.image_size are for images, and {scenario.dataset} has {corpus.train.noun}."
        )
    front = _vectoriser(scenario, corpus, layout, workspace)
    if isinstance(front, HashedWords):
        _check_saved_words(scenario, workspace)
    if (count := (len(corpus.train) + len(corpus.test)) * front.shape[0]) > MAX_VALUES:
        raise InputError(
            f"The vectors of {scenario.dataset} would hold {count:,} numbers, and the limit is {MAX_VALUES:,}. Set "
            "data.train_limit, or drop columns that have many categories."
        )
    if scenario.canaries.share and not front.continuous.any() and not regime_of(scenario).on_features:
        raise InputError("Canary noise goes on a table's numbers, and this one has none. Set canaries.share=0.")
    if scenario.model in MODELS:
        return from_plugin(scenario, front, width, file)
    if file:
        raise InputError("A text encoder takes no network.weights. Give its folder as the model, or use network.head.")
    with seeded_torch(scenario.seed, "initialisation"):
        head = nn.Linear(front.shape[0], width, dtype=dtype_of(scenario.precision))
    return Backbone(nn.Sequential(head).eval(), front, pretrained=True, has_head=False, blocks=[], head_name="0")


def _vectoriser(scenario: Scenario, corpus: Corpus, layout: Layout, workspace: Workspace) -> Vectoriser:
    model, encodes_text = scenario.model, names_a_text_encoder(scenario.model, workspace)
    if type(task := task_of(scenario)).inputs is not Task.inputs:
        if model not in MODELS:
            raise InputError(f"task={scenario.task} makes its own inputs. {unknown('model', model, MODELS.items)}")
        return TaskInputs(task.inputs, corpus.train.sources, source_digest(type(task)))
    if isinstance(corpus.train, Rows):
        if model not in MODELS:
            cure = "For a column of text set data.text." if encodes_text else "A timm model reads images."
            raise InputError(f"{scenario.dataset} is a table. {unknown('model', model, MODELS.items)} {cure}")
        if scenario.imported.trained:
            return PlainColumns(corpus.train.sources, corpus.test.sources)
        staying = np.concatenate([layout.public, *layout.retained(len(layout.requests)).values()])
        return TableEncoding(corpus.train.sources, staying, scenario.data.categorical)
    if model not in MODELS and not encodes_text:
        known = unknown("model", model, [HASHING, *SENTENCE_NAMES, *MODELS.items])
        raise InputError(f"{scenario.dataset} holds texts. {known} Or give a sentence encoder's owner/name or folder.")
    return SentenceEncoder(model, workspace) if encodes_text and model != HASHING else HashedWords()


def _check_saved_words(scenario: Scenario, workspace: Workspace) -> None:
    """A saved model that states no pattern was trained on words of letters and digits alone."""
    for name in filter(None, (scenario.network.weights, scenario.network.head, scenario.imported.trained)):
        unstated = stated_inputs(workspace.locate(name)) == json.dumps({"text_encoder": HASHING})
        if unstated and not reads_plain_words(scenario, workspace):
            raise InputError(
                f"{name} was saved when `{HASHING}` dropped combining marks and emoji, so it would misread the texts "
                f"of {scenario.dataset}. Train it again. docs/models.md says how to get its earlier answers."
            )
