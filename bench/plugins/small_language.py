"""A tiny random language model and a file of answers, on which a method for language models is checked."""

import functools
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from bench.core.errors import InputError
from bench.core.seeding import seeded_torch, stream
from bench.spec.scenario import HUB_PREFIX, LANGUAGE_TASK
from bench.tasks.task import TASKS

_WORDS = [consonant + vowel for consonant in "bdgklmnprt" for vowel in "aeiou"]
_ROWS = 48


def small_language() -> dict[str, Any]:
    """The keys of a scenario with them. Their files last as long as the process."""
    folder = Path(_saved().name)
    return TASKS[LANGUAGE_TASK].defaults() | {
        "dataset": str(folder / "answers.csv"),
        "model": f"{HUB_PREFIX}{folder / 'model'}",
        "task": LANGUAGE_TASK,
        "data.question": "question",
        "data.answer": "answer",
        "data.public": 0.2,
        "network.lora": 2,
        "canaries.share": 0,
    }


@functools.cache
def _saved() -> tempfile.TemporaryDirectory[str]:
    try:
        from tokenizers import Tokenizer, models, pre_tokenizers
        from transformers import GPTNeoXConfig, GPTNeoXForCausalLM, PreTrainedTokenizerFast
        from transformers.utils import logging
    except ImportError as error:
        raise InputError(
            "The method serves no classifier, and trying it on a language model needs the extra `language`: "
            "pip install -e '.[language]'."
        ) from error
    logging.disable_progress_bar()
    kept = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    folder, vocabulary = Path(kept.name), {word: number for number, word in enumerate(["<end>", "<other>", *_WORDS])}
    words = Tokenizer(models.WordLevel(vocabulary, "<other>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>").save_pretrained(folder / "model")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    with seeded_torch(0, "initialisation"):
        GPTNeoXForCausalLM(GPTNeoXConfig(vocab_size=len(vocabulary), **sizes)).save_pretrained(folder / "model")
    texts = [[" ".join(text) for text in row] for row in stream(0, "answers").choice(_WORDS, (_ROWS, 2, 3))]
    pd.DataFrame(texts, columns=["question", "answer"]).to_csv(folder / "answers.csv", index=False)
    return kept
