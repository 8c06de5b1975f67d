"""The board: all that a view may show, as plain data. A number that does not apply is NaN, and null in board.json."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, PlainSerializer

from bench.spec.columns import Column
from bench.spec.records import Record
from bench.spec.suites import SuiteRules

LEVEL = 0.05
FEWEST_SEEDS = 3  # for any claim that one method beats another
RIVALS = FAST_RIVAL, PUBLIC_RIVAL = "retrain-fast", "retrain-public"  # the controls that are tuned as methods are
CONTROLS = ["retrain", "retrain-reseeded", "retrain-stopped", *RIVALS, "original", "reset"]
LOST_RUNS = "some of its runs gave no model"  # a reason to have no place
DIFFERENCE = ":diff"  # ends the name of a column that is another's difference from retraining
Verdict = Literal["yes", "no", "tie", "too few seeds"]
Number = Annotated[float, BeforeValidator(lambda value: math.nan if value is None else value)]
Unbounded = Annotated[Number, PlainSerializer(lambda value: str(value) if math.isinf(value) else value)]


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, their standard deviation, and half the mean's 95% interval."""

    mean: Unbounded = math.nan
    deviation: Number = math.nan
    half_width: Number = math.nan
    seeds: int = 0


@dataclass
class Comparison:
    """A paired test of two methods' scores. With too few seeds it has only the difference."""

    difference: Estimate
    t: Unbounded = math.nan
    p: Number = math.nan
    p_holm: Number = math.nan

    @property
    def significant(self) -> bool:
        return self.p_holm < LEVEL


@dataclass(frozen=True)
class Submitted:
    """The submission that some records come from."""

    folder: str
    about: str
    plugins: list[str]
    recomputed: bool


@dataclass
class Run:
    """A record, with what follows from the controls of its scenario."""

    record: Record
    controls: Annotated[dict[str, Record], Field(exclude=True)] = field(default_factory=dict)  # those with a model
    foreign: bool = False  # they are another machine's, and not those that the board shows
    gap: Number = math.nan
    backdoor_took: bool = False
    comparable: bool = False  # original and retrain have models
    variant: str = ""  # the method's name, with what tells it from other runs of the method
    setting: str = ""  # a setting's key
    relative: dict[str, float] = field(default_factory=dict)  # its costs and recovery, beside its retraining
    file: str = ""  # the record's path
    submitted: Submitted | None = None

    def derived(self) -> dict[str, Any]:
        """The columns that are not stored. A cost's total includes the preparation."""
        record = self.record
        pairs = {"flops_total": (record.flops_prepare, record.flops_unlearn)}
        pairs["comm_total"] = (record.comm_prepare_bytes, record.comm_bytes)
        totals = {name: math.nan if a is None or b is None else a + b for name, (a, b) in pairs.items()}
        return {"gap": self.gap, "variant": self.variant, "backdoor_took": self.backdoor_took, **totals}


@dataclass
class Entry:
    """How a method fared on some scenarios. Each setting has the same weight in its means."""

    variant: str
    method: str
    reference: bool
    measures: dict[str, Estimate]  # by the names of the board's columns
    scores_by_seed: dict[int, float]  # jackknife pseudo-values, on which the interval and the tests rest
    allowance: float  # what the score's interval has beyond theirs, since the score is the largest of several shares
    probe: str | None  # the one that found the most residue
    shares: dict[str, float]  # of the original's trace, by each probe that the original passes
    curves: dict[str, list[Estimate]]  # over further rounds, for an entry of one setting
    statuses: dict[str, int]  # how many runs are ok, diverged, failed, unsupported or missing
    over_budget: int
    unranked: str | None
    chi2_failed: bool
    lacks_revival: bool  # the controls were revived, and some run of the method was not, or not alike
    uncounted: list[str]
    parties: list[str]
    selections: list[str]
    blind: bool  # its result does not depend on the forgotten data
    departures: list[str]  # the parameters that make it a variant of its source's method
    evidence: str  # the grade of the variant that ran
    secure_aggregation: bool | None
    foreign: bool  # some run is judged against the controls of another machine than the board's
    submitted: Submitted | None
    place: str | None = None  # such as "1" or "2="
    rival: str | None = None  # the variant that it must beat, if that has records here
    beats_rival: Verdict | None = None
    beats_stopped: Verdict | None = None  # the same against `retrain-stopped`, which earns no tick

    def __getitem__(self, column: str) -> Estimate:
        return self.measures.get(column, Estimate())

    @property
    def lost(self) -> int:
        return self.statuses.get("diverged", 0) + self.statuses.get("failed", 0)


