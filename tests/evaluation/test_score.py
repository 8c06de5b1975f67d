import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.score.judging import flops_to_reach
from bench.score.shares import Controls, held_against, measured
from bench.spec.scenario import Scenario, flatten

NAN = math.nan


def seeds(*rows):
    """Each row is accuracy, BSR, revived BSR, canary z and, if given, the z of the signs."""
    names = ["test_acc", "bsr", "bsr_revived", "canary_z", "canary_sign_z", "target_test_acc"]
    return measured([dict(zip(names, row, strict=False)) for row in rows])


ORIGINAL, RETRAIN, RESET = seeds([0.85, 0.95, 0.9, 9, 9]), seeds([0.84, 0.05, 0.1, 1, 1]), seeds([0.36, 0, 0, 0, 0])
CONTROLS = Controls(ORIGINAL, RETRAIN, RESET)


@pytest.mark.parametrize(
    ("method", "residue", "probe", "damage"),
    [
        ([0.9, 0.14, 0.5, 3], 0.5, "bsr_revived", 0),
        ([0.68, 0.0, 0.0, 1], 0, None, 0.5),
        ([0.84, 0.0, 0.0, -5], 0.75, "canary_z", 0),
        ([0.84, 0.0, 0.0, 3, 5], 0.25, "canary_z", 0),
        ([0.84, 0.0, 0.0, 3, 7], 0.75, "canary_sign_z", 0),
    ],
)
def test_residue_and_damage_by_hand(method, residue, probe, damage):
    found = CONTROLS.judge(seeds(method))
    assert (found.residue, found.damage, found.score) == pytest.approx((residue, damage, max(residue, damage)))
    assert found.probe == probe


def test_seeds_are_averaged_before_the_share_is_taken():
    controls = Controls(*(np.repeat(own, 2, axis=0) for own in (ORIGINAL, RETRAIN, RESET)))
    assert controls.judge(seeds([0.84, 0.05, 0.1, 3], [0.84, 0.05, 0.1, -1])).score == 0


@given(st.integers(0, 999), st.integers(2, 6))
def test_the_controls_score_0_and_1_and_the_jackknife_of_a_mean_is_its_values(seed, count):
    rng = np.random.default_rng(seed)
    original, retrain, reset = (own + rng.normal(0, 0.002, (count, own.size)) for own in (ORIGINAL, RETRAIN, RESET))
    controls = Controls(original, retrain, reset)
    assert [controls.judge(own).score for own in (retrain, original, reset)] == pytest.approx([0, 1, 1])
    same = [np.repeat(own, count, axis=0) for own in (ORIGINAL, RETRAIN, RESET)]
    shares = rng.uniform(0.2, 0.8, count)
    assert Controls(*same).judge(same[1] + np.outer(shares, [0, 0.9, 0, 0, 0, 0, 0])).by_seed == pytest.approx(shares)


@pytest.mark.parametrize(
    ("original", "reset", "probes", "words"),
    [
        ([0.85, 0.25, NAN, NAN], 0.79, ["bsr"], None),
        ([0.85, NAN, NAN, 7], 0.5, ["canary_z"], None),
        ([0.85, NAN, NAN, 6.9], 0.5, [], "no probe"),
        ([0.85, 0.24, 0.2, 9], 0.5, ["canary_z"], "attack did not take"),
        ([0.85, 0.95, NAN, NAN], 0.8, ["bsr"], "adds 4.0 points"),
        ([0.85, 0.95, NAN, NAN], NAN, ["bsr"], "reset"),
    ],
)
def test_whether_a_setting_is_a_test(original, reset, probes, words):
    controls = Controls(seeds(original), RETRAIN, seeds([reset, 0, 0, 0]))
    assert controls.probes == probes
    assert controls.why_invalid is None if words is None else words in controls.why_invalid
    assert math.isnan(controls.judge(RETRAIN).score) == (words is not None)


@pytest.mark.parametrize(
    ("original", "reset", "imported", "key"),
    [
        ([0.85, 0.1, NAN, NAN], 0.5, False, "attack.fraction"),
        ([0.85, NAN, NAN, NAN], 0.5, False, "canaries.share"),
        ([0.85, NAN, NAN, 3], 0.5, False, "canaries.sigma"),
        ([0.85, NAN, NAN, NAN], 0.5, True, "imported.trained"),
        ([0.85, 0.95, NAN, NAN], 0.8, False, "training.rounds"),
    ],
)
def test_an_invalid_setting_names_keys_that_exist(original, reset, imported, key):
    reason = Controls(seeds(original), RETRAIN, seeds([reset, 0, 0, 0]), imported).why_invalid
    assert key in reason
    assert set(re.findall(r"[a-z]+\.[a-z_]+", reason)) <= flatten(Scenario().model_dump()).keys()


def test_a_probe_that_a_model_defeats_counts_against_it_and_one_that_was_not_run_does_not():
    method = seeds([0.84, 0.05, NAN, 1, 1])
    assert CONTROLS.judge(held_against(method, ORIGINAL)).score == 1
    assert CONTROLS.judge(held_against(method, ORIGINAL, tried=False)).score == 0


@pytest.mark.parametrize(("goal", "flops"), [(0.05, 0), (0.3, 50), (0.6, 250), (0.75, 400), (0.99, 800)])
def test_the_flops_that_retraining_needs(goal, flops):
    points = [(100, 0.5), (200, 0.45), (300, 0.75 - 1e-12), (400, 0.75), (800, 0.7)]
    progress = [{"flops": spent, "test_acc": accuracy} for spent, accuracy in points]
    assert flops_to_reach(goal, 0.1, progress) == pytest.approx(flops)
