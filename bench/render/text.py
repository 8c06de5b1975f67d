"""Numbers and remarks as plain text, for every view alike."""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from bench.score.board import FAST_RIVAL, FEWEST_SEEDS, PUBLIC_RIVAL, Entry, Ranking, Submitted
from bench.spec.columns import Column
from bench.spec.scenario import LANGUAGE_TASK

_ARROWS = {"lower": " ↓", "higher": " ↑", "zero": " → 0", None: ""}
_TOKEN_ACCURACY = (
    "Accuracies are of tokens. In the place of a test set stands half of the retained clients' answers, on which the "
    "model was trained."
)


def _prefixed(value: float, unit: str = "") -> str:
    value = float(f"{value:.3g}")
    power = min(6, int(math.log10(abs(value)) // 3)) if abs(value) >= 1 else 0
    return f"{value / 1000**power:.3g} {' kMGTPE'[power].strip()}{unit}".strip()


def _figures(value: float) -> str:
    if abs(value) >= 100:
        return _prefixed(value)
    return f"{value:.2f}" if value == 0 or abs(value) >= 0.01 else f"{value:.1e}"


_FORMATS: dict[str, Callable[[float], str]] = {
    "percent": lambda value: f"{100 * value:.1f}",
    "points": lambda value: f"{100 * value:.2f}",
    "count": _prefixed,
    "bytes": lambda value: _prefixed(value, "B"),
    "figures": _figures,
    "times": lambda value: f"{_figures(value)}×",
}


def written(column: Column, value: float) -> str:
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞"
    return _FORMATS[column.format](value) if column.format in _FORMATS else format(value, column.format)


def with_spread(column: Column, mean: float, spread: float) -> str:
    """There is no ± for one seed, or where all seeds agree."""
    return written(column, mean) + (f" ± {written(column, spread)}" if spread > 1e-9 * abs(mean) + 1e-15 else "")


def with_arrow(column: Column) -> str:
    return column.title + _ARROWS[column.better]


def short(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def assignments(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={short(value)}" for key, value in values.items())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)}{',' * (len(others) > 1)} and {last}" if others else last


def standing(submitted: Submitted) -> str:
    return "submitted and recomputed" if submitted.recomputed else "submitted and not recomputed"


def yes_or_no(answer: bool | None) -> str:
    return {True: "yes", False: "no", None: "not known"}[answer]


def title_of(ranking: Ranking) -> str:
    telling = f" ({', '.join(ranking.telling)})" * bool(ranking.telling)
    return f"the {ranking.regime} regime{telling}, with {100 * ranking.budget:g}% of retraining's cost"


def troubles(entry: Entry) -> list[str]:
    return [f"{count} {status}" for status, count in entry.statuses.items() if status != "ok"]


def caveats(entry: Entry) -> list[str]:
    """What makes a row's numbers less trustworthy, though its runs went well."""
    notes = {
        f"our variant ({', '.join(entry.departures)})": entry.departures,
        "fails χ²": entry.chi2_failed,
        "not revived as the controls were": entry.lacks_revival,
        f"FLOPs leave out {', '.join(entry.uncounted)}": entry.uncounted,
        "judged by another machine's controls": entry.foreign,
    }
    return ([standing(entry.submitted)] if entry.submitted else []) + [
        note for note, applies in notes.items() if applies
    ]


def without_rival(ranking: Ranking) -> list[str]:
    """Why some methods can have no ✓."""
    if not (lacking := [name for name, entry in ranking.entries.items() if entry.place and not entry.rival]):
        return []
    if not any(entry.method == FAST_RIVAL and not entry.unranked for entry in ranking.entries.values()):
        return [
            f"No method has a rival or a tick, since {FAST_RIVAL} has not run on these scenarios within the budget."
        ]
    return [
        f"There is no rival and no tick for {', '.join(lacking)}, since {PUBLIC_RIVAL} has not run on these scenarios "
        "within the budget."
    ]


def cautions(ranking: Ranking) -> list[str]:
    """The sentences that go with a ranking wherever it is shown."""
    untested = not ranking.why_invalid and len(ranking.seeds) < FEWEST_SEEDS
    sentences = {
        f"It is no valid test, so it has no scores and no places: {ranking.why_invalid}.": ranking.why_invalid,
        _TOKEN_ACCURACY: ranking.task == LANGUAGE_TASK,
        "With fewer than three seeds the order is not tested.": untested,
        f"The runs come from several machines: {'; '.join(ranking.machines)}.": len(ranking.machines) > 1,
    }
    return [sentence for sentence, applies in sentences.items() if applies]
