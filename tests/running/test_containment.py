"""A plugin that exits, crashes or hangs fails alone."""

import json

import pytest
import torch

import bench
from bench import submit, sweep, tune, verify
from tests import tiny
from tests.commands import as_command, status_of

pytestmark = pytest.mark.usefixtures("no_report")
SMALL = {"training.rounds": 2, "controls": "[]", "audit.enabled": False}
PLUGIN = """
import ctypes, logging, os, signal, sys, threading
from bench import Method, Range, Recorder, register

def break_the_gpu():
    # As after a device-side assert, the call returns and this process's later CUDA calls raise.
    import torch

    def synchronize():
        raise RuntimeError("CUDA error: device-side assert triggered")

    torch.cuda.is_initialized, torch.cuda.synchronize = lambda: True, synchronize

class Watch(Recorder):
    def on_round(self, tape, index, clients, updates):
        {recorder}

@register("faulty")
class Faulty(Method):
    share: float = 1.0

    @classmethod
    def defaults(cls, scenario):
        {defaults}
        return {{}}

    @classmethod
    def search_space(cls, scenario):
        return {{"share": Range(0.1, 1.0)}}

    def recorders(self, scenario):
        return [Watch()]

    def unranked(self, scenario):
        {unranked}

    def unlearn(self, ctx):
        {unlearn}
        return ctx.weights

{top}
"""
HANG_IN_C = "ctypes.PyDLL(None).sleep(1000)"  # it holds the interpreter's lock


@pytest.fixture
def flags(out, tmp_path):
    def write(**faults):
        places = dict.fromkeys(["recorder", "defaults", "unranked", "unlearn", "top"], "pass")
        (tmp_path / "faulty.py").write_text(PLUGIN.format(**places | faults))
        return [*tiny.flags(out, SMALL), "--plugin", tmp_path / "faulty.py", "--methods", "faulty"]

    return write


@pytest.mark.parametrize(
    ("fault", "more", "words"),
    [
        ({"unlearn": "os.kill(os.getpid(), signal.SIGKILL)"}, [], "died twice"),
        ({"unlearn": "os._exit(0)"}, ["--workers", 2, "--seeds", 0, 1], "died twice"),
        ({"unlearn": HANG_IN_C}, ["--time-limit", 1], "time limit of 1 s"),
        ({"recorder": "ctypes.CDLL(None)._exit(0)"}, [], "died twice"),
        ({"recorder": "sys.exit(0)"}, [], "SystemExit"),
        ({"unranked": "1 / 0"}, [], "ZeroDivisionError"),
        ({"unlearn": "break_the_gpu()"}, [], "the GPU failed .CUDA error: device-side assert"),
        ({"recorder": "break_the_gpu(); 1 / 0"}, [], "the GPU failed"),
    ],
)
def test_it_fails_alone(out, flags, fork, fault, more, words):
    process = fork(as_command(sweep, *flags(**fault), "continue-to-train", *more))
    assert (process.wait(), "Traceback" in process.errors) == (1, False), process.errors
    assert "faulty failed" in process.errors
    frame = bench.load_results(out).set_index("method")
    assert frame.loc[["faulty"], "message"].str.contains(words).all()
    assert set(frame.drop("faulty")["status"]) == {"ok"}
    assert "continue-to-train" in frame.index
    assert not list(out.glob(".locks/calls-*"))


def test_without_workers_a_fault_on_the_gpu_stops_the_sweep_and_fails_no_other_method(out, flags, monkeypatch, capsys):
    for name in ("is_initialized", "synchronize"):
        monkeypatch.setattr(torch.cuda, name, getattr(torch.cuda, name))  # so that they are put back
    assert status_of(sweep, *flags(unlearn="break_the_gpu()"), "continue-to-train") == 1
    assert "cannot go on, because the GPU failed" in capsys.readouterr().err
    assert set(bench.load_results(out)["method"]) == {"original", "retrain"}


def test_a_trial_that_hangs_fails_and_the_study_goes_on(out, flags, fork, monkeypatch):
    monkeypatch.setattr("bench.workflows.tuning._draw_new_studies", lambda jobs, out: None)
    arguments = flags(unlearn=f"self.share == 1 and {HANG_IN_C}")
    assert fork(as_command(tune, *arguments, "--trials", 2, "--time-limit", 1)).wait() == 1
    [choice] = (json.loads(path.read_text()) for path in out.glob("tuned/*.json"))
    assert [own["status"] for own in choice["trials"]] == ["failed", "ok"]


def test_a_submission_whose_method_now_exits_is_not_confirmed(out, flags, fork, tmp_path):
    rules = {"suite": {"version": 1, "tuning": {"trials": 1, "seeds": [1000], "selection": "oracle"}}}
    (suite := tmp_path / "suite.yaml").write_text(json.dumps([rules, tiny.SETTINGS | SMALL | {"controls": []}]))
    flags(unlearn=f"os.path.exists({str(tmp_path / 'broken')!r}) and os._exit(0)")
    plugins = ["--plugin", tiny.PLUGIN, tmp_path / "faulty.py"]
    assert status_of(submit, suite, *plugins, "--methods", "faulty", "--out", out) == 0
    (tmp_path / "broken").touch()
    process = fork(as_command(verify, suite, out, *plugins))
    assert (process.wait(), "[1/1]" in process.errors) == (1, True), process.errors


@pytest.mark.parametrize("fault", ["sys.exit(0)", "1 / 0"])
def test_a_fault_while_planning_is_bad_input(flags, capsys, fault):
    assert status_of(sweep, *flags(defaults=fault)) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "faulty.py, line 24" in line


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ({"unlearn": "[][0]"}, IndexError),
        ({"recorder": "open('/no/such/file')"}, FileNotFoundError),
        ({"unlearn": "sys.exit(0)"}, RuntimeError),
        ({"defaults": "1 / 0"}, ZeroDivisionError),
        ({"top": "1 / 0"}, bench.InputError),
    ],
)
def test_debug_lets_the_exception_through(flags, fault, kind):
    with pytest.raises(kind) as caught:
        status_of(sweep, *flags(**fault), "--debug", "--workers", 2, "--seeds", 0, 1)
    assert "faulty.py" in str(caught.getrepr(style="short"))


@pytest.mark.parametrize("workers", [1, 2])
def test_a_warning_is_shown_once_on_one_line(flags, fork, workers):
    arguments = flags(unlearn="logging.getLogger('bench').warning('Mind %s\\ngap.', 'the')")
    process = fork(as_command(sweep, *arguments, "--seeds", 0, 1, "--workers", workers))
    assert process.wait() == 0, process.errors
    assert [line for line in process.errors.splitlines() if "Mind" in line] == ["warning: Mind the gap."]
