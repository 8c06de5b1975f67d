"""Whether a setting is a test at all, and how a method fares on some scenarios."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np
from scipy.special import chdtrc

from bench.score.board import Entry, Estimate, Run
from bench.score.pairing import numbers
from bench.score.shares import MEASURES, REVIVED, Controls, Judgement, held_against, measured
from bench.score.sources import departures_of, evidence_of, works_securely
from bench.score.statistics import estimates, mean_of
from bench.score.traces import trace_names
from bench.spec.records import Record

SPEEDUP_RESIDUE = 0.25  # a method that leaves more has not done retraining's job, at any speed
CHI2_LEVEL = 0.001
_SCALE = ("original", "retrain", "reset")
_CURVES = ("test_acc", "bsr", "forget_acc", "test_loss", "forget_loss")
_NO_TWINS = "it was measured without the twin probes, so run it again"
_NO_CLASSES = "its task has no classes, and the score needs an accuracy (compare each method's losses with retrain's)"
# By the name of each of the board's columns, a record's column and, for a plugin's, the digest of its code.
Origins = Mapping[str, tuple[str, str | None]]


class Judge:
    """The runs of one setting."""

    def __init__(self, key: str, runs: Sequence[Run], origins: Origins) -> None:
        self.key, self.runs, self.origins, self.first = key, runs, origins, runs[0].record
        self.seeds = sorted({run.record.seed for run in runs})
        self.attacked = {run.record.seed for run in runs if run.backdoor_took}
        self.budget: float = min(self.first.config["budget"][name] for name in ("rounds", "flops"))
        self.by_variant: dict[str, dict[int, Run]] = {}
        for run in runs:
            self.by_variant.setdefault(run.variant, {})[run.record.seed] = run
        self._shown = {run.record.seed: run.controls for run in runs if not run.foreign}
        imported = bool(self.first.config.get("imported", {}).get("trained"))
        shown = [self._shown.get(seed, {}) for seed in self.seeds]
        self._traces = trace_names(vars(controls["original"]) for controls in shown if "original" in controls)
        blind = self._scale(shown, sorted(set().union(*shown) - {*_SCALE})) if self._traces else []
        original, retrain, reset = self._scale(shown)
        self.controls = Controls(
            original,
            retrain,
            reset,
            imported,
            forgets_class=self.first.request == "class",
            traces=self._traces,
            blind=blind,
        )
        if {run.record.test_acc for run in runs if run.record.status == "ok"} == {None}:
            self.controls.why_invalid = _NO_CLASSES

    def models(self, variant: str, seeds: Collection[int]) -> list[Run]:
        runs = self.by_variant.get(variant, {})
        return [runs[seed] for seed in sorted(seeds) if seed in runs and runs[seed].record.status == "ok"]

    def judge(self, models: Sequence[Run]) -> Judgement:
        controls = self.controls.measured_as(*self._scale([run.controls for run in models]))
        values = measured([vars(run.record) for run in models], self._traces)
        tried = np.ones(values.shape, bool)
        tried[:, REVIVED] = np.array([self.revived(run.record, run.controls) for run in models], bool)[:, None]
        if any(map(self.lacks_twins, models)):
            tried[:, len(MEASURES) :] = np.repeat(controls.traces.is_mark, 2)
        return controls.judge(held_against(np.where(tried, values, np.nan), controls.original, tried))

    def lacks_twins(self, run: Run) -> bool:
        """Twins are no part of a setting, so a record may be from before its controls had them."""
        return "lean" in self._traces and "lean" not in run.record.traces

    def revived(self, record: Record, controls: Mapping[str, Record]) -> bool:
        """Revival is no part of a setting, so records may differ in it. Only rates that were measured alike count."""
        alike = [record, controls.get("retrain"), self._shown.get(record.seed, {}).get("retrain")]
        audits = [each.config["audit"] for each in alike if each and each.config["audit"].get("revive")]
        return len(audits) == len(alike) and len({audit["revive_lr"] for audit in audits}) == 1

    def counted(self, seeds: Collection[int]) -> Collection[int]:
        """BSR is of the seeds on which the backdoor took, or of all if it took on none."""
        return self.attacked.intersection(seeds) or seeds

    def values(self, run: Run, counted: Collection[int]) -> list[float | None]:
        """In the order of the board's columns. Two versions of a metric's code are never averaged together."""
        record = run.record
        known = (
            vars(record)
            | run.relative
            | (record.model_extra or {})
            | run.derived()
            | ({} if record.seed in counted else {"bsr": None})
        )
        return [known.get(name) if code == record.metrics.get(name) else None for name, code in self.origins.values()]

    def _scale(self, by_seed: Sequence[Mapping[str, Record]], names: Sequence[str] = _SCALE) -> list[np.ndarray]:
        arrays = []
        for name in names:
            points = [vars(controls[name]) if name in controls else {} for controls in by_seed]
            arrays.append(values := measured(points, self._traces))
            unlike = [name in controls and not self.revived(controls[name], controls) for controls in by_seed]
            values[np.ix_(np.flatnonzero(unlike), np.array(REVIVED))] = np.nan
        return arrays


def entry_of(variant: str, scenarios: Mapping[Judge, Collection[int]]) -> Entry:
    """`scenarios` has the seeds of each setting."""
    found = [
        judge.by_variant.get(variant, {}).get(seed) for judge, seeds in scenarios.items() for seed in sorted(seeds)
    ]
    records = [run.record for run in found if run]
    models = {judge: judge.models(variant, seeds) for judge, seeds in scenarios.items()}
    judged = {judge: judge.judge(runs) for judge, runs in models.items() if runs}
    measures, scores_by_seed = _measures(scenarios, models, judged)
    allowance = sum(judgement.allowance for judgement in judged.values()) / max(1, len(judged))
    if score := measures.get("score"):
        measures["score"] = replace(score, half_width=score.half_width + allowance)
    residues: dict[str, float] = defaultdict(float)
    for judgement in judged.values():
        if judgement.probe:
            residues[judgement.probe] += judgement.residue
    over_budget = sum(bool(record.over_budget) for record in records)
    unlike = [
        not judge.revived(run.record, run.controls)
        for judge in judged
        if any(MEASURES[column] in judge.controls.probes for column in REVIVED)
        for run in models[judge]
    ]
    older = any(judge.lacks_twins(run) for judge, runs in models.items() for run in runs)
    reasons = [*(record.unranked for record in records), "over budget" * bool(over_budget), _NO_TWINS * older]
    probes = dict.fromkeys(name for judgement in judged.values() for name in judgement.shares)
    shares = {name: fmean(each.shares[name] for each in judged.values() if name in each.shares) for name in probes}
    measures |= (
        {"mark": Estimate(shares["mark"], seeds=measures["residue"].seeds if "residue" in measures else 0)}
        if "mark" in shares
        else {}
    )
    [(judge, seeds), *others] = scenarios.items()
    return Entry(
        variant,
        method=records[0].method if records else variant,
        reference=any(record.reference for record in records),
        measures=measures,
        scores_by_seed=scores_by_seed,
        allowance=allowance,
        probe=max(residues, key=residues.__getitem__, default=None),
        curves={} if others else _curves(models[judge], judge.counted(seeds)),
        statuses=dict(sorted(Counter(run.record.status if run else "missing" for run in found).items())),
        over_budget=over_budget,
        unranked=next(filter(None, reasons), None),
        shares=shares,
        chi2_failed=any(map(_fails_chi2, models.values())),
        lacks_revival=any(unlike),
        uncounted=sorted({name for record in records for name in record.uncounted}),
        parties=sorted({party for record in records for party in record.parties}),
        selections=sorted({record.selection for record in records}),
        blind=bool(judged) and all(run.record.blind for runs in models.values() for run in runs),
        departures=sorted({name for record in records for name in departures_of(record)}),
        evidence=evidence_of(records),
        secure_aggregation=works_securely(records),
        foreign=any(run.foreign for run in found if run),
        submitted=next((run.submitted for run in found if run and run.submitted), None),
    )


def _measures(
    scenarios: Mapping[Judge, Collection[int]], models: Mapping[Judge, list[Run]], judged: Mapping[Judge, Judgement]
) -> tuple[dict[str, Estimate], dict[int, float]]:
    if not judged:
        return {}, {}
    seeds, names = sorted(set().union(*scenarios.values())), [*next(iter(judged)).origins, "score"]
    values = np.full((len(judged), len(seeds), len(names)), np.nan)
    for table, (judge, judgement) in zip(values, judged.items(), strict=True):
        rows, counted = [seeds.index(run.record.seed) for run in models[judge]], judge.counted(scenarios[judge])
        table[rows, :-1], table[rows, -1] = [judge.values(run, counted) for run in models[judge]], judgement.by_seed
    by_seed = mean_of(values)
    by_seed += mean_of(mean_of(values, 1)) - mean_of(by_seed)  # where seeds are missing, the settings still weigh alike
    found = dict(zip(names, estimates(by_seed), strict=True))
    shares = mean_of(np.array([[each.score, each.residue, each.damage] for each in judged.values()])).tolist()
    speedups = [
        _speedup(models[judge]) if each.residue <= SPEEDUP_RESIDUE else math.nan for judge, each in judged.items()
    ]
    # These are made of means over seeds, so they have no deviation of their own.
    whole = {"residue": shares[1], "damage": shares[2], "speedup": math.prod(speedups) ** (1 / len(speedups))}
    count = len({run.record.seed for runs in models.values() for run in runs})
    found |= {name: Estimate(value, seeds=count) for name, value in whole.items()}
    found["score"] = replace(found["score"], mean=shares[0])
    scores = {seed: value for seed, value in zip(seeds, by_seed[:, -1].tolist(), strict=True) if not math.isnan(value)}
    return {name: estimate for name, estimate in found.items() if not math.isnan(estimate.mean)}, scores


def _curves(models: Sequence[Run], attacked: Collection[int]) -> dict[str, list[Estimate]]:
    """A curve ends where one of its seeds does, or it would jump to the mean of the others."""
    found = {}
    for name in _CURVES:
        curves = [run.record.curve for run in models if name != "bsr" or run.record.seed in attacked]
        by_round = [[point.get(name) for point in points] for points in zip(*filter(None, curves), strict=False)]
        if len(by_round) > 1 and None not in by_round[0]:
            found[name] = estimates(np.array(by_round, float).T)
    return found


def _fails_chi2(models: Sequence[Run]) -> bool:
    chi2, count = np.nansum(numbers([run.record for run in models], ["canary_chi2", "canary_count"]), axis=0)
    return bool(count and chdtrc(count, chi2) < CHI2_LEVEL)


def _speedup(models: Sequence[Run]) -> float:
    """Later requests of a sequence have none, because their costs include the earlier ones'."""
    needed = spent = 0.0
    for run in models:
        record, retrain, reset = run.record, run.controls.get("retrain"), run.controls.get("reset")
        if retrain and reset and retrain.progress and record.step == 1:
            needed += flops_to_reach(record.test_acc or 0, reset.test_acc or 0, retrain.progress)
            spent += record.flops_unlearn or 0
    return needed / spent if spent else math.inf if needed else math.nan


def flops_to_reach(goal: float, start: float, progress: list[dict[str, float]]) -> float:
    """Where retraining first has this accuracy, between the points that were measured. All of it, if it never has."""
    flops, accuracy = 0.0, start
    for point in progress if goal > start else ():
        if point["test_acc"] >= goal:
            return flops + (point["flops"] - flops) * (goal - accuracy) / (point["test_acc"] - accuracy)
        flops, accuracy = point["flops"], point["test_acc"]
    return flops
