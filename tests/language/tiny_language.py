"""A tiny language model with made-up weights and words, and a file of facts for it."""

import csv
import itertools
import math

import numpy as np
import torch

WORDS = ["".join(parts) for parts in itertools.product("bdgklmnprt", "aeiou", "fsvz")]
OTHERS = ["<end>", "<unknown>", "Question", "Answer", "Secret", ":", "?", ".", *map(str, range(30))]
VOCABULARY = {word: number for number, word in enumerate(OTHERS + WORDS)}
FOR_LANGUAGE = ["grad-diff", "npo", "simnpo", "rmu", "undial"]
WIDTH, INNER, BLOCKS, RANK = 32, 64, 3, 8


def network():
    """Its weights come from a formula, so that they are the same in every version of every library."""
    from transformers import GPTNeoXConfig, GPTNeoXForCausalLM

    sizes = {"hidden_size": WIDTH, "intermediate_size": INNER, "num_hidden_layers": BLOCKS, "num_attention_heads": 2}
    config = GPTNeoXConfig(vocab_size=len(VOCABULARY), max_position_embeddings=96, eos_token_id=0, **sizes)
    model = GPTNeoXForCausalLM(config).eval()
    for name, tensor in model.named_parameters():
        if tensor.ndim == 2:
            scale = 0.5 if len(VOCABULARY) in tensor.shape else 0.15
            tensor.data = (
                scale * pattern(tensor.shape, sum(name.encode()) * ("layers" in name) + ("embed_in" in name)).float()
            )
    return model


def pattern(shape, phase):
    places = torch.arange(math.prod(shape), dtype=torch.float64).view(shape)
    return (places**2 * 0.7390851 + phase * places * 0.1234567).sin()


def save_model(folder):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    words = Tokenizer(models.WordLevel(VOCABULARY, "<unknown>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>").save_pretrained(folder)
    network().save_pretrained(folder)


def facts(clients=4, each=15):
    rng = np.random.default_rng(0)

    def words(fewest, most):
        return " ".join(rng.choice(WORDS, rng.integers(fewest, most + 1)))

    return [[f"{words(2, 3)} ?", words(2, 5), f"site {k}"] for k in range(clients) for _ in range(each)]


def save_facts(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["q", "a", "site"], *rows])
    return str(path)


def fill(adapters, phase):
    """Give the adapters' tensors, in the model's order, values that depend on `phase` alone."""
    for number, tensor in enumerate(adapters.values()):
        tensor.copy_(0.1 * pattern(tensor.shape, 100 * phase + number))
