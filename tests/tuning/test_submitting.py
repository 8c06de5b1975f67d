import json
import re
import shlex
import shutil
import tomllib
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

import bench
from bench import leaderboard, submit, verify
from bench.api.method import why_not
from bench.cli.advice import for_flags
from bench.render import pages
from bench.render.paper import contents
from bench.runs.planning import suites, sweep_file
from bench.runs.planning.narrowing import narrowed
from bench.runs.planning.plan import plan
from bench.runs.studies.searches import Search
from bench.runs.workers.recomputing import Comparison
from bench.spec.records import Record
from bench.spec.sections import Budget
from bench.spec.submissions import digest_of_files, was_recomputed
from bench.workflows.estimating import work_left
from bench.workflows.packing import submission_files
from bench.workflows.work import Options, planned
from tests import tiny
from tests.commands import ROOT, forget_plugins_in, status_of
from tests.report.folders import board_of

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/submitting.md").read_text(), re.S)
COMMANDS = [shlex.split(text)[2:] for kind, text in BLOCKS if kind == "sh"]
SETTINGS = tiny.SETTINGS | {"regime": "full", "data.public": 0, "training.rounds": 10, "training.lr": 0.1}
del SETTINGS["budget"]
SMALL = [
    {"suite": {"version": 3, "tuning": {"trials": 2, "seeds": [1000], "selection": "oracle"}}},
    SETTINGS
    | {"track": "fashion-mnist", "methods": ["continue-to-train"], "controls": ["reset"], "tuned_at": {"beta": "iid"}}
    | {"audit.enabled": False, "grid": {"beta": [0.5], "budget": [0.1, 0.5], "seed": [0, 1]}},
    SETTINGS | {"track": "another", "clients": 4},
]


def run_page_command(number, *more):
    module, *arguments = COMMANDS[number]
    return status_of(import_module(module), *arguments, *more)


def check(*more):
    """The long form of the page's check, with the plugin's own file and not the folder's copy."""
    only = ["track=fashion-mnist", "beta=0.5", "budget=0.1"]
    return status_of(verify, "core", "results/mine", "--plugin", "shrink.py", "--only", *only, *more)


def use_small_suite(home, monkeypatch):
    monkeypatch.setattr(sweep_file, "PRESETS", home / "presets")
    monkeypatch.setattr(suites, "PUBLISHED", home / "published")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A small suite in the place of `core` with its published records, and the page's first command."""
    home = tmp_path_factory.mktemp("suite")
    (shutil.copytree(sweep_file.PRESETS, home / "presets") / "core.yaml").write_text(json.dumps(SMALL))
    (home / "user").mkdir()
    (home / "user/shrink.py").write_text(BLOCKS[0][1])
    with pytest.MonkeyPatch.context() as patch:
        use_small_suite(home, patch)
        patch.setattr(pages, "write_pages", lambda *_: None)
        patch.setattr("bench.workflows.tuning._draw_new_studies", lambda *_: None)
        patch.setenv("BENCH_CACHE_DIR", str(home / "cache"))
        patch.chdir(home / "user")
        published = home / "published/core"
        assert status_of(submit, "core", "--only", "track=fashion-mnist", "--out", published) == 0
        assert run_page_command(0) == 0
    forget_plugins_in(home)
    return home


@pytest.fixture
def mine(home, tmp_path, monkeypatch):
    use_small_suite(home, monkeypatch)
    monkeypatch.chdir(shutil.copytree(home / "user", tmp_path / "user"))
    return Path("results/mine")


def edit(folder, pattern, change):
    path = sorted(folder.glob(pattern))[0]
    stored = json.loads(path.read_text())
    path.write_text(json.dumps(stored | (change(stored) if callable(change) else change)))
    return path


def test_the_page_gives_a_tuned_row_beside_the_published_ones(mine, capsys, monkeypatch):
    monkeypatch.setattr(pages, "track_charts", lambda *_: {})
    monkeypatch.setattr(contents, "draw_for_paper", lambda chart: {".pdf": b""})
    Path("shrink.py").unlink()  # the folder has all that the check needs
    assert [command[0] for command in COMMANDS] == [f"bench.{n}" for n in ("submit", "verify", "leaderboard", "paper")]
    assert run_page_command(1) == 0
    said = capsys.readouterr().out
    assert "repeated exactly" in said and "of shrink to the suite core, version 3" in said
    assert was_recomputed(mine)
    assert run_page_command(2) == 0
    page = (mine / "leaderboard.md").read_text()
    for method in ("shrink", "continue-to-train"):
        assert re.search(rf"\| =?\d=? \| {method} \|.*\| oracle", page)
    assert "Made from 10 records" in page  # the published ones of the other budget are left out
    assert run_page_command(3) == 0
    [table] = mine.glob("paper/results-*.tex")
    assert all(f"\n{method}" in table.read_text() for method in ("shrink", "Continued training"))
    assert "in 2 trials on the validation split of the seed 1000" in (mine / "paper/setup.tex").read_text()
    assert list(mine.glob("paper/ablation-shrink-keep-*.pdf"))


