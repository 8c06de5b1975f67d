"""Tables of means and deviations with the best method in bold, and tables of paired tests."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from bench.render import latex
from bench.render.exports import to_spreadsheet
from bench.render.latex import escaped
from bench.render.paper.folder import Piece
from bench.render.paper.layout import Layout
from bench.render.tables import COSTS, measured
from bench.render.text import cautions, caveats, counted, with_spread, written
from bench.score.board import DIFFERENCE, LEVEL, LOST_RUNS, RIVALS, Board, Entry, Estimate, Setting

# Counts that stop at the last round that was run, each with the share of seeds on which it did not come to that.
_STOPPED_COUNTS = {"rounds_to_recover": "seeds_recovered", "relearn_rounds": "relearned"}
# Where a header could be taken for another paper's measure.
_DEFINITIONS = {
    "forget_acc": "Forgotten accuracy is on the forgotten samples that were not poisoned.",
    "retained_acc_mean": "A retained client's accuracy is test accuracy with classes weighted as in its data.",
    "mia_auc": "MIA is membership inference from the loss.",
    "rounds_to_recover": "A model has recovered when further rounds bring it to retraining's test accuracy.",
}


class Field(NamedTuple):
    """A column of a table: one measure in one setting."""

    header: str
    setting: Setting
    measure: str
    group: str = ""  # a heading over the setting's columns


def fields_of(board: Board, layout: Layout, setting: Setting, measures: Sequence[str], group: str = "") -> list[Field]:
    """For those of the measures that the setting has."""
    known = [each for each in measures if measured([each.removesuffix(DIFFERENCE)], [setting])]
    return [Field(layout.header(board, each, setting), setting, each, group) for each in known]


class Footnotes:
    """Gives a letter to each remark on a row. How most methods came by their parameters is said once, without one."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        counts = Counter(_chosen(entry) for entry in entries if entry.selections and not entry.reference)
        self._usual = min(counts, key=lambda remark: (-counts[remark], remark), default=None)
        self._letters: dict[str, str] = {}

    def remarks(self, entry: Entry) -> list[str]:
        remarks = [f"A run {status}" for status in ("diverged", "failed") if status in entry.statuses]
        # Lost runs have a remark of their own.
        if entry.unranked and entry.unranked != LOST_RUNS and (entry.method in RIVALS or not entry.reference):
            remarks.append(f"Not ranked: {entry.unranked.rstrip('.')}")
        if not entry.reference:
            remarks += [_chosen(entry)] if entry.selections and _chosen(entry) != self._usual else []
        notes = (note.replace("our variant", "departs from its source") for note in caveats(entry))
        return remarks + [note[0].upper() + note[1:].replace("χ²", "the canaries' χ² test") for note in notes]

    def marks(self, remarks: Sequence[str]) -> str:
        for remark in remarks:
            number = len(self._letters)
            self._letters.setdefault(remark, chr(ord("a") + number % 26) * (1 + number // 26))
        return rf"\textsuperscript{{{','.join(sorted(map(self._letters.__getitem__, remarks)))}}}" * bool(remarks)

    def __str__(self) -> str:
        notes = (f" {self.marks([remark])}{escaped(remark)}." for remark in self._letters)
        return f" {escaped(self._usual)}." * bool(self._usual) + "".join(notes)


def over_seeds(count: int) -> str:
    return f"Means ± standard deviations over {count} seeds." if count > 1 else "One seed."


def means_table(board: Board, layout: Layout, name: str, subject: str, fields: Sequence[Field]) -> Piece:
    settings = list({field.setting.key: field.setting for field in fields}.values())
    every = [entry for setting in settings for entry in setting.ranking.entries.values()]
    variants, labels = layout.rows(every), layout.labels(board)
    footnotes = Footnotes(entry for entry in every if entry.variant in variants)
    seeds, best = max(len(each.ranking.seeds) for each in settings), [_best(board, each, variants) for each in fields]
    rows, numbers = [["Method", *(_stacked(field.header) for field in fields)]], []
    for variant in variants:
        entries = {each.key: each.ranking.entries[variant] for each in settings if variant in each.ranking.entries}
        remarks = {key: footnotes.remarks(entry) for key, entry in entries.items()}
        shared = [remark for remark in next(iter(remarks.values())) if all(remark in each for each in remarks.values())]
        rows.append([layout.cited(variant, labels[variant]) + footnotes.marks(shared)])
        for (_, setting, measure, _), winners in zip(fields, best, strict=True):
            entry = entries.get(setting.key)
            estimate, bound = (entry[measure], _is_bound(entry, measure)) if entry else (Estimate(), False)
            # A remark on one setting stands once, in the first of its columns.
            marks = footnotes.marks([remark for remark in remarks.pop(setting.key, []) if remark not in shared])
            rows[-1].append(_bold(escaped(_mean(board, measure, estimate, seeds, bound)), variant in winners) + marks)
            if estimate.seeds:
                place = {"method": variant, "partition": setting.partition, "measure": measure}
                values = {"mean": estimate.mean, "deviation": estimate.deviation, "seeds": estimate.seeds}
                numbers.append(place | values | {"best": variant in winners, "setting": setting.title, "bound": bound})
    is_control = {entry.variant: entry.reference for entry in every}
    rules = [n + 2 for n, (above, below) in enumerate(pairwise(variants)) if is_control[above] != is_control[below]]
    sentences = {
        subject: True,
        over_seeds(seeds): True,
        "A mean over fewer seeds gives their number, n.": any(row["seeds"] != seeds for row in numbers),
        "≥ marks a count that some seed had not reached in the last round.": any(row["bound"] for row in numbers),
        "In each column the best of the ranked methods shown is in bold.": any(best),
        "A rule sets the controls apart.": rules,
    }
    caption = " ".join([*filter(sentences.get, sentences), *_explanations(fields, layout, variants, seeds)])
    groups = [(escaped(group), len([*run])) for (_, group), run in groupby(fields, lambda f: (f.setting.key, f.group))]
    text = latex.table(name, escaped(caption) + str(footnotes), rows, rules, groups if fields[0].group else ())
    return Piece(name, {".tex": text, ".csv": to_spreadsheet(numbers)})


def tests_table(board: Board, layout: Layout, name: str, title: str, setting: Setting, against: str) -> Piece:
    entries, labels, tests = setting.ranking.entries, layout.labels(board), setting.tests[against]
    shown = [variant for variant in layout.rows(entries.values()) if variant in tests]
    footnotes = Footnotes(entries[variant] for variant in [against, *shown])

    def named(variant: str) -> str:
        return layout.cited(variant, labels[variant]) + footnotes.marks(footnotes.remarks(entries[variant]))

    def number(value: float, digits: int = 3) -> str:
        return "–" if math.isnan(value) else _with_minus(f"{value:.{digits}f}".replace("inf", "∞"))

    subject, numbers = named(against), []
    rows = [["Method", "Seeds", "Difference", r"95\% interval", "$t$", "$p$", "$p$ (Holm)"]]
    for variant in shown:
        test = tests[variant]
        mean, half, seeds = test.difference.mean, test.difference.half_width, test.difference.seeds
        interval = "–" if math.isnan(half) else f"[{number(mean - half)}, {number(mean + half)}]"
        p, p_holm = ("< 0.001" if p < 0.001 else number(p) for p in (test.p, test.p_holm))
        cells = map(escaped, [seeds, number(mean), interval, number(test.t, 2), p])
        rows.append([named(variant), *cells, _bold(escaped(p_holm), test.significant)])
        values = {"method": variant, "seeds": seeds, "difference": mean, "low": mean - half, "high": mean + half}
        numbers.append(
            values | {"t": test.t, "p": test.p, "p_holm": test.p_holm, "against": against, "measure": "score"}
        )
    family = sum(not math.isnan(test.p) for test in tests.values())
    scope = "this table" if len(shown) == len(tests) else "all the methods that were run, shown or not"
    caption = (
        f"on {title}. Each difference is the row's score minus that of this method, so it is positive where the row "
        "does worse. The t-tests are two-sided and paired by seed, on the scores' jackknife pseudo-values. Holm's "
        f"correction is for the {counted(family, 'test')} of {scope}, and a corrected p below {LEVEL} is in bold. "
        "The intervals are not corrected." + " A row with fewer than three seeds has no test." * (family < len(tests))
    )
    text = latex.table(name, f"Tests against the method {subject} {escaped(caption)}{footnotes}", rows)
    return Piece(name, {".tex": text, ".csv": to_spreadsheet(numbers)})


def _is_bound(entry: Entry, measure: str) -> bool:
    return entry[_STOPPED_COUNTS.get(measure.removesuffix(DIFFERENCE), "")].mean < 1 - 1e-9


def _best(board: Board, field: Field, shown: Sequence[str]) -> set[str]:
    """Of the ranked methods that have every seed: the best, and those that are printed like it."""
    ranking, measure, column = field.setting.ranking, field.measure, board.columns[field.measure]
    base = measure.removesuffix(DIFFERENCE)
    if column.better is None or (base in ("bsr", "bsr_revived") and not ranking.backdoors):
        return set()
    seeds, losses = ranking.backdoors if base == "bsr" else len(ranking.seeds), {}
    for name, entry in ranking.entries.items():
        # A rate that was revived with another step size is no better or worse.
        unlike = base == "bsr_revived" and entry.lacks_revival
        if name in shown and entry.place and entry[measure].seeds == seeds and not unlike:
            mean = entry[measure].mean
            losses[name] = {"lower": mean, "higher": -mean, "zero": abs(mean)}[column.better]
    printed = {name: (loss < 0, written(column, abs(loss))) for name, loss in losses.items()}
    least = {name for name in losses if printed[name] == printed[min(losses, key=losses.__getitem__)]}
    return {name for name in least if not _is_bound(ranking.entries[name], measure)}


def _mean(board: Board, measure: str, estimate: Estimate, seeds: int, bound: bool) -> str:
    column, base = board.columns[measure], measure.removesuffix(DIFFERENCE)
    mean = _with_minus(written(column, estimate.mean))
    mean = "+" * bool(base != measure and re.match("[0.]*[1-9]", mean)) + mean
    # A cost that is the same on every seed has no deviation.
    alike = base in COSTS and "±" not in with_spread(column, estimate.mean, estimate.deviation)
    spread = "" if alike or math.isnan(estimate.deviation) else f" ± {written(column, estimate.deviation)}"
    return (f"≥ {mean}" if bound else mean + spread) + f" (n = {estimate.seeds})" * (0 < estimate.seeds != seeds)


def _explanations(fields: Sequence[Field], layout: Layout, rows: Sequence[str], seeds: int) -> Iterator[str]:
    measures = {field.measure.removesuffix(DIFFERENCE) for field in fields}
    if any(field.measure.endswith(DIFFERENCE) for field in fields):
        yield "Δ is the difference from retraining on the same seed, in points for a rate."
    yield from (sentence for measure, sentence in _DEFINITIONS.items() if measure in measures)
    if "score" in measures and seeds > 1:
        yield "The deviation of a score is that of its jackknife pseudo-values."
    named = {field.setting.key: (field.group or field.setting.partition, field.setting.ranking) for field in fields}
    for name, ranking in named.values():
        where = f" at {name}" * (len(named) > 1)
        if "bsr" in measures and (took := ranking.backdoors) < len(ranking.seeds):
            has_rate = any("bsr" in entry.measures for entry in ranking.entries.values())
            counted_on = ", and BSR is of those" * bool(took)
            yield from [f"The backdoor took on {took} of {len(ranking.seeds)} seeds{where}{counted_on}."] * has_rate
        if sentences := cautions(ranking):
            yield " ".join([f"On {name}:"] * bool(where) + sentences)
    unsupported = {variant for _, ranking in named.values() for variant in ranking.unsupported} - {*rows}
    if unsupported := {name for name in unsupported if name in layout.methods or not layout.methods}:
        names = ", ".join(layout.names.get(name, name) for name in sorted(unsupported))
        yield f"Not applicable, or over budget at their defaults: {names}."


def _chosen(entry: Entry) -> str:
    words = {"default": "at their defaults", "manual": "set by hand"}
    return "Parameters " + " or ".join(words.get(rule, f"tuned by {rule}") for rule in entry.selections)


def _with_minus(number: str) -> str:
    """A real minus sign, and none before a number that is printed as zero."""
    return re.sub("^-", "−" if re.search("[1-9∞]", number) else "", number)


def _bold(text: str, applies: bool) -> str:
    return rf"\textbf{{{text}}}" if applies else text


def _stacked(header: str) -> str:
    """A long header on two lines, so that it does not widen its column."""
    words = header.split()
    if len(header) <= 14 or len(words) < 3:
        return escaped(header)
    cut = min(range(1, len(words) - 1), key=lambda n: abs(2 * len(" ".join(words[:n])) - len(header)))
    return rf"\shortstack[r]{{\strut {escaped(' '.join(words[:cut]))}\\{escaped(' '.join(words[cut:]))}}}"
