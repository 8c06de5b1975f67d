"""Who a method's rival is, what is pooled, and how often a score's interval holds the truth."""

import numpy as np
import pytest

import bench
from bench.render.front_tables import named_rankings
from bench.render.tables import ranking_rows
from bench.render.text import without_rival
from bench.runs.planning import sweep_file
from bench.score.frames import score_frame
from bench.score.shares import MEASURES, Controls
from bench.score.statistics import estimates, paired_tests
from tests.report.folders import CORE_1, board_of, from_core
from tests.report.test_paper import CONTROLS, KEPT, STORED, board, runs


def rival(name, rates, **changes):
    return runs(name, KEPT, rates, reference=True, blind=True, **changes)


FAST, PUBLIC = rival("retrain-fast", [0.5, 0.6, 0.7]), rival("retrain-public", [0.2, 0.3, 0.4])
PLAIN = runs("plain", KEPT, [0.3, 0.41, 0.5], parties=["retained"])
HELPED = runs("helped", KEPT, [0.3, 0.41, 0.5], parties=["public"])


def verdicts(*methods, **options):
    frame = score_frame(board(*methods, **options)).set_index("variant")
    return {
        name: (row.rival if isinstance(row.rival, str) else None, row.beats_rival) for name, row in frame.iterrows()
    }


def test_a_method_with_public_data_must_beat_the_better_rival():
    found = verdicts(FAST, PUBLIC, PLAIN, HELPED)
    assert (found["plain"], found["helped"]) == (("retrain-fast", True), ("retrain-public", False))
    assert verdicts(FAST, rival("retrain-public", [0.9] * 3), HELPED)["helped"] == ("retrain-fast", True)
    made = board(FAST, PUBLIC, PLAIN, HELPED)
    notes = {row[1]: row[-1] for row in ranking_rows(made, made.tracks[0].rankings[0])}
    assert "✓" in notes["plain"] and "no better than retrain-public" in notes["helped"]
    assert "blind" in notes["retrain-fast"] and "blind" not in notes["plain"]


def test_the_rival_is_the_best_of_its_rows_within_the_budget():
    tuned = rival("retrain-fast", [0.1, 0.2, 0.3], selection="score")
    assert verdicts(FAST, tuned, PLAIN)["plain"] == ("retrain-fast [score]", False)
    tuned[0]["over_budget"] = True
    assert verdicts(FAST, tuned, PLAIN)["plain"] == ("retrain-fast [default]", True)


@pytest.mark.parametrize(
    ("methods", "lacking"),
    [
        ([runs("retrain-stopped", KEPT, [0.9] * 3), PLAIN], "retrain-fast"),
        ([FAST[:2], PLAIN], "retrain-fast"),
        ([FAST, HELPED], "retrain-public"),
    ],
)
def test_without_its_rival_a_method_has_no_tick_and_the_board_says_why(methods, lacking):
    assert set(verdicts(*methods).values()) == {(None, False)}
    [sentence] = without_rival(board(*methods).tracks[0].rankings[0])
    assert f"{lacking} has not run" in sentence


def test_two_seeds_give_no_tick():
    controls = [each for each in CONTROLS if each["seed"] < 2]
    assert verdicts(FAST[:2], PLAIN[:2], controls=controls)["plain"] == ("retrain-fast", False)


@pytest.mark.parametrize(
    ("config", "tellings"),
    [
        ({"partition": "dirichlet", "beta": 7.0}, [[]]),
        ({"partition": "shards", "beta": None, "shards": 2}, [[], ["2 shards"]]),
        ({"clients": 77}, [[], ["clients=77"]]),
        ({"dataset": "other"}, [["other"], [STORED["dataset"]]]),
    ],
)
def test_scores_are_pooled_only_over_settings_that_differ_in_beta(config, tellings):
    others = [each | config | {"setting_id": "other", "config": each["config"] | config} for each in CONTROLS + PLAIN]
    rankings = board(PLAIN, others).tracks[0].rankings
    assert len(rankings) == len(tellings) and sum(ranking.scenarios for ranking in rankings) == 6
    assert all(any({*wanted} <= {*ranking.telling} for ranking in rankings) for wanted in tellings)


