"""Labelled examples of any kind, and the two kinds that are no images: a table's rows, and texts."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bench.core.errors import InputError
from bench.tasks.data.names import cell_name, folded

LARGEST_NUMBER = 1e30


class Examples:
    """`labels` index the dataset's classes. `owners` names each one's client, where the data has its own partition.

    A task without classes reads `targets`. Its `labels` may be left out, or name groups for a partition to skew.
    """

    noun: ClassVar[str]  #: What messages call them.
    in_groups: bool = False  #: Whether the labels number groups, of which a limit keeps the first ones whole.

    def __init__(self, sources: Any, labels: Any = None, owners: Any = None, targets: Any = None) -> None:
        self.sources = sources  #: The images, rows or texts.
        if labels is None and targets is None:
            raise InputError(f"The {self.noun} need labels, or targets for a task without classes.")
        #: Each example's class number.
        self.labels = np.zeros(len(sources), np.int64) if labels is None else _class_numbers(labels)
        self.targets = None if targets is None else _rows_of_numbers(targets)  #: Each one's row of targets, or None.
        self.owners = None if owners is None else _flat(owners, "owners").astype(str)  #: Each one's client, or None.
        for name, values in (("labels", self.labels), ("owners", self.owners), ("targets", self.targets)):
            if values is not None and len(values) != len(sources):
                raise InputError(f"There are {len(sources)} {self.noun} but {len(values)} {name}.")

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray, labels: np.ndarray | None = None) -> Self:
        """The examples at these positions, with other `labels` if they are given."""
        part = copy.copy(self)
        part.sources, part.labels = self.sources.take(rows, axis=0), self.labels[rows] if labels is None else labels
        part.owners, part.targets = (None if values is None else values[rows] for values in (self.owners, self.targets))
        return part

    def keys(self) -> np.ndarray:
        """A uint64 for each example that stands for its content."""
        raise NotImplementedError


class Rows(Examples):
    """`sources` is a DataFrame. Numeric columns are numbers, all others are categories, and NaN is missing."""

    noun = "rows"  #: What messages call them.

    def __init__(self, sources: pd.DataFrame, labels: Any = None, owners: Any = None, targets: Any = None) -> None:
        if not isinstance(sources, pd.DataFrame):
            raise InputError(f"Rows takes a DataFrame, not {type(sources).__name__}. Wrap it in pandas.DataFrame.")
        columns = {str(name): _plain_column(column) for name, column in sources.items()}
        if len({folded(name) for name in columns}) < max(1, sources.shape[1]):
            raise InputError(f"A table needs columns to learn from, each with a name of its own, not {list(sources)}.")
        super().__init__(pd.DataFrame(columns, copy=False), labels, owners, targets)

    def keys(self) -> np.ndarray:
        """A uint64 for each row that stands for its content."""
        table = self.sources.copy(deep=False)
        for name in table.select_dtypes("category"):
            table[name] = table[name].cat.rename_categories(category_names(table[name].cat.categories))
        return pd.util.hash_pandas_object(table, index=False).to_numpy()


class Texts(Examples):
    """`sources` is a list of strings."""

    noun = "texts"  #: What messages call them.

    def __init__(self, sources: Sequence[str], labels: Any = None, owners: Any = None, targets: Any = None) -> None:
        if isinstance(sources, str) or not all(isinstance(text, str) for text in sources):
            raise InputError("Texts must be a list of strings.")
        super().__init__(np.array(list(sources), dtype=object), labels, owners, targets)

    def keys(self) -> np.ndarray:
        """A uint64 for each text that stands for its content."""
        return pd.util.hash_array(self.sources)


@dataclass(frozen=True)
class Dataset:
    """What a dataset plugin returns. Without `test`, a fifth of each class is set aside, the same for every seed."""

    classes: Sequence[str]  #: The names of the classes, in the order of their numbers. Some tasks need none.
    train: Examples  #: The `Images`, `Rows` or `Texts` that are split among the clients, the server and validation.
    test: Examples | None = None  #: The test set, of the same kind.
    general: Examples | None = None  #: For a language model, `Answers` of general knowledge, each with false ones.


def as_categories(column: pd.Series) -> pd.Categorical:
    """In the order of their names."""
    codes, values = pd.factorize(column)
    written = list(map(cell_name, values))
    names = pd.Index(sorted(set(written), key=lambda name: (name.casefold(), name)), dtype=object)
    return pd.Categorical.from_codes(np.append(names.get_indexer(pd.Index(written)), -1)[codes], names)


def category_names(names: Collection[str]) -> list[str]:
    """In lower case, unless letter case tells some of them apart."""
    lowered = list(map(folded, names))
    return lowered if len(set(lowered)) == len(names) else list(names)


def _plain_column(column: pd.Series) -> np.ndarray | pd.Categorical:
    if pd.api.types.is_bool_dtype(column) or not pd.api.types.is_numeric_dtype(column):
        return as_categories(column)
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    if (np.abs(numbers) > LARGEST_NUMBER).any():
        raise InputError(f"The column {column.name!r} has a number that is infinite or beyond {LARGEST_NUMBER:g}.")
    return numbers


def _flat(values: Any, what: str) -> np.ndarray:
    array = np.asarray(values)
    if not array.ndim or array.size != len(array):
        cure = " For one-hot labels give labels.argmax(1)." if what == "labels" else ""
        raise InputError(f"The {what} must be one for each example, (N) or (N, 1), not {array.shape}.{cure}")
    return array.reshape(-1)


def _rows_of_numbers(targets: Any) -> np.ndarray:
    array = np.atleast_1d(np.asarray(targets))
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise InputError("The targets must be finite numbers. Leave out the examples that have none.")
    return array[:, None] if array.ndim == 1 else array


def _class_numbers(labels: Any) -> np.ndarray:
    given = _flat(labels, "labels")
    numbers = pd.to_numeric(given, errors="coerce").astype(float)
    for label in given[~np.isfinite(numbers) | (numbers != numbers.round())][:1].tolist():
        raise InputError(f"A label must be the place of a class in the dataset's classes, from 0, and not {label!r}.")
    return numbers.astype(np.int64)
