"""From a dataset's name or path to checked examples and the digest of their content."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.cache import Entry
from bench.core.errors import InputError, unknown
from bench.core.hashing import digest
from bench.core.sources import source_digest
from bench.core.workspace import Workspace
from bench.spec.protocol import PROTOCOL
from bench.spec.scenario import HUB_PREFIX, LANGUAGE_TASK, Scenario
from bench.spec.sections import Data
from bench.tasks.data.corpus import Corpus, select
from bench.tasks.data.examples import Dataset, Rows
from bench.tasks.data.folders import has_client_folders, read_folder
from bench.tasks.data.images import Images
from bench.tasks.data.registries import DATASETS, PARTITIONS
from bench.tasks.data.sheets import SUFFIXES
from bench.tasks.data.user_answers import read_answers
from bench.tasks.data.user_tables import read_file
from bench.tasks.data.vectors import identifiers_in

_COLUMN_KEYS = {"label", "client", "text", "question", "answer", "categorical", "drop", "encoding"}
_ARRAYS = (".npz", ".npy", ".h5", ".hdf5", ".mat", ".pt", ".pth", ".pkl", ".safetensors")
_READERS = 2  # raised when the same file gives another inventory
# A text's vector has length 1, and the usual noise would drown it.
TEXT_DEFAULTS: dict[str, Any] = {"model": "hashing", "regime": "probe", "canaries.sigma": 0.1}
LANGUAGE_DEFAULTS = {"task": LANGUAGE_TASK, "model": "hf:EleutherAI/pythia-14m", "regime": "full", "partition": "iid"}
_CONTENT_STAMPS: dict[str, str] = {}


def load_corpus(scenario: Scenario, workspace: Workspace) -> Corpus:
    # A plugin whose files are not known may give other data at each visit, as when a notebook redefines it.
    stamp = _stamp(scenario, workspace) or workspace.visit
    return _load(scenario.dataset, data_of(scenario), by_owner(scenario), workspace, stamp)


def data_of(scenario: Scenario) -> Data:
    """For a language model, plain texts are answers to no question."""
    data = scenario.data
    if scenario.task != LANGUAGE_TASK or scenario.dataset in DATASETS:
        return data
    if bool(data.question) != bool(data.answer) or bool(data.answer) == bool(data.text):
        raise InputError("A language model needs data.question and data.answer, or else data.text alone.")
    return data.model_copy(update={"answer": data.answer or data.text, "text": None})


def by_owner(scenario: Scenario) -> bool:
    """Whether the clients are those that the dataset names."""
    return scenario.partition in PARTITIONS and PARTITIONS[scenario.partition].by_owner


def inventory(scenario: Scenario, workspace: Workspace) -> Entry:
    """A key for each `train` and `test` example, and in the notes a `digest` of it all. Every file is decoded once."""
    stamp = _stamp(scenario, workspace)
    selection = data_of(scenario).model_dump(exclude={"image_size", "public", "validation"}), by_owner(scenario)
    # A dataset whose files are not known is hashed once in each visit.
    known_as = digest(scenario.dataset, selection, workspace.visit)
    stamp = stamp or _CONTENT_STAMPS.get(known_as)
    entry = workspace.cache.load(f"inventory-{digest(stamp, selection, PROTOCOL, _READERS)}") if stamp else None
    if entry is None:
        corpus = load_corpus(scenario, workspace)
        train, test = corpus.train, corpus.test
        keys = {"train": train.keys(), "test": test.keys()}
        training = digest(keys["train"], train.labels, None if train.owners is None else train.owners.tolist())
        training = training if train.targets is None else digest(training, train.targets)
        # Leaving a column out changes what is learned, though not the data.
        if isinstance(train, Rows) and (
            identifiers := identifiers_in(train.sources, np.arange(len(train)), scenario.data.categorical)
        ):
            training = digest(training, identifiers)
        everything = digest(
            training, keys["test"], test.labels, *([] if test.owners is None else [test.owners.tolist()])
        )
        everything = everything if test.targets is None else digest(everything, test.targets)
        everything = everything if corpus.general is None else digest(everything, corpus.general.keys())
        oblong = train.oblong() if isinstance(train, Images) else 0
        notes = {"training_digest": training, "digest": everything, "classes": corpus.classes, "oblong": oblong}
        notes["is_table"] = isinstance(train, Rows)
        # A download has changed the stamp. A dataset without one is known by its content.
        stamp = _stamp(scenario, workspace) or digest(notes)
        _CONTENT_STAMPS[known_as] = stamp
        entry = workspace.cache.save(f"inventory-{digest(stamp, selection, PROTOCOL, _READERS)}", keys, notes)
    return entry


def dataset_defaults(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """The defaults that a scenario's dotted keys imply through its dataset."""
    if isinstance(name := values.get("dataset"), str) and name in DATASETS:
        return DATASETS[name].defaults
    text = TEXT_DEFAULTS if values.get("data.text") else {}
    hub = str(values.get("model")).startswith(HUB_PREFIX)
    if hub or values.get("data.question") or values.get("data.answer") or values.get("task") == LANGUAGE_TASK:
        text = LANGUAGE_DEFAULTS
    return text | ({"partition": "natural"} if values.get("data.client") else {})


