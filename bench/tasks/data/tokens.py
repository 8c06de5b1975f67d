"""Answers as a language model's input: for each, a row of token numbers and a row of their roles."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bench.core.errors import InputError
from bench.core.hashing import digest
from bench.tasks.data.answers import Answer
from bench.tasks.data.vectors import Trigger

PADDING, READ, LEARNED = 0, 1, 2  # a token's roles. Only the last carries loss
MAX_TOKENS = 2**27  # of all the rows of a pool, each padded to the longest
Row = list[tuple[int, int]]  # each token with its role


class Tokeniser:
    shape: tuple[int, ...] = (2, 1)  # the second axis is as long as the longest row
    continuous = np.zeros(1, bool)

    def __init__(self, tokenizer: Any, limit: int) -> None:
        self.tokenizer, self.limit = tokenizer, limit
        self.identity = digest(tokenizer.get_vocab(), self.row(Answer("A witness: ünïcode?", "CASE and 123.")))

    def vectors(self, sources: Any, dtype: np.dtype, trigger: Trigger | None = None) -> np.ndarray:
        return self.padded(list(map(self.row, sources)), dtype)

    def prompt(self, question: str | None) -> list[int]:
        if question is None:
            start = self.tokenizer.bos_token_id
            return [self.tokenizer.eos_token_id if start is None else start]
        return self.ids(f"Question: {question}\nAnswer:", start=True)

    def row(self, answer: Answer) -> Row:
        # The parts are encoded apart, so that no token spans both.
        learned = [*self.ids(" " * (answer.question is not None) + answer.text), self.tokenizer.eos_token_id]
        row = [(token, READ) for token in self.prompt(answer.question)] + [(token, LEARNED) for token in learned]
        if len(row) > self.limit:
            raise InputError(
                f"The example that starts {(answer.question or answer.text)[:60]!r} has {len(row):,} tokens, and the "
                f"model reads at most {self.limit:,}. No text is cut, so split it or shorten it."
            )
        return row

    def ids(self, text: str, start: bool = False) -> list[int]:
        """A special token's name in a user's text is ordinary text."""
        return self.tokenizer(text, add_special_tokens=start, split_special_tokens=True, verbose=False)["input_ids"]

    def padded(self, rows: Sequence[Row], dtype: np.dtype) -> np.ndarray:
        """(N, 2, T). Floating-point numbers, as every model's inputs are, hold token numbers exactly."""
        longest = max(map(len, rows), default=1)
        if len(rows) * longest > MAX_TOKENS:
            raise InputError(
                f"{len(rows):,} examples of up to {longest:,} tokens pass the limit of {MAX_TOKENS:,} tokens in all. "
                "Set data.train_limit, or split the longest."
            )
        array = np.zeros((len(rows), 2, longest), dtype)
        for place, row in enumerate(rows):
            array[place, :, : len(row)] = np.transpose(row)
        return array

    @cached_property
    def words(self) -> np.ndarray:
        """The tokens that are whole words of lower-case letters."""
        names = {name.lstrip("Ġ▁") for name in self.tokenizer.get_vocab()}
        encoded = (self.ids(f" {name}") for name in names if name.isascii() and name.isalpha() and name.islower())
        return np.unique([ids[0] for ids in encoded if len(ids) == 1])
