"""The score, by which methods are tuned and ranked: 0 for retraining, 1 for doing nothing or for starting from w₀.

Arrays have a row per seed, with NaN for what was not measured. Their columns are MEASURES, and then two for each of the
setting's traces. docs/forgetting.md has the definitions.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bench.score.statistics import allowance_of
from bench.score.traces import SLOPES, Point, Traces, squares

# By how much `original` must exceed `retrain`. The last is the accuracy on a forgotten class.
MARGINS = {
    "bsr": 0.2,
    "bsr_revived": 0.2,
    "facts_revived": 0.2,
    "canary_z": 6.0,
    "canary_sign_z": 6.0,
    "target_test_acc": 0.2,
}
PROBES = list(MARGINS)
MEASURES = ["test_acc", *PROBES]
REVIVED = [MEASURES.index(name) for name in ("bsr_revived", "facts_revived")]
BLIND_SHARE = 0.05  # a probe that finds more in a model that never saw the data measures something else
MASKED = 0.3  # by how much the share of the signs must pass every other, before it counts
ACCURACY_MARGIN = 0.05  # by how much `retrain` must beat `reset`
LEAST_ERROR = 1e-4  # so that a perfect test score has a logarithm
_ROUNDING = 1e-12
# Why a setting is no test, each with the keys that cure it.
_NO_CONTROLS = (
    "no seed has a model of original, retrain and reset (keep reset in controls, and lower training.lr if training "
    "diverged)"
)
_WEAK_ATTACK = (
    "the attack did not take: original is {:.1f} points above retrain, not 20 (raise attack.fraction, request.count "
    "or a trigger's attack.size)"
)
_NO_PROBE = (
    "no probe tells original from retrain (plant canaries with canaries.share=1, or a backdoor with attack.fraction)"
)
_IMPORTED = (
    "no probe tells original from retrain, since the harness planted nothing in an imported federation (to rank "
    "methods, sweep the same data and recipe without imported.initial and imported.trained)"
)
_WEAK_CANARIES = (
    "no probe tells original from retrain: its canary z is {:.1f} above retrain's, not 6 (raise canaries.share, "
    "canaries.sigma or training.rounds)"
)
_MISLEADING = (
    "its only probes, {}, also find a trace in a control that never saw the data (add another with canaries.share=1 "
    "or audit.mark=0.3)"
)
_NOTHING_LEARNED = (
    "retraining adds {:.1f} points of accuracy to w₀, not 5 (raise training.rounds or change training.lr, or weaken "
    "w₀ with a lower pretraining.epochs or data.public)"
)


@dataclass(frozen=True)
class Judgement:
    residue: float
    probe: str | None  # the one that gave the residue
    damage: float
    score: float
    by_seed: np.ndarray  # jackknife pseudo-values, which stand in for each seed's score in intervals and tests
    allowance: float  # by how much the interval is wider than theirs
    shares: dict[str, float] = field(default_factory=dict)  # by each probe that works, and the mark


def measured(points: Sequence[Point], traces: Sequence[str] = ()) -> np.ndarray:
    rows = [[*map(point.get, MEASURES), *squares(point, traces)] for point in points]
    return np.array(rows, float).reshape(len(points), len(MEASURES) + 2 * len(traces))


class Controls:
    """What `original`, `retrain` and `reset` say about a setting: which probes work, and whether it is a test."""

    def __init__(
        self,
        original: np.ndarray,
        retrain: np.ndarray,
        reset: np.ndarray,
        imported: bool = False,
        *,
        forgets_class: bool = False,
        traces: Sequence[str] = (),
        blind: Sequence[np.ndarray] = (),
    ) -> None:
        """`blind` has the other controls that never saw the data. They can rule a probe out where there are twins."""
        self.original, self.retrain, self.reset, width = original, retrain, reset, len(MEASURES)
        excess = dict(zip(MEASURES, _means(original - retrain)[0], strict=False))
        self.traces = Traces(traces, _means(original)[0, width:], _counts(original)[0, width:])
        self._passed = [probe for probe, margin in MARGINS.items() if excess[probe] >= margin - _ROUNDING]
        self._passed = [probe for probe in self._passed if forgets_class or probe != "target_test_acc"]
        self._misleading: set[str] = set()
        for control in blind if "lean" in traces else ():
            self._misleading |= {name for name, share in self._shares(control).items() if share[0] > BLIND_SHARE}
        self.probes = [name for name in self._residues(self._shares(original)) if name != "canary_sign_z"]
        gain = _means(retrain - reset)[0, 0]
        faults = []
        if np.isnan(gain + excess["test_acc"]):
            faults.append(_NO_CONTROLS)
        elif imported and not self.probes:
            faults.append(_IMPORTED)
        elif "bsr" not in self._passed and not np.isnan(excess["bsr"]):
            faults.append(_WEAK_ATTACK.format(100 * excess["bsr"]))
        elif self._misleading and not self.probes:
            faults.append(_MISLEADING.format(", ".join(sorted(self._misleading))))
        elif not self.probes:
            faults.append(_NO_PROBE if np.isnan(z := excess["canary_z"]) else _WEAK_CANARIES.format(z))
        if gain < ACCURACY_MARGIN - _ROUNDING:
            faults.append(_NOTHING_LEARNED.format(100 * gain))
        self.why_invalid = ", and ".join(faults) or None

    def measured_as(self, original: np.ndarray, retrain: np.ndarray, reset: np.ndarray) -> "Controls":
        """The same probes and verdict with another machine's controls, so that every method faces the same test."""
        other = copy.copy(self)
        other.original, other.retrain, other.reset = original, retrain, reset
        return other

    def judge(self, method: np.ndarray) -> Judgement:
        """Each measure is averaged over the seeds first, on those where the method and the controls all have it."""
        shared = self._shared(method)
        accuracies = (_means(np.where(shared, each, np.nan))[:, 0] for each in (method, self.retrain, self.reset))
        tested, error, worst = (np.maximum(1 - accuracy, LEAST_ERROR) for accuracy in accuracies)
        with np.errstate(divide="ignore", invalid="ignore"):
            damage = np.where(worst > error, np.log(tested / error) / np.log(worst / error), np.nan)
        signed = self._signed_shares(method)
        shares = _clipped(signed)
        residues = self._residues(shares)
        parts = [damage, *(signed[name] for name in residues if name != "canary_sign_z")]
        parts += [-signed["canary_z"]] if "canary_z" in residues else []
        damage = np.maximum(0, damage)
        residue = np.fmax.reduce([np.full_like(damage, np.nan), *residues.values()])
        probe = next((name for name, share in residues.items() if share[0] == residue[0] > 0), None)
        scores = np.maximum(residue, damage) + (np.nan if self.why_invalid else 0)
        found = {name: float(share[0]) for name, share in shares.items()}
        used, by_seed = shared[:, 0], _pseudo_values(scores, shared[:, 0])
        allowance = allowance_of(np.column_stack(parts)[[True, *used]], by_seed[used])
        return Judgement(residue[0], probe, damage[0], scores[0], by_seed, allowance, found)

    def _shared(self, method: np.ndarray) -> np.ndarray:
        return ~np.isnan(method + self.original + self.retrain) & ~np.isnan(method + self.retrain)[:, :1]

    def _shares(self, method: np.ndarray) -> dict[str, np.ndarray]:
        return _clipped(self._signed_shares(method))

    def _signed_shares(self, method: np.ndarray) -> dict[str, np.ndarray]:
        """By each probe that the original passes, on all the seeds and then without each."""
        shared, width = self._shared(method), len(MEASURES)
        kept = [np.where(shared, values, np.nan) for values in (method, self.original, self.retrain)]
        tested, original, retrain = map(_means, kept)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = dict(zip(MEASURES, ((tested - retrain) / (original - retrain)).T, strict=False))
        shares = {name: ratios[name] for name in self._passed}
        traced = self.traces.shares(tested[:, width:], original[:, width:], _counts(kept[0])[:, width:]).T
        if "lean" in self.traces.names and shared[:, width + 2 * self.traces.names.index("lean")].any():
            shares = {name: share for name, share in shares.items() if name not in SLOPES}
            shares |= {
                name: share
                for name, share, mark in zip(self.traces.names, traced, self.traces.is_mark, strict=True)
                if not mark
            }
        shares["mark"] = np.fmax.reduce(traced[self.traces.is_mark], initial=np.nan)
        return {name: share for name, share in shares.items() if not np.isnan(share[0])}

    def _residues(self, shares: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The shares that count."""
        found = {name: share for name, share in shares.items() if name not in self._misleading}
        signs = found.pop("canary_sign_z", None)
        # The mark shows who took part, however clean the behaviour, so it counts only where nothing else guards.
        if found.keys() - {"bsr", "bsr_revived", "facts_revived", "target_test_acc", "mark"}:
            found.pop("mark", None)
        # The signs repeat what canary_z says, with noise of their own, unless a method has masked its gradient.
        if signs is not None and found:
            found["canary_sign_z"] = np.where(signs > np.fmax.reduce([*found.values()]) + MASKED, signs, np.nan)
        return found


def _clipped(shares: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Noise that is pushed the other way is still known. A backdoor that is weaker than chance is not."""
    return {name: abs(share) if name in SLOPES else np.maximum(share, 0) for name, share in shares.items()}


def held_against(method: np.ndarray, original: np.ndarray, tried: np.ndarray | bool = True) -> np.ndarray:
    """A probe that was tried on a model and gave no number counts as if nothing had been forgotten."""
    return np.where(np.isnan(method) & tried & ~np.isnan(method[:, :1]), original, method)


def _means(values: np.ndarray) -> np.ndarray:
    """The mean over all seeds, and then one without each seed."""
    sums, counts = _sums(np.nan_to_num(values)), _counts(values)
    return np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0)


def _counts(values: np.ndarray) -> np.ndarray:
    return _sums(1 - np.isnan(values))


def _sums(values: np.ndarray) -> np.ndarray:
    return np.vstack([values.sum(0), values.sum(0) - values])


def _pseudo_values(scores: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Centred on the score itself, so that methods come in the order of the scores that are printed."""
    values, without = np.full(len(used), np.nan), scores[1:][used]
    if used.any():
        without = np.where(np.isfinite(without), without, scores[0])
        values[used] = scores[0] + (used.sum() - 1) * (without.mean() - without)
    return values
