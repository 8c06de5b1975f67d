"""Writes the folder paper/, and a document that shows all of it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import InputError
from bench.core.files import write_atomically

OVERVIEW, CITED = "overview.tex", "cited"
_SUFFIXES = (".tex", ".csv", ".svg", ".pdf")
_MARK = "% Written by python -m bench.paper. Its next run replaces this file, and those that are listed here."
_PREAMBLE = [r"\documentclass{article}", r"\usepackage[margin=1.25in]{geometry}", r"\usepackage{booktabs,graphicx}"]


@dataclass(frozen=True)
class Piece:
    """A table or figure, as the files that a paper includes."""

    name: str
    files: Mapping[str, str | bytes]  # by suffix; each has a .tex


def slug(*parts: object) -> str:
    """A name that every file system takes, and so do \\input and \\label."""
    plain = (unicodedata.normalize("NFKD", str(part)).encode("ascii", "ignore").decode() for part in parts)
    return "-".join(filter(None, (re.sub("[^a-z0-9]+", "-", part.lower())[:40].strip("-") for part in plain)))


def cited_keys(pieces: Sequence[Piece]) -> set[str]:
    return {key for piece in pieces for key in re.findall(r"\\cite\{(.*?)\}", str(piece.files[".tex"]))}


def write_folder(folder: Path, pieces: Sequence[Piece], bibliography: str, board: str) -> list[str]:
    """Returns the names of the last run's pieces that are gone, since their numbers may be of other records."""
    names, overview = [piece.name for piece in pieces], folder / OVERVIEW
    if doubles := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two settings or parameters have names so alike that both give the file name {doubles[0]}.")
    earlier = overview.read_text("utf-8", "replace") if overview.exists() else _MARK
    if not earlier.startswith(_MARK):
        raise InputError(f"{overview} is not from this command, and would be overwritten. Move it away.")
    gone = [name for name in re.findall(r"^\\input\{([a-z0-9-]+)\}", earlier, re.MULTILINE) if name not in names]
    for path in (folder / (name + suffix) for name in gone for suffix in _SUFFIXES):
        path.unlink(missing_ok=True)
    # LaTeX holds only so many tables back, so every few go on a page.
    body = [rf"\input{{{name}}}" + r"\clearpage" * (number % 8 == 7) for number, name in enumerate(names)]
    body += [r"\clearpage\bibliographystyle{plain}", rf"\bibliography{{{CITED}}}"] * bool(cited_keys(pieces))
    write_atomically(folder / f"{CITED}.bib", bibliography)
    write_atomically(folder / "board.json", board)
    write_atomically(overview, "\n".join([_MARK, *_PREAMBLE, r"\begin{document}", *body, r"\end{document}", ""]))
    for piece in pieces:
        for suffix, content in piece.files.items():
            write_atomically(folder / (piece.name + suffix), content)
    return gone
