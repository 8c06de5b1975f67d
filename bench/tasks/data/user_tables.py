"""A dataset from the user's CSV, Excel or Parquet file: a table, texts, or a manifest that lists image files."""

from pathlib import Path

import numpy as np
import pandas as pd

from bench.core.errors import InputError
from bench.core.notices import warn
from bench.spec.sections import Data
from bench.tasks.data.cells import as_text, decimal_mark, names_in, split_column, splits_in, values_in
from bench.tasks.data.examples import Dataset, Examples, Rows, Texts
from bench.tasks.data.manifest import lists_images, read_manifest
from bench.tasks.data.names import warn_of_spellings
from bench.tasks.data.sheets import Sheet, read_sheet

FEW_CLASSES, MAX_CLASSES = 20, 10_000


def read_file(path: Path, data: Data) -> Dataset:
    label = data.label or "label"
    manifest = [] if data.label or data.text else ["path"]
    sheet = read_sheet(path, label, [*manifest, *filter(None, [data.text, data.client])], data.encoding)
    if manifest or (not data.text and lists_images(sheet)):
        return read_manifest(sheet, label, data.client)
    roles = {
        key: sheet.find(name)
        for key, name in {"label": label, "client": data.client, "text": data.text}.items()
        if name
    }
    if len(set(roles.values())) < len(roles):
        raise InputError("data.label, data.client and data.text must name different columns.")
    dropped = [sheet.named(name, "data.drop") for name in data.drop]
    split = split_column(sheet, [*roles.values(), *dropped])
    others = [name for name in sheet.columns if name not in (*roles.values(), split, *dropped)]
    train, test, unused = splits_in(sheet, split)
    if unused:
        warn(f"The {unused} val rows of {path} are not used. data.validation is taken from the training rows.")
    categorical = {sheet.named(name, "data.categorical") for name in data.categorical}
    classes, labels = _labels(sheet, sheet.named(label, "data.label"), train, test, categorical)
    owners = owners_in(sheet, client, train, client in categorical) if (client := roles.get("client")) else None
    examples: Examples
    if text := roles.get("text"):
        if others:
            warn(f"With data.text, these columns of {path} are not used: {', '.join(others):.300}.")
        examples = Texts(as_text(sheet, text).to_pylist(), labels, owners)
    else:
        examples = Rows(_features(sheet, others, categorical), labels, owners)
    return split_by(examples, classes, train, test)


def owners_in(sheet: Sheet, column: str, train: np.ndarray, categorical: bool) -> np.ndarray:
    names, places = names_in(sheet, column, train, "client", categorical)
    warn_of_spellings(sheet.path, "clients", names)
    return np.array([*names, ""])[places]


def split_by(examples: Examples, classes: list[str], train: np.ndarray, test: np.ndarray) -> Dataset:
    if not test.any():
        return Dataset(classes, examples)
    return Dataset(classes, examples.take(np.flatnonzero(train)), examples.take(np.flatnonzero(test)))


def _labels(
    sheet: Sheet, name: str, train: np.ndarray, test: np.ndarray, categorical: set[str]
) -> tuple[list[str], np.ndarray]:
    classes, labels = names_in(sheet, name, train | test, "label", name in categorical)
    if len(present := np.unique(labels[train])) < 2:
        found = f"only the class {classes[present[0]]!r}" if len(present) else "no class"
        raise InputError(f"The label {name!r} of {sheet.path} has {found} in its training rows. It needs two classes.")
    numbers = pd.to_numeric(pd.Series(classes).str.replace(",", "."), errors="coerce")
    many = len(classes) > max(FEW_CLASSES, len(labels) ** 0.5)
    if name not in categorical and numbers.notna().all() and (many or (numbers % 1).any()):
        raise InputError(
            f"The label {name!r} of {sheet.path} looks continuous: it has {len(classes):,} different numbers. Only "
            "classes can be predicted, so put them into bins. If they are classes, list the column in data.categorical."
        )
    if len(classes) > min(MAX_CLASSES, max(FEW_CLASSES, len(labels) / 2)):
        raise InputError(
            f"The label {name!r} of {sheet.path} has {len(classes):,} classes in {len(labels):,} rows. The limit is "
            f"{MAX_CLASSES:,} classes, with two rows each on average. Is it the right column?"
        )
    warn_of_spellings(sheet.path, "classes", classes)
    return classes, labels


def _features(sheet: Sheet, names: list[str], categorical: set[str]) -> pd.DataFrame:
    if not names:
        raise InputError(f"{sheet.path} has no column left to learn from.")
    mark, columns = decimal_mark(sheet, [name for name in names if name not in categorical]), {}
    for name in names:
        columns[name] = values_in(sheet, name, mark, name in categorical)
        del sheet.columns[name]  # a large file's text takes more memory than its numbers
    return pd.DataFrame(columns, copy=False)
