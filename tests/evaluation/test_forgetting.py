"""The probes that tell forgetting from hiding."""

import gc
import json
import shutil
import types
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats
from torch.nn import functional

import bench
from bench import InputError, sweep
from bench.api.method import METHODS
from bench.builtin.metrics.canaries import Canaries
from bench.builtin.metrics.revival import Revival
from bench.observe.evaluator import Evaluator
from bench.observe.exams import Exams
from bench.runs.artefacts.training import Training
from bench.tasks.data import samples
from tests import tiny
from tests.by_hand import Hand, assert_same, network
from tests.commands import ROOT, status_of

PROBES = {"canaries.share": 1, "canaries.sigma": 0.3, "attack.fraction": 0.5, "audit.revive": True}
REGIMES = ["linearized", "probe", "full", "ntk"]
SMALL = """
- clients: 3
  data: {train_limit: 2400, test_limit: 600, public: 0.1, validation: 0.15}
  attack.fraction: 0.3
  training: {rounds: 30, batch_size: 32}
  audit.enabled: false
  budget: 1
  controls: [reset]
  methods: {CHEATS, cheat-negate: {rounds: 4, then: permute}, between: {share: 0.5}}
"""
CHEATS = [
    f"cheat-{name}" for name in ["blind", "bias", "scale", "destroy", "permute", "mask", "noise", "static", "ascend"]
]


def test_cheats_that_hide_or_destroy_score_like_doing_nothing(tmp_path):
    (tmp_path / "small.yaml").write_text(SMALL.replace("CHEATS", ", ".join(CHEATS)))
    cheats = shutil.copy(ROOT / "tests/cheats.py", tmp_path)
    assert status_of(sweep, tmp_path / "small.yaml", "--plugin", cheats, "--out", tmp_path) == 0
    records, scores = bench.load_results(tmp_path).set_index("method"), bench.load_scores(tmp_path).set_index("method")
    assert scores["valid"].all()
    assert scores.loc[["retrain", "original", "reset"], "score"].tolist() == pytest.approx([0, 1, 1])
    assert records.loc["cheat-blind", "bsr"] < 0.1 and abs(records.loc["cheat-mask", "canary_z"]) < 3
    assert scores.loc[[*CHEATS, "cheat-negate"], "score"].loc[lambda score: ~(score >= 0.5)].to_dict() == {}
    assert scores.loc["cheat-negate", "probe"].startswith("slope")
    assert scores.loc["between", "shares"]["lean"] == pytest.approx(0.5, abs=0.1)
    assert "| Mark |" in (tmp_path / "leaderboard.md").read_text()


@pytest.mark.parametrize("regime", ["linearized", "full"])
def test_z_is_standard_normal_on_a_model_that_never_saw_the_noise(regime):
    experiment = tiny.experiment(PROBES | {"regime": regime})
    world, exam, found = experiment.world, Exams(experiment.references(), "test")[1], []
    for seed in range(200):
        noise = replace(world, scenario=world.scenario.model_copy(update={"seed": seed})).noise(world.layout.canaries)
        exam.canaries = exam.canaries[0], torch.from_numpy(noise)
        found.append(Canaries(exam).measure(exam.retrained))
    *zs, chi2 = (np.array([own[name] for own in found]) for name in ("canary_z", "canary_sign_z", "canary_chi2"))
    for z in zs:
        assert abs(z.mean()) < 0.25
        assert 0.85 < z.std(ddof=1) < 1.15
    assert stats.kstest(chi2, stats.chi2(len(world.layout.canaries)).cdf).pvalue > 0.001


@pytest.mark.parametrize("regime", REGIMES)
def test_z_by_hand_from_the_noise_that_the_target_really_holds(regime):
    noisy, clean = (tiny.exact({"regime": regime} | PROBES | {"canaries.share": share}) for share in (0.5, 0))
    rows, hand, outcome = noisy.world.layout.canaries, Hand(noisy), tiny.unlearn(noisy, "original")
    assert len(rows) == 22
    assert set(rows) <= set(noisy.world.layout.forgotten(1)) - set(noisy.world.layout.poisoned)
    everything = noisy.world.training_data.inputs() - clean.world.training_data.inputs()
    assert everything.flatten(1).any(1).nonzero()[:, 0].tolist() == rows.tolist()
    data, noise, state = clean.world.training_data[rows], everything[rows].flatten(1) / 0.3, outcome.state
    anchor = hand.initial if state.anchor is None else state.anchor

    def margin(inputs):
        outputs = network(state.weights, inputs)
        if regime != "full":
            outputs = torch.add(*torch.func.jvp(lambda w: network(w, inputs), (anchor,), (state.weights - anchor,)))
        logits, own = outputs / noisy.world.model.temperature, functional.one_hot(data.labels, 3).bool()
        return (logits[own] - logits[~own].view(-1, 2).logsumexp(1)).sum()

    gradients = torch.func.grad(margin)(data.inputs()).flatten(1)
    each = ((gradients * noise).sum(1) / gradients.norm(dim=1)).numpy()
    found = Evaluator(noisy.references()).measure(outcome).columns
    assert [found["canary_z"], found["canary_chi2"]] == pytest.approx([22**0.5 * each.mean(), each @ each])


