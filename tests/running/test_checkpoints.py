"""A sweep that is stopped inside its trainings must write the records of one that was not."""

import itertools
import shutil
from collections import Counter, defaultdict

import numpy as np
import pytest
import torch

import bench
from bench import Client, sweep
from bench.core import checkpoints, stopwatch
from bench.core.cache import Cache
from bench.core.checkpoints import Checkpoints
from bench.core.errors import NoSnapshot
from bench.core.snapshots import from_arrays, to_arrays
from tests import tiny
from tests.commands import forget_plugins_in, numbers, status_of

pytestmark = pytest.mark.usefixtures("no_report")
SMALL = {"training.rounds": 4, "controls": "[]", "audit.enabled": False, "regime": "full", "budget": 1}
PLUGIN = """
import collections, random
from bench import Aggregator, Method, Recorder, Unsupported, register, register_aggregator

COUNT, DRAWS = [0], random.Random(0)

@register_aggregator("heavy-ball")
class HeavyBall(Aggregator):
    velocity = 0

    def aggregate(self, updates, clients, now):
        self.velocity = 0.5 * self.velocity + updates.mean(0)
        return self.velocity

class Watch(Recorder):
    def on_round(self, tape, index, clients, updates):
        notes = tape.notes
        {on_round}

    def on_end(self, tape):
        notes = tape.notes
        tape.keep("x", tape.weights * 0 + {kept})

@register("mine")
class Mine(Method):
    def recorders(self, scenario):
        return [Watch()]

    def unlearn(self, ctx):
        return ctx.weights + ctx.recording(Watch())["x"] / 100
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A sweep that is stopped after the given rounds of its trainings, and started again with fresh plugins."""

    def run(name, flags, stops=(), between=lambda cache: None):
        out, cache, rounds = tmp_path / name, tmp_path / f"{name}-cache", []

        def stopping(self, index, snapshot):
            after_round(self, index, snapshot)
            rounds.append(index)
            if len(rounds) in stops:
                raise KeyboardInterrupt

        monkeypatch.setattr(checkpoints, "SECONDS", 0 if stops else 1e9)
        monkeypatch.setattr(Checkpoints, "after_round", stopping)
        while status_of(sweep, *flags, "--out", out, "--cache-dir", cache) == 130:
            forget_plugins_in(tmp_path)
            between(cache)
        forget_plugins_in(tmp_path)
        return numbers(out), len(rounds)

    after_round = Checkpoints.after_round
    monkeypatch.setattr("bench.api.recording.SHARD_BYTES", 5000)
    return run


def flags_for(changes, *methods):
    plugin, settings = (flags := tiny.flags("", SMALL | changes))[:2], flags[4:]
    return [*plugin, *settings, "--methods", *methods]


@pytest.mark.parametrize(
    ("changes", "methods"),
    [
        (
            {"attack.kind": "neurotoxin", "after.rounds": 0, "audit.mark": 0.1, "training.server_momentum": 0.5}
            | {"audit.progress": 1, "controls": "[retrain-reseeded]"},
            ["crab", "sifu", "federaser", "subtract", "sata", "pga"],
        ),
        ({"regime": "ntk", "training.algorithm": "feddc", "request.kind": "sequential", "clients": 4}, ["conda"]),
        (
            {"model": "tiny-cnn", "network.norm": "batch", "network.dropout": True, "training.participation": 0.6},
            ["not"],
        ),
    ],
)
def test_a_stopped_sweep_repeats_no_round_and_changes_no_number(run, tmp_path, changes, methods):
    records, rounds = run("whole", flags := flags_for(changes, *methods))
    assert {record["status"] for record in records.values()} == {"ok"}
    assert run("stopped", flags, stops=range(2, 99, 3)) == (records, rounds)
    # A recording's shards and an outcome are named by their content.
    whole, stopped = (Cache(tmp_path / f"{name}-cache", 0).keys("") for name in ("whole", "stopped"))
    assert whole == stopped


@pytest.fixture
def with_recorder(tmp_path):
    def flags(on_round, kept):
        (tmp_path / "mine.py").write_text(PLUGIN.format(on_round=on_round, kept=kept))
        return [*flags_for({"training.aggregator": "heavy-ball"}, "mine"), "--plugin", tmp_path / "mine.py"]

    return flags


