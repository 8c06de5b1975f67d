"""The cells of a CSV, Excel, Parquet or JSON-lines file, by column."""

import csv
import itertools
import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, parquet
from pyarrow import csv as arrow_csv

from bench.core.errors import InputError, unknown
from bench.core.files import read_text
from bench.core.notices import warn
from bench.tasks.data.names import folded, plain_name

PARQUET, EXCEL, JSON_LINES = (".parquet", ".pq"), (".xlsx", ".xlsm"), (".jsonl", ".ndjson", ".json")
SUFFIXES = (".csv", ".tsv", ".txt", *PARQUET, *EXCEL, *JSON_LINES)
MAX_BYTES, MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 2**31, 2_000_000, 10_000, 110_000_000
HEAD_LINES, BLOCK_BYTES = 50, 2**26
_ADVICE = "Set data.label (or data.answer) to the column to predict, and data.client or data.text where there is one."


@dataclass(frozen=True, eq=False)
class Sheet:
    path: Path
    columns: dict[str, pa.ChunkedArray]  # all text, unless the file is Parquet
    lines: np.ndarray | None = None  # where each row starts; None for Parquet
    separator: str | None = None

    def find(self, name: str) -> str | None:
        """The column's own spelling of this name."""
        return next((column for column in self.columns if folded(column) == folded(name)), None)

    def named(self, name: str, key: str) -> str:
        if (column := self.find(name)) is None:
            raise InputError(f"{self.path}, {key}: {unknown('column', name, self.columns)}")
        return column

    def place(self, row: int) -> str:
        return f"{self.path}, row {row + 1}" if self.lines is None else f"{self.path}, line {self.lines[row]}"


@dataclass(frozen=True)
class _Header:
    names: list[str]
    separator: str
    line: int


def read_sheet(path: Path, label: str | None, others: Collection[str], encoding: str | None = None) -> Sheet:
    """The header is the first row that names the `others` and `label`, which is a column of short names."""
    _refuse_beyond(path, "bytes", path.stat().st_size, MAX_BYTES)
    suffix, wanted = path.suffix.lower(), [*others, *filter(None, [label])]
    if encoding and suffix in (*PARQUET, *EXCEL):
        raise InputError(f"data.encoding is for a CSV file, and {path} is none. Leave it out.")
    try:
        if suffix in PARQUET:
            return _read_parquet(path, wanted)
        cure = "Save it as UTF-8, or set data.encoding: Excel on Windows often writes cp1252 or utf-16."
        text = _worksheet(path, wanted) if suffix in EXCEL else read_text(path, MAX_BYTES, encoding or "utf-8", cure)
        if suffix in JSON_LINES:
            return _read_json_lines(path, text, wanted)
        text += "\n\n"
        header, content = _header(text, wanted), text.encode()
        del text  # a large file is held once
        return _read_csv(path, content, header, label, wanted)
    except (pa.ArrowException, OSError) as error:  # Arrow raises OSError for a damaged page
        raise InputError(f"Cannot read {path}: {' '.join(str(error).split())}. Is the file whole?") from error


def _read_parquet(path: Path, wanted: Sequence[str]) -> Sheet:
    file = parquet.ParquetFile(path)
    names = [plain_name(name) for name in file.schema_arrow.names]
    _check(path, names, wanted, file.metadata.num_rows)
    table = file.read()
    table.validate(full=True)
    columns = zip(names, table.columns, strict=True)
    return Sheet(path, {name: cells for name, cells in columns if not name.startswith("__index_level_")})


def _read_json_lines(path: Path, text: str, wanted: Sequence[str]) -> Sheet:
    """Every cell becomes text, as in a CSV file. Arrow's reader would take a column of answers for dates."""
    rows: dict[int, dict[str, object]] = {}
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        try:
            if line.strip():
                rows[number] = {**json.loads(line, parse_int=str, parse_float=str, parse_constant=str)}
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"{path}, line {number} is no JSON object. Save one object on each line.") from error
    names = list(dict.fromkeys(name for row in rows.values() for name in row))
    _check(path, list(map(plain_name, names)), wanted, len(rows))

    def cells(name: str) -> pa.ChunkedArray:
        values = [row.get(name) for row in rows.values()]
        if any(isinstance(value, list | dict) for value in values):
            return pa.chunked_array([[[]] * len(values)])  # it is refused if it is used
        texts = ["" if value is None else str(value) for value in values]
        return pa.chunked_array([[each.encode(errors="surrogatepass") for each in texts]]).cast(pa.string())

    return Sheet(path, {plain_name(name): cells(name) for name in names}, np.array(list(rows)))


