"""Rounds of federated training. Training, retraining and every method's rounds all run through here."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from bench.core.errors import Diverged
from bench.federation.aggregators import AGGREGATORS, Round
from bench.federation.algorithms import ALGORITHMS, Algorithm, State
from bench.federation.clients import Client, DataOf
from bench.federation.local import LocalObjective, LocalWork
from bench.federation.meter import bill, billed_by_formula, on_clients
from bench.federation.recipe import Recipe
from bench.federation.secure import at_server, for_a_sum, sealed_rows
from bench.federation.sharing import trained_once
from bench.federation.trainers import trainer_for
from bench.spec.sections import MAX_CLIENTS
from bench.tasks.data.samples import Samples, Schedule
from bench.tasks.losses import Loss
from bench.tasks.models.model import Model
from bench.tasks.models.state import ModelState

Watch = Callable[[int, Tensor, list[Client], Tensor], None]  # a round's index, starting weights, clients and updates
Follow = Callable[[int, ModelState], None]  # a round's index, and the model after it


class Rounds:
    """A run of rounds with the scenario's client and server optimisers. The server's momentum starts at zero."""

    def __init__(
        self,
        model: Model,
        members: Sequence[Client],
        data_of: DataOf,
        recipe: Recipe,
        first_round: int = 0,
        state: State | None = None,
        federation: Sequence[Client] | None = None,
    ) -> None:
        """If the members are only a part of the `federation`, their rounds are charged as shares of its rounds."""
        self._federation = federation
        self.model, self.members, self.data_of, self.recipe = model, list(members), data_of, recipe
        self.next_round = self.index = first_round
        self.state, self.buffers = dict(state or {}), model.buffers
        arguments = recipe.training, self.state, torch.zeros_like(model.initial), recipe.mean
        self._algorithm, self._plain = ALGORITHMS[recipe.training.algorithm](*arguments), Algorithm(*arguments)
        self._aggregator = AGGREGATORS[recipe.training.aggregator](recipe.training, recipe.mean)
        self._trainer = trainer_for(model, recipe)
        self._invited = len(federation or self.members)
        self._contacted: set[Client] = set()
        self._statistics: dict[Client, Tensor] = {}
        self._velocity: Tensor | None = None

    @property
    def lr(self) -> float:
        return self.recipe.step_size(self.index)

    def rounds(self, count: int, every: int = 1) -> Iterator[tuple[int, list[Client]]]:
        first, self.next_round = self.next_round, self.next_round + count
        if self.recipe.anneal:
            self.recipe = replace(self.recipe, span=range(first, first + count))
        for self.index in range(first, first + count, every):
            self._contacted.clear()
            self._statistics.clear()
            if clients := self.recipe.turns(self.index, self.members):
                self._invited = len(self.recipe.turns(self.index, self._federation) if self._federation else clients)
                yield self.index, clients

    def updates(
        self,
        weights: Tensor,
        clients: Sequence[Client],
        work: float = 1.0,
        loss: Loss | None = None,
        lr: float | None = None,
    ) -> Tensor:
        data = [self.data_of(client) for client in clients]
        model, weights, lr = self.model, at_server(weights).detach(), self.lr if lr is None else lr
        algorithm = self._algorithm if loss is None else self._plain
        with billed_by_formula():
            self._contact(weights, clients, algorithm.vectors_per_message)
            model.move_anchor(weights)
            schedules = [self.recipe.batches(self.index, client, work) for client in clients]
            ridges = model.ridges() if loss is None else []

            def train(group: list[int]) -> Tensor:
                together, steps = [clients[k] for k in group], [schedules[k] for k in group]
                group_data = [data[k] for k in group]
                pulls = ridges + algorithm.pulls(weights, together)
                objective = LocalObjective(model.slope_of(loss), pulls, algorithm.correction(together))
                local = LocalWork(
                    self.index, together, group_data, steps, weights, model.anchor, self.buffers, objective, lr
                )
                moves, statistics = self.train_locally(local)
                self.report(together, statistics)
                return algorithm.finish(together, moves, weights.new_tensor([len(each) * lr for each in steps]))

            return self._in_groups(train, schedules, weights)

    def received(self, updates: Tensor, clients: Sequence[Client]) -> Tensor:
        """The current round's updates, as the server gets them."""
        if not self.recipe.training.secure:
            return updates
        whole_round = list(clients) == self.recipe.turns(self.index, self._federation or self.members)
        return sealed_rows(updates, [client.id for client in clients], whole_round)

    def batches(self, client: Client) -> Iterator[tuple[Tensor, Tensor]]:
        """The inputs and labels of the client's local steps in this round."""
        steps = self.recipe.batches(self.index, client)
        return self.recipe.inputs(self.index, client, self.data_of(client), steps, self.model.trains_on_one)

    def charge(self, clients: Sequence[Client]) -> bool:
        """Bill an exchange with these clients, and say whether it began a round."""
        if not self._contacted.isdisjoint(clients):  # a second exchange with a client is another round
            self._contacted.clear()
        before = len(self._contacted)
        self._contacted.update(clients)
        # The budget is charged for the share of the round's clients that really train.
        share = (min(len(self._contacted), self._invited) - min(before, self._invited)) / self._invited
        bill(rounds=not before, charged=share)
        return not before

    def aggregate(self, updates: Tensor, clients: Sequence[Client]) -> Tensor:
        with billed_by_formula():
            return self._aggregator.aggregate(for_a_sum(updates), clients, self._now("aggregator"))

    def step(self, weights: Tensor, update: Tensor) -> Tensor:
        self.model.move_anchor(weights)
        momentum = self.recipe.training.server_momentum
        self._velocity = update.clone() if self._velocity is None else update.add(self._velocity, alpha=momentum)
        stepped = weights + self._velocity
        if not stepped.sum().isfinite():
            raise Diverged(f"the weights are not finite after round {self.index + 1}")
        if self._statistics:
            self.buffers = self.recipe.mean(list(self._statistics.values()), list(self._statistics))
            self.model.move_buffers(self.buffers)
            self._statistics.clear()
        return stepped

    def each(
        self, weights: Tensor, count: int, watch: Watch | None = None
    ) -> Iterator[tuple[int, list[Client], Tensor]]:
        """The loop of ordinary rounds, with the weights after each. `watch` may change the updates that are sent."""
        for index, clients in self.rounds(count):
            with billed_by_formula():
                updates = self.updates(weights, clients)
                if watch:
                    watch(index, weights, clients, updates)
                weights = self.step(weights, self.aggregate(updates, clients))
            yield index, clients, weights

    def run(self, weights: Tensor, count: int, watch: Watch | None = None, follow: Follow | None = None) -> Tensor:
        last = weights
        with billed_by_formula():
            for index, _, last in self.each(weights, count, watch):
                if follow:
                    follow(index, self.model.state(last))
        return last

    def alone(self, count: int) -> Iterable[tuple[Client, Tensor]]:
        """Each member's weights after taking its turns in `count` rounds from w₀, with no aggregation."""
        model = self.model
        place = {client: k for k, client in enumerate(self.members)}
        objective = LocalObjective(model.slope, model.ridges())
        with billed_by_formula():
            weights = model.initial.repeat(len(place), 1)
            for index, clients in self.rounds(count):
                schedules = [self.recipe.batches(index, client) for client in clients]
                for group in self._groups(schedules):
                    together, steps = [clients[k] for k in group], [schedules[k] for k in group]
                    start = weights[rows := [place[client] for client in together]]
                    anchor = start if model.regime.anchor == "moving" else model.anchor
                    data = [self.data_of(client) for client in together]
                    local = LocalWork(index, together, data, steps, start, anchor, self.buffers, objective, self.lr)
                    weights[rows] = self.train_locally(local)[0].add_(start)
        return zip(self.members, weights, strict=True)

    def on_server(self, weights: Tensor, data: Samples, epochs: int, lr: float) -> Tensor:
        """The weights after whole epochs on the server's own data. The anchor and the statistics move with them."""
        model, server = self.model, Client(MAX_CLIENTS, len(data))
        turns = epochs if model.regime.anchor == "moving" else min(1, epochs)  # a tangent holds only near its anchor
        with billed_by_formula():
            for index in range(turns):
                training = self.recipe.training.model_copy(update={"local_epochs": epochs // turns})
                steps = replace(self.recipe, training=training).batches(index, server)
                model.move_anchor(weights)
                objective = LocalObjective(model.slope, model.ridges())
                local = LocalWork(index, [server], [data], [steps], weights, model.anchor, self.buffers, objective, lr)
                bill(model.flops.gradient_on(data[np.concatenate(steps)]), uncounted=model.flops.uncounted)
                moves, statistics = trained_once(local, model, self.recipe, self._trainer.train)
                weights, self.buffers = weights + moves[0], self.buffers if statistics is None else statistics[0]
                model.move_buffers(self.buffers)
        return weights

    def estimated_buffers(self, weights: Tensor) -> Tensor | None:
        """Statistics at `weights` from nothing but the members' data: one round of forward passes."""
        model, fewest = self.model, 1 if self.model.trains_on_one else 2
        members = [client for client in self.members if client.size >= fewest]
        clients = self.recipe.turns(self.index, members) or members[:1]
        replies = []
        with billed_by_formula():
            for client in clients:
                steps = [step for step in self.recipe.batches(self.index, client) if len(step) >= fewest]
                buffers = model.network.estimated_buffers(weights, (self.data_of(client)[s].inputs() for s in steps))
                assert buffers is not None
                replies.append(buffers)
                with on_clients():
                    bill(model.flops.forward * sum(map(len, steps)), sent=weights.nbytes + buffers.nbytes)
            bill(rounds=1)
            return self.recipe.mean(replies, clients) if clients else model.initial_buffers

    def train_locally(self, local: LocalWork) -> tuple[Tensor, Tensor | None]:
        flops = self.model.flops
        with on_clients():
            for data, steps in zip(local.data, local.schedules, strict=True):
                bill(flops.gradient_on(data[np.concatenate(steps)]), uncounted=flops.uncounted)
        return trained_once(local, self.model, self.recipe, self._trainer.train)

    def report(self, clients: Sequence[Client], statistics: Tensor | None) -> None:
        """Set the statistics that these clients send in this round."""
        if statistics is not None:
            self._statistics.update(zip(clients, statistics, strict=True))

    def _now(self, purpose: str) -> Round:
        return Round(self.index, self.recipe.seed, f"{self.recipe.batch_stream} {purpose}")

    def _contact(self, weights: Tensor, clients: Sequence[Client], vectors: int) -> None:
        if self.charge(clients):
            self._algorithm.now = self._now("algorithm")
            self._algorithm.begin_round(weights, self.members)
        message = vectors * weights.nbytes + (0 if self.buffers is None else self.buffers.nbytes)
        bill(sent=2 * message * len(clients))

    def _groups(self, schedules: Sequence[Schedule]) -> list[list[int]]:
        longest_first = sorted(range(len(schedules)), key=lambda k: -len(schedules[k]))
        width = self._trainer.width
        return [longest_first[start : start + width] for start in range(0, len(schedules), width)]

    def _in_groups(self, train: Callable[[list[int]], Tensor], schedules: Sequence[Schedule], like: Tensor) -> Tensor:
        groups = self._groups(schedules)
        if groups == [list(range(len(schedules)))]:
            return train(groups[0])
        updates = like.new_empty(len(schedules), len(like))
        for group in groups:
            updates.index_copy_(0, torch.tensor(group, device=like.device), train(group))
        return updates
