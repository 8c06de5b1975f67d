"""The errors that the harness tells apart."""

import difflib
import errno
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn, TypeVar

from pydantic import BaseModel, ValidationError

Validated = TypeVar("Validated", bound=BaseModel)
_LET_THROUGH = "--debug let this error through."


class InputError(Exception):
    """Something the user gave is wrong. The message names the cause and the cure."""


class Diverged(Exception):
    """Weights or outputs stopped being finite."""


class Unsupported(Exception):
    """A method raises it with the reason, on finding that it cannot serve this model or data."""


class Undeclared(Exception):
    """A method reached for a party or a recording that it did not declare."""


class MetricFailed(Exception):
    """A metric plugin raised, or returned something other than its columns' numbers."""


class NotRepeated(Exception):
    """Training was replayed for a recorder, and ended in other weights than the stored ones."""

    def __str__(self) -> str:
        return "training did not repeat its cached weights, as happens on another CPU; use an empty --cache-dir"


class NoSnapshot(Exception):
    """A checkpoint cannot hold this exactly. The message names it."""


class WorkerLost(Exception):
    """Workers died again and again, or their scheduler did, or the device of a process that nobody starts again."""


class Abandoned(Exception):
    """A plugin is not called, because it ran out of time or ended a worker twice in this command."""


def let_through(error: BaseException) -> NoReturn:
    """Raise a plugin's error so that it reaches the user with its traceback, and never as a status of 0."""
    if isinstance(error, SystemExit):
        raise RuntimeError("A plugin called sys.exit.") from error
    if not is_let_through(error):
        error.add_note(_LET_THROUGH)
    raise error


def is_let_through(error: BaseException) -> bool:
    return _LET_THROUGH in getattr(error, "__notes__", ())


def describe(error: BaseException) -> str:
    """An exception and where it was raised, in one line and without the machine's paths."""
    if isinstance(error, Abandoned):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    text = " ".join(str(error).splitlines()).encode(errors="backslashreplace").decode()
    return f"{type(error).__name__}: {text} ({Path(frame.filename).name}:{frame.lineno})"


def unknown(kind: str, name: str, choices: Iterable[str]) -> str:
    """A message for a name that does not exist, with the nearest one that does."""
    known = sorted(choices)
    nearest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listing = f" Choose from: {', '.join(known) or '(there are none)'}." if len(known) <= 40 else ""
    return f"Unknown {kind} {name!r}.{hint}{listing}"


def validated(model: type[Validated], values: object, prefix: str = "") -> Validated:
    """`prefix` is what the user writes before these keys."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise _explained(error, model, prefix) from error


def _explained(error: ValidationError, model: type[BaseModel], prefix: str) -> InputError:
    """Every problem of a failed validation, each with its dotted key."""
    lines = []
    for problem in error.errors():
        path = [str(part) for part in problem["loc"]]
        key = prefix + ".".join(path)
        if problem["type"] == "extra_forbidden":
            lines.append(unknown("key", key, (prefix + name for name in _sibling_keys(model, path))))
        elif problem["type"] == "value_error":
            lines.append(problem["msg"].removeprefix("Value error, "))
        else:
            lines.append(f"{key}: {problem['msg']}, but it is {problem['input']!r:.80}.")
    return InputError("\n".join(lines))


def _sibling_keys(model: type[BaseModel], path: list[str]) -> list[str]:
    for part in path[:-1]:
        section = model.model_fields[part].annotation
        if not (isinstance(section, type) and issubclass(section, BaseModel)):
            return []
        model = section
    return [".".join([*path[:-1], name]) for name in model.model_fields]


def is_disk_trouble(error: BaseException) -> bool:
    """A full disk is no fault of the plugin that happened to be running."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
