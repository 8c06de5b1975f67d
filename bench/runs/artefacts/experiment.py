"""Runs methods on one trained scenario, request after request."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import replace

from torch import Tensor

from bench.api.context import Context, Situation
from bench.api.method import Method, Recorder, Result, checked_recorders, overrides, recorders_of, why_not
from bench.core.checkpoints import Checkpoints
from bench.core.errors import Diverged, Unsupported, describe
from bench.core.footprint import Footprint
from bench.core.hashing import digest
from bench.core.seeding import seeded_torch
from bench.core.sources import is_built_in
from bench.core.stopwatch import Stopwatch
from bench.core.torch_settings import settings_kept
from bench.federation.meter import Cost, metering
from bench.federation.rounds import Follow
from bench.runs.artefacts.identity import plugin_digest
from bench.runs.artefacts.imported_start import check_start
from bench.runs.artefacts.outcomes import Outcome, References, checked_diagnostics, checked_number, checked_vector
from bench.runs.artefacts.progress import Progress, spaced_rounds
from bench.runs.artefacts.retraining import Retraining
from bench.runs.artefacts.training import Training, round_plugins
from bench.runs.artefacts.world import World
from bench.tasks.models.model import Model
from bench.tasks.models.state import ModelState


class Experiment:
    def __init__(self, world: World) -> None:
        self.world, self.scenario = world, world.scenario
        if world.imported:
            check_start(world)
        self.training = Training(world)
        self.retraining = Retraining(world)
        self._training_diverged: str | None = None
        self._checkpoints: list[Checkpoints] = []

    def watch(self) -> None:
        """Measure the test accuracy of training and retraining as they go. Tuning never asks for it."""
        if not self.world.task.has_classes:
            return
        last, every = self.scenario.training.rounds, self.scenario.audit.progress
        rounds = set(range(every, last + 1, every)) if every else set()
        if rounds and not self.world.imported:
            self.training.progress = Progress(self.world, self.training.id, rounds)
        self.retraining.progress = Progress(self.world, self.retraining.id, rounds | spaced_rounds(last))

    def prepare(self, methods: Iterable[Method]) -> None:
        """Train with the recorders of all these methods at once, in place of a replay for each."""
        try:
            self.training.record(recorder for method in methods for recorder in recorders_of(method, self.scenario))
            self.training.trained()
        except Diverged as error:
            self._training_diverged = f"training itself diverged ({error}); lower training.lr"

    def references(self) -> References:
        """Trains and retrains, unless that was done before."""
        if not self._training_diverged:
            self.prepare([])
        trained = None if self._training_diverged else self.training.trained().model
        retrained = self.retraining.run(self.unlearn)
        self.discard_checkpoints()
        return References(self.world, trained, retrained)

    def discard_checkpoints(self) -> None:
        """For when the results of the controls that have run are stored."""
        while self._checkpoints:
            self._checkpoints.pop().discard()

    def artefacts(self, method: Method) -> dict[str, str]:
        """The ids of what a method's record rests on."""
        ids = {"initial": self.world.initial_id, "trained": self.training.id, "retrained": self.retraining.id}
        recordings = map(self.training.recording_id, recorders_of(method, self.scenario))
        return ids | {f"recording {number}": key for number, key in enumerate(recordings, 1)}

    def outcomes(self, method: Method) -> list[Outcome]:
        """One outcome per request, whatever the method does. Retraining is not run again."""
        retrained = self.retraining.outcomes if method == self.retraining.method else None
        return retrained or self.unlearn(method)

    @settings_kept()
    def unlearn(self, method: Method, progress: Progress | None = None) -> list[Outcome]:
        outcomes: list[Outcome] = []
        try:
            if reason := why_not(method, self.scenario):
                status, message = "unsupported", reason
            elif self._training_diverged:
                status, message = "diverged", self._training_diverged
            else:
                outcomes.extend(self._steps(method, progress))
                return outcomes
        except Diverged as error:
            status, message = "diverged", str(error)
        except Unsupported as error:
            status, message = "unsupported", str(error)
        except BaseException as error:
            self.world.workspace.guard.contain(error)
            status, message = "failed", describe(error)
        return outcomes + [
            Outcome(step + 1, status, message) for step in range(len(outcomes), self.scenario.request.steps)
        ]

    def answer(self, method: Method, context: Context) -> Tensor | Result:
        if _is_fixed_control(method):  # retraining takes as long as it takes
            return method.unlearn(context)
        with self.world.workspace.guard.running(type(method), method.model_dump(mode="json")):
            return method.unlearn(context)

    def _situation(
        self, step: int, last: ModelState, follow: Follow | None, checkpoints: Checkpoints | None
    ) -> Situation:
        world, layout = self.world, self.world.layout
        data = world.clients(layout.requests[step - 1], forgotten=True) | world.clients(layout.retained(step))
        # After the first request the clients' optimiser state from training no longer fits the weights.
        state = self.training.trained().algorithm_state if step == 1 else {}
        return Situation(
            self.scenario, world.recipe, step, last.weights, state, data, world.public, follow, checkpoints
        )

    def _checkpoints_for(self, control: Method, progress: Progress | None) -> Checkpoints:
        world, parts = self.world, progress.as_part() if progress else {}
        key = digest(self.retraining.id, self.scenario.setting_id, plugin_digest(control))
        checkpoints = Checkpoints(world.workspace.cache, key, world.model.initial.device, parts, round_plugins(world))
        self._checkpoints.append(checkpoints)
        return checkpoints

    def _steps(self, method: Method, progress: Progress | None) -> Iterator[Outcome]:
        if method.__pydantic_private__ is not None:  # what it keeps on itself must not reach a shadow or another seed
            method = deepcopy(method)
        recordings = self.training.recordings(checked_recorders(method, self.scenario))
        footprint = Footprint(method) if self.scenario.request.steps > 1 else None
        last, carried = self.training.trained().model, None
        preparation = sum((recording.cost for recording in recordings.values()), Cost())
        checkpoints = self._checkpoints_for(method, progress) if _is_fixed_control(method) else None
        cost, stopwatch = Cost(), checkpoints.stopwatch if checkpoints else Stopwatch()
        for step in range(1, self.scenario.request.steps + 1):
            for recorder in recordings:
                if step > 1 and overrides(recorder, Recorder, "refresh"):
                    recordings[recorder] = self.training.refreshed(recorder, step, last)
                    # The new recording takes the old one's place, so storage stays at its peak.
                    kept = max(preparation.kept_bytes, sum(each.cost.kept_bytes for each in recordings.values()))
                    preparation = replace(preparation + recordings[recorder].cost, kept_bytes=kept)
            model, parties = self.world.model.at(last.members[0]), method.parties(self.scenario)
            follow = _following(progress, step, stopwatch) if progress else None
            context = Context(self._situation(step, last, follow, checkpoints), model, parties, recordings, carried)
            held = footprint.growth(carried) if footprint and step > 1 else 0
            cost = replace(cost, kept_bytes=max(cost.kept_bytes, held))
            with stopwatch.running(), seeded_torch(self.scenario.seed, f"method {step}"), metering(cost):
                answer = self.answer(method, context)
                result = answer if isinstance(answer, Result) else Result(answer)
                state = self._final_state(result, model, step)
            diagnostics = checked_diagnostics(result.diagnostics)
            damping = None if result.newton_damping is None else checked_number(result.newton_damping, "newton_damping")
            statistics = None if state.buffers is None else "retained" if result.buffers is None else "own"
            outcome = Outcome(step, "ok", None, state, last.weights, cost, preparation, stopwatch.read(), diagnostics)
            yield replace(outcome, newton_damping=damping, statistics=statistics)
            last, carried = state, result.state

    def _final_state(self, result: Result, model: Model, step: int) -> ModelState:
        if result.members:
            given = ModelState(result.weights, result.anchor, result.buffers).members
            members = [Result(own.weights, own.anchor, buffers=own.buffers) for own in given]
            return ModelState.joined([self._final_state(member, model, step) for member in members])
        state = model.state(checked_vector(result.weights, model.initial, "weights"))
        if state.anchor is not None and result.anchor is not None:
            state = replace(state, anchor=checked_vector(result.anchor, model.initial, "anchor weights"))
        if state.buffers is None:
            return state
        buffers = result.buffers
        if buffers is None:  # the trained statistics hold the target's data, so they are never passed on unasked
            rounds = self.world.rounds(self.world.layout.retained(step), first_round=self.scenario.training.rounds)
            buffers = rounds.estimated_buffers(state.weights)
        return replace(state, buffers=checked_vector(buffers, state.buffers, "buffers"))


def _is_fixed_control(method: Method) -> bool:
    return method.reference and not method.rival and is_built_in(type(method))


def _following(progress: Progress, step: int, stopwatch: Stopwatch) -> Follow:
    def follow(index: int, state: ModelState) -> None:
        with stopwatch.paused():
            progress.follow(step, index, state)

    return follow
