"""Files that users keep. Every later release must open them."""

import functools
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from bench.core.errors import InputError
from bench.core.notices import warn
from bench.spec.scenario import Scenario, flatten

FORMAT_VERSION = 1
_IN_EVERY_CONFIG = {"dataset", "model", "regime", "partition", "beta", "budget.rounds", "budget.flops"}
_RETIRED: dict[str, dict[str, object]] = {
    "fedosd": {"late_recovery_lr": False},
    "fedquit": {"adam": "keras"},
    "pruning": {"cut": "count"},
}
StoredKind = TypeVar("StoredKind", bound="Stored")


def current_name(method: str) -> str:
    """Sweep files may call retraining by its former name."""
    return "retrain" if method == "retrain-from-scratch" else method


def current_params(method: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Stored files may name parameters that a built-in method no longer has."""
    retired = _RETIRED.get(method, {})
    for name in retired.keys() & params.keys():
        if params[name] != retired[name]:
            warn(f"{method} no longer has the parameter {name}. It always runs as with {name}={retired[name]}.")
    return {name: value for name, value in params.items() if name not in retired}


class NewerFormat(InputError):
    """A file from a later release. It must be neither misread nor overwritten."""


class Stored(BaseModel):
    model_config = ConfigDict(extra="allow")

    format_version: Annotated[int, Field(ge=1, le=FORMAT_VERSION)]
    protocol: int | None = None  # the first release had none

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            stored = cls.model_validate_json(path.read_bytes())
        except InputError as error:
            raise InputError(f"{path} is damaged ({error}) Delete it, or compute it again.") from error
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        except ValidationError as error:
            problem = error.errors()[0]
            if problem["loc"] == ("format_version",) and problem["type"] == "less_than_equal":
                raise NewerFormat(f"{path} has format {problem['input']}. Upgrade fedunlearn-bench.") from error
            place = "".join(f"{part}: " for part in problem["loc"])
            raise InputError(f"{path} is damaged ({place}{problem['msg']}). Delete it, or compute it again.") from error
        if fault := _fault_of_config(json.dumps(getattr(stored, "config", None))):
            raise InputError(f"{path} is damaged (config: {fault}). Delete it, or compute it again.")
        return stored


@functools.lru_cache(maxsize=4096)
def _fault_of_config(text: str) -> str | None:
    if (config := json.loads(text)) is None:
        return None
    try:
        missing = _IN_EVERY_CONFIG - flatten(config).keys()
        Scenario.model_validate(config)
    except InputError as error:
        return str(error)
    except ValidationError as error:
        # A later release may have added keys.
        if problems := [problem for problem in error.errors() if problem["type"] != "extra_forbidden"]:
            return "".join(f"{part}: " for part in problems[0]["loc"]) + problems[0]["msg"].partition("\n")[0]
    return f"it has no {min(missing)}" if missing else None


def read_all(kind: type[StoredKind], paths: Iterable[Path]) -> list[StoredKind]:
    return list(read_by_path(kind, paths).values())


def read_by_path(kind: type[StoredKind], paths: Iterable[Path]) -> dict[Path, StoredKind]:
    """Every file, or an error that names each damaged one."""
    found, problems = {}, []
    for path in sorted(paths, key=str):
        try:
            if not path.name.startswith("."):  # macOS leaves ._ twins on foreign disks
                found[path] = kind.read(path)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))
    return found