@pytest.mark.parametrize(
    ("on_round", "kept", "warning"),
    [
        ("notes.setdefault('view', notes.setdefault('sum', updates * 0)[1]).add_(updates[0])", "notes['sum'][1]", None),
        ("tape.total = getattr(tape, 'total', 0) + updates[0]", "tape.total", None),
        ("if index == 0: raise Unsupported('never')", "0", None),
        ("1 / index", "0", None),
        ("COUNT[0] += 1", "COUNT[0]", "Watch keeps data where no checkpoint reaches"),
        ("DRAWS.random()", "DRAWS.random()", "Watch keeps data where no checkpoint reaches"),
        ("notes.setdefault('seen', set()).add(index)", "len(notes['seen'])", "keeps a set"),
    ],
)
def test_a_users_recorder_resumes_or_says_why_it_starts_again(run, with_recorder, capsys, on_round, kept, warning):
    records, rounds = run("whole", flags := with_recorder(on_round, kept))
    assert run("stopped", flags, stops=[2]) == (records, rounds + (2 if warning else 0))
    said = [line for line in capsys.readouterr().err.splitlines() if "checkpoint" in line]
    assert {warning in line for line in said} == ({True} if warning else set())


def test_a_checkpoint_whose_recording_has_left_the_cache_is_not_used(run):
    def evict(cache):
        assert [path.unlink() for path in cache.glob("recording-*")]

    records, rounds = run("whole", flags := flags_for({}, "fedrecovery"))
    assert run("stopped", flags, stops=[3], between=evict) == (records, rounds + 3)


def test_a_recorder_that_joins_after_a_checkpoint_sees_every_round(run, tmp_path):
    def keep(cache):
        shutil.copytree(cache, tmp_path / "joined-cache")

    run("stopped", flags_for({}, "not"), stops=[2], between=keep)
    assert run("joined", flags_for({}, "subtract")) == run("whole", flags_for({}, "subtract"))


def test_the_seconds_of_a_retraining_count_every_process_and_no_pause(run, tmp_path, monkeypatch):
    now, step, save = [0.0], bench.federation.rounds.Rounds.step, Cache.save

    def taking(seconds, call):
        return lambda *arguments: (now.append(now[-1] + seconds), call(*arguments))[1]

    monkeypatch.setattr(stopwatch, "perf_counter", lambda: now[-1])
    monkeypatch.setattr("bench.federation.rounds.Rounds.step", taking(1, step))
    monkeypatch.setattr(Cache, "save", taking(100, save))
    run("stopped", flags_for({"request.kind": "sequential", "clients": 4}, "not"), stops=[6, 10])
    frame = bench.load_results(tmp_path / "stopped").query("method == 'retrain'")
    assert sorted(frame["seconds"]) == [4 * request for request in sorted(frame["step"])]


def test_checkpoints_are_half_a_minute_apart_so_a_short_training_writes_none(tmp_path, monkeypatch):
    seconds, written = itertools.count(0, 4), []
    monkeypatch.setattr(checkpoints, "monotonic", lambda: now)
    kept, now = Checkpoints(cache := Cache(tmp_path, 10**6), "key", torch.device("cpu")), next(seconds)
    kept.begin()
    for index in range(20):
        now = next(seconds)
        kept.after_round(index, lambda now=now: written.append(now))
    assert (written, len(cache.keys(""))) == ([32, 64], 1)


def test_a_snapshot_keeps_types_bits_and_what_is_shared(tmp_path):
    matrix, shared = torch.randn(3, 4).bfloat16(), [np.float32(0.1), np.arange(6).reshape(2, 3), torch.empty(0, 2)]
    plain = {Client(1, 5): (0.1 + 0.2, 2**70, None, True, "β"), 2: Counter(a=1), 3: defaultdict(list, a=[-np.inf])}
    cache = Cache(tmp_path, 10**6)
    entry = cache.save("key", to_arrays([plain, matrix, matrix.T[1:], shared, shared]))
    again, whole, view, first, second = from_arrays(entry, cache, torch.device("cpu"))
    assert (repr(again), repr(first), first is second) == (repr(plain), repr(shared), True)
    assert torch.equal(whole, matrix)
    view.zero_()
    assert whole.bool().tolist() == [[True, False, False, False]] * 3


def test_a_snapshot_refuses_what_it_would_not_give_back_exactly():
    tensor, circle = torch.ones(4), []
    circle.append(circle)
    for value in ([tensor, tensor.numpy()], np.ones((2, 3)).T, torch.ones(1, requires_grad=True), circle, len):
        with pytest.raises(NoSnapshot):
            to_arrays(value)
