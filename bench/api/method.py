"""What a method plugin declares and returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

from bench.core.errors import InputError, unknown, validated
from bench.core.registry import Registry
from bench.core.sources import is_built_in
from bench.core.torch_settings import settings_kept
from bench.spec.records import EVIDENCE
from bench.spec.regimes import REGIMES
from bench.spec.scenario import Scenario, why_unsupported
from bench.spec.sections import Section
from bench.spec.stored import current_params
from bench.tasks.task import TASKS

if TYPE_CHECKING:
    from torch import Tensor

    from bench.api.context import Context
    from bench.api.tape import Tape
    from bench.federation.clients import Client

PARTIES = ("target", "retained", "public")


@dataclass(frozen=True)
class Range:
    """An interval to search, ends included. Two ints make it an integer range."""

    low: float  #: The smallest value.
    high: float  #: The largest value.
    log: bool = False  #: Whether to search on a logarithmic scale.

    def __contains__(self, value: object) -> bool:
        return isinstance(value, int | float) and self.low <= value <= self.high


@dataclass(frozen=True)
class Result:
    """What `unlearn` may return in place of bare weights."""

    weights: Tensor  #: The new weights, as a flat vector.
    #: In `ntk`, where the tangent model is taken. By default that is the anchor of the last round.
    anchor: Tensor | None = None
    state: Any = None  #: It comes back as `ctx.state` at the next request, and is billed as storage.
    diagnostics: dict[str, float] = field(default_factory=dict)  #: The method's own numbers, which the record keeps.
    newton_damping: float | None = None  #: Set by a Newton step on the public Hessian, to have its own bound audited.
    buffers: Tensor | None = None  #: BatchNorm's statistics. By default the retained clients estimate them anew.
    members: int | None = None  #: The size of an ensemble. `Result.ensemble` sets it.

    @classmethod
    def ensemble(cls, members: Sequence[Result], **others: Any) -> Result:
        """Models that predict by the mean of their probabilities. Each tensor gets one row for each member."""
        import torch

        parts = {name: [getattr(member, name) for member in members] for name in ("weights", "anchor", "buffers")}
        rows: dict[str, Any] = {
            name: torch.stack(own) for name, own in parts.items() if all(each is not None for each in own)
        }
        return cls(**rows, **others, members=len(members))


@dataclass(frozen=True)
class Provenance:
    """Where a method comes from, and the strongest evidence that this code is that method."""

    citation: str  #: The paper, in a few words.
    #: It agrees with a published figure, the authors' code, a third party's, a hand calculation, or was not checked.
    evidence: Literal["figure", "code", "third-party", "hand", "none"] = "none"
    key: str | None = None  #: Its entry in a BibTeX file.
    #: The values that give the source's method. A row with others says so, and its grade is at most `hand`.
    faithful: Mapping[str, Any] = field(default_factory=dict, hash=False)
    name: str | None = None  #: How a paper's tables print it, such as "FedEraser".

    def __post_init__(self) -> None:
        if self.evidence not in EVIDENCE:
            raise InputError(unknown("grade of evidence", str(self.evidence), EVIDENCE))


class Recorder(Section):
    """Keeps something from training for every client, without knowing who will leave. Fields are its settings."""

    def __hash__(self) -> int:
        return hash(type(self))  # a setting may be a list or a dict

    def on_round(self, tape: Tape, index: int, clients: Sequence[Client], updates: Tensor) -> None:
        """Sees round `index` (from 0): `tape.weights` before it, and one row of `updates` per client."""

    def on_end(self, tape: Tape) -> None:
        """Runs once, with the trained weights in `tape.weights`."""

    def refresh(self, tape: Tape) -> None:
        """Override to record anew before each later request of a sequence."""

    def expected_floats(self, scenario: Scenario, parameters: int) -> int:
        """Roughly how many numbers will be kept, for the estimate of disk use."""
        return scenario.clients * parameters


class Method(Section):
    """An unlearning method. Fields are its parameters."""

    needs: ClassVar[tuple[str, ...]] = ()  #: The parties that must take part: any of "target", "retained" and "public".
    regimes: ClassVar[tuple[str, ...]] = tuple(REGIMES)  #: The regimes in which it runs.
    needs_classes: ClassVar[bool] = False  #: Whether it reads logits or class labels, which some tasks lack.
    #: Whether it takes a client's share out of training's means, which only the aggregator `mean` has.
    needs_mean: ClassVar[bool] = False
    reference: ClassVar[bool] = False  #: Whether it is a control. Those always run and are never ranked.
    rival: ClassVar[bool] = False  #: Whether it is a control that is tuned and held to the budget as a method is.
    #: Whether its result stays the same when the forgotten data changes. `bench.check` tests the claim.
    blind: ClassVar[bool] = False
    #: Whether its defaults run under `training.secure` when one client leaves. `bench.check` tests the claim.
    secure_aggregation: ClassVar[bool | None] = None
    provenance: ClassVar[Provenance | None] = None  #: Where it comes from, and how this code was checked.

    def unlearn(self, ctx: Context) -> Tensor | Result:
        """Return the weights after forgetting `ctx.targets`. Every method defines this."""
        raise NotImplementedError(f"{type(self).__name__} must define unlearn(self, ctx)")

    def parties(self, scenario: Scenario) -> tuple[str, ...]:
        """Who must take part: any of "target", "retained" and "public". Override if `needs` depends on something."""
        return self.needs

    def is_blind(self, scenario: Scenario) -> bool:
        """Override if `blind` depends on the scenario or on a parameter."""
        return self.blind

    def recorders(self, scenario: Scenario) -> Sequence[Recorder]:
        """What must be kept from training. `ctx.recording` and `ctx.collect` read it back."""
        return ()

    def unsupported(self, scenario: Scenario) -> str | None:
        """Why the method cannot serve this scenario, if it cannot."""
        if scenario.regime not in self.regimes:
            return f"it is defined for the {' and '.join(self.regimes)} regime only"
        return None

    def unranked(self, scenario: Scenario) -> str | None:
        """Why its results are shown but not ranked in this scenario, if that is so."""
        return None

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        """Defaults that depend on the scenario; they replace those of the fields."""
        return {}

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Range | list[Any]]:
        """A range or a list of choices for each searched parameter, the main one first."""
        return {}


METHODS: Registry[type[Method]] = Registry("method")
MethodClass = TypeVar("MethodClass", bound=type[Method])


def register(name: str) -> Callable[[MethodClass], MethodClass]:
    """Class decorator that makes a `Method` known under `name`."""
    return METHODS.class_decorator(name, Method)


def configure(name: str, scenario: Scenario, params: Mapping[str, Any] | None = None) -> Method:
    """The named method with its defaults for the scenario, changed by `params`."""
    method = METHODS[name]
    params = current_params(name, params or {}) if is_built_in(method) else params or {}
    with _contained(method):
        return validated(method, {**method.defaults(scenario), **params}, f"methods.{name}.")


def why_not(method: Method, scenario: Scenario) -> str | None:
    """Why the method cannot run here: the scenario's reason, its own, or a party or a history that is not there."""
    if reason := why_unsupported(scenario) or method.unsupported(scenario):
        return reason
    if method.needs_classes and not TASKS[scenario.task].has_classes:
        return f"it needs class labels, and the task {scenario.task} has none"
    if method.needs_mean and (aggregator := scenario.training.aggregator) != "mean":
        return f"it takes a client's share out of each round's mean, and the aggregator {aggregator} takes no such mean"
    if not scenario.data.public and "public" in method.parties(scenario):
        return "it needs the server's public split, and data.public is 0"
    if scenario.imported.trained and any(
        overrides(own, Recorder, "on_round") for own in checked_recorders(method, scenario)
    ):
        return "it needs a recording of the rounds of training, and an imported federation has only its final weights"
    return None


