"""Places by score, and the tests between methods."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from bench.core.errors import InputError
from bench.core.notices import warn
from bench.score.board import (
    CONTROLS,
    FAST_RIVAL,
    FEWEST_SEEDS,
    LOST_RUNS,
    RIVALS,
    Comparison,
    Entry,
    Ranking,
    Setting,
    Verdict,
)
from bench.score.judging import Judge, entry_of
from bench.score.naming import variants_named
from bench.score.pairing import machines
from bench.score.statistics import paired_tests, places

FEWEST_METHODS = 3  # two methods always correlate fully, one way or the other
_STOPPED = "retrain-stopped"
_TESTED_CONTROLS = (_STOPPED, *RIVALS)


def in_order(is_reference: Mapping[str, bool]) -> list[str]:
    """The methods by name, then the controls."""
    order = {name: number for number, name in enumerate(CONTROLS)}
    return sorted(
        is_reference, key=lambda name: (is_reference[name], order.get(name.partition(" ")[0], len(order)), name)
    )


def rank(judges: Sequence[Judge]) -> Ranking:
    """The settings are all valid, or there is only one."""
    runs = [(judge, run) for judge in judges for run in judge.runs]
    covered, is_reference = defaultdict(set), {}
    for judge, run in runs:
        if run.record.status != "unsupported" and run.comparable:
            covered[run.variant].add((judge, run.record.seed))
            is_reference[run.variant] = run.record.reference
    names = in_order(is_reference)
    choices = [covered[name] for name in names if not is_reference[name]] or [covered[name] for name in names]
    # The scenarios that let the most runs be compared, so that one stray record does not shrink the ranking.
    shared = max(choices, key=lambda one: len(one) * sum(other >= one for other in choices), default=set())
    scenarios = {judge: [seed for seed in judge.seeds if (judge, seed) in shared] for judge in judges}
    entries = {name: entry_of(name, scenarios) for name in names}
    for name, entry in entries.items():
        entry.reference = is_reference[name]
        entry.unranked = entry.unranked or (None if covered[name] >= shared else "it lacks some of these scenarios")
        if entry.lost and not entry.reference:  # its score covers only the runs that went well
            entry.unranked = entry.unranked or LOST_RUNS
    why_invalid = judges[0].controls.why_invalid
    ranked = [entry for entry in entries.values() if not (entry.reference or entry.unranked or why_invalid)]
    scores = {entry.variant: entry.scores_by_seed for entry in ranked if entry.scores_by_seed}
    found = places(scores, {entry.variant: entry.allowance for entry in ranked})
    for name, place in found.items():
        entries[name].place = place
    for entry in entries.values():
        entry.rival = None if entry.reference else _rival_of(entry, entries.values())
    return Ranking(
        [judge.key for judge in judges],
        judges[0].first.regime,
        judges[0].budget,
        why_invalid,
        entries={name: entries[name] for name in [*found, *entries]},
        seeds=sorted({seed for _, seed in shared}),
        scenarios=len(shared),
        backdoors=sum(seed in judge.attacked for judge, seed in shared),
        left_out=sum(len(judge.seeds) for judge in judges) - len(shared),
        unsupported=sorted({run.variant for _, run in runs if run.record.status == "unsupported"} - {*entries}),
        machines=machines(run.record for _, run in runs),
        task=judges[0].first.config.get("task", "classification"),  # the first release had no other
    )


def _rival_of(entry: Entry, entries: Iterable[Entry]) -> str | None:
    """The best row of those that have what the method has. Each of them must be there, within the budget."""
    names = RIVALS if "public" in entry.parties else (FAST_RIVAL,)
    rivals = [each for each in entries if each.method in names and each.scores_by_seed and not each.unranked]
    if {each.method for each in rivals} != {*names}:
        return None
    return min(rivals, key=lambda each: (each.lost, each["score"].mean)).variant


def _compared(pairs: Sequence[tuple[Entry, Entry]]) -> list[Comparison]:
    allowances = [max(one.allowance, other.allowance) for one, other in pairs]
    return paired_tests([(one.scores_by_seed, other.scores_by_seed) for one, other in pairs], allowances)


def judge_against_rivals(rankings: Iterable[Ranking]) -> None:
    """The tests of these rankings against one kind of control are corrected together."""
    placed = [(entry, ranking.entries) for ranking in rankings for entry in ranking.entries.values() if entry.place]
    for entry, verdict in _verdicts([(entry, rows[entry.rival]) for entry, rows in placed if entry.rival]):
        entry.beats_rival = verdict
    for entry, verdict in _verdicts([(entry, rows[_STOPPED]) for entry, rows in placed if _STOPPED in rows]):
        entry.beats_stopped = verdict


def _verdicts(pairs: Sequence[tuple[Entry, Entry]]) -> Iterator[tuple[Entry, Verdict]]:
    for (entry, _), test in zip(pairs, _compared(pairs), strict=True):
        if test.significant:
            yield entry, "yes" if test.difference.mean < 0 else "no"
        else:
            yield entry, "too few seeds" if math.isnan(test.p) else "tie"


def agreement(ranking: Ranking, judges: Sequence[Judge], earlier: Sequence[Ranking]) -> list[float]:
    """Over the methods that have a place in both rankings."""
    import pandas as pd

    def scores(of: Ranking) -> dict[str, float]:
        return {name: entry["score"].mean for name, entry in of.entries.items() if entry.place}

    def scores_on(seeds: list[int]) -> dict[str, float]:
        return {
            name: float(np.mean([each.judge(each.models(name, seeds)).score for each in judges]))
            for name in scores(ranking)
        }

    halves = (scores_on(ranking.seeds[::2]), scores_on(ranking.seeds[1::2]))
    pairs = [halves, *((scores(ranking), scores(other)) for other in earlier)]
    # A table's Spearman gives NaN without a warning where all the scores are equal.
    return [
        float(pd.DataFrame(pair, dtype=float).T.corr("spearman", FEWEST_METHODS).to_numpy()[0, 1]) for pair in pairs
    ]


def tests_against(against: str, setting: Setting, judge: Judge) -> dict[str, dict[str, Comparison]]:
    """Of the other methods and the rivals. Nothing, with a warning, if the setting has nothing to test."""
    names, ranking = variants_named(against, judge.runs), setting.ranking
    if len(names) > 1:
        raise InputError(f"--against: {setting.title} has several rows of {against}. Name one: {'; '.join(names)}.")

    def seeds_of(name: str) -> set[int]:
        return {run.record.seed for run in judge.models(name, ranking.seeds)}

    tested = [
        name for name, entry in ranking.entries.items() if entry.method in _TESTED_CONTROLS or not entry.reference
    ]
    others = [name for name in tested if name not in names]
    seeds = seeds_of(names[0]) if names else set()
    if ranking.why_invalid or len(seeds) < FEWEST_SEEDS or not others:
        few = f"it has a model of {against} on {len(seeds)} of its seeds, and {FEWEST_SEEDS} are needed"
        reason = ranking.why_invalid or (few if others else "it has no other method")
        warn(f"There are no tests for {setting.title}: {reason}.")
        return {}
    # Both scores are made anew from the seeds that both methods have.
    shared = {name: {judge: seeds & seeds_of(name)} for name in others}
    pairs = [(entry_of(name, both), entry_of(names[0], both)) for name, both in shared.items()]
    return {names[0]: dict(zip(others, _compared(pairs), strict=True))}
