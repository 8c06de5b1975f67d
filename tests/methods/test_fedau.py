"""fedau against its definition."""

from unittest.mock import patch

import pytest
import torch

from bench.api.model import MeteredModel
from bench.tasks.data.samples import join
from tests.by_hand import assert_same
from tests.methods.case import Case

HEAD = 8 * 3 + 3


def next_labels(ctx, data):
    return data.relabel((data.labels + 1) % 3)


def fitted(case, data, steps, lr):
    """A head that starts as w₀'s, after full-batch steps on the trained body."""
    body, head = case.trained[:-HEAD], case.initial[-HEAD:]
    for _ in range(steps):
        head = head - lr * case.hand.gradient(torch.cat([body, head]), data)[-HEAD:]
    return head


def unlearned(case, **params):
    with (
        patch.object(MeteredModel, "random_weights", return_value=case.initial),
        patch("bench.methods.fedau.flipped", next_labels),
    ):
        return case.result("fedau", epochs=3, **params)


def with_head(case, head):
    return torch.cat([case.trained[:-HEAD], head])


@pytest.mark.parametrize("regime", ["full", "probe"])
def test_the_targets_heads_are_averaged_without_weights_in_one_round(regime):
    case = Case({"regime": regime, "request.count": 2, "training.mu": 0})
    assert len(case.forgotten[0]) != len(case.forgotten[1])
    heads = [fitted(case, next_labels(None, data), 6, 0.1) for data in case.forgotten]
    result = unlearned(case, lr_scale=2)
    assert_same(result.state.weights, with_head(case, 0.1 * case.trained[-HEAD:] + 0.9 * sum(heads) / 2))
    assert result.cost.rounds == 1


def test_the_samples_that_a_target_keeps_have_their_true_labels_and_recovery_follows():
    case = Case({"regime": "full", "request.kind": "samples"})
    kept = case.retained[case.staying.index(case.target_number)]
    head = fitted(case, join([kept, next_labels(None, case.target)]), 6, 0.05)
    start = with_head(case, (case.trained[-HEAD:] + head) / 2)
    assert_same(unlearned(case, alpha=0.5, rounds=2).state.weights, case.hand.rounds(start, case.retained, 2))


def test_a_class_request_subtracts_a_head_that_always_names_the_class():
    case = Case({"regime": "full", "request.kind": "class", "request.classes": [1]})
    holders = [case.everyone[client] for client in case.world.layout.requests[0]]
    heads = [fitted(case, data.relabel(torch.ones_like(data.labels)), 6, 0.05) for data in holders]
    result = unlearned(case)
    assert_same(result.state.weights, with_head(case, case.trained[-HEAD:] - sum(heads) / len(heads)))
    assert len(heads) > 1 and result.cost.rounds == 1