def _worksheet(path: Path, wanted: Sequence[str]) -> str:
    """The one sheet of a workbook that has the wanted columns, as CSV."""
    try:
        frames = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="openpyxl")
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise InputError(f"Cannot read {path} as an Excel workbook: {error}. Save it as CSV.") from error
    texts = {name: frame.to_csv(index=False, header=False) for name, frame in frames.items() if frame.size}
    fitting = [name for name, text in texts.items() if not _lacking(_header(text, wanted).names, wanted)]
    if len(fitting) > 1:
        raise InputError(f"{path} has a table on several sheets: {', '.join(fitting)}. Join them, or save one as CSV.")
    if fitting and len(texts) > 1:
        warn(f"Of the sheets of {path} only {fitting[0]!r} has the columns that are asked for, so it alone is used.")
    return texts[fitting[0]] if fitting else next(iter(texts.values()), "")


def _header(text: str, wanted: Sequence[str]) -> _Header:
    """Titles may stand above it. If no row has the wanted columns, the widest one serves for the message."""
    lines = [line[1] for line in itertools.islice(re.finditer(r"([^\r\n]*)(?:\r\n?|\n|$)", text), HEAD_LINES)]
    rows = (
        _Header([plain_name(cell) for cell in next(csv.reader([line], delimiter=mark, skipinitialspace=True))], mark, n)
        for n, line in enumerate((line[: csv.field_size_limit()] for line in lines), 1)
        for mark in ",;\t|"
    )
    named = [row for row in rows if sum(map(bool, row.names)) > 1]
    widest = max(named, key=lambda row: len(row.names), default=_Header([], ",", 0))
    fitting = [row for row in named if not _lacking(row.names, wanted)]
    return min(fitting, key=lambda row: (row.line, -len(row.names)), default=widest)


def _read_csv(path: Path, content: bytes, header: _Header, label: str | None, wanted: Sequence[str]) -> Sheet:
    """`content` ends in an empty line, which is a row unless a quotation is left open."""
    _check(path, header.names, wanted, max(content.count(b"\n") - 2, content.count(b"\r")) - header.line)
    # Most TSV files quote nothing, so where each line has all its tabs, a quotation mark joins no lines.
    table, lines, ragged = _parse(content, header, quoted=header.separator != "\t")
    if ragged and header.separator == "\t":
        table, lines, ragged = _parse(content, header, quoted=True)
    if ragged:
        raise InputError(
            f"{path}, line {ragged[0]}: {'more' if ragged[1] > len(header.names) else 'fewer'} cells than columns. "
            f"Check its quotation marks, quote cells that hold {header.separator!r}, or remove the line."
        )
    _refuse_swallowed_rows(path, table, lines, header, label)
    kept = np.ones(len(table), bool)
    kept[_rows_of(table, [""])] = kept[_repeated_headers(path, table, lines, header)] = False
    lines = lines[kept]
    table = table[: len(lines)] if kept[: len(lines)].all() else table.filter(kept)  # a slice copies nothing
    for place, (name, cells) in enumerate(zip(header.names, table.columns, strict=True), 1):
        if not name and any(cell.strip() for cell in cells.unique().to_pylist()):
            warn(f"Column {place} of {path} has no name, as an index has none, so it is not used.")
    columns = {name: cells for name, cells in zip(header.names, table.columns, strict=True) if name}
    return Sheet(path, columns, lines, header.separator)


