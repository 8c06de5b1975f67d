"""Workers, threads and the check of a device."""

import json
import os
import sys
from types import SimpleNamespace

import psutil
import pytest
import torch

import bench
from bench import gpu, submit, sweep, verify
from bench.core.torch_settings import settings_kept
from bench.runs.planning import duration, machine
from bench.runs.planning.machine import workers_that_fit
from bench.runs.workers.pool import Pool
from bench.tasks.models.devices import Device
from bench.workflows import device_check
from tests import tiny
from tests.commands import as_command, numbers, status_of


@pytest.fixture
def two_threads():
    with settings_kept():
        torch.set_num_threads(2)
        yield


def test_workers_fill_the_cores_as_free_memory_allows(two_threads, monkeypatch, capsys):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=10**15, available=10**12))
    assert [workers_that_fit(jobs, threads, memory=0) for jobs, threads in [(9, 1), (9, 2), (1, 1)]] == [2, 1, 1]
    assert not capsys.readouterr().err
    assert workers_that_fit(9, 1, memory=10**12) == 1
    assert "enough for 1 of 2 workers" in capsys.readouterr().err


def test_the_threads_follow_from_the_scenarios_and_not_from_the_workers(tmp_path, two_threads, no_report):
    def threads(name, *more):
        assert status_of(sweep, *tiny.flags(tmp_path / name, {"controls": "[]"}), "--methods", "not", *more) == 0
        return {record["threads"] for record in numbers(tmp_path / name).values()}

    assert threads("one") == {2}
    assert threads("two", "--seeds", 0, 1, "--workers", 1) == {1}
    assert threads("asked", "--threads", 1) == {1}
    assert numbers(tmp_path / "asked").items() <= numbers(tmp_path / "two").items()
    assert torch.get_num_threads() == 2


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
def test_a_rerun_has_the_threads_of_the_whole_sweep_and_a_new_method_those_of_its_retraining(tmp_path, two_threads):
    flags = [*tiny.flags(tmp_path), "--methods", "sga"]
    assert status_of(sweep, *flags, "--seeds", 0) == 0
    assert status_of(sweep, *flags, "--seeds", 0, 1, "--workers", 2) == 0
    assert status_of(sweep, *flags, "not", "--seeds", 1) == 0
    frame = bench.load_results(tmp_path)
    assert set(zip(frame["seed"], frame["threads"], strict=True)) == {(0, 2), (1, 1)}
    assert "not" in set(frame["method"])


def test_verify_starts_a_worker_for_each_core(out, tmp_path, fork, monkeypatch, no_report):
    rules = {"suite": {"version": 1, "tuning": {"trials": 1, "seeds": [1000], "selection": "oracle"}}}
    block = tiny.SETTINGS | {"training.rounds": 2, "controls": [], "grid": {"seed": [0, 1]}}
    (suite := tmp_path / "suite.yaml").write_text(json.dumps([rules, block]))
    monkeypatch.setattr("bench.workflows.tuning._draw_new_studies", lambda jobs, out: None)
    assert status_of(submit, suite, "--plugin", tiny.PLUGIN, "--methods", "sata", "--out", out, "--threads", 1) == 0
    start = Pool._start
    monkeypatch.setattr(Pool, "_start", lambda pool: print("a worker starts", file=sys.stderr) or start(pool))
    monkeypatch.setattr(machine, "_cores", lambda: 2)
    process = fork(as_command(verify, suite, out, "--plugin", tiny.PLUGIN))
    assert (process.wait(), process.errors.count("a worker starts")) == (0, 2), process.errors


@pytest.mark.parametrize("in_a_worker", [False, True])
def test_a_gpu_that_is_listed_and_cannot_start_is_refused_before_any_work(out, monkeypatch, capsys, fork, in_a_worker):
    def busy(device):
        raise RuntimeError(f"CUDA error: all CUDA-capable devices are busy\nin process {os.getpid()}.")

    monkeypatch.setattr(Device, "place", torch.device("cuda", 0))
    monkeypatch.setattr(torch.cuda, "set_device", busy)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", "")  # so that it is put back
    arguments = [sweep, *tiny.flags(out), "--device", "cuda"]
    if in_a_worker:
        process = fork(as_command(*arguments))
        status, errors = process.wait(), process.errors
        assert f"in process {process.pid}." not in errors
    else:
        status, errors = status_of(*arguments), capsys.readouterr().err
    assert (status, "CUDA cannot start on it: CUDA error: all" in errors, out.exists()) == (2, True, False)


def test_a_folder_of_another_device_is_named_before_any_work(out, capsys, no_report):
    flags = [*tiny.flags(out, {"controls": "[]"}), "--methods", "not"]
    assert status_of(sweep, *flags) == status_of(sweep, *flags, "--seeds", 1, "--dry-run") == 0
    assert "warning" not in capsys.readouterr().err
    assert status_of(sweep, *flags, "--device", "cuda") == 0  # nothing is left, and none of it is from a GPU
    assert "has records from cpu" in capsys.readouterr().err
    [path] = out.glob("runs/*-retrain.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"device": "cuda (H100)"}))
    assert status_of(sweep, *flags, "--seeds", 1, "--dry-run") == 0
    assert "has records from cuda (H100)" in capsys.readouterr().err


def test_a_long_plan_gives_hours_from_the_flops_that_are_then_billed(out, monkeypatch, capsys, no_report):
    settings = {"controls": "[retrain-reseeded,retrain-stopped]", "regime": "full"}
    flags = [*tiny.flags(out, settings), "--methods", "sata"]
    assert status_of(sweep, *flags, "--dry-run") == 0
    assert "Time" not in capsys.readouterr().out
    monkeypatch.setattr(duration, "GPU_RATE", 1 / 3600)  # so that an hour is one FLOP
    monkeypatch.setattr(duration, "CORE_RATE", 1)
    assert status_of(sweep, *flags, "--dry-run") == 0
    hours = float(capsys.readouterr().out.split("Time: about ")[1].split()[0].replace(",", ""))
    assert status_of(sweep, *flags) == 0
    frame = bench.load_results(out).set_index("method")
    training = frame.loc["sata", "flops_prepare"]  # each client alone takes the steps of the training
    assert (
        1 < hours / (2 * training + frame["flops_unlearn"].sum()) < 1.5
    )  # an upper bound: one of three clients leaves


@pytest.fixture
def one_case(monkeypatch):
    case = tiny.SETTINGS | {"precision": 64, "regime": "full", "methods": ["sga"]}
    monkeypatch.setattr(device_check, "CASES", {"tiny": case})


def test_the_cpu_passes_the_check_against_itself(one_case, capsys):
    assert gpu.main(["--device", "cpu"]) == 0
    assert "passes" in capsys.readouterr().out


def test_the_check_finds_other_numbers_other_bills_and_a_run_that_does_not_repeat(one_case, monkeypatch):
    run, changes = device_check._run, iter([{}, {"training.local_steps": 3}, {"training.local_steps": 4}])
    monkeypatch.setattr(device_check, "_run", lambda config, device: run(config | next(changes), device))
    [finding] = device_check.check_device("cpu")
    assert {"retrain differs from the CPU", "retrain is billed otherwise", "retrain does not repeat"} <= {
        *finding.problems
    }