BREACHES = {
    "is missing": lambda out: next(out.glob("runs/*s1*shrink*")).unlink(),
    "was not tuned": lambda out: next(out.glob("tuned/*.json")).unlink(),
    "it has 4 trials": lambda out: edit(out, "tuned/*.json", lambda own: {"trials": own["trials"] * 2}),
    "tuned on the seeds [0]": lambda out: edit(out, "tuned/*.json", {"seeds": [0]}),
    "not those of its best trial": lambda out: edit(out, "tuned/*.json", {"params": {"keep": 0.123}}),
    "changed since it was tuned": lambda out: Path("shrink.py").write_text(BLOCKS[0][1].replace("keep *", "keep**2 *")),
    "not those that the rules give": lambda out: edit(out, "runs/*shrink*", {"params": {"keep": 0.123}}),
    "over budget": lambda out: edit(out, "runs/*shrink*", {"over_budget": True}),
    "the run failed": lambda out: edit(out, "runs/*shrink*", {"status": "failed"}),
    "several devices": lambda out: edit(out, "runs/*shrink*", {"artefacts": {"retrained": "elsewhere"}}),
    "thread counts": lambda out: edit(out, "runs/*reset*", {"threads": 7}),
    "versions of torch": lambda out: edit(out, "runs/*reset*", {"versions": {"torch": "0"}}),
    "is no run of these": lambda out: shutil.copy(next(out.glob("runs/*shrink*")), out / "runs/by-hand.json"),
}


@pytest.mark.parametrize("message", BREACHES)
def test_each_breach_of_the_rules_is_named(mine, message, capsys):
    BREACHES[message](mine)
    assert check() == 1
    assert message in capsys.readouterr().out


def test_a_part_of_a_suite_is_no_submission_to_all_of_it(mine, capsys):
    assert status_of(verify, "core", mine, "--plugin", "shrink.py") == 1
    assert "is missing" in capsys.readouterr().out
    assert check("seed=0") == run_page_command(1, "--only", "beta=0.5") == 2
    assert status_of(submit, "quick", "--out", mine) == 2
    assert "quick is no suite" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("pattern", "change"),
    [
        ("*s1*reset*", {"test_acc": 0.01}),
        ("*s1*shrink*", {"status": "diverged"}),
        ("*s0*shrink*", {"flops_unlearn_clients": 1}),
    ],
)
def test_an_edited_record_of_any_seed_is_named(mine, capsys, pattern, change):
    record = edit(mine, f"runs/{pattern}", change)
    assert run_page_command(1) == 1
    assert f"{record.name}: {min(change)} of" in capsys.readouterr().out


def edited(value):
    if isinstance(value, dict | list):
        return value | {"x": 1.0} if isinstance(value, dict) else [*value, "x"]
    return 0.5 if value is None else value + "x" if isinstance(value, str) else 0.999 * value - 0.001


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
def test_an_edit_of_any_computed_field_of_any_record_is_a_difference(mine):
    records = {path.name: Record.read(path) for path in mine.glob("runs/*-s0-*.json")}
    assert len(records) == 4 and not Comparison(records, records).differences()
    checked_otherwise = {"config", "device", "threads", "versions"}  # by the fingerprint and the other records
    for file, record in records.items():
        for name in Record.model_fields.keys() - checked_otherwise - {"seconds", "description", "outcome_id"}:
            stored = records | {file: record.model_copy(update={name: edited(getattr(record, name))})}
            [line] = Comparison(stored, records).differences()
            assert f"{file}: {name} of" in line


def test_another_cpu_may_differ_a_little(mine, capsys):
    for path in mine.glob("runs/*-s0-*.json"):
        edit(path.parent, path.name, lambda own: {"l2_to_retrain": own["l2_to_retrain"] * 1.001})
    record = edit(mine, "runs/*s0*shrink*", lambda own: {"test_acc": own["test_acc"] - 0.001})
    assert run_page_command(1, "--record", record) == 0
    assert "need only be close" in capsys.readouterr().out
    edit(mine, "runs/*s0*shrink*", lambda own: {"test_acc": own["test_acc"] - 0.1})
    assert run_page_command(1, "--record", record) == 1


