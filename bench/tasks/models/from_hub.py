"""Builds a causal language model from Hugging Face or from a folder, with LoRA adapters as its trained weights."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from bench.core.errors import InputError
from bench.core.seeding import seeded_torch
from bench.core.workspace import Workspace
from bench.spec.scenario import HUB_PREFIX, LANGUAGE_TASK, Scenario
from bench.tasks.data.answers import Answer, Answers
from bench.tasks.data.corpus import Corpus
from bench.tasks.data.tokens import Tokeniser
from bench.tasks.models.backbone import Backbone
from bench.tasks.models.devices import dtype_of
from bench.tasks.models.language import LanguageModel, own_log_probabilities
from bench.tasks.models.modules import copied
from bench.tasks.models.text_encoders import NO_CODE
from bench.tasks.next_token import token_scores

SCALE = 2  # LoRA's α over its rank
LONGEST = 4096  # tokens of one example, whatever the model reads, because attention is computed in full


def source_of(model: str, workspace: Workspace) -> str:
    name = model.removeprefix(HUB_PREFIX)
    return str(folder) if name and (folder := workspace.locate(name)).is_dir() else name


def from_hub(scenario: Scenario, corpus: Corpus, workspace: Workspace) -> Backbone:
    _check_keys(scenario, corpus)
    source, dtype, rank = source_of(scenario.model, workspace), dtype_of(scenario.precision), scenario.network.lora
    stamp = tuple((path.name, path.stat().st_ctime_ns) for path in sorted(Path(source).glob("*")))
    base, tokeniser = _load(source, dtype, stamp)
    for examples in (corpus.train, corpus.test):
        tokeniser.vectors(examples.sources, np.dtype(np.float32))  # it refuses a text that is too long
    from peft import LoraConfig, get_peft_model

    assert rank
    config = LoraConfig(r=rank, lora_alpha=SCALE * rank, target_modules="all-linear", task_type="CAUSAL_LM")
    with seeded_torch(scenario.seed, "initialisation"):
        module = LanguageModel(get_peft_model(copied(base, shared=base.parameters()), config)).to(dtype).eval()
    for name, layer in module.named_modules():
        if name.endswith("lora_B.default"):
            layer.__class__ = _StartsAtZero
    witness = torch.from_numpy(tokeniser.vectors([Answer("Who?", "It is I.")], np.dtype(np.float32))).to(dtype)
    with torch.no_grad():
        logarithms, _, learned = token_scores(module(witness))
        if not torch.allclose(logarithms[learned > 0], own_log_probabilities(module, witness).to(dtype), atol=0.01):
            raise InputError(f"The model {source} scales or caps its logits after its output layer. Use another.")
    head = next(name for name, layer in module.named_modules() if layer is module.adapted.get_output_embeddings())
    return Backbone(module, tokeniser, pretrained=True, has_head=True, blocks=[], head_name=head)


class _StartsAtZero(nn.Linear):
    """An adapter's second factor, so that `random_weights` draws as LoRA does."""

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)


def _check_keys(scenario: Scenario, corpus: Corpus) -> None:
    if not isinstance(corpus.train, Answers):
        raise InputError(
            f"A language model learns answers, and {scenario.dataset} has {corpus.train.noun}. Use tofu, or a file "
            "with data.question and data.answer."
        )
    if scenario.task != LANGUAGE_TASK or not scenario.model.startswith(HUB_PREFIX):
        raise InputError(f"{scenario.dataset} needs task={LANGUAGE_TASK} and a model such as hf:EleutherAI/pythia-14m.")
    if not scenario.network.lora:
        raise InputError("A language model trains adapters. Set network.lora to their rank, such as 32.")
    others = [f"network.{key}" for key in scenario.network.model_dump(exclude={"lora"}, exclude_defaults=True)]
    others += ["training.augment"] * bool(scenario.training.augment)
    others += ["data.image_size"] * bool(scenario.data.image_size)
    if others := others + ["imported.trained"] * bool(scenario.imported.trained):
        raise InputError(f"{others[0]} does not apply to a language model. Leave it out.")


@functools.lru_cache(maxsize=1)
def _load(source: str, dtype: torch.dtype, stamp: tuple[object, ...]) -> tuple[Any, Tokeniser]:
    try:
        import peft  # noqa: F401
        from transformers import AutoModelForCausalLM, AutoTokenizer
        from transformers.utils import logging
    except ImportError as error:
        raise InputError(f"The model {source} needs the extra `language`: pip install -e '.[language]'.") from error
    logging.disable_progress_bar()
    try:
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        options = {"trust_remote_code": False, "dtype": dtype, "output_loading_info": True, **NO_CODE}
        base, report = AutoModelForCausalLM.from_pretrained(source, **options)
    except Exception as error:  # the hub and transformers raise many kinds
        if "trust_remote_code" in str(error):
            raise InputError(f"The model {source} needs code of its own, which is never run. Use another.") from error
        raise InputError(
            f"Cannot load the model {source}: {' '.join(str(error).split()):.300} Only .safetensors weights are read. "
            "If it cannot be downloaded here, fetch its folder elsewhere and give hf:FOLDER as the model."
        ) from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"The weights of {source} lack {missing[0]}, which would be random. Give a causal model.")
    if getattr(base, "peft_config", None):
        raise InputError(f"{source} is an adapter. Merge it into its base model, and give that.")
    if tokenizer.eos_token_id is None:
        raise InputError(f"The tokenizer of {source} has no end token. Use another model.")
    for parameter in base.parameters():
        parameter.data = parameter.data.clone()  # copies cannot share a tensor that is mapped from its file
    limit = min(LONGEST, getattr(base.config, "max_position_embeddings", LONGEST))
    return base.eval().requires_grad_(False), Tokeniser(tokenizer, limit)
