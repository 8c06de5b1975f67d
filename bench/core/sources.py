"""Digests of plugins' code, so that an edited plugin never shows old numbers. The harness has a protocol number."""

import ast
import functools
import json
import sys
import uuid
from collections.abc import Iterable
from pathlib import Path
from types import FunctionType
from typing import Any

from bench.core.hashing import digest
from bench.core.imports import OPEN_FOLDERS, Source, is_harness, is_library, sources_of

# For each plugin file and entry point, the text of its modules when it was loaded.
LOADED_SOURCES: dict[str, dict[str, Source]] = {}
# Stored records know some built-in methods by another digest, although these compute what they always did.
_RELEASED: dict[str, str] = json.loads(Path(__file__).with_name("released_digests.json").read_bytes())
_digests: dict[Any, tuple[str, str]] = {}
_visit, _text_digests = uuid.uuid4().hex, frozenset[str]()


def begin_visit(visit: str, text_digests: Iterable[str] = ()) -> None:
    """Digests hold for one visit. In it, the plugins that have one of these digests of their text are known by it."""
    global _visit, _text_digests
    if visit != _visit:
        _digests.clear()
    _visit, _text_digests = visit, frozenset(text_digests)


def source_digest(plugin: Any) -> str:
    """The code of the files that define a class or function and its bases, and of the user's files that they import.

    No file tells what a notebook's or a script's code does by now, so such code has a new digest in each visit.
    """
    of_code, of_text = both_digests(plugin)
    return of_text if of_text in _text_digests else of_code


def both_digests(plugin: Any) -> tuple[str, str]:
    """Of the code alone, and of the whole text, by which older records and studies know a user's plugin."""
    if plugin in _digests:
        return _digests[plugin]
    if (texts := _texts(plugin)) is None:
        namesakes = sum(_name(other) == _name(plugin) for other in _digests)
        of_code = of_text = digest(_visit, _name(plugin), namesakes)
    else:
        of_code = digest(sorted(map(_code_alone, texts.values())))
        of_code = _RELEASED.get(of_code, of_code)
        of_text = of_code if all(name.startswith(OPEN_FOLDERS) for name in texts) else digest(sorted(texts.values()))
    return _digests.setdefault(plugin, (of_code, of_text))


def is_built_in(plugin: Any) -> bool:
    return plugin.__module__.startswith("bench.")


def _name(plugin: Any) -> list[str]:
    return [str(getattr(plugin, attribute, "")) for attribute in ("__module__", "__qualname__")]


def _texts(plugin: Any) -> dict[str, str] | None:
    """By module. None if some of its code is neither installed nor from a file that the harness loaded."""
    if not isinstance(plugin, type | FunctionType):
        return None
    sources: dict[str, Source] = {}
    for owner in getattr(plugin, "__mro__", [plugin]):
        module = owner.__module__ or "__main__"
        if module.startswith(OPEN_FOLDERS):
            sources |= sources_of(module, Path(str(sys.modules[module].__file__)))
        elif importers := [loaded for loaded in LOADED_SOURCES.values() if module in loaded]:
            sources |= {name: source for loaded in importers for name, source in loaded.items()}
        elif is_harness(module):
            continue
        elif not is_library(module) or "<locals>" in owner.__qualname__:
            return None
        elif owner is plugin or any(is_harness(base.__module__) for base in owner.__mro__):  # an installed plugin
            # A class that `type` made bears the name of a module that does not define it.
            names = vars(sys.modules[module]) if module in sys.modules else {}
            if owner.__qualname__.partition(".")[0] not in names or not names.get("__file__", "").endswith(".py"):
                return None
            sources |= sources_of(module, Path(names["__file__"]))
    return {name: source.text for name, source in sources.items()}


@functools.cache
def _code_alone(text: str) -> str:
    """Without comments, docstrings, layout, and what a method only states about itself."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):  # a helper that fails when it is imported
        return text
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            node.names = [alias for alias in node.names if alias.name != "Provenance"]
        for part in ("body", "orelse", "finalbody"):
            if isinstance(statements := getattr(node, part, None), list):
                setattr(node, part, [statement for statement in statements if not _is_remark(statement, node)])
    return ast.unparse(tree)


def _is_remark(statement: ast.stmt, parent: ast.AST) -> bool:
    match statement:
        case ast.Expr(value=ast.Constant(value=str())) | ast.Pass():  # a docstring may take the place of `pass`
            return True
        case ast.ImportFrom(names=aliases):
            return all(alias.name == "Provenance" for alias in aliases)
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return isinstance(parent, ast.ClassDef) and name in ("provenance", "secure_aggregation")
    return False
