"""What a suite's records show, in sentences for its front page. Methods stand in quotes, since one is called “not”."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping

from bench.render.front_tables import named_rankings
from bench.render.text import listed
from bench.score.board import Board, Entry, Ranking

STOPPED = 0.1  # a backdoor counts as stopped if at most this share of it is left
KEPT = 0.25  # and the data as hidden if another probe finds this share
PREPARED = 0.05  # a smaller preparation is not worth a remark
ALIKE = 0.7  # the correlation from which two orders count as much the same


def findings(board: Board) -> dict[str, str]:
    """By question. The main ranking is the first track's at its largest budget, where methods can do the most."""
    rankings = named_rankings(board)
    first = next(track for track in board.tracks if track.rankings)
    main = next(name for name, ranking in rankings.items() if ranking is first.rankings[-1])
    answers = {
        "Which methods beat tuned blind retraining?": _winners(rankings),
        "Which only hide?": _hiders(main, rankings[main]),
        "What is left under secure aggregation?": _secure(main, rankings),
        "Does the order hold from one track to another?": _order(main, rankings),
    }
    return {question: answer for question, answer in answers.items() if answer}


def _wins(rankings: Mapping[str, Ranking], secure_only: bool = False) -> list[str]:
    """A phrase for each method that has any, and those with the most come first."""
    wins: dict[str, dict[str, Entry]] = defaultdict(dict)
    for name, ranking in rankings.items():
        for entry in _placed(ranking):
            if entry.beats_rival == "yes" and (entry.secure_aggregation or not secure_only):
                wins[entry.variant][name] = entry
    methods = sorted(wins, key=lambda method: -len(wins[method]))
    return [f"“{method}” on {listed(wins[method])}{_price(wins[method].values())}" for method in methods]


def _price(entries: Collection[Entry]) -> str:
    """What a method has that the budget does not count."""
    preparation = max(entry["preparation_share"].mean for entry in entries)
    extras = ["public data"] * any("public" in entry.parties for entry in entries)
    extras += [f"up to {preparation:.0%} of retraining's FLOPs spent beforehand"] * (preparation >= PREPARED)
    return f" (with {listed(extras)})" if extras else ""


def _winners(rankings: Mapping[str, Ranking]) -> str | None:
    verdicts = [entry.beats_rival for ranking in rankings.values() for entry in _placed(ranking)]
    if not (tested := sum(verdict in ("yes", "no", "tie") for verdict in verdicts)):
        return None
    wins = _wins(rankings)
    lead = f"These are shown to: {'; '.join(wins)}." if wins else "None is shown to, on any track."
    return (
        f"{lead} Of {tested} comparisons with a rival, the method wins {verdicts.count('yes')} and loses "
        f"{verdicts.count('no')}. The seeds cannot decide the other {verdicts.count('tie')}."
    )


def _hiders(name: str, ranking: Ranking) -> str | None:
    stop = [entry for entry in _placed(ranking) if entry.shares.get("bsr", math.inf) <= STOPPED]
    if not stop:
        return None
    hiders = [f"“{entry.variant}” ({entry['residue'].mean:.2f})" for entry in stop if entry["residue"].mean >= KEPT]
    count = f"{len(stop)} of the {len(_placed(ranking))} ranked methods"
    lead = f"On {name}, {count} remove at least {1 - STOPPED:.0%} of the backdoor."
    found = (
        f"Another probe still finds at least {KEPT:.0%} of the leaver's trace in {listed(hiders or ['none of them'])}."
    )
    marked = sum(entry["mark"].mean >= KEPT for entry in stop)
    return f"{lead} {found}" + f" In {marked} of the {len(stop)}, the weights keep that much of its mark." * bool(
        marked
    )


def _secure(main: str, rankings: Mapping[str, Ranking]) -> str | None:
    placed = _placed(rankings[main])
    if not (secure := [entry for entry in placed if entry.secure_aggregation]):
        return None
    best = min(secure, key=lambda entry: entry["score"].mean)
    sentences = [
        f"{len(secure)} of the {len(placed)} ranked methods of {main} work there.",
        f"The best of them is “{best.variant}”{_price([best])}, with a score of {best['score'].mean:.2f}.",
    ]
    if best.rival:
        wins = _wins(rankings, secure_only=True)
        sentences.append(f"Its rival works too, and has {rankings[main].entries[best.rival]['score'].mean:.2f}.")
        sentences.append(
            f"Such methods beat the rival here: {'; '.join(wins)}." if wins else "No such method wins on any track."
        )
    return " ".join(sentences)


def _order(main: str, rankings: Mapping[str, Ranking]) -> str | None:
    names = list(rankings)
    # A ranking's `agreement` starts with its own halves, and goes on with the rankings before it.
    pairs = {name: sorted((names.index(name), names.index(main))) for name in names if name != main}
    found = {name: rankings[names[later]].agreement[1 + earlier] for name, (earlier, later) in pairs.items()}
    known = sorted((name for name, value in found.items() if not math.isnan(value)), key=lambda name: -found[name])
    parts = {
        verdict: [f"{name} ({found[name]:.2f})" for name in known if (found[name] >= ALIKE) == alike]
        for verdict, alike in (("It is much the same", True), ("It differs", False))
    }
    sentences = [f"{verdict} on {listed(tracks)}." for verdict, tracks in parts.items() if tracks]
    lead = f"The figures are rank correlations with the order of {main}, where 1 is the same order."
    return " ".join([lead, *sentences]) if known else None


def _placed(ranking: Ranking) -> list[Entry]:
    return [entry for entry in ranking.entries.values() if entry.place]
