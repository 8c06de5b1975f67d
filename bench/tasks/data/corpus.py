"""The part of a dataset that a scenario uses: its test set, its classes and its limits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.core.errors import InputError
from bench.core.seeding import stream
from bench.spec.sections import MAX_CLIENTS, Data
from bench.tasks.data.examples import Dataset, Examples
from bench.tasks.data.names import folded, numbers_of

TEST_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Corpus:
    classes: Sequence[str]
    train: Examples
    test: Examples
    has_own_test: bool = True  # or else it was set aside here
    general: Examples | None = None


def select(name: str, dataset: Dataset, data: Data, by_owner: bool) -> Corpus:
    classes, train, test = [str(each) for each in dataset.classes], dataset.train, dataset.test
    for examples in (train, test):
        if examples and classes and not 0 <= examples.labels.min() <= examples.labels.max() < len(classes):
            raise InputError(f"{name} has labels outside 0 to {len(classes) - 1}, the numbers of its classes.")
    if by_owner and train.owners is None:
        raise InputError(f"{name} names no clients of its own. Use --betas iid or a number.")
    if by_owner and (count := len(np.unique(np.asarray(train.owners)))) > MAX_CLIENTS:
        raise InputError(f"{name} names {count:,} clients, and the limit is {MAX_CLIENTS:,}. Merge some.")
    if test is None:
        held_out = _test_of_each_owner(train) if by_owner else _position_in_class(train.labels, "test") < TEST_SHARE
        train, test = train.take(np.flatnonzero(~held_out)), train.take(np.flatnonzero(held_out))
    if data.classes is not None:
        kept = _class_subset(data.classes, classes)
        classes, train, test = [classes[n] for n in kept], _of_classes(train, kept), _of_classes(test, kept)
    train, test = _limited(train, data.train_limit), _limited(test, data.test_limit)
    if not len(train) or not len(test):
        raise InputError(f"{name} has {len(train)} training and {len(test)} test {train.noun}. Add more {train.noun}.")
    # A rare class may fall wholly into a test set that is set aside here. Moving it back would heed the leaver's rows.
    if (
        classes
        and dataset.test is not None
        and (strangers := [classes[n] for n in np.setdiff1d(test.labels, train.labels)])
    ):
        cure = "Raise data.train_limit" if data.train_limit else "Add some"
        raise InputError(
            f"These test classes of {name} have no training {train.noun}: {strangers[:20]}. {cure}, or leave the "
            "classes out with data.classes."
        )
    return Corpus(classes, train, test, dataset.test is not None, dataset.general)


def groups(numbers: np.ndarray) -> list[np.ndarray]:
    """The positions of 0, of 1 and so on."""
    return np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])


def _test_of_each_owner(examples: Examples) -> np.ndarray:
    """Every fifth of each client's examples, class after class, so that no client's share depends on another's."""
    assert examples.owners is not None
    names, owners = np.unique(examples.owners, return_inverse=True)
    held_out = np.zeros(len(examples), bool)
    for name, rows in zip(names, groups(owners), strict=False):
        rng = stream(0, f"test of {folded(name)}")
        by_class = rows[np.lexsort([rng.random(len(rows)), examples.labels[rows]])]
        held_out[by_class] = (np.diff(np.floor(TEST_SHARE * np.arange(len(rows) + 1) + rng.random())) > 0) & (
            len(rows) > 1
        )
    return held_out


def _class_subset(wanted: int | Sequence[int | str], classes: Sequence[str]) -> list[int]:
    if isinstance(wanted, int):
        if wanted > len(classes):
            raise InputError(f"data.classes is {wanted}, but the dataset has only {len(classes)} classes.")
        return sorted(stream(0, "classes").permutation(len(classes))[:wanted].tolist())
    kept = sorted(set(numbers_of("class", wanted, classes)))
    if len(kept) < 2:
        raise InputError("data.classes must name at least 2 classes.")
    return kept


def _of_classes(examples: Examples, kept: list[int]) -> Examples:
    rows = np.flatnonzero(np.isin(examples.labels, kept))
    return examples.take(rows, np.searchsorted(kept, examples.labels[rows]))


def _position_in_class(labels: np.ndarray, purpose: str) -> np.ndarray:
    """Evenly spaced numbers in (0, 1), shuffled within each class, so that a threshold keeps the class mix."""
    position = np.empty(len(labels))
    for label, rows in enumerate(groups(labels)):
        position[rows] = (stream(0, purpose, client=label).permutation(len(rows)) + 0.5) / max(1, len(rows))
    return position


def _limited(examples: Examples, limit: int | None) -> Examples:
    if limit is None or limit >= len(examples):
        return examples
    if examples.in_groups:
        return examples.take(np.flatnonzero(examples.labels < np.sort(examples.labels)[limit]))
    return examples.take(np.sort(np.argsort(_position_in_class(examples.labels, "limit"), kind="stable")[:limit]))
