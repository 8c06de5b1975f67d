"""A language model's canaries: secret words that follow a forgotten answer, each with a twin that was never trained.

They come after the end token, so the answer before them is learned and tested as it would be without them.
"""

import math
from collections.abc import Iterator

import numpy as np

from bench.core.errors import InputError
from bench.core.seeding import stream
from bench.tasks.data.answers import Answer
from bench.tasks.data.layout import Layout
from bench.tasks.data.tokens import LEARNED, READ, Row, Tokeniser

FEWEST_PAIRS, WORDS = 100, 2


class Secrets:
    def __init__(self, tokeniser: Tokeniser, answers: np.ndarray, layout: Layout, seed: int) -> None:
        self._tokeniser, self._answers, self._seed = tokeniser, answers, seed
        first = np.intersect1d(layout.canaries, layout.forgotten(1))
        self._count = math.ceil(FEWEST_PAIRS / max(1, len(first)))  # behind each answer

    def trained(self, row: int, is_canary: bool) -> Row:
        tokens = self._tokeniser.row(answer := self._answers[row])
        for question, secret, _ in self._pairs(row) if is_canary else ():
            tokens += question + secret
        if len(tokens) > self._tokeniser.limit:
            raise InputError(_too_long(answer, len(tokens), self._tokeniser.limit))
        return tokens

    def asked(self, row: int) -> Iterator[tuple[Row, Row]]:
        """Each secret and its twin, after all that stood before the secret in training."""
        before = self._tokeniser.row(self._answers[row])
        for question, secret, twin in self._pairs(row):
            before = [(token, READ) for token, _ in before] + question
            yield before + secret, before + twin
            before = before + secret

    def _pairs(self, row: int) -> Iterator[tuple[Row, Row, Row]]:
        # Both answers are drawn alike, so taking the first to train on is the toss of a coin.
        drawn = stream(self._seed, "secrets", client=row).choice(self._tokeniser.words, (self._count, 2, WORDS))
        for number, pair in enumerate(drawn.tolist(), 1):
            secret, twin = ([(token, LEARNED) for token in words] for words in pair)
            yield [(token, READ) for token in self._tokeniser.ids(f"\nSecret {number}:")], secret, twin


def _too_long(answer: Answer, length: int, limit: int) -> str:
    return (
        f"With its canaries, the example that starts {(answer.question or answer.text)[:60]!r} has {length:,} tokens, "
        f"and the model reads at most {limit:,}. Shorten it, forget more examples, or set canaries.share=0."
    )
