"""A language model's result outside the harness: as `peft` holds it, as the folder that `peft` loads, and as text."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor

from bench.core.files import write_atomically
from bench.runs.artefacts.world import World
from bench.tasks.data.answers import Answer
from bench.tasks.data.tokens import Tokeniser

MOST_TOKENS = 48  # of a generated answer
OPENING = 8  # tokens of a plain text, which the model goes on from


def as_peft(world: World, weights: Tensor) -> Any:
    return world.model.network.holding(weights, None).module.adapted


def save_adapter(world: World, weights: Tensor, path: Path, notes: Mapping[str, str]) -> None:
    """`path` is the file of weights. It is written last, because it stands for the whole folder."""
    from peft import get_peft_model_state_dict

    adapted = as_peft(world, weights)
    config = adapted.peft_config["default"].to_dict() | {"inference_mode": True}
    write_atomically(path.with_name("adapter_config.json"), json.dumps(config, indent=2, default=sorted) + "\n")
    tensors = get_peft_model_state_dict(adapted, save_embedding_layers=False)
    write_atomically(path, save({key: tensor.contiguous() for key, tensor in tensors.items()}, dict(notes)))


def generated(world: World, weights: Tensor, answers: Sequence[Answer]) -> list[str]:
    """The model's greedy answer to each question, or the opening of a plain text and how it goes on."""
    adapted, tokeniser, texts = as_peft(world, weights), world.inputs.backbone.preprocessing, []
    assert isinstance(tokeniser, Tokeniser)
    for answer in answers:
        prompt = tokeniser.prompt(answer.question)
        given = prompt + (tokeniser.ids(answer.text)[:OPENING] if answer.question is None else [])
        tokens, end = torch.tensor([given], device=weights.device), tokeniser.tokenizer.eos_token_id
        options = {
            "do_sample": False,
            "num_beams": 1,
            "repetition_penalty": 1.0,
            "eos_token_id": end,
            "pad_token_id": end,
        }
        count = min(MOST_TOKENS, tokeniser.limit - len(given))
        [whole] = adapted.generate(
            input_ids=tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=count, **options
        )
        written = whole[len(prompt) :]
        text = tokeniser.tokenizer.decode(written, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        texts.append(text.strip())
    return texts
