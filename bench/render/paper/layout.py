"""What the paper's writer has chosen: the rows, the columns, and the names under which they are printed."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from bench.render.latex import escaped
from bench.render.text import with_arrow
from bench.score.board import DIFFERENCE, Board, Entry, Setting, Table
from bench.spec.scenario import HUB_PREFIX

_TAG = re.compile(r" \[(plugin|default|manual|score|oracle|retain95|version \w+)\]")
_TAG_WORDS = {"plugin": "reimplemented", "default": "untuned", "manual": "set by hand", "score": "tuned"}
_TAG_WORDS |= {rule: f"tuned by {rule}" for rule in ("oracle", "retain95")}


@dataclass(frozen=True)
class Layout:
    methods: Sequence[str] = ()  # or all
    columns: Sequence[str] = ()  # or the usual ones
    # By a row's variant, or the name of a method, a dataset, a model or a column.
    names: Mapping[str, str] = field(default_factory=dict)
    keys: Mapping[str, str] = field(default_factory=dict)  # for \cite, by variant

    def rows(self, entries: Iterable[Entry]) -> list[str]:
        """The variants that are shown, in order. The controls all follow, unless some are chosen."""
        found = {entry.variant: entry for entry in entries}
        controls = [name for name, entry in found.items() if entry.reference]
        if not self.methods:
            return [name for name in found if name not in controls] + controls
        chosen = [row for name in self.methods for row in rows_named(name, found)]
        return list(dict.fromkeys(chosen if set(chosen) & set(controls) else chosen + controls))

    def labels(self, board: Board) -> dict[str, str]:
        """By variant. The board's tags in brackets become words, and only where two rows would look alike."""
        shown = self.rows(entry for setting in board.settings for entry in setting.rows.values())
        methods = {run.variant: run.record.method for run in board.runs}
        plain = {}
        for variant in shown:
            method, rest = methods[variant], variant.removeprefix(methods[variant])
            name = self.names.get(method + " [plugin]" * rest.startswith(" [plugin]"), method)
            plain[variant] = self.names.get(variant, name + _TAG.sub("", rest))
        counts = Counter(plain.values())
        words = {variant: ", ".join(_TAG_WORDS.get(tag, tag) for tag in _TAG.findall(variant)) for variant in shown}
        return {row: name + f" ({words[row]})" * bool(counts[name] > 1 and words[row]) for row, name in plain.items()}

    def cited(self, variant: str, label: str) -> str:
        """As LaTeX."""
        return escaped(label) + (rf"~\cite{{{self.keys[variant]}}}" if variant in self.keys else "")

    def header(self, board: Board, measure: str, setting: Setting) -> str:
        column, base = board.columns[measure], measure.removesuffix(DIFFERENCE)
        name = self.names.get(f"{base} in {setting.ranking.task}") or self.names.get(base, board.columns[base].title)
        return with_arrow(replace(column, title=name if base == measure else self.names.get(measure, f"Δ {name}")))

    def phrases(self, table: Table, setting: Setting) -> dict[str, str]:
        """What tells a setting from others, in words and by kind."""
        dataset, model, regime = (setting.axes[name] for name in ("dataset", "model", "regime"))
        rest = table.title.removeprefix(f"{dataset}, {model}, {regime}")
        source = PurePath(model.removeprefix(HUB_PREFIX))
        return {
            "dataset": self.names.get(dataset, PurePath(dataset).name or dataset),
            "model": self.names.get(model, source.name if source.is_absolute() else source.as_posix()),
            "regime": f"{regime} regime",
            "rest": re.sub(r", budget=[^,]+", "", rest).removeprefix(", "),
            "budget": f"{100 * setting.ranking.budget:g}% budget",
            "partition": "its own clients" if setting.partition == "natural" else setting.partition,
        }

    def title(self, table: Table, setting: Setting | None = None) -> str:
        dataset, *others, partition = self.phrases(table, setting or table.settings[0]).values()
        return f"{dataset} ({', '.join(filter(None, [*others, partition if setting else None]))})"


def rows_named(name: str, entries: Mapping[str, Entry]) -> list[str]:
    """The variant with exactly this name, or else every variant of the method with this name."""
    return [name] if name in entries else [row for row, entry in entries.items() if entry.method == name]
