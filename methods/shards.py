"""Sharded training, after Knot (Su and Li, INFOCOM 2023). Its model is an ensemble.

Each random group of clients trains a model of its own, and after a request only the target's group trains again. The
models form an ensemble, which predicts by the mean of their probabilities. Parameter: `groups` (the fewest that can
retrain within the budget).

The groups train with the scenario's recipe and attackers, and that training is billed as preparation. Under plain
FedAvg without BatchNorm, the target's group restarts from before the target's first round. Otherwise it restarts from
w₀. A class request makes every group retrain, so it is over budget. The source method, Knot, groups clients by speed
and serves the best group's model alone.

The ensemble is compared with the same single retrained model as every other method. Its L2 distance is the root mean
square over its members. Revival and further rounds train each member by itself, and the ensemble has no certificate.
Predicting costs one pass for each member, which no column counts.

Storage: P for each group.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import PositiveInt

from bench import Method, Provenance, Range, Recorder, Result, Scenario, register

from ._budget import target_count

if TYPE_CHECKING:
    from torch import Tensor

    from bench import Client, Context, Tape

PARTS = ("weights", "anchor", "buffers")


class GroupModels(Recorder):
    """A model for each random group of clients, and its weights before each member's first round."""

    groups: int

    def on_end(self, tape: Tape) -> None:
        import torch

        training = tape.training
        places = torch.randperm(len(tape.clients)) % self.groups
        tape.keep("groups", torch.tensor([[c.id, place] for c, place in zip(tape.clients, places, strict=True)]))
        # Training can go on from stored weights only if it carries nothing else from round to round.
        resumable = training.algorithm == "fedavg" and not training.server_momentum and tape.model.buffers is None
        untrained = Result(tape.initial, tape.initial, buffers=tape.initial_buffers)
        for group in places.unique().tolist():
            members = [client for client, place in zip(tape.clients, places, strict=True) if place == group]
            waiting, model = {client.id for client in members}, untrained
            for index, clients, after in tape.train(members):
                if newcomers := waiting.intersection(client.id for client in clients):
                    if resumable and len(waiting) < len(members):
                        tape.keep(f"checkpoint/{group}/{index}", model.weights)
                        for number in newcomers:
                            tape.keep(f"first/{number}", torch.tensor(index))
                    waiting -= newcomers
                model = after
            for part in PARTS:
                if (tensor := getattr(model, part)) is not None:
                    tape.keep(f"{part}/{group}", tensor)

    def expected_floats(self, scenario: Scenario, parameters: int) -> int:
        return self.groups * parameters


def fewest_groups(scenario: Scenario) -> int:
    """The fewest with which the others of one group can retrain within the budget, if clients are of equal size."""
    share = min(scenario.budget.rounds, scenario.budget.flops)
    if scenario.partition == "natural":  # the number of clients is not known before the data is read
        return math.ceil(1 / share)
    in_a_round = min(scenario.training.clients_per_round or scenario.clients, scenario.clients - 1)
    others = int(share * in_a_round / target_count(scenario))
    return math.ceil(scenario.clients / (1 + others))


@register("shards")
class Shards(Method):
    """Groups of clients train a model each and predict together. Only the target's group trains again."""

    needs = ("retained",)
    blind = needs_classes = True  # the members vote with their class probabilities
    secure_aggregation = False
    provenance = Provenance("Su and Li, INFOCOM 2023", "hand", "su2023knot")

    groups: PositiveInt

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        return {"groups": fewest_groups(scenario)}

    @classmethod
    def search_space(cls, scenario: Scenario) -> dict[str, Any]:
        fewest = fewest_groups(scenario)
        return {"groups": Range(fewest, 4 * fewest if scenario.partition == "natural" else scenario.clients)}

    def recorders(self, scenario: Scenario) -> Sequence[Recorder]:
        return [GroupModels(groups=self.groups)]

    def unlearn(self, ctx: Context) -> Result:
        stored = ctx.recording(GroupModels(groups=self.groups))
        group_of: dict[int, int] = dict(stored["groups"].tolist())
        innocent = {client.id for client in ctx.retained} - {client.id for client in ctx.targets}
        retrained: dict[int, Result] = dict(ctx.state or {})
        models = []
        for group in sorted({group_of[client.id] for client in ctx.retained}):
            if any(group_of[target.id] == group for target in ctx.targets):
                leavers = [number for number, own in group_of.items() if own == group and number not in innocent]
                members = [client for client in ctx.retained if group_of[client.id] == group]
                retrained[group] = self._retrain(ctx, stored, group, members, leavers)
            weights, anchor, buffers = (stored.get(f"{part}/{group}") for part in PARTS)
            assert weights is not None
            models.append(retrained.get(group) or Result(weights, anchor, buffers=buffers))
        return Result.ensemble(models, state=retrained, diagnostics={"members": len(models)})

    @staticmethod
    def _retrain(
        ctx: Context, stored: Mapping[str, Tensor], group: int, members: list[Client], leavers: list[int]
    ) -> Result:
        first = min(int(stored.get(f"first/{number}", 0)) for number in leavers)
        anchor = weights = stored[f"checkpoint/{group}/{first}"] if first else ctx.initial
        session = ctx.session(replay=True, among=members)
        for index, clients in session.rounds(ctx.scenario.training.rounds):
            if index >= first:
                anchor, weights = (
                    weights,
                    session.step(weights, session.aggregate(session.updates(weights, clients), clients)),
                )
        return Result(weights, anchor, buffers=ctx.model.buffers)
