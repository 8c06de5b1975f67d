"""All that a method may see and do. Test data, the trigger and the retrained weights are not in it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.random import Generator
from torch import Tensor

from bench.api.method import Recorder
from bench.api.model import MeteredModel
from bench.api.optimizer import RoundOptimizer
from bench.api.recording import Recording
from bench.api.session import Session
from bench.core.checkpoints import Checkpoints
from bench.core.errors import Undeclared, Unsupported
from bench.core.seeding import stream
from bench.federation.algorithms import State, state_of
from bench.federation.clients import Client, DataOf, Reply, received, run_on
from bench.federation.meter import bill
from bench.federation.recipe import Recipe
from bench.federation.rounds import Follow, Rounds
from bench.federation.secure import REASON
from bench.spec.scenario import Scenario
from bench.spec.sections import Training
from bench.tasks.data.samples import Samples, join
from bench.tasks.models.model import Model


@dataclass(frozen=True)
class Situation:
    """The federation at the moment of a request."""

    scenario: Scenario
    recipe: Recipe
    step: int
    weights: Tensor
    algorithm_state: State
    data: Mapping[Client, Samples]  # the forgotten and the retained
    public: Samples
    follow: Follow | None = None  # the harness watches retraining through this
    checkpoints: Checkpoints | None = None  # only the harness's own controls have them


class Context:
    """All that a method may see and do for one request. `Method.unlearn` receives it as `ctx`.

    It reaches only the parties that the method declares. FLOPs, traffic and rounds are metered as they happen.
    """

    def __init__(
        self,
        situation: Situation,
        model: Model,
        parties: Sequence[str],
        recordings: Mapping[Recorder, Recording],
        state: Any = None,
    ) -> None:
        self.scenario: Scenario = situation.scenario  #: The config.
        self.step: int = situation.step  #: The request's number, from 1.
        self.state: Any = state  #: The method's `Result.state` from the last request, or None.
        self.model: MeteredModel = MeteredModel(model)  #: The network, for any weights.
        #: A copy of the current weights, as a flat vector (P). `model.tensors` gives its layers.
        self.weights: Tensor = situation.weights.clone()
        self.initial: Tensor = model.initial.clone()  #: A copy of the initial weights w₀.
        #: BatchNorm's statistics at w₀, or None unless `network.norm` is `batch`.
        self.initial_buffers: Tensor | None = None if model.initial_buffers is None else model.initial_buffers.clone()
        #: The clients that ask to be forgotten, each with its forgotten data alone.
        self.targets: list[Client] = [client for client in situation.data if client.forgotten]
        #: The clients that stay. One that forgets a part of its data is in both lists.
        self.retained: list[Client] = [client for client in situation.data if not client.forgotten]
        #: A NumPy generator that depends on the seed and the request.
        self.rng: Generator = stream(self.scenario.seed, "method", self.step)
        self._situation, self._model, self._parties, self._recordings = situation, model, parties, recordings
        self._last_rounds: Rounds | None = None

    @property
    def public(self) -> Samples:
        """The server's own data. The method must declare the party "public"."""
        self._require("public")
        return self._situation.public

    def recording(self, recorder: Recorder) -> Mapping[str, Tensor]:
        """What the recorder kept on the server."""
        return MappingProxyType(self._recording(recorder))

    def collect(self, recorder: Recorder, name: str, clients: Sequence[Client]) -> list[Tensor]:
        """Have `clients` send what the recorder kept on them. One round."""
        for client in clients:
            self._data_of(client)
        tensors = [self._recording(recorder).on(client.id, name) for client in clients]
        bill(sent=sum(tensor.nbytes for tensor in tensors), rounds=1)
        handed_over = all(client.forgotten for client in clients)  # a leaver may give up what it kept of itself
        return list(received(tensors, clients, self.scenario.training.secure and not handed_over))

    def ask(self, clients: Sequence[Client], job: Callable[..., Reply], *tensors: Tensor) -> list[Reply]:
        """Send `tensors` to each client, run `job(data, *tensors)` there, and return the replies. One round."""
        data = [self._data_of(client) for client in clients]
        bill(rounds=1)
        return list(received([run_on(own, job, tensors) for own in data], clients, self.scenario.training.secure))

    def mean(self, vectors: Tensor | Sequence[Tensor], clients: Sequence[Client]) -> Tensor:
        """The mean of one tensor per client, weighted as `training.weighting` says."""
        return self._situation.recipe.mean(vectors, clients)

    def train(self, weights: Tensor, rounds: int, **session: Any) -> Tensor:
        """The weights after ordinary rounds. Takes the options of `session`."""
        situation = self._situation
        return self._rounds(**session).run(weights, rounds, follow=situation.follow, checkpoints=situation.checkpoints)

    def affordable_rounds(self) -> int:
        """How many rounds with `replay` the budget pays for, given who is drawn in them. It may be 0."""
        recipe, budget = self._situation.recipe, self.scenario.budget
        samples = {client: recipe.samples(client) for client in self.retained}
        turns = [recipe.turns(index, self.retained) for index in range(recipe.training.rounds)]
        spent = np.cumsum([(bool(clients), sum(map(samples.__getitem__, clients))) for clients in turns], axis=0)
        allowed = np.maximum(1, spent[-1] * (budget.rounds, budget.flops)).round(9)
        return int((spent <= allowed).all(axis=1).sum())

    def affordable_epochs(self, rounds: float = 0) -> float:
        """How many gradients over all the forgotten data the budget's FLOPs pay for, beside so many ordinary rounds."""
        recipe, total = self._situation.recipe, self.scenario.training.rounds
        epoch = {client: self._model.flops.gradient_on(data) for client, data in self._situation.data.items()}
        turn = {client: epoch[client] * recipe.samples(client) / client.size for client in self.retained}
        retraining = sum(turn[client] for index in range(total) for client in recipe.turns(index, self.retained))
        return retraining * (self.scenario.budget.flops - rounds / total) / sum(map(epoch.__getitem__, self.targets))

    def session(
        self,
        *,
        replay: bool = False,
        reseed: bool = False,
        rejoin: Callable[[Samples], Samples] | None = None,
        among: Sequence[Client] | None = None,
        optimizer: RoundOptimizer | None = None,
    ) -> Session:
        """Rounds on the retained clients, to be driven step by step.

        They follow on from training, or with `replay` start again at round 0 with the same turns and batches.
        `reseed` gives another batch order. With `rejoin` the targets take part too, with `rejoin(forgotten data)`.
        With `among`, only those clients take part, as a federation of their own.
        An `optimizer` takes the place of the federation's.
        """
        return Session(self._rounds(replay=replay, reseed=reseed, rejoin=rejoin, among=among, optimizer=optimizer))

    def _rounds(
        self,
        *,
        replay: bool = False,
        reseed: bool = False,
        rejoin: Callable[[Samples], Samples] | None = None,
        among: Sequence[Client] | None = None,
        optimizer: RoundOptimizer | None = None,
    ) -> Rounds:
        situation = self._situation
        recipe = replace(situation.recipe, batch_stream="reseeded") if reseed else situation.recipe
        recipe = _stepping_by(optimizer, recipe) if optimizer else recipe
        members = self.retained
        data_of: DataOf = self._data_of
        if rejoin:
            merged = self._merged(rejoin)
            members, data_of = list(merged), merged.__getitem__
        whole = None if among is None else members
        members = members if among is None else list(among)
        if whole and len(members) == 1 < len(whole) and self.scenario.training.secure:
            raise Unsupported(REASON)
        if replay:
            self._model.move_buffers(self._model.initial_buffers)
            return Rounds(self._model, members, data_of, recipe, federation=whole)
        untouched = {client.id for client in self.retained} - {client.id for client in self.targets}
        first = self._last_rounds.next_round if self._last_rounds else self.scenario.training.rounds
        state = state_of(situation.algorithm_state, untouched)
        self._last_rounds = Rounds(self._model, members, data_of, recipe, first, state, whole)
        return self._last_rounds

    def _merged(self, rejoin: Callable[[Samples], Samples]) -> dict[Client, Samples]:
        parts: dict[int, list[Samples]] = {}
        for client in self.retained + self.targets:
            data = self._data_of(client)
            parts.setdefault(client.id, []).append(rejoin(data) if client.forgotten else data)
        return {Client(number, sum(map(len, own))): join(own) for number, own in sorted(parts.items())}

    def _recording(self, recorder: Recorder) -> Recording:
        if recorder not in self._recordings:
            raise Undeclared(f"the method reads {recorder!r}, which its recorders() does not list")
        return self._recordings[recorder]

    def _data_of(self, client: Client) -> Samples:
        self._require("target" if client.forgotten else "retained")
        return self._situation.data[client]

    def _require(self, party: str) -> None:
        if party not in self._parties:
            raise Undeclared(f"the method uses the {party!r} party, but declares only {list(self._parties)}")


def _stepping_by(optimizer: RoundOptimizer, recipe: Recipe) -> Recipe:
    # A training algorithm's corrections and a schedule of step sizes were made for the federation's own optimiser.
    plain = Training().model_dump(include={"algorithm", "momentum", "lr_decay", "anneal"})
    training = recipe.training.model_copy(
        update=plain | optimizer.model_dump(include={"optimizer", "lr", "server_momentum"})
    )
    return replace(recipe, training=training, lr=optimizer.lr, batch_size=optimizer.batch_size, anneal=optimizer.anneal)
