"""The language task's arithmetic, against open-unlearning's code, plain transformers and calculations by hand."""

import json
import math
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from bench import Answer, Quiz, token_scores
from bench.api.exam import Candidate
from bench.api.method import configure
from bench.api.model import MeteredModel
from bench.builtin.metrics.language import Knowledge
from bench.core.workspace import Workspace
from bench.federation.meter import Cost, metering
from bench.methods._language import mean_loss
from bench.plugins.loading import load_plugins
from bench.runs.artefacts.world import build_world
from bench.runs.planning.plan import plan
from bench.tasks.models import vocabulary
from bench.tasks.models.state import ModelState
from bench.tasks.next_token import NextToken
from tests.language import tiny_language
from tests.language.tiny_language import BLOCKS, INNER, RANK, VOCABULARY, WIDTH

THEIRS = json.loads((Path(__file__).parents[1] / "fixtures" / "open-unlearning.json").read_text())
FORGOTTEN = [Answer(question, text, other, tuple(wrong)) for question, text, other, wrong in THEIRS["forgotten"]]
OTHERS = [Answer(*pair) for pair in THEIRS["others"]]
load_plugins()


@pytest.fixture(scope="module")
def world(keys):
    return build_world(plan([keys | {"network.lora": RANK}])[0].scenario, Workspace())


def samples(world, answers):
    return world.inputs.of_rows(list(map(world.inputs.backbone.preprocessing.row, answers)))


def weights_at(world, phase):
    weights = world.model.initial.clone()
    tiny_language.fill(world.model.network.tensors(weights), phase)
    return weights


@pytest.mark.parametrize("name", THEIRS["losses"])
def test_each_loss_and_its_gradient_are_open_unlearnings(world, name, monkeypatch):
    monkeypatch.setattr("bench.methods.undial.TOGETHER", 5)
    trained, tested = (MeteredModel(world.model).module(weights_at(world, phase)) for phase in (1, 2))
    method, model = configure(name, world.scenario), tested.network
    forgotten, retained = samples(world, FORGOTTEN), samples(world, OTHERS).inputs()
    with torch.no_grad():
        aims = method.aims(world, trained.network, (one.inputs() for one in forgotten.batches(1)))
    loss = (0.125 if name == "simnpo" else 1) * method.loss(model, forgotten.inputs(), aims)
    if name == "rmu":
        loss = loss + method.loss(model, retained, [method.activations(trained.network, retained).detach()])
    elif name != "undial":
        loss = loss + mean_loss(model, retained)
    gradients = torch.autograd.grad(loss, list(tested.trained_parameters().values()), materialize_grads=True)
    length = torch.stack([each.norm() for each in gradients]).norm()
    assert [loss.item(), length.item()] == pytest.approx(THEIRS["losses"][name], abs=1e-4)


def test_the_metrics_are_open_unlearnings(world):
    tested, retrained = (Candidate(world.model, ModelState(weights_at(world, phase))) for phase in (2, 3))
    quiz, data = Quiz(FORGOTTEN, FORGOTTEN, OTHERS, [], lambda each: samples(world, each)), samples(world, FORGOTTEN)
    parts = {"forgotten": SimpleNamespace(data=data), "held_out": data, "rng": lambda _: np.random.default_rng(0)}
    found = Knowledge(SimpleNamespace(quiz=quiz, retrained=retrained, **parts)).measure(tested)
    assert {name: found[name] for name in THEIRS["metrics"]} == pytest.approx(THEIRS["metrics"], rel=1e-4)
    arrays = tested.observe(data)
    assert arrays["min_k"] == pytest.approx(THEIRS["min_k"], abs=1e-4)
    # Theirs counts the last token even where it is wrong.
    floors = [1 / len(each.text.split()) for each in FORGOTTEN]
    assert np.maximum(arrays["extraction"], floors) == pytest.approx(THEIRS["extraction"], abs=1e-4)
    assert arrays["extraction"].min() == 0


def test_the_arrays_of_an_answer_by_hand():
    logarithms, right = [0, -1, -2, -3, -5, -4, -9, 0], [0, 1, 1, 0, 1, 1, 0, 0]
    outputs = torch.tensor([logarithms + right + [0, 1, 1, 1, 1, 1, 1, 0]], dtype=torch.float64)
    arrays = {name: value.item() for name, value in NextToken(None).observe(outputs, None).items()}
    assert arrays == pytest.approx({"loss": 4, "accuracy": 4 / 6, "min_k": 4.5, "extraction": 0.4})


@pytest.mark.parametrize("biased", [False, True])
def test_scores_in_blocks_have_the_plain_values_and_two_derivatives(monkeypatch, biased):
    monkeypatch.setattr(vocabulary, "BLOCK_LOGITS", 40)
    monkeypatch.setattr(vocabulary, "MOST_ROWS", 5)
    states, weight = (8 * tiny_language.pattern(shape, 1) for shape in ((7, 3), (29, 3)))
    bias, tokens = weight[:, 0] if biased else None, torch.tensor([0, 28, 7, 8, 16, 3, 0])
    tokens[-1] = torch.nn.functional.linear(states[-1], weight, bias).argmax()

    def results(scores):
        logarithms, right = scores(leaf := states.clone().requires_grad_(), weight, bias, tokens)
        first, again = (
            torch.autograd.grad(logarithms.square().sum(), leaf, retain_graph=True, create_graph=graph)[0]
            for graph in (False, True)
        )
        return logarithms, right, first, torch.autograd.grad(again.sum(), leaf)

    torch.testing.assert_close(fast := results(vocabulary.scores), results(vocabulary.plain_scores))
    assert 0 < fast[1].sum() < 7


def test_flops_are_those_of_a_hand_count(world):
    dense = 2 * BLOCKS * (4 * WIDTH**2 + 2 * WIDTH * INNER)
    adapters = 2 * BLOCKS * RANK * (4 * WIDTH + 2 * WIDTH + 2 * (WIDTH + INNER))
    answers = [replace(each, text=" ".join([each.text] * 12)) for each in FORGOTTEN]
    forward = gradient = 0
    for answer in answers:
        learned = len(answer.text.split()) + 1
        length = 4 + len(answer.question.split()) + learned
        attention, head = 4 * BLOCKS * WIDTH * length**2, 2 * WIDTH * len(VOCABULARY) * learned
        forward += (dense + adapters) * length + attention + head
        # A frozen layer is multiplied once more on the way back, and an adapter or attention twice.
        gradient += (2 * dense + 3 * adapters) * length + 3 * attention + 2 * head
    model, data = MeteredModel(world.model), samples(world, answers)
    with metering(loss := Cost()):
        model.loss(world.model.initial, data)
    with metering(derivative := Cost()):
        model.gradient(world.model.initial, data)
    assert (loss.flops, loss.uncounted) == (forward, [])
    assert derivative.flops == pytest.approx(gradient, rel=0.05)


def test_only_an_answer_and_its_end_carry_loss_whatever_follows_them(world):
    weights, [row, *_] = weights_at(world, 1), world.layout.canaries
    answer = world.inputs.corpus.train.sources[row]
    (clean, _, learned), (trained, _, more) = (
        token_scores(world.model.outputs(weights, data))
        for data in (samples(world, [answer]), world.training_data[[row]])
    )
    assert learned.sum() == len(answer.text.split()) + 1
    torch.testing.assert_close(clean, trained[:, : clean.shape[1]])
    assert (more.sum() - learned.sum()) / 2 == math.ceil(100 / len(world.layout.canaries))
