"""Turns a reader's failure into what to get and where to put it."""

from collections.abc import Iterator
from contextlib import contextmanager

from bench import InputError


@contextmanager
def advising(name: str, cure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # torchvision and SciPy have many kinds for an absent or cut-off file
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"Cannot load {name}: {cause}\n{cure} Or point --data-dir at a folder that has it.") from error