@dataclass
class Ranking:
    """The methods on the scenarios that they share, of valid settings that differ in β alone or of one setting."""

    settings: list[str]  # their keys
    regime: str
    budget: float
    why_invalid: str | None
    entries: dict[str, Entry]  # best first, then those without a place, then the controls
    seeds: list[int]
    scenarios: int
    backdoors: int  # the scenarios in which one took
    left_out: int
    unsupported: list[str]
    machines: list[str]
    task: str
    telling: list[str] = field(default_factory=list)  # what sets it apart from others of its track, regime and budget
    # Spearman's correlations: of the scores on every other seed with the rest, and with each earlier ranking.
    agreement: list[Number] = field(default_factory=list)


@dataclass
class Ablation:
    """Runs that differ in one parameter, and the controls, all on the same seeds."""

    method: str
    parameter: str
    lines: dict[str, list[tuple[Any, Entry]]]  # by label, the parameter's values with their results
    controls: dict[str, Entry]
    seeds: int
    backdoors: int
    retuned: bool  # a study tuned the other parameters for each value


@dataclass
class Setting:
    key: str
    title: str
    partition: str  # as a table's header
    axes: dict[str, Any]  # its id, dataset, model, regime, partition, beta, request, step and attack
    probes: list[str]  # those that work
    backdoors: int  # the seeds on which one took
    rows: dict[str, Entry]  # each of its table's variants, on all the seeds
    ranking: Ranking
    clients: dict[str, dict[str, Number]]  # by variant, the accuracies of some real clients
    detection_limit: Number = math.nan  # the smallest share that the twins would show
    tests: dict[str, dict[str, Comparison]] = field(default_factory=dict)  # each other method minus the first key
    ablations: list[Ablation] = field(default_factory=list)

    @property
    def valid(self) -> bool:
        return self.ranking.why_invalid is None


@dataclass
class Table:
    """Settings that differ in their partition alone, from the most even to the least."""

    key: str
    title: str
    changes: dict[str, Any]  # the config's keys that are not at their defaults
    seeds: list[int]
    forgotten: list[str]  # real clients, by name
    replaced: list[str]  # the built-ins, methods aside, whose place a user's plugin had
    settings: list[Setting]


@dataclass
class Track:
    """A board that is not a suite's has one, without a name."""

    name: str
    description: str
    planned: int  # scenarios
    finished: int
    tables: list[Table]
    rankings: list[Ranking]  # each over valid settings that differ in β alone
    accuracies: dict[str, Number]  # of `reset` and `retrain`, as means over the settings

    @property
    def settings(self) -> list[Setting]:
        return [setting for table in self.tables for setting in table.settings]


@dataclass
class Source:
    """What a method is, and where it comes from."""

    description: str
    citation: str | None
    evidence: str  # of the least checked variant that ran
    replaces_built_in: bool
    secure_aggregation: bool | None  # whether it works under that, if known


class Board(BaseModel):
    suite: tuple[str, SuiteRules] | None
    columns: dict[str, Column]
    sections: dict[str, list[str]]  # the columns, under the headings of the pages of details
    methods: dict[str, Source]
    tracks: list[Track]
    runs: list[Run]

    @property
    def settings(self) -> list[Setting]:
        return list({setting.key: setting for track in self.tracks for setting in track.settings}.values())
