from pathlib import Path

import numpy as np
import pytest
import torch

import bench
from bench import sweep
from tests import tiny
from tests.commands import ROOT, status_of

PLUGIN = ROOT / "tests/regression_plugin.py"
PRICES = {"dataset": "prices", "clients": 4, "training.rounds": 30, "controls": ["reset"]}
SQUARES = """
import numpy as np
from bench import Task, register_task

@register_task("on-squares")
class OnSquares(Task):
    def inputs(self, sources):
        return np.square(sources[["area", "age"]].to_numpy())

    def loss(self, outputs, targets):
        return (outputs - targets).abs().sum(1)
"""


def test_a_regression_task_in_one_file_runs_through_a_sweep(tmp_path):
    flags = ["--plugin", PLUGIN, "--datasets", "prices", "--regimes", "full", "--set", "training.rounds=40"]
    assert status_of(sweep, *flags, "--methods", "continue-to-train", "sga", "--out", tmp_path) == 0
    frame = bench.load_results(tmp_path).set_index("method")
    # The noise has a variance of 0.01, so no model can do much better than half of that.
    assert frame.loc[["retrain", "continue-to-train"], "test_loss"].tolist() == pytest.approx([0.005] * 2, abs=0.003)
    assert frame.loc["reset", "test_loss"] > 1 and frame[["test_acc", "bsr"]].isna().all(axis=None)
    assert frame.loc["sga", "message"] == "it needs an accuracy, and the task regression has none"
    assert "continue-to-train" in (tmp_path / "leaderboard.md").read_text()


def test_retraining_on_full_batches_is_gradient_descent_on_the_squared_error():
    keys = {"precision": 64, "training.batch_size": 1000, "training.rounds": 5}
    run = bench.run(PRICES | keys, [], plugins=[PLUGIN])
    world = next(iter(run._done.values())).world
    rows = np.concatenate(list(world.layout.retained(1).values()))
    inputs, prices = world.training_data[rows].inputs(), torch.tensor(world.inputs.corpus.train.targets[rows])
    network = run.model("reset")
    sgd = torch.optim.SGD(network.parameters(), 0.1)
    for _ in range(5):
        sgd.zero_grad()
        (torch.nn.functional.mse_loss(network(inputs), prices) / 2).backward()
        sgd.step()
    torch.testing.assert_close(run.model("retrain").state_dict(), network.state_dict())


def test_a_task_can_make_its_own_inputs_and_its_code_is_part_of_the_basis(tmp_path):
    bases = []
    for source in (SQUARES, SQUARES.replace(".abs()", ".square()")):
        (plugin := Path(tmp_path, "squares.py")).write_text(source)
        run = bench.run(PRICES | {"task": "on-squares", "training.rounds": 2}, [], plugins=[PLUGIN, plugin])
        bases.append(run.frame["basis"][0])
    table = next(iter(run._done.values())).world.inputs.corpus.test.sources
    assert run.model("retrain").encode(table).numpy() == pytest.approx(table[["area", "age"]].to_numpy() ** 2, 1e-5)
    assert bases[0] != bases[1]


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (PRICES | {"regime": "probe"}, "does not run in probe"),
        (PRICES | {"attack.fraction": 0.5}, "attack.fraction needs classes"),
        (PRICES | {"task": "classification"}, "prices has no classes"),
        (tiny.SETTINGS | {"task": "regression", "regime": "full"}, "needs a dataset that gives `targets`"),
        (PRICES | {"task": "regresion"}, "Did you mean 'regression'"),
    ],
)
def test_a_task_that_does_not_fit_is_refused(block, message):
    with pytest.raises(bench.InputError, match=message):
        bench.run(block, [], plugins=[PLUGIN])
