"""What a language model learns: answers to questions, or plain texts."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from bench.core.errors import InputError
from bench.core.hashing import digest
from bench.tasks.data.examples import Examples


@dataclass(frozen=True)
class Answer:
    """One example for a language model."""

    question: str | None  #: None for a plain text, all of which is learned.
    text: str  #: The answer itself.
    paraphrase: str | None = None  #: The same answer in other words. It is never trained on.
    wrong: tuple[str, ...] = ()  #: False answers in the form of the paraphrase, for the truth ratio.


class Answers(Examples):
    """`sources` is a list of `Answer`. `groups` numbers their subjects, such as authors, which stay whole."""

    noun = "answers"  #: What messages call them.

    def __init__(self, sources: Sequence[Answer], groups: Any = None, owners: Any = None) -> None:
        if not all(isinstance(each, Answer) and isinstance(each.text, str) and each.text.strip() for each in sources):
            raise InputError("Answers takes a list of bench.Answer, each with a text that is not empty.")
        super().__init__(np.fromiter(sources, object), np.zeros(len(sources)) if groups is None else groups, owners)
        self.in_groups = groups is not None

    def keys(self) -> np.ndarray:
        """A uint64 for each answer that stands for its content."""
        return np.array([int(digest(astuple(each)), 16) for each in self.sources], dtype=np.uint64)
