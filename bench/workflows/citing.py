"""The printed names, cite keys and BibTeX entries of a board's methods. They come from provenance, not from records."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import bibtexparser

from bench.api.method import METHODS, Provenance
from bench.core.errors import InputError, unknown
from bench.core.notices import warn
from bench.core.sources import is_built_in
from bench.plugins.loading import load_plugins, read_plugins
from bench.runs.planning.sweep_file import parse_yaml
from bench.score.board import Board
from bench.score.naming import plugin_name
from bench.spec.records import Record

_PACKAGE = Path(__file__).parents[1]
# A wheel has the file inside the package, and a checkout has it in the manual.
_REFERENCES = (_PACKAGE / "references.bib", _PACKAGE.parent / "docs/references.bib")
_CAUTION = "% These entries were not checked against the publishers' records, so check those that you print.\n\n"


def names_and_keys(
    board: Board, plugins: Sequence[Path], renamed: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """The names as `Layout` takes them, and the keys by variant."""
    load_plugins(read_plugins(plugins))
    printed = parse_yaml((_PACKAGE / "builtin/printed_names.yaml").read_text("utf-8"), "printed_names.yaml")
    names = {name: text for name, text in printed["others"].items() if name.partition(" in ")[0] not in renamed}
    keys = {}
    records = {run.variant: run.record for run in board.runs}
    for variant, record in records.items():
        source, built_in = _provenance(record)
        name = source.name or (printed["methods"].get(record.method) if built_in else None)
        names[plugin_name(record)] = renamed.get(record.method, name or record.method)
        if source.key:
            if not re.fullmatch(r"[\w:./+-]+", source.key, re.ASCII):
                raise InputError(f"The cite key of {record.method} is {source.key!r}. Use letters, digits and _:./+-.")
            keys[variant] = source.key
    known = {
        *records,
        *board.columns,
        *(name for each in records.values() for name in (each.method, plugin_name(each))),
    }
    known |= {setting.axes[axis] for setting in board.settings for axis in ("dataset", "model")}
    if strange := sorted(renamed.keys() - known):
        raise InputError(f"--rename: {unknown('method, dataset, model or column', strange[0], known)}")
    return names | dict(renamed), keys


def _provenance(record: Record) -> tuple[Provenance, bool]:
    """With whether it is a built-in method's. A record with another citation is of another method of that name."""
    replaces = f"method {record.method}" in record.replaced
    for method in filter(None, (METHODS.items.get(record.method), METHODS.built_in().get(record.method))):
        source = method.provenance or Provenance("")
        if source.citation == (record.citation or "") and not (replaces and is_built_in(method)):
            return source, is_built_in(method)
    return Provenance(""), False


def bibliography(keys: Collection[str]) -> str:
    text = next(filter(Path.is_file, _REFERENCES)).read_text("utf-8")
    entries = bibtexparser.parse_string(text).entries_dict
    if missing := sorted({*keys} - entries.keys()):
        warn(f"The tables cite {', '.join(missing)}, for which your own .bib file needs an entry.")
    return _CAUTION + "".join(f"{entries[key].raw}\n\n" for key in sorted(entries.keys() & {*keys}))