def test_a_dry_run_lists_only_the_work_left(mine, capsys):
    def listed():
        assert run_page_command(0, "--dry-run") == 0
        return re.findall(r"seed (\d+) \(\w+\): (.*)", capsys.readouterr().out)

    assert listed() == []
    Path("shrink.py").write_text(BLOCKS[0][1].replace("    def unlearn", "    # A remark.\n    def unlearn"))
    assert listed() == []
    next(mine.glob("runs/*s1*reset*")).unlink()
    assert listed() == [("1", "reset")]
    next(mine.glob("tuned/*.json")).write_text("damaged")
    assert listed() == [("0", "shrink"), ("1", "reset, shrink"), ("1000", "shrink")]


def test_the_work_and_its_time_by_hand(mine):
    [job] = narrowed(plan(sweep_file.read_sweep("core"), {"methods": [["not"]]}), ["budget=0.1", "beta=0.5", "seed=0"])
    seconds = {"retrain": 600, "original": 1, "reset": 2, "shrink": 60}
    timed = [Record.read(path) for path in mine.glob("runs/*.json")]
    timed = [record.model_copy(update={"seconds": seconds[record.method]}) for record in timed]
    study, search = replace(job, calls=job.calls[-1:]), Search((7, 8), "score", 10)
    count, time = work_left([job], [study], search, timed)
    assert "3 trainings, as many retrainings, 20 runs in 10 tuning trials, and 4 runs on the test set" in count
    assert f"roughly {round((1200 + 1 + 2 + 60 + 2 * (1200 + 10 * 60)) / 60)} minutes" in time
    dearer = replace(job, scenario=job.scenario.model_copy(update={"budget": Budget(rounds=0.5, flops=0.5)}))
    assert "at most 1 training," in work_left([job, dearer], [], search, timed)[0]
    assert "no estimate" in work_left([job], [], search, [])[1]