def _parse(content: bytes, header: _Header, quoted: bool) -> tuple[pa.Table, np.ndarray, tuple[int, int] | None]:
    """The rows, the line where each starts, and the line and the width of the first that has a wrong width."""
    invalid: list[arrow_csv.InvalidRow] = []

    def note(row: arrow_csv.InvalidRow) -> str:
        invalid.append(row)
        return "skip"

    names = [str(place) for place in range(len(header.names))]
    table = arrow_csv.read_csv(
        pa.BufferReader(content),
        arrow_csv.ReadOptions(use_threads=False, block_size=BLOCK_BYTES, skip_rows=header.line - 1, column_names=names),
        arrow_csv.ParseOptions(
            delimiter=header.separator,
            quote_char=quoted and '"',
            newlines_in_values=quoted,
            ignore_empty_lines=False,
            invalid_row_handler=note,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    numbers = np.setdiff1d(header.line + np.arange(len(table) + len(invalid)), [row.number for row in invalid])
    breaks = np.cumsum(np.append(0, sum(compute.count_substring(cells, "\n").to_numpy() for cells in table.columns)))
    wrong = next((row for row in invalid if row.text.replace(header.separator, "").strip()), None)
    ragged = wrong and (wrong.number + breaks[np.searchsorted(numbers, wrong.number)], wrong.actual_columns)
    # Arrow leaves the marks on a cell that follows a space, and on all cells if it is not to heed them.
    table = pa.table([_unquoted(cells, " +" if quoted else " *") for cells in table.columns], names)
    return table[1:], (numbers + breaks[:-1])[1:], ragged


def _unquoted(cells: pa.ChunkedArray, indent: str) -> pa.ChunkedArray:
    if not compute.any(compute.ends_with(cells, '"')).as_py():
        return cells
    inner = compute.utf8_slice_codeunits(compute.ascii_ltrim(cells, " "), 1, -1)
    wrapped = compute.match_substring_regex(cells, f'^{indent}"([^"]|"")*"$')
    return compute.if_else(wrapped, compute.replace_substring(inner, '""', '"'), cells)


def _refuse_swallowed_rows(path: Path, table: pa.Table, lines: np.ndarray, header: _Header, name: str | None) -> None:
    """A stray quotation mark makes one cell of the lines up to the next. Unlike a text's, these look like rows."""
    long = np.any([compute.match_substring(cells, "\n").to_numpy() for cells in table.columns], axis=0)
    width, label = len(header.names), list(map(folded, header.names)).index(folded(name)) if name else 0
    labels = set(table[label].unique().to_pylist() if name and long.any() else ()) - {""}
    for line, row in zip(lines[long], table.filter(long).to_pylist(), strict=True):
        parts = [part.split(header.separator) for part in header.separator.join(row.values()).splitlines()]
        wide = [cells for cells in parts if len(cells) >= width]
        labelled = sum(not labels.isdisjoint([cells[label], cells[label - width]]) for cells in wide)
        broken_label = name and "\n" in row[str(label)]
        if 2 * labelled > len(parts) or len(wide) == len(parts) > 20 or broken_label or line == lines[-1]:
            raise InputError(
                f"{path}, line {line}: a quotation mark joins this row and those after it into one. Remove it, or "
                "quote the cell and double the marks in it. If they are one row, save the table as Parquet."
            )


def _repeated_headers(path: Path, table: pa.Table, lines: np.ndarray, header: _Header) -> np.ndarray:
    """Files that were joined keep their headers, each perhaps with a byte-order mark."""
    names, rows = list(map(folded, header.names)), []
    for row in _rows_of(table, {"", *(name.lower() for name in header.names)} - ({""} if all(names) else set())):
        cells = [folded(column[row].as_py().strip('\ufeff "')) for column in table.columns]
        if cells != names and sorted(cells) == sorted(names):
            raise InputError(
                f"{path}, line {lines[row]}: a second header has the columns in another order. Align them."
            )
        rows += [row] * (cells == names)
    return np.array(rows, dtype=int)


def _rows_of(table: pa.Table, words: Collection[str]) -> np.ndarray:
    """The rows that hold nothing but these words, in any letter case."""
    rows = np.arange(len(table))
    for column in table.columns:
        cells = compute.utf8_lower(compute.utf8_trim(column.take(rows), '\ufeff\xa0\t "'))
        rows = rows[compute.is_in(cells, pa.array(list(words))).to_numpy()]
    return rows


def _lacking(names: Sequence[str], wanted: Sequence[str]) -> list[str]:
    return [name for name in wanted if folded(name) not in map(folded, names)]


def _check(path: Path, names: list[str], wanted: Sequence[str], rows: int) -> None:
    if not names:
        raise InputError(f"{path} is not a CSV table with a header row that names at least two columns.")
    if missing := _lacking(names, wanted):
        known = unknown("column", missing[0], filter(None, names)).partition(f"{missing[0]!r}.")[2]
        raise InputError(f"{path} needs a column named {missing[0]!r}.{known} {_ADVICE}")
    filled = pd.Index([name for name in names if name])
    for name in filled[filled.map(folded).duplicated()]:
        raise InputError(f"{path} has two columns named {name!r}. Rename one.")
    _refuse_beyond(path, "rows", rows, MAX_ROWS)
    _refuse_beyond(path, "columns", len(names), MAX_COLUMNS)
    _refuse_beyond(path, "cells", rows * len(names), MAX_CELLS)


def _refuse_beyond(path: Path, what: str, count: int, limit: int) -> None:
    if count > limit:
        raise InputError(f"{path} has {count:,} {what}, and the limit is {limit:,}. Use a part of it.")
