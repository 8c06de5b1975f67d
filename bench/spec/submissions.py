"""The files that make a folder of records a submission to the published board."""

from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, Field

from bench.core.hashing import digest
from bench.spec.stored import Stored

MANIFEST, STAMP, PLUGINS = "submission.json", "recomputed.json", "plugins"
MAX_ABOUT = 1000


def _inside_plugins(name: str) -> str:
    path = PurePosixPath(name)
    if path.parts[:1] != (PLUGINS,) or ".." in path.parts or "\\" in name or path.suffix != ".py":
        raise ValueError(f"a plugin is a .py file under {PLUGINS}/")
    return name


class Manifest(Stored):
    """What was submitted, and all that is needed to check it."""

    about: Annotated[str, Field(min_length=1, max_length=MAX_ABOUT)]
    suite: str
    version: int
    only: list[str]
    plugins: list[Annotated[str, AfterValidator(_inside_plugins)]]


class Stamp(Stored):
    """Says that the files with this digest passed the whole check."""

    files: str


def digest_of_files(folder: Path) -> str:
    """Of all that the check reads. Text is read with universal newlines, since git may change them."""
    patterns = ("runs/[!.]*.json", "tuned/[!.]*.json", f"{PLUGINS}/**/[!.]*.py")
    paths = [path for pattern in patterns for path in folder.glob(pattern)]
    texts = sorted((path.relative_to(folder).as_posix(), path.read_text("utf-8", "replace")) for path in paths)
    return digest(Manifest.read(folder / MANIFEST).model_dump(exclude={"about"}), texts)


def was_recomputed(folder: Path) -> bool:
    return (folder / STAMP).is_file() and Stamp.read(folder / STAMP).files == digest_of_files(folder)