def test_a_ranking_is_named_by_its_request_first_and_by_no_more_than_it_takes():
    def setting(name, kind, step=1, **config):
        config |= {"request": {"kind": kind, "count": 2 if kind == "sequential" else 1}}
        changes = {"setting_id": name, "request": kind, "step": step}
        return [each | changes | {"config": each["config"] | config} for each in CONTROLS + PLAIN]

    others = [setting("half", "samples", clients=77), *(setting("turns", "sequential", step) for step in (1, 2))]
    names = [name.partition(" with ")[2] for name in named_rankings(board(PLAIN, *others))]
    in_turn = [f"request.kind=sequential, request {step}" for step in (1, 2)]
    assert sorted(names) == ["clients=3", "request.kind=samples", *in_turn]


def test_a_suites_scores_name_their_track_attack_request_and_the_blind(tmp_path, monkeypatch):
    monkeypatch.setattr(sweep_file, "PRESETS", CORE_1)
    methods = ["original", "retrain", "reset", "shards", "not"]
    folder = from_core(tmp_path, methods, ["3191c10dbc38", "7adf313bf76e"])
    scores = bench.load_scores(folder)
    found = set(scores[["track", "attack", "request"]].fillna("none").itertuples(index=False))
    assert found == {("attacks", "dba", "client"), ("class", "none", "class")}
    assert set(scores.query("blind")["method"]) == {"retrain", "reset", "shards"}
    assert len(board_of(folder).tracks[0].rankings) == 2


SCALE = {  # original, retrain and reset
    "test_acc": (0.8, 0.8, 0.1),
    "bsr": (0.7, 0.2, 0.2),
    "bsr_revived": (0.7, 0.2, 0.2),
    "canary_z": (12, 0, 0),
}


@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize(
    ("shares", "noise"),  # of the damage and the three probes
    [
        ([0.3, 0, 0, 0], [0.03, 0.01, 0.01, 0.06]),
        ([0, 0, 0, 0], [0.05] * 4),
        ([0.02, 0, 0, 0], [0.05, 0.001, 0.001, 0.001]),
        ([0.3, 0.3, 0.3, 0.3], [0.05] * 4),
        ([0.3, 0.33, 0, 0], [0.005, 0.1, 0.01, 0.01]),
    ],
)
def test_a_scores_interval_covers_the_truth_alone_pooled_and_in_a_difference(shares, noise, seeds):
    def arrays(values):
        return np.column_stack([np.broadcast_to(values.get(name, np.nan), seeds) for name in MEASURES]).astype(float)

    def measured(drawn):
        probes = {name: low + (high - low) * drawn[k] for k, (name, (high, low, _)) in enumerate(SCALE.items())}
        return arrays(probes | {"test_acc": 1 - 0.2 * 4.5 ** drawn[0]})

    controls = Controls(*(arrays({name: values[k] for name, values in SCALE.items()}) for k in range(3)))
    rng, truth = np.random.default_rng(0), controls.judge(measured(np.array(shares))).score
    judged = [controls.judge(measured(rng.normal(shares, noise, (seeds, 4)).T)) for _ in range(600)]
    values, allowances = np.array([each.by_seed for each in judged]), np.array([each.allowance for each in judged])

    def coverage(by_seed, allowance):
        found = np.array([(each.mean, each.half_width) for each in estimates(by_seed.T)])
        return np.mean(abs(found[:, 0] - truth) <= found[:, 1] + allowance)

    fours = rng.integers(len(judged), size=(4, 2000))
    pairs = [(dict(enumerate(each)), dict(enumerate(rng.normal(truth, 0.03, seeds)))) for each in values]
    false_findings = np.mean([test.p < 0.05 for test in paired_tests(pairs, allowances.tolist())])
    assert min(coverage(values, allowances), coverage(values[fours].mean(0), allowances[fours].mean(0))) >= 0.93
    assert false_findings <= 0.07
