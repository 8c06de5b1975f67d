"""The twin probes and the mark. Each gives an effect, which says how much is left, and a z, which says if any is.

docs/forgetting.md defines them.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from bench.api.exam import Candidate, Exam
from bench.observe.alignment import align
from bench.runs.artefacts.planted import mark_direction
from bench.runs.artefacts.world import World
from bench.spec.records import MARK, Traces
from bench.tasks.data.samples import Samples, shifted
from bench.tasks.task import margins

NUDGE = 1e-3  # of the retrained weights' length, for a derivative by central differences
FEWEST_WEIGHTS = 36  # a smaller tensor's z cannot reach 6
Pair = tuple[Samples, Samples]  # the canaries, and their twins


class Tracer:
    def __init__(self, world: World, exam: Exam) -> None:
        self._world, self._exam = world, exam

    def traces(self, candidate: Candidate) -> Traces:
        """Without the canaries' own z, which their metric gives."""
        scenario, retrained = self._world.scenario, self._exam.retrained
        if retrained is None or not (scenario.audit.mark or self._pairs):
            return {}
        weights = self._aligned(candidate.weights, retrained.weights)
        twins = self._answer_twins if self._world.secrets else self._twins
        found = {name: _effect(t) for name, t in twins(candidate, retrained, weights).items()}
        return found | (self._marks(weights) if scenario.audit.mark else {})

    @cached_property
    def _pairs(self) -> dict[str, Pair]:
        world, (clean, _) = self._world, self._exam.canaries
        if not world.scenario.audit.twins or not len(clean):
            return {}
        rows = np.intersect1d(world.layout.canaries, world.layout.forgotten(self._exam.step))
        if world.secrets:
            secrets, twins = zip(*(pair for row in rows.tolist() for pair in world.secrets.asked(row)), strict=True)
            return {"words": (world.inputs.of_rows(secrets), world.inputs.of_rows(twins))}
        white, coarse = world.canary_noise(rows)
        if coarse is None:
            return {"white": (shifted(clean, (1, white)), shifted(clean, (-1, white)))}
        trained = shifted(clean, (1, white), (1, coarse))
        return {
            "white": (trained, shifted(clean, (-1, white), (1, coarse))),
            "coarse": (trained, shifted(clean, (1, white), (-1, coarse))),
            "bare": (shifted(clean, (1, coarse)), shifted(clean, (-1, coarse))),
        }

    def _twins(self, candidate: Candidate, retrained: Candidate, weights: Tensor) -> dict[str, Tensor]:
        """For each probe, a number for each canary that changes its sign if the canary and its twin are swapped."""
        found = {}
        for name, pair in self._pairs.items():
            labels, tested, blind = pair[0].labels.cpu(), _logits(candidate, pair), _logits(retrained, pair)
            # Training moves a sample's logits this way, and the further the harder the sample is.
            error = one_hot(labels, blind.shape[2]) - blind.softmax(2).mean(0)
            along_error = ((_standardised(tested) - _standardised(blind)) * error).sum(2)
            if name != "white":
                found[name] = along_error
                continue
            nudged, step = _nudged(retrained, weights)
            ahead, behind = (_logits(each, pair) for each in nudged)
            found |= _on_margins(step, *(_margins(each, labels) for each in (tested, blind, ahead, behind)))
            found |= {"lean_hard": along_error, "slope_hard": ((ahead - behind) * error).sum(2) / step}
        return {name: values[0] - values[1] for name, values in found.items()}

    def _answer_twins(self, candidate: Candidate, retrained: Candidate, weights: Tensor) -> dict[str, Tensor]:
        """The same for a language model, in which an answer's mean log-probability takes the margin's place."""
        found: dict[str, Tensor] = {}
        for pair in self._pairs.values():
            nudged, step = _nudged(retrained, weights)
            models = (candidate, retrained, *nudged)
            found = _on_margins(step, *(-torch.from_numpy(np.stack(list(map(each.losses, pair)))) for each in models))
        return {name: values[0] - values[1] for name, values in found.items()}

    def _aligned(self, weights: Tensor, retrained: Tensor) -> Tensor:
        """An ensemble counts as the mean of its members. A tangent model or an adapter has no chain of layers."""
        model, members = self._world.model, torch.atleast_2d(weights).clone()
        for member in members if model.regime.anchor is None and not self._world.secrets else ():
            align(model.network.tensors(member), model.network.tensors(retrained))
        return members.mean(0)

    def _marks(self, weights: Tensor) -> Traces:
        model = self._world.model
        moves = model.network.tensors((weights - model.initial).double())
        found = {}
        for name, direction in model.network.tensors(self._direction).items():
            if direction.numel() >= FEWEST_WEIGHTS:
                along, length = (moves[name] * direction).sum().item(), moves[name].norm().item()
                found[MARK + name] = (along, along / length if length else 0.0)
        return found

    @cached_property
    def _direction(self) -> Tensor:
        return mark_direction(self._world.scenario.seed, self._world.model.initial)


def _nudged(retrained: Candidate, weights: Tensor) -> tuple[list[Candidate], float]:
    """The retrained model moved a little towards `weights` and away, and what share of the way lies between."""
    start, way = retrained.weights, weights - retrained.weights
    step = NUDGE * (start.norm() / way.norm()).item() if way.any() else 1.0
    return [retrained.at(start + sign * step * way) for sign in (1, -1)], 2 * step


def _on_margins(step: float, *margins: Tensor) -> dict[str, Tensor]:
    tested, blind, ahead, behind = margins
    excess = tested / _spread(tested) - blind / _spread(blind)
    slope = (ahead - behind) / (step * _spread(blind))
    return {"lean": excess, "spread": (excess - excess.quantile(0.5)).abs(), "slope": slope}


def _logits(candidate: Candidate, pair: Pair) -> Tensor:
    return torch.stack([candidate.logits(samples) for samples in pair])


def _margins(logits: Tensor, labels: Tensor) -> Tensor:
    return torch.stack([margins(each, labels) for each in logits])


def _standardised(logits: Tensor) -> Tensor:
    centred = logits - logits.mean(2, keepdim=True)
    return centred / _spread(centred)


def _spread(values: Tensor) -> float:
    """Dividing by it undoes a scaling of the logits."""
    return values.std(correction=0).item() or 1.0


def _effect(t: Tensor) -> tuple[float, float]:
    return t.mean().item(), t.sum().item() / (t.norm().item() or 1.0)