def names_its_clients(scenario: Scenario, workspace: Workspace) -> bool:
    """Whether the dataset is the user's file with a column of clients, or their folder with a folder for each."""
    if scenario.dataset not in DATASETS and has_client_folders(workspace.locate(scenario.dataset)):
        return True
    path = _file_of(scenario.dataset, workspace)
    return path is not None and read_dataset(scenario.dataset, data_of(scenario), workspace).train.owners is not None


def read_dataset(name: str, data: Data, workspace: Workspace) -> Dataset:
    columns = _columns(data)
    try:
        if file := _file_of(name, workspace):
            return _read_file(file, columns, _status(str(file)))
        if name not in DATASETS and not workspace.locate(name).is_dir():
            raise InputError(_no_dataset(name, workspace.locate(name)))
        if given := columns.model_fields_set:
            what = "the encoding" if min(given) == "encoding" else "a column"
            raise InputError(f"data.{min(given)} names {what} of a table's file, and {name} is none.")
        return DATASETS[name].load(workspace.data_dir) if name in DATASETS else read_folder(workspace.locate(name))
    except OSError as error:
        raise InputError(f"Cannot read the dataset {name}: {error}") from error


def _no_dataset(name: str, path: Path) -> str:
    if not path.is_file():
        return f"{unknown('dataset', name, DATASETS.items)} Or give the path of a folder, or of a table's file."
    if path.suffix.lower() in _ARRAYS:
        return f"{name} holds arrays. Load them in a plugin with register_dataset, as docs/plugins.md shows."
    return f"{name} is in a format that is not read. Save a table as .csv, .xlsx or .parquet, and unpack an archive."


def _file_of(name: str, workspace: Workspace) -> Path | None:
    path = workspace.locate(name)
    return (
        path
        if name not in DATASETS and path.suffix.lower() in SUFFIXES and _status(str(path)) and path.is_file()
        else None
    )


@functools.lru_cache(maxsize=2)
def _read_file(path: Path, columns: Data, status: tuple[int, ...]) -> Dataset:
    return read_answers(path, columns) if columns.answer else read_file(path, columns)


@functools.lru_cache(maxsize=2)
def _load(name: str, data: Data, owned: bool, workspace: Workspace, stamp: str) -> Corpus:
    dataset = read_dataset(name, data, workspace)
    _look.cache_clear()  # reading may have downloaded files, or found newer ones than were stamped
    return select(name, dataset, data, owned)


def _stamp(scenario: Scenario, workspace: Workspace) -> str | None:
    """Changes whenever a file of the dataset does, without decoding any. None if the files are not known."""
    return _look(scenario.dataset, _columns(data_of(scenario)), workspace, workspace.visit)


def _columns(data: Data) -> Data:
    return Data(**data.model_dump(include=_COLUMN_KEYS, exclude_defaults=True))


@functools.lru_cache(maxsize=64)
def _look(name: str, columns: Data, workspace: Workspace, visit: str) -> str | None:
    code, roots = None, [workspace.locate(name)]
    if name in DATASETS:
        plugin = DATASETS[name]
        if not plugin.folders:
            return None
        code, roots = source_digest(plugin.load), [workspace.data_dir / folder for folder in plugin.folders]
    if _file_of(name, workspace):
        dataset = read_dataset(name, columns, workspace)
        listed = [split.sources for split in (dataset.train, dataset.test) if isinstance(split, Images)]
        files = [str(roots[0]), *(file for sources in listed for file in sources)]
    else:
        walks = (found for root in roots for found in os.walk(root, followlinks=True))
        files = sorted(f"{folder}/{file}" for folder, _, names in walks for file in names)
    return digest(name, code, [(file, *_status(file)) for file in files])


def _status(file: str) -> tuple[int, ...]:
    try:
        status = os.stat(file)  # noqa: PTH116 (twice as fast as Path on a large folder)
    except (OSError, ValueError):  # a dangling link, or no name of a file; reading it will say so
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