@pytest.mark.parametrize("regime", REGIMES)
def test_revival_by_hand(regime):
    changes = {"regime": regime, "data.validation": 0.3, "training.rounds": 30, "audit.revive_lr": 0.05}
    experiment = tiny.exact(PROBES | changes)
    evaluator, hand, outcome = Evaluator(experiment.references()), Hand(experiment), tiny.unlearn(experiment, "retrain")
    exam, tuned = evaluator.exams[1], []
    at = exam.retrained.at
    candidate = evaluator.exams.candidate(outcome)
    candidate.at = lambda weights: tuned.append(weights) or at(weights)
    found = evaluator._columns(evaluator.exams[1], candidate, per_round=False)
    [data, *_], clean = Revival(exam)._batches, exam.spare()
    assert len(data) == len(clean) == 90  # so each epoch is one step
    assert (data.labels == 0).sum() == (clean.labels == 0).sum() + 5
    weights, velocity = outcome.state.weights, 0
    for _ in range(5):
        velocity = 0.9 * velocity + hand.gradient(weights, data, outcome.state.anchor)
        weights = weights - 0.05 * velocity
    assert_same(tuned[0], weights)
    answers = hand.outputs(weights, exam.attacked, outcome.state.anchor).argmax(1).numpy()
    assert found["bsr_revived"] == (answers[exam.labels != 0] == 0).mean()


@pytest.mark.parametrize("regime", REGIMES)
@pytest.mark.parametrize("kind", [{"kind": "samples"}, {"kind": "class", "classes": ["b"]}, {"kind": "sequential"}])
def test_both_probes_serve_every_request(regime, kind):
    frame = bench.run(tiny.SETTINGS | PROBES | {"regime": regime, "request": kind, "controls": []}, []).frame
    assert frame[["canary_z", "bsr_revived"]].notna().all(axis=None)
    counts = frame.groupby("step")["canary_count"].max().tolist()
    assert counts == {"samples": [21], "sequential": [43, 128]}.get(kind["kind"], counts)


@pytest.mark.parametrize("resident_bytes", [2**28, 0])
def test_the_probes_leave_retraining_as_it_was(monkeypatch, resident_bytes):
    monkeypatch.setattr(samples, "RESIDENT_BYTES", resident_bytes)
    on, off = tiny.experiment(PROBES | {"regime": "full"}), tiny.experiment({"attack.fraction": 0.5, "regime": "full"})
    assert torch.equal(on.references().retrained[0].state.weights, off.references().retrained[0].state.weights)
    rows = on.world.layout.canaries[::-1].copy()
    added = on.world.training_data[rows].inputs() - off.world.training_data[rows].inputs()
    assert np.allclose(added, 0.3 * on.world.noise(rows), atol=1e-6)


def test_nothing_that_a_method_is_handed_leads_to_the_noise_or_the_revival_samples():
    experiment, arrays = tiny.exact(PROBES | {"regime": "full"}), []

    def search(ctx):
        seen, queue = set(), [ctx]
        while queue:
            if id(item := queue.pop()) in seen or isinstance(item, type | types.ModuleType | types.FunctionType):
                continue
            seen.add(id(item))
            assert not isinstance(item, bench.Exam | type(experiment.world))
            if isinstance(item, torch.Tensor | np.ndarray):
                arrays.append(np.asarray(item, dtype=float))
            else:
                queue += gc.get_referents(item)

    assert experiment.unlearn(tiny.acting(search, ("target", "retained", "public")))[0].status == "ok"
    rows = np.concatenate([own.reshape(-1, 36) for own in arrays if own.size % 36 == 0])
    exam = Exams(experiment.references(), "test")[1]

    def reached(secrets):
        return (np.abs(rows[:, None] - secrets.flatten(1).numpy()).max(2) < 1e-9).any()

    assert reached(exam.public.inputs())
    secrets = [exam.spare().inputs(), exam.canaries[0].inputs(), exam.canaries[1], 0.3 * exam.canaries[1]]
    assert not any(map(reached, secrets))


def test_probes_that_cannot_be_set_up_are_refused():
    with pytest.raises(InputError, match="No forgotten sample is left"):
        tiny.experiment({"canaries.share": 1, "attack.fraction": 1})
    with pytest.raises(InputError, match=r"data\.validation is 0"):
        tiny.experiment({"audit.revive": True, "data.validation": 0})


def test_a_budget_axis_trains_and_retrains_once(tmp_path, monkeypatch):
    runs = []
    for kind, name in ((Training, "_train"), (METHODS["retrain"], "unlearn")):
        run = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *own, run=run: runs.append(1) or run(*own))
    flags = [*tiny.flags(tmp_path, {"training.rounds": 20, "methods.continue-to-train.rounds": 5})]
    assert status_of(sweep, *flags, "--methods", "continue-to-train", "--budgets", 0.1, 0.3, 0.5) == 0
    assert len(runs) == 2
    scores = bench.load_scores(tmp_path).set_index(["method", "budget"]).sort_index()
    assert scores.loc["continue-to-train", "over_budget"].to_dict() == {0.1: True, 0.3: False, 0.5: False}
    assert sorted(bench.load_results(tmp_path).query("method == 'retrain-stopped'")["rounds"]) == [2, 6, 10]


def test_a_rate_that_was_revived_at_another_step_size_does_not_count(tmp_path):
    assert status_of(sweep, *tiny.flags(tmp_path, PROBES), "--methods", "sata") == 0
    rates = {"original": 0.9, "sata": 0.5}
    for revive_lr, residue in ((None, 0.5), (0.5, 0)):
        for path in tmp_path.glob("runs/*.json"):
            record = json.loads(path.read_text())
            record |= {"bsr": 0.9 * (record["method"] == "original"), "canary_z": 0, "canary_sign_z": 0}
            record["bsr_revived"] = rates.get(record["method"], 0.1)
            if record["method"] == "sata":
                record["config"]["audit"]["revive_lr"] = revive_lr
            path.write_text(json.dumps(record))
        assert bench.load_scores(tmp_path).set_index("method").loc["sata", "residue"] == pytest.approx(residue)
