"""A unit of work, and which of its records are already there."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.api.method import Method, configure
from bench.api.metric import added_columns
from bench.core.errors import InputError
from bench.core.hashing import digest
from bench.runs.artefacts.identity import method_digest
from bench.runs.planning.saved_models import has_model
from bench.spec.records import Record
from bench.spec.scenario import Scenario, changed_keys, parse_scenario
from bench.spec.stored import NewerFormat


@dataclass(frozen=True)
class Call:
    """A method by name, so that it can be sent to a worker that has yet to load the plugin."""

    name: str
    overrides: dict[str, Any] = field(default_factory=dict)  # what the user set
    tuned: dict[str, Any] = field(default_factory=dict)
    rule: str | None = None  # the selection rule that chose `tuned`

    @property
    def selection(self) -> str:
        return self.rule or ("manual" if self.overrides else "default")

    @property
    def key(self) -> str:
        parts = [self.name, self.rule, digest(self.overrides)[:8] if self.overrides else None]
        return ".".join(part for part in parts if part)

    def method(self, scenario: Scenario) -> Method:
        return configure(self.name, scenario, self.tuned | self.overrides)

    def fingerprint(self, scenario: Scenario, basis: str) -> str:
        return digest(basis, changed_keys(scenario), method_digest(self.method(scenario), scenario))


@dataclass(frozen=True)
class Job:
    scenario: Scenario
    calls: tuple[Call, ...]
    tracks: tuple[str, ...] = ()
    tuned_at: Scenario | None = None  # another setting, whose studies choose the parameters for this one too
    saves_models: bool = False
    asked_keys: frozenset[str] = frozenset()  # refused if the data or the model leaves them without effect
    partition_chosen: bool = True

    @cached_property
    def key(self) -> str:
        return f"{self.scenario.setting_id}-s{self.scenario.seed}"

    def record_path(self, out: Path, call: Call, step: int) -> Path:
        return out / "runs" / f"{self.key}-{step}-{call.key}.json"

    def unfinished(self, out: Path, basis: str) -> "Job":
        """The calls whose records are absent, damaged, failed, or made with other data, code or parameters."""
        if not (out / "runs").exists():
            return self
        asked = self._probed_like_retraining(out, basis)
        return replace(self, calls=tuple(call for call in self.calls if not self._is_done(out, call, basis, asked)))

    def by_measures(self, out: Path, basis: str) -> list["Job"]:
        """Split so that each call measures what is asked now, and also what its stored records have."""
        asked = self._probed_like_retraining(out, basis)
        calls: dict[Scenario, list[Call]] = {}
        for call in self.calls:
            stored = self.still_true(out, call, 1, basis)
            calls.setdefault(widened(asked, parse_scenario(stored.config)) if stored else asked, []).append(call)
        return [replace(self, scenario=scenario, calls=tuple(own)) for scenario, own in calls.items()]

    def still_true(self, out: Path, call: Call, step: int, basis: str) -> Record | None:
        """The stored record, if it is of this data, code and setting. It may have measured more or less."""
        try:
            record = Record.read(self.record_path(out, call, step))
            scenario = parse_scenario(record.config)
        except NewerFormat:
            raise
        except InputError:
            return None
        same = (scenario.setting_id, scenario.seed) == (self.scenario.setting_id, self.scenario.seed)
        true = same and record.status != "failed" and record.fingerprint == call.fingerprint(scenario, basis)
        return record if true else None

    def _is_done(self, out: Path, call: Call, basis: str, asked: Scenario) -> bool:
        wanted = added_columns(asked).items()
        for step in range(1, asked.request.steps + 1):
            if (record := self.still_true(out, call, step, basis)) is None or not wanted <= record.metrics.items():
                return False
            if widened(asked, measured := parse_scenario(record.config)) != measured:
                return False
            if self.saves_models and record.status == "ok" and not has_model(self.record_path(out, call, step)):
                return False
        return True

    def _probed_like_retraining(self, out: Path, basis: str) -> Scenario:
        """The score holds a missing probe against a method, so one that joins a folder gets its controls' probes."""
        asked = self.scenario.audit
        has_all = asked.revive and asked.twins and asked.gradients
        stored = None if has_all else self.still_true(out, Call("retrain"), 1, basis)
        if stored is None:
            return self.scenario
        audit = parse_scenario(stored.config).audit
        revival = audit.model_dump(include={"revive", "revive_lr"}) if audit.revive and not asked.revive else {}
        canaries = {"twins": asked.twins or audit.twins, "gradients": asked.gradients or audit.gradients}
        probed = asked.model_copy(update=revival | canaries)
        return self.scenario.model_copy(update={"audit": probed})


def widened(asked: Scenario, stored: Scenario) -> Scenario:
    """`asked`, with the longer curve of the two, and with the stored audits in place of those that it leaves off."""
    kept = {name: value for name, value in stored.audit if not getattr(asked.audit, name)}
    if asked.audit.revive:
        kept.pop("revive_lr", None)  # there None means the default step size
    after = max(asked.after, stored.after, key=lambda own: own.rounds)
    return asked.model_copy(update={"after": after, "audit": asked.audit.model_copy(update=kept)})
