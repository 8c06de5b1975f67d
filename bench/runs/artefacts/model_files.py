"""A method's result as safetensors files that load without the harness. docs/models.md describes them."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import save
from torch import Tensor

from bench.api.method import METHODS
from bench.core.files import write_atomically
from bench.core.sources import is_built_in
from bench.runs.artefacts.adapters import save_adapter
from bench.runs.artefacts.export import as_network
from bench.runs.artefacts.outcomes import Outcome
from bench.runs.artefacts.state_dicts import OuterKeys
from bench.runs.artefacts.world import World
from bench.tasks.data.images import Preprocessing
from bench.tasks.data.vectors import PlainColumns, TableEncoding
from bench.tasks.data.words import word_pattern
from bench.tasks.models.registry import CLIP_NAMES, TIMM_NAMES
from bench.tasks.models.state import ModelState
from bench.tasks.models.text_encoders import HASHING, HashedWords

ANCHOR = "anchor."


def save_model(world: World, method: str, outcome: Outcome, paths: Sequence[Path]) -> None:
    """One file for each member, the first of them last."""
    state = outcome.state
    assert state is not None
    notes = _notes(world) | {
        "classes": _classes(world, 0 if method == "original" else outcome.step),
        "planted": _planted(world, _rows_seen(world, method, outcome)),
        "members": len(paths),
    }
    metadata = {"format": "pt"} | {key: json.dumps(value) for key, value in notes.items()}
    if world.secrets:
        return save_adapter(world, state.weights, paths[0], {key: metadata[key] for key in ("format", "planted")})
    for path, member in reversed(list(zip(paths, state.members, strict=True))):
        write_atomically(path, save(_tensors(world, member), metadata))
    return None


def _tensors(world: World, state: ModelState) -> dict[str, Tensor]:
    keys, anchor = OuterKeys(world.scenario, world.inputs.backbone), world.model.at(state).anchor
    tensors = keys.written(as_network(world, state.weights, state.buffers).state_dict())
    if anchor is None or world.inputs.standardiser:
        return tensors
    # With these further keys, loading a tangent model as if it were an ordinary one fails loudly.
    at_anchor = keys.written(as_network(world, anchor).state_dict())
    return tensors | {ANCHOR + key: tensor for key, tensor in at_anchor.items()}


def _rows_held(world: World, step: int) -> np.ndarray:
    return np.concatenate([world.layout.public, *world.layout.retained(step).values()])


def _rows_seen(world: World, method: str, outcome: Outcome) -> np.ndarray:
    """Only the built-in controls are known to start from w₀. Any other result may keep all that training saw."""
    if method == "original" or not (METHODS[method].reference and is_built_in(METHODS[method])):
        return _rows_held(world, 0)
    return _rows_held(world, outcome.step) if outcome.cost.rounds else world.layout.public


def _classes(world: World, step: int) -> list[str | None]:
    """After a request, an output has a name only if somebody still holds that class."""
    corpus = world.inputs.corpus
    held = set(corpus.train.labels[_rows_held(world, step)].tolist())
    return [name if number in held or not step else None for number, name in enumerate(corpus.classes)]


def _planted(world: World, rows: np.ndarray) -> dict[str, Any]:
    layout, planted = world.layout, dict[str, Any]()
    # An attack on the updates needs no poisoned sample, so its attackers count with all their rows.
    if world.attack.fraction and np.isin(layout.forgotten(1), rows).any():
        planted["attack"] = world.attack.model_dump(mode="json")
    if np.isin(layout.canaries, rows).any():
        planted["canaries"] = world.scenario.canaries.model_dump(mode="json")
    if world.scenario.audit.mark and np.isin(layout.forgotten(1), rows).any():
        planted["mark"] = world.scenario.audit.mark
    return planted


def _notes(world: World) -> dict[str, Any]:
    scenario, front = world.scenario, world.inputs.backbone.preprocessing
    inputs: dict[str, Any] = {"text_encoder": scenario.model}
    if isinstance(front, Preprocessing):
        inputs = asdict(front)
    elif isinstance(front, TableEncoding):
        inputs = front.described()
    elif isinstance(front, PlainColumns):
        inputs = {"columns": front.names}
    elif isinstance(front, HashedWords):
        inputs = {"text_encoder": HASHING, "token_pattern": word_pattern()}
    return {
        "model": (TIMM_NAMES | CLIP_NAMES).get(scenario.model, scenario.model),
        "regime": scenario.regime,
        "inputs": inputs,
        "temperature": float(world.model.temperature),
    }