def test_published_controls_are_reused_while_they_are_true_and_change_no_number(mine, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(pages, "write_pages", lambda *_: None)
    monkeypatch.setattr("bench.workflows.tuning._draw_new_studies", lambda *_: None)
    block = SMALL[1] | {"controls": ["reset", "retrain-stopped", "retrain-fast"], "budget": 0.5, "grid": {"seed": [0]}}
    block |= {"training.rounds": 20, "training.server_momentum": 0, "attack.size": 4}  # so that it has scores
    (shutil.copytree(sweep_file.PRESETS, tmp_path / "presets") / "core.yaml").write_text(json.dumps([SMALL[0], block]))
    use_small_suite(tmp_path, monkeypatch)
    published = tmp_path / "published/core"
    assert status_of(submit, "core", "--out", published) == 0

    def submitted(out, *methods):
        assert status_of(submit, "core", "--plugin", "shrink.py", "--out", out, "--methods", "shrink", *methods) == 0
        return set(bench.load_results(out)["method"]) - {"original", "retrain", "reset", "shrink"}

    def checked(out):
        return status_of(verify, "core", out, "--plugin", "shrink.py")

    assert submitted("short") == set() and len([*Path("short/tuned").iterdir()]) == 1
    assert "1 run of retrain-stopped and 1 run of retrain-fast" in capsys.readouterr().err
    assert submitted("whole", "retrain-fast") == {"retrain-stopped", "retrain-fast"}
    short, whole = (board_of("core", out).model_dump_json(exclude={"runs"}) for out in ("short", "whole"))
    assert short == whole and '"rival":"retrain-fast"' in short
    assert checked("short") == 0
    edit(Path("whole"), "runs/*stopped*", {"test_acc": 0.01})  # what a folder has is checked, even if it is published
    assert checked("whole") == 1
    edit(published, "runs/*stopped*", {"fingerprint": "of older code"})
    assert checked("short") == 1 and "retrain-stopped for" in capsys.readouterr().out
    assert submitted("short") == {"retrain-stopped"}


def test_a_submission_over_budget_is_not_sent_on_to_the_check(mine, capsys, monkeypatch):
    monkeypatch.setattr(pages, "write_pages", lambda *_: None)
    monkeypatch.setattr("bench.workflows.tuning._draw_new_studies", lambda *_: None)
    edit(mine, "runs/*shrink*", {"over_budget": True})
    run_page_command(0)
    said = capsys.readouterr()
    assert "Some runs of shrink are over budget" in said.err and "bench.verify" not in said.out


def test_a_submission_takes_the_modules_that_its_plugin_imports(mine, capsys):
    Path("shrink.py").write_text("import shrink_helper\n" + BLOCKS[0][1])
    Path("shrink_helper.py").write_text("HALF = 0.5\n")
    work = planned(Options("core", plugins=[Path("shrink.py")], out=mine))
    files = {path.name: text for path, text in submission_files(work, suites.read_suite("core"), None).items()}
    assert (
        files.keys() == {"shrink.py", "shrink_helper.py", "submission.json"} and "Shrinks" in files["submission.json"]
    )
    assert status_of(submit, "core", "--out", "new", "--about", " ") == 2
    edit(mine, "submission.json", {"plugins": ["plugins/../../../shrink.py"]})
    assert run_page_command(1) == 2 and "a plugin is a .py file under plugins/" in capsys.readouterr().err


def test_a_stamp_holds_only_for_its_files_and_a_failed_check_removes_it(mine):
    stamp = mine / "recomputed.json"
    for path in [next(mine.glob(pattern)) for pattern in ("plugins/*.py", "tuned/*.json", "runs/*shrink*")]:
        stamp.write_text(json.dumps({"format_version": 1, "files": digest_of_files(mine)}))
        assert was_recomputed(mine)
        path.write_text(path.read_text() + "\n")
        assert not was_recomputed(mine)
    path.unlink()
    assert run_page_command(1) == 1 and not stamp.exists()


def test_an_error_advises_only_flags_that_the_command_has(mine, capsys):
    assert for_flags("No --a. Use --b x. Or use --c.", ["--c"]) == "No --a. Or use --c."
    assert check("methods=shrink") == 2
    assert capsys.readouterr().err.endswith("error: --only chooses scenarios.\n")
    assert run_page_command(0, "--only", "methods=shrink") == 2
    assert "with --methods" in capsys.readouterr().err
    Path("own.yaml").write_text(json.dumps([SMALL[0], SMALL[2] | {"seed": 1000}]))
    assert status_of(submit, "own.yaml", "--out", "own") == 2
    assert "suite.tuning.seeds" in capsys.readouterr().err


def test_settings_that_share_a_study_get_its_parameters(mine, tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "write_pages", lambda *_: None)
    monkeypatch.setattr("bench.workflows.tuning._draw_new_studies", lambda *_: None)
    suite = [SMALL[0], SMALL[1] | {"budget": 0.1, "grid": {"beta": [0.3, 1.0]}}]
    (tmp_path / "own.yaml").write_text(json.dumps(suite))
    flags = ["--plugin", "shrink.py", "--methods", "shrink", "--out", "shared"]
    shutil.copytree(mine / "tuned", "shared/tuned")  # it was made at beta=iid
    assert status_of(submit, tmp_path / "own.yaml", *flags) == 0
    [choice] = Path("shared/tuned").glob("*.json")
    rows = bench.load_results("shared").query("method == 'shrink'")
    assert rows["params"].tolist() == [json.loads(choice.read_text())["params"]] * 2
    assert set(rows["selection"]) == {"oracle"}
    assert status_of(leaderboard, "core", "shared") == 2


def test_only_keeps_scenarios_that_match_every_key_by_any_value():
    jobs = plan([*sweep_file.parse_yaml(BLOCKS[-1][1], "the page")[1:], {"track": "other", "request.targets": [2]}])

    def kept(*conditions):
        return [(job.scenario.beta, job.scenario.budget.flops, job.scenario.seed) for job in narrowed(jobs, conditions)]

    assert kept("beta=iid", "budget=0.1", "seed=1", "beta=0.10") == [(None, 0.1, 1), (0.1, 0.1, 1)]
    assert len(kept("track=digits")) == len(kept("dataset=mnist")) == len(kept()) - 1 == 18
    assert kept("request.targets=2") == [(None, 0.1, 0)]
    errors = {"trak=x": "Did you mean 'track'", "beta=0.3": "Choose from: iid, 0.5, 0.1", "methods=not": "--methods"}
    for condition, message in (errors | {"adult": "takes KEY=VALUE"}).items():
        with pytest.raises(bench.InputError, match=message):
            kept("seed=0", condition)


@pytest.mark.parametrize("name", suites.suite_names())
def test_a_built_in_suite_ships_the_records_of_its_own_scenarios(name):
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert wheel["force-include"][f"results/{name}/runs"] == f"bench/results/{name}/runs"
    paths, jobs = (suites.published_folder(name) / "runs").iterdir(), plan(sweep_file.read_sweep(name))
    assert {path.name.partition(".")[0] for path in paths} == {
        f"{job.key}-{step + 1}-{call.name}"
        for job in jobs
        for call in job.calls
        for step in range(job.scenario.request.steps)
    }


def test_core_leaves_out_no_method_that_could_run():
    listed, everything = (
        {job.key: job for job in plan(sweep_file.read_sweep("core"), changes | {"seed": [0]})}
        for changes in ({}, {"methods": [["all"]]})
    )
    for key, job in everything.items():
        for call in (call for call in job.calls if call not in listed[key].calls):
            assert why_not(call.method(job.scenario), job.scenario), call.name