def recorders_of(method: Method, scenario: Scenario) -> Sequence[Recorder]:
    """There are none where it cannot run or raises. Running it meets the same error, and makes that its outcome."""
    try:
        with _contained(type(method)):
            return [] if why_not(method, scenario) else checked_recorders(method, scenario)
    except (Exception, SystemExit):
        return []


def parties_of(method: Method, scenario: Scenario) -> Sequence[str]:
    """As with `recorders_of`, there are none where it cannot run or raises."""
    try:
        with _contained(type(method)):
            return () if why_not(method, scenario) else tuple(method.parties(scenario))
    except (Exception, SystemExit):
        return ()


def _contained(method: type[Method]) -> AbstractContextManager[object]:
    """Keeping torch's settings costs more than planning a method, and the built-in ones change none."""
    return nullcontext() if is_built_in(method) else settings_kept()


def checked_recorders(method: Method, scenario: Scenario) -> list[Recorder]:
    given = method.recorders(scenario)
    recorders: list[Any] = [given] if isinstance(given, Recorder | type | None) else list(given)
    if isinstance(given, Recorder) or not all(isinstance(recorder, Recorder) for recorder in recorders):
        raise TypeError(f"recorders must return a list of Recorder instances, not {given!r}")
    return list(dict.fromkeys(recorders))


def why_unsearchable(values: object) -> str | None:
    """What is wrong with one entry of a search space."""
    if not isinstance(values, Range):
        return None if isinstance(values, list | tuple | range) and values else "must be a Range, or a list of choices"
    if not all(isinstance(end, Real) and abs(end) < 1e300 for end in (values.low, values.high)):
        return f"is {values}, but the ends of a range are finite numbers"
    if values.low > values.high:
        return f"is {values}, but a range has its low end first"
    if values.log and values.low <= 0:
        return f"is {values}, but a logarithmic range starts above 0"
    return None


def overrides(plugin: object, base: type, hook: str) -> bool:
    return getattr(type(plugin), hook) is not getattr(base, hook)
