"""A paragraph that states the setup, from the records and the studies behind the tables."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from bench.render.latex import escaped
from bench.render.paper.folder import Piece
from bench.render.paper.layout import Layout
from bench.render.text import counted, listed
from bench.score.board import RIVALS, Board, Run, Setting
from bench.spec.choices import Choice
from bench.spec.records import Record
from bench.spec.scenario import LANGUAGE_TASK, parse_scenario

_AIMS = {
    "score": "the least score",
    "oracle": "the least gap to retraining",
    "retain95": "the least accuracy on the forgotten data among those that keep 95% of the original accuracy",
}


def setup_paragraph(board: Board, layout: Layout, studies: Sequence[Choice], suite: str | None) -> Piece:
    labels, shown = layout.labels(board), {each.key: each for each in board.settings if each.ranking.seeds}
    runs = [
        run
        for run in board.runs
        if run.variant in labels and run.setting in shown and run.record.seed in shown[run.setting].ranking.seeds
        if run.record.status != "unsupported"
    ]
    records = [run.record for run in runs]
    versions = {name: _versions(records, name) for name in ("fedunlearn-bench", "python", "torch")}
    sentences = [
        "All results come from fedunlearn-bench {}, with Python {} and PyTorch {}.".format(*versions.values()),
        *[f"The settings are from its suite {suite}."] * bool(suite),
        *_settings(board, layout, {run.setting: run.controls["retrain"] for run in runs if run.comparable}),
        "On a given seed and machine, all methods share one trained model and one retraining.",
        *_tuning(runs, labels, studies),
    ]
    if foreign := dict.fromkeys(labels[run.variant] for run in runs if run.foreign):
        sentences.append(
            f"At least some runs of {listed(foreign)} were made where training rounds differently, and are judged by "
            "the trained and retrained models of their own machine."
        )
    if used := sorted({name for setting in shown.values() for name in setting.ranking.machines}):
        sentences.append(f"The runs were made on: {'; '.join(used)}.")
    return Piece("setup", {".tex": "\n".join([r"\paragraph{Setup.}", *map(escaped, sentences), ""])})


def _versions(records: Iterable[Record], package: str) -> str:
    return " or ".join(sorted({record.versions.get(package, "of an unknown version") for record in records}))


def _settings(board: Board, layout: Layout, records: Mapping[str, Record]) -> Iterator[str]:
    """What holds for every setting is said once."""
    facts: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for table in board.tracks[0].tables:
        for setting in (each for each in table.settings if each.key in records):
            facts[_facts(setting, records[setting.key], layout)].append(layout.title(table, setting))
    shared = [fact for fact in next(iter(facts)) if all(fact in each for each in facts)]
    yield f"We report on {listed(title for titles in facts.values() for title in titles)}."
    yield f"{'Throughout' if sum(map(len, facts.values())) > 1 else 'There'}, {listed(shared)}." * bool(shared)
    datasets = [title.partition(" (")[0] for titles in facts.values() for title in titles]
    for each, titles in facts.items():
        if special := [fact for fact in each if fact not in shared]:
            named = (title if datasets.count(dataset := title.partition(" (")[0]) > 1 else dataset for title in titles)
            yield f"On {listed(named)}, {listed(special)}."


def _facts(setting: Setting, record: Record, layout: Layout) -> tuple[str, ...]:
    training, budget, seeds = record.config["training"], record.config["budget"], setting.ranking.seeds
    clients = "the dataset's own clients" if record.partition == "natural" else counted(record.clients, "client")
    algorithm = training.get("algorithm", "fedavg")  # the first release had no other
    trained = (
        f"{clients} train for {counted(training['rounds'], 'round')} with {layout.names.get(algorithm, algorithm)}"
    )
    if record.config.get("imported", {}).get("trained"):
        trained = f"the model was trained elsewhere, and in retraining {trained}"
    whom = counted(len(record.targets), "client") if record.targets else "a client"
    requests = {
        "client": f"the request is to forget {whom}",
        "sequential": f"clients leave one after another, and request {record.step} is measured",
        "samples": f"the request is to forget a part of the data of {whom}",
        "class": "the request is to forget whole classes",
    }
    return (
        trained,
        *_departures_from_plain_training(record, layout),
        requests[record.request],
        f"the attack is {layout.names.get(attack, attack)}"
        if (attack := setting.axes["attack"])
        else "there is no attack",
        f"a method's budget is {100 * budget['rounds']:g}% of retraining's rounds and {100 * budget['flops']:g}% of "
        "its FLOPs on the clients",
        f"the results are from {_seeds(seeds)}",
    )


def _departures_from_plain_training(record: Record, layout: Layout) -> list[str]:
    scenario = parse_scenario(record.config)
    aggregator, rank = scenario.training.aggregator, scenario.network.lora
    facts = {
        f"only LoRA adapters of rank {rank} are trained": rank,
        "local training runs under bf16 autocast": scenario.precision == "bf16",
        f"the server aggregates by {layout.names.get(aggregator, aggregator)}": aggregator != "mean",
        "the server sees only each round's sum, as under secure aggregation": scenario.training.secure,
    }
    return [fact for fact, applies in facts.items() if applies]


def _seeds(seeds: Sequence[int]) -> str:
    return f"the seed{'s' * (len(seeds) > 1)} {listed(map(str, seeds))}"


def _tuning(runs: Sequence[Run], labels: Mapping[str, str], studies: Sequence[Choice]) -> Iterator[str]:
    ways: dict[str, dict[str, None]] = defaultdict(dict)
    borrowed: dict[str, None] = {}
    for run in runs:
        if (record := run.record).params and (not record.reference or record.method in RIVALS):
            found = [study for study in studies if _chose(study, record)]
            here = [study for study in found if study.setting_id == record.setting_id]
            ways[_way(record, here or found)][labels[run.variant]] = None
            borrowed |= {labels[run.variant]: None} if found and not here else {}
    for way, names in ways.items():
        mixed = any(name in others for name in names for other, others in ways.items() if other != way)
        yield f"{'In some settings, the' if mixed else 'The'} parameters of {listed(names)} {way}."
    if borrowed:
        yield f"In at least one setting, {listed(borrowed)} took the parameters that were tuned in another."


def _chose(study: Choice, record: Record) -> bool:
    alike = all(study.config[name] == record.config[name] for name in ("dataset", "model", "regime"))
    same = (study.method, study.selection, study.overrides) == (record.method, record.selection, record.overrides)
    return alike and same and study.params.items() <= record.params.items()


def _way(record: Record, studies: Sequence[Choice]) -> str:
    if record.selection in ("default", "manual"):
        return "are the defaults" if record.selection == "default" else "were set by hand"
    searches = {(len(study.trials), tuple(study.seeds), study.minimised) for study in studies}
    if len(searches) != 1:  # the studies are not in these folders
        return f"were tuned by the rule {record.selection}"
    [(trials, seeds, rule)] = searches
    split = "half of the retained answers" if record.config.get("task") == LANGUAGE_TASK else "the validation split"
    return f"are those with {_AIMS[rule]} in {counted(trials, 'trial')} on {split} of {_seeds(seeds)}"
