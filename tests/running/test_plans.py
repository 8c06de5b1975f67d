import pytest

from bench import InputError
from bench.plugins.loading import load_plugins
from bench.runs.planning.plan import plan
from bench.runs.planning.sweep_file import preset_names, read_sweep
from bench.tasks.data.registries import DATASETS
from bench.tasks.models.registry import CLIP_NAMES, MODELS, TIMM_NAMES

load_plugins()
SWEEP = """\
# β as a person would write it
- training: {lr: 1e-3}
  methods:
    f2l2: {damping: 0}
    sata:
  grid:
    beta: [iid, 0.5]
    methods.sata.lam: [1, 2]
"""


def plan_of(tmp_path, text, changes=None, encoding="utf-8"):
    (tmp_path / "sweep.yaml").write_bytes(text.encode(encoding))
    return plan(read_sweep(str(tmp_path / "sweep.yaml")), changes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_grid_over_a_methods_parameter_shares_its_scenario(tmp_path, encoding):
    jobs = plan_of(tmp_path, SWEEP.replace("\n", "\r\n"), encoding=encoding)
    assert [(job.scenario.beta, job.scenario.training.lr) for job in jobs] == [(None, 0.001), (0.5, 0.001)]
    assert [(call.name, call.overrides) for call in jobs[0].calls[6:]] == [
        ("f2l2", {"damping": 0}),
        ("sata", {"lam": 1}),
        ("sata", {"lam": 2}),
    ]


def test_flags_replace_fixed_values_and_axes(tmp_path):
    jobs = plan_of(tmp_path, SWEEP, {"beta": ["0.1"], "seed": [3, 4], "training.lr": [0.5], "methods": [["sga"]]})
    assert [(own.beta, own.seed, own.training.lr) for own in (job.scenario for job in jobs)] == [
        (0.1, 3, 0.5),
        (0.1, 4, 0.5),
    ]
    assert [call.name for call in jobs[0].calls] == [
        "original",
        "retrain",
        "reset",
        "retrain-reseeded",
        "retrain-stopped",
        "retrain-fast",
        "sga",
    ]


BOMB = "a: &a [1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"{b}: &{b} [{f'*{a},' * 9}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "list of blocks"),
        ("- seed: 1\n  seed: 2", "duplicate key"),
        ("- seed: 1\n\tclients: 2", "line 2"),
        ("- {seed: 1, grid: {seed: [2]}}", "both fixed and in the grid"),
        ("- grid: {seed: 2}", "must be a list"),
        ("- gird: {seed: [2]}", "Unknown key 'gird'"),
        ("- methods: 3", "methods must be"),
        ("- {}\n- after.rounds: 3", "comes twice"),
        ("- !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("&a [*a]", "refers to itself"),
        (BOMB, "expands to more than"),
        (f"- grid: {{seed: {list(range(200))}, clients: {list(range(2, 200))}}}", "the limit is 20,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_sweep_file_names_its_fault(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        plan_of(tmp_path, text)


@pytest.mark.parametrize("name", preset_names())
def test_every_preset_is_valid(name):
    scenarios = [job.scenario for job in plan(read_sweep(name))]
    assert scenarios
    assert {scenario.dataset for scenario in scenarios} <= DATASETS.items.keys()
    assert {scenario.model for scenario in scenarios if not scenario.model.startswith("hf:")} <= {
        *MODELS.items,
        *CLIP_NAMES,
        *TIMM_NAMES,
        "resnet18",
        "hashing",
        "minilm",
    }


def test_blocks_that_a_flag_makes_equal_run_once_and_measure_what_either_asks():
    blocks = [{"beta": 0.5, "after.rounds": 3}, {"audit.relearn": 2, "grid": {"beta": ["iid", 0.1]}}]
    [job] = plan(blocks, {"beta": ["iid"]})
    assert (job.scenario.partition, job.scenario.after.rounds, job.scenario.audit.relearn) == ("iid", 3, 2)


@pytest.mark.parametrize("key", ["dataset", "model", "network.weights"])
def test_a_name_that_no_record_could_hold_is_refused(key):
    with pytest.raises(InputError, match=r"caf.* is not UTF-8\. Rename"):
        plan([{key: "caf\udce9"}])
