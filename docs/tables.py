"""Writes the manual's tables of keys, columns and methods from the code. `--check` exits with 1 if one is stale."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from sphinx.pycode import ModuleAnalyzer

from bench.api.method import METHODS, Method, Recorder, configure, overrides, recorders_of
from bench.core.registry import summary_of
from bench.plugins.loading import load_plugins
from bench.render.text import yes_or_no
from bench.spec.defaults import BY_VALUE
from bench.spec.records import Record
from bench.spec.regimes import REGIMES
from bench.spec.scenario import LANGUAGE_TASK, Scenario, parse_scenario
from bench.spec.sections import AttackKeys

REQUESTS: dict[str, dict[str, Any]] = {"client": {}, "samples": {}, "class": {"request.classes": [0]}}
REGION = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(header: str, rows: Iterable[Sequence[str]]) -> str:
    titles = header.split(", ")
    return "".join(f"|{'|'.join(row)}|\n" for row in [titles, ["---"] * len(titles), *rows])


def code(*values: object) -> str:
    return ", ".join(f"`{value if isinstance(value, str) else json.dumps(value)}`" for value in values)


def described(model: type[BaseModel]) -> list[tuple[list[str], str]]:
    """The class's own fields, in groups that share a comment."""
    comments = ModuleAnalyzer.for_module(model.__module__).find_attr_docs()
    groups: list[tuple[list[str], str]] = []
    for name in model.__annotations__:
        if lines := comments.get((model.__name__, name)):
            groups.append(([], " ".join(lines).strip()))
        groups[-1][0].append(name)
    return groups


def key_rows(model: type[BaseModel], prefix: str = "") -> Iterable[list[str]]:
    for names, meaning in described(model):
        first = model.model_fields[names[0]]
        if isinstance(section := first.default, BaseModel):
            yield from key_rows(AttackKeys if isinstance(section, AttackKeys) else type(section), f"{names[0]}.")
            continue
        parts = [first.annotation, *get_args(first.annotation)]
        choices = [value for part in parts if get_origin(part) is Literal for value in get_args(part)]
        choices = [False, True, *choices] if choices and bool in parts else choices
        defaults = code(*(model.model_fields[name].default for name in names))
        yield [code(*(prefix + name for name in names)), defaults, f"{code(*choices)}. " * bool(choices) + meaning]


def default_rows() -> Iterable[list[str]]:
    for key, value, changed in BY_VALUE:
        yield [f"`{key}={value}`", ", ".join(f"`{name}={code(new)[1:]}" for name, new in changed.items())]


def method_row(name: str, kind: type[Method]) -> list[str]:
    def serves(keys: dict[str, Any]) -> bool:
        scenario = parse_scenario(keys)
        return configure(name, scenario).unsupported(scenario) is None

    places = {regime: {"regime": regime} for regime in REGIMES} | {"language models": {"task": LANGUAGE_TASK}}
    requests = {request: {"request.kind": request, **keys} for request, keys in REQUESTS.items()}
    served = [(place, request) for place in places for request in requests if serves(places[place] | requests[request])]
    regimes = list(dict.fromkeys(place for place, _ in served if place in REGIMES)) or [served[0][0]]
    kinds = list(dict.fromkeys(request for _, request in served))
    limits = [*regimes * (len(regimes) < len(REGIMES)), *kinds * (len(kinds) < len(requests))]
    scenario = parse_scenario(places[served[0][0]] | requests[served[0][1]])
    method = configure(name, scenario)
    watches = [overrides(recorder, Recorder, "on_round") for recorder in recorders_of(method, scenario)]
    assert kind.provenance
    return [
        code(name),
        summary_of(kind),
        ", ".join(method.parties(scenario)),
        "history" if any(watches) else "yes" if watches else "",
        ", ".join(limits),
        yes_or_no(kind.secure_aggregation),
        kind.provenance.citation,
        kind.provenance.evidence,
    ]


def ranked() -> list[tuple[str, type[Method]]]:
    return [(name, kind) for name, kind in sorted(METHODS.items.items()) if not kind.reference]


def definitions() -> str:
    entry = "### {}\n\n```{{eval-rst}}\n.. automodule:: {}\n   :no-members:\n   :no-index:\n```\n\n"
    return "".join(entry.format(name, kind.__module__) for name, kind in ranked())


TABLES: dict[str, Callable[[], str]] = {
    "keys": lambda: table("Key, Default, Meaning", key_rows(Scenario)),
    "defaults": lambda: table("With, These defaults change", default_rows()),
    "columns": lambda: table("Column, Meaning", ([code(*names), meaning] for names, meaning in described(Record))),
    "methods": lambda: table(
        "Method, What it does, Needs, Prepares, Only, Secure, Source, Evidence",
        (method_row(*pair) for pair in ranked()),
    ),
    "definitions": definitions,
}


def main(check: bool) -> int:
    load_plugins()
    stale = []
    for page in Path(__file__).parent.glob("*.md"):
        before = page.read_text("utf-8")
        after = REGION.sub(lambda found: f"{found[1]}\n{TABLES[found[2]]().rstrip()}\n\n{found[3]}", before)
        if after != before and check:
            stale.append(page.name)
        elif after != before:
            page.write_text(after, "utf-8")
    if stale:
        print(f"Out of date: {', '.join(stale)}. Run python docs/tables.py.", file=sys.stderr)
    return bool(stale)


if __name__ == "__main__":
    sys.exit(main("--check" in sys.argv))
