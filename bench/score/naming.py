"""Names that keep unlike runs apart: of a method's variants, of settings and of tables."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bench.core.errors import InputError
from bench.core.hashing import digest
from bench.score.board import Run
from bench.score.pairing import scenario_of
from bench.spec.records import Record
from bench.spec.scenario import MEASURED_AFTERWARDS, changed_keys, flatten, parse_scenario

_NOT_IN_TABLE = {**MEASURED_AFTERWARDS, **dict.fromkeys(["seed", "partition", "beta", "shards"], True)}


def name_variants(runs: Sequence[Run]) -> None:
    """Gives each run its method's name, with as much more as it takes."""
    for run in runs:
        given = ", ".join(assignments(sorted(run.record.overrides.items())))
        run.variant = plugin_name(run.record) + f" ({given})" * bool(given)
    everywhere = {name for name, _, _ in _unlike(runs, "selection")}
    for run in runs:
        run.variant += f" [{run.record.selection}]" * (run.variant in everywhere)
    edited = _unlike(runs, "recipe")
    for run in runs:
        run.variant += f" [version {run.record.recipe[:6]}]" * (_place(run) in edited)
    seen = set()
    for run in runs:
        if (key := (run.variant, scenario_of(record := run.record))) in seen:
            place = f"setting {record.setting_id}, seed {record.seed}"
            raise InputError(f"There are two records of {record.method} for {place}. Delete the copy.")
        seen.add(key)


def plugin_name(record: Record) -> str:
    return record.method + " [plugin]" * (f"method {record.method}" in record.replaced)


def variants_named(name: str, runs: Iterable[Run]) -> list[str]:
    """The variant with exactly this name, or else every variant of the method with this name."""
    methods = {run.variant: run.record.method for run in runs}
    return [name] if name in methods else sorted(variant for variant in methods if methods[variant] == name)


def _place(run: Run) -> tuple[str, str, str]:
    return run.variant, run.record.setting_id, run.record.basis


def _unlike(runs: Sequence[Run], column: str) -> set[tuple[str, str, str]]:
    """The variants and settings whose runs differ in this column."""
    values = defaultdict(set)
    for run in runs:
        values[_place(run)].add(getattr(run.record, column))
    return {place for place, found in values.items() if len(found) > 1}


def assignments(pairs: Iterable[tuple[str, Any]]) -> list[str]:
    return [f"{key}={text if isinstance(text, str) else json.dumps(text, ensure_ascii=False)}" for key, text in pairs]


def partition_name(record: Record) -> str:
    names = {"iid": "IID", "dirichlet": "", "shards": f"{record.config.get('shards')} shards"}
    beta = "" if record.beta is None else f"β = {record.beta:.12g}"
    return ", ".join(filter(None, [names.get(record.partition, record.partition), beta]))


def family_of(record: Record) -> str:
    """The partition without its β. IID is the limit of a large one."""
    if record.partition in ("iid", "dirichlet"):
        return ""
    return partition_name(record.model_copy(update={"beta": None}))


def attack_name(record: Record) -> str | None:
    attack = record.config.get("attack", {})
    return attack.get("kind", "backdoor") if attack.get("fraction") else None


def table_key(record: Record) -> str:
    # The first release's pages are named by the whole config, and keep their names.
    whole = {key: value for key, value in record.config.items() if key not in _NOT_IN_TABLE}
    shared = whole if record.protocol is None else changed_keys(parse_scenario(record.config), _NOT_IN_TABLE)
    return digest(shared, record.basis, record.step)[:8]


def changes(record: Record) -> dict[str, Any]:
    """The keys that are not at today's defaults, and that neither a title nor a partition's name gives."""
    defaults = flatten(parse_scenario({"regime": record.regime}).model_dump(mode="json"))
    config = parse_scenario(record.config).model_dump(
        mode="json", exclude=_NOT_IN_TABLE | {"dataset": True, "model": True}
    )
    values = flatten(config)
    if values["budget.rounds"] == values["budget.flops"] != defaults["budget.flops"]:
        values["budget"] = values.pop("budget.rounds")
        del values["budget.flops"]
    return {key: value for key, value in values.items() if value != defaults.get(key)}


def table_titles(firsts: Mapping[str, Record]) -> dict[str, str]:
    """From a record of each table. A title has the keys in which its table differs from others of the same name."""
    changed = {key: changes(first) for key, first in firsts.items()}
    names = {key: f"{first.dataset}, {first.model}, {first.regime}" for key, first in firsts.items()}
    titles = {}
    for key, first in firsts.items():
        siblings = [changed[other] for other in firsts if names[other] == names[key]]
        telling = [(k, v) for k, v in changed[key].items() if any(other.get(k) != v for other in siblings)]
        step = [f"request {first.step}"] if first.request == "sequential" else []
        titles[key] = ", ".join([names[key], *assignments(telling), *step])
    counts = Counter(titles.values())
    return {key: text + f", data and code {firsts[key].basis[:6]}" * (counts[text] > 1) for key, text in titles.items()}


def tellings(firsts: Sequence[Record]) -> list[list[str]]:
    """From a record of each of several rankings, what sets each apart from the others, with its request first."""

    def phrases(first: Record) -> list[str]:
        keys = changes(first)
        request = [f"request.kind={keys.pop('request.kind')}"] if "request.kind" in keys else []
        request += [f"request {first.step}"] * (first.request == "sequential")
        return list(filter(None, [*request, first.dataset, first.model, family_of(first), *assignments(keys.items())]))

    found = list(map(phrases, firsts))
    found = [[phrase for phrase in each if not all(phrase in other for other in found)] for each in found]
    return [
        each + [f"data and code {first.basis[:6]}"] * (found.count(each) > 1)
        for each, first in zip(found, firsts, strict=True)
    ]
