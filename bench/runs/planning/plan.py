"""From a sweep's blocks and the command line's changes to a list of jobs."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from bench.api.attack import ATTACKS
from bench.api.method import METHODS, Method, parties_of
from bench.core.errors import InputError
from bench.core.files import require_utf8
from bench.core.sources import is_built_in
from bench.core.workspace import Workspace
from bench.runs.planning.blocks import PARTITION_KEYS, Axes, axes_of, changed, points, without
from bench.runs.planning.idle import keys_for_preflight, keys_to_drop
from bench.runs.planning.jobs import Call, Job, widened
from bench.runs.planning.sweep_file import read_sweep
from bench.spec.scenario import Scenario, flatten, parse_scenario
from bench.spec.stored import current_name
from bench.tasks.data.catalog import dataset_defaults, names_its_clients
from bench.tasks.models.registry import MODELS
from bench.tasks.models.text_encoders import names_a_text_encoder
from bench.tasks.task import TASKS

MAX_SCENARIOS = 20_000
_NOT_IN_SCENARIO = ("methods", "controls", "track", "tuned_at")
FINE_TUNING_LR = 0.01  # the step size for a random start undoes what a pretrained network knows
MAX_FLOAT32 = 3.4e38


def plan(blocks: Sequence[Mapping[str, Any]], changes: Axes | None = None, saves_models: bool = False) -> list[Job]:
    """`changes` replace the same keys in every block. Scenarios that come out equal share one job."""
    written, changes = [axes_of(block) for block in blocks], changes or {}
    count = sum(math.prod(map(len, changed(axes, changes).values())) for axes in written)
    if count > MAX_SCENARIOS:
        raise InputError(f"The sweep has {count:,} scenarios, and the limit is {MAX_SCENARIOS:,}. Split it.")
    jobs: dict[str, Job] = {}
    for axes in written:
        for job in _jobs_of(axes, changes, saves_models):
            earlier = jobs.get(job.key, job)
            if earlier.scenario != job.scenario and changes:  # such as one partition in the place of several
                job = replace(job, scenario=widened(job.scenario, earlier.scenario))
            elif earlier.scenario != job.scenario:
                raise InputError(f"{job.scenario} comes twice, differing only in `after` or `audit`. Keep one.")
            if earlier.tuned_at != job.tuned_at:
                raise InputError(f"{job.scenario} comes twice, with different `tuned_at`. Keep one.")
            calls = tuple({call.key: call for call in earlier.calls + job.calls}.values())
            jobs[job.key] = replace(job, calls=calls, tracks=tuple(dict.fromkeys(earlier.tracks + job.tracks)))
    return list(jobs.values())


def _jobs_of(written: Axes, changes: Axes, saves_models: bool) -> Iterator[Job]:
    axes, grid = changed(written, changes), list(points(written, changes))
    configs = [_config(point) for point, _ in grid]
    scenarios = [_scenario(config, chosen) for config, (_, chosen) in zip(configs, grid, strict=True)]
    for (point, chosen), scenario, idle in zip(
        grid, scenarios, keys_to_drop(configs, scenarios, axes, changes), strict=True
    ):
        point = {key: value for key, value in point.items() if key not in idle}
        config, tuned_at = _config(point), _tuned_at(point, chosen)
        scenario = _scenario(config, chosen) if idle else scenario
        if saves_models and (saved := _fit_to_save(scenario, config, chosen)) != scenario:
            scenario, tuned_at = saved, tuned_at or scenario  # tuning saves nothing, so it has the probes
        asked = keys_for_preflight(config, axes, changes)
        yield Job(scenario, _calls(point, scenario), _tracks(point), tuned_at, saves_models, asked, chosen)


def _config(point: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in point.items() if key.partition(".")[0] not in _NOT_IN_SCENARIO}


def _scenario(config: dict[str, Any], partition_chosen: bool) -> Scenario:
    """With the defaults that the attack, the dataset, the task and the model bring."""
    require_utf8(value for value in config.values() if isinstance(value, str))
    if isinstance(kind := config.get("attack.kind"), str):
        config = ATTACKS[kind].defaults() | config
    config = without(dataset_defaults(config), config) | config
    if isinstance(task := config.get("task"), str):
        config = TASKS[task].defaults() | config
    scenario = parse_scenario(config)
    if _is_fine_tuned_by_sgd(scenario):
        scenario = parse_scenario(config := {"training.lr": FINE_TUNING_LR} | config)
    if not partition_chosen and names_its_clients(scenario, Workspace()):
        scenario = parse_scenario(without(config, {"partition": None}) | {"partition": "natural"})
    _check_magnitudes(scenario)
    return scenario


def _is_fine_tuned_by_sgd(scenario: Scenario) -> bool:
    from_timm = (
        scenario.model not in MODELS
        and not scenario.network.lora
        and not names_a_text_encoder(scenario.model, Workspace())
    )
    plain = scenario.training.optimizer == "sgd" and not scenario.quadratic
    return plain and from_timm and scenario.network.pretrained


def _fit_to_save(scenario: Scenario, config: dict[str, Any], partition_chosen: bool) -> Scenario:
    """A saved model may be put to use, so it holds nothing that the harness planted unasked."""
    if not (
        config.keys() & {"attack.fraction", "attack.kind"}
        or scenario.imported.trained
        or not TASKS[scenario.task].has_classes
    ):
        raise InputError(
            "--save-models needs to be told whether there is an attack, because by default the target plants a "
            "backdoor. Set attack.fraction=0 for clean models, or attack.fraction=0.5 to save poisoned ones."
        )
    if scenario.attack.fraction:
        return scenario
    canaries = {} if any(key.startswith("canaries.") for key in config) else {"canaries.share": 0}
    return _scenario({"audit.mark": 0, **canaries} | config, partition_chosen)


def _calls(point: Mapping[str, Any], scenario: Scenario) -> tuple[Call, ...]:
    """The controls come first."""
    overrides: dict[str, dict[str, Any]] = {}
    for key, value in point.items():
        if key.startswith("methods."):
            name, _, parameter = key.removeprefix("methods.").partition(".")
            if not parameter:
                raise InputError(f"{key} needs a parameter, as in methods.sata.lam.")
            overrides.setdefault(current_name(name), {})[parameter] = value
    names, spare = _names(point)
    calls = {name: _call(name, overrides.get(name, {}), scenario) for name in [*overrides, *names]}
    spare -= overrides.keys()
    if spare and any(_uses_public(calls[name], scenario) for name in names if name not in spare):
        spare = set()
    return tuple(calls[name] for name in names if name not in spare)


def _uses_public(call: Call, scenario: Scenario) -> bool:
    kind = METHODS[call.name]
    if "public" not in kind.needs and kind.parties is Method.parties:
        return False
    return "public" in parties_of(call.method(scenario), scenario)


def _tracks(values: Mapping[str, Any]) -> tuple[str, ...]:
    given = [value for key, value in values.items() if key.partition(".")[0] == "track"]
    if given and not isinstance(values.get("track"), str):
        raise InputError(f"track must be a name, as in 'track: adult', not {given[0]!r}.")
    return tuple(given)


def _tuned_at(values: Mapping[str, Any], partition_chosen: bool) -> Scenario | None:
    if "tuned_at" in values:
        raise InputError("tuned_at must map keys to values, as in 'tuned_at: {beta: 0.5}'.")
    changes = {key.removeprefix("tuned_at."): [value] for key, value in values.items() if key.startswith("tuned_at.")}
    if not changes:
        return None
    axes = changed({key: [value] for key, value in values.items()}, changes)
    config = _config({key: value for key, [value] in axes.items()})
    return _scenario(config, partition_chosen or bool(changes.keys() & PARTITION_KEYS))


def _call(name: str, overrides: dict[str, Any], scenario: Scenario) -> Call:
    # Stored as validated, so that 1 and 1.0 name the same record.
    if not overrides and is_built_in(METHODS[name]):
        return Call(name)
    overrides = _with_entries(name, overrides, scenario)
    checked = Call(name, overrides).method(scenario).model_dump(mode="json")
    return Call(name, {parameter: checked[parameter] for parameter in overrides if parameter in checked})


def _with_entries(name: str, overrides: dict[str, Any], scenario: Scenario) -> dict[str, Any]:
    """A dotted key such as factors.head changes one entry of a parameter that is a mapping, and keeps the others."""
    whole = {key: value for key, value in overrides.items() if "." not in key}
    for key, value in overrides.items():
        parameter, dot, entry = key.partition(".")
        if dot:
            method = METHODS[name]
            field = method.model_fields.get(parameter)
            default = field.get_default(call_default_factory=True) if field else None
            given = whole.get(parameter, method.defaults(scenario).get(parameter, default))
            whole[parameter] = (dict(given) if isinstance(given, Mapping | BaseModel) else {}) | {entry: value}
    return whole


def _check_magnitudes(scenario: Scenario) -> None:
    for key, value in flatten(scenario.model_dump(include={"training", "pretraining", "canaries", "audit"})).items():
        if isinstance(value, float) and value > MAX_FLOAT32:
            raise InputError(f"{key} is {value:g}, which overflows a 32-bit number. Check its exponent.")


def _names(values: Mapping[str, Any]) -> tuple[list[str], set[str]]:
    """What runs, and of that the rivals that nobody asked for and that only methods with public data need."""
    wanted = values["methods"] if "methods" in values else _default_methods()
    wanted = [wanted] if isinstance(wanted, str) else wanted
    if not isinstance(wanted, list | tuple) or not all(isinstance(name, str) for name in wanted):
        raise InputError(f"methods must be `all`, a list of names or a mapping of names to parameters, not {wanted}.")
    references = [name for name, method in METHODS.items.items() if method.reference]
    controls = values.get("controls", references)
    if not isinstance(controls, list | tuple) or not all(name in references for name in controls):
        raise InputError(f"controls must be a list of some of {', '.join(references)}, not {controls}.")
    chosen = [each for name in wanted for each in (METHODS.items if name == "all" else [current_name(name)])]
    spare = {name for name in references if METHODS[name].rival and "public" in METHODS[name].needs}
    asked = {*values.get("controls", ()), *chosen}
    return list(dict.fromkeys(["original", "retrain", *controls, *chosen])), spare - asked


@functools.cache
def _default_methods() -> list[str]:
    return read_sweep("quick")[0]["methods"]
