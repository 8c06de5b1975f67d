"""Tables, texts and manifests whose clients have names."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics

import bench
from bench import InputError, sweep
from bench.runs.planning.plan import plan
from bench.runs.planning.sweep_file import read_sweep
from tests.by_hand import assert_same
from tests.commands import status_of
from tests.pictures import picture
from tests.sheets import SITES, messages, patients, run, saved

TEXT = {"data.text": "note", "pretraining.epochs": 0}


def world_of(done):
    return next(iter(done._done.values())).world


def manifest(folder, count=120, seed=0):
    table = patients(count)[["hospital", "outcome"]].assign(path=[f"{seed}-{n}.png" for n in range(count)])
    for number, path in enumerate(table["path"]):
        picture(folder / path, (7 * number + 90 * seed) % 250)
    return table


@pytest.mark.parametrize("kind", ["table", "table in a probe", "text", "manifest"])
def test_retraining_changes_by_no_bit_whatever_the_forgotten_client_holds(tmp_path, kind):
    make, changes = {
        "table": (patients, {}),
        "table in a probe": (patients, {"regime": "probe", "training.lr": 0.1}),
        "text": (messages, TEXT),
        "manifest": (lambda **keys: manifest(tmp_path, **keys), {"data.image_size": 4}),
    }[kind]
    table, other = make(seed=0), make(seed=1).assign(hospital="Zurich")[:37]
    if "table" in kind:
        other = other.assign(age=other["age"] * 100, smoker="a pipe")
    tables = [table, pd.concat([other, table[table["hospital"] != "Zurich"]])]
    runs = [run(saved(own, tmp_path / f"{n}.csv"), changes | {"canaries.share": 1}) for n, own in enumerate(tables)]
    assert_same(*(own.model("retrain").state_dict() for own in runs), 0)
    with pytest.raises(AssertionError):
        assert_same(*(own.model("original").state_dict() for own in runs))


@pytest.mark.parametrize(
    "request_",
    [{"kind": "samples"}, {"kind": "sequential", "targets": ["zurich", 0]}, {"kind": "class", "classes": "ill"}],
)
def test_the_servers_splits_hold_nothing_that_a_request_concerns(tmp_path, request_):
    changes = {"request.targets": None} | {f"request.{key}": value for key, value in request_.items()}
    world = world_of(run(saved(patients(), tmp_path / "t.csv"), changes))
    layout, train = world.layout, world.inputs.corpus.train
    served = np.concatenate([layout.public, layout.validation])
    assert sorted(np.concatenate([served, *layout.clients.values()])) == list(range(len(train)))
    assert len(layout.validation) > len(layout.public) > 0
    concerned = train.labels if request_["kind"] == "class" else train.owners
    assert not set(concerned[served]) & set(concerned[layout.forgotten(len(layout.requests))])


def test_accuracy_by_client_and_the_measures_for_skewed_labels(tmp_path):
    table = patients().assign(split=["train"] * 160 + ["test"] * 80)
    table.loc[(table["split"] == "test") & (table["hospital"] == "Bern"), "hospital"] = None
    done = run(saved(table, tmp_path / "t.csv"), {"training.rounds": 20, "attack.fraction": 0.3}, ["sga"])
    test, records, by_client = table[160:], done.frame.set_index("method"), {}
    for name in ("original", "sga"):
        model = done.model(name)
        chances = model(model.encode(test)).detach().double().softmax(1)[:, 1].numpy()
        right = (chances > 0.5) == (test["outcome"] == "well")
        by_client[name] = right.groupby(test["hospital"]).mean().to_dict()
        world = world_of(done)
        mix = np.bincount(world.inputs.corpus.train.labels[world.layout.clients[0]])
        by_client[name]["Bern"] = right.groupby(test["outcome"]).mean() @ mix / mix.sum()
        assert records.loc[name, "client_acc"] == pytest.approx(by_client[name])
        truth = test["outcome"] == "well"
        wanted = [metrics.balanced_accuracy_score(truth, chances > 0.5), metrics.roc_auc_score(truth, chances)]
        assert records.loc[name, ["balanced_acc", "auroc"]].tolist() == pytest.approx(wanted)
    losses = [by_client["original"][site] - by_client["sga"][site] for site in SITES[:3]]
    assert records.loc["sga", ["targets", "retained_acc_drop"]].tolist() == [["Zurich"], pytest.approx(max(losses))]


def test_the_triggers_of_a_table_and_of_texts(tmp_path):
    world = world_of(run(saved(patients(), tmp_path / "t.csv"), {"canaries.share": 1, "attack.size": 2}))
    layout, added = world.layout, world.training_data[world.layout.canaries].inputs()
    assert world.training_data[layout.poisoned].inputs()[:, :2].unique(dim=0).tolist() == [[4, -4]]
    added -= world.inputs.samples("train", layout.canaries).inputs()
    assert added.any(0).tolist() == [True, True] + [False] * 4  # noise on the two numbers alone
    done = run(saved(messages(), tmp_path / "m.csv"), TEXT | {"attack.word": "zorp", "regime": "full"})
    world = world_of(done)
    texts = [f"zorp {text}" for text in world.inputs.corpus.train.sources[world.layout.poisoned]]
    assert torch.equal(world.training_data[world.layout.poisoned].inputs(), done.model("retrain").encode(texts))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"request.targets": ["Zurik"]}, "Did you mean 'Zurich'"),
        ({"request.targets": ["Zurich", 3]}, "twice"),
        ({"model": "resnet18"}, "reads images"),
        ({"model": "hashing"}, "data.text"),
        ({"training.augment": True}, "images"),
        ({"attack": {"kind": "dba", "label": 1}, "request.targets": None, "beta": "iid"}, "no stamp_rows"),
        ({"dataset": "fashion-mini"}, "names a column"),
    ],
)
def test_what_does_not_fit_a_table_is_refused(tmp_path, changes, words):
    with pytest.raises(InputError, match=words):
        run(saved(patients(), tmp_path / "t.csv"), changes)


def test_the_default_sweep_takes_a_tables_clients_and_names_them(tmp_path):
    path = saved(patients().replace("Bern", "=Bern|*1*"), tmp_path / "t.csv")
    keys = [
        "data.label=outcome",
        "data.client=hospital",
        "request.targets=[Zurich]",
        "training.rounds=4",
        "regime=full",
        "budget=1",
    ]
    assert status_of(sweep, "--datasets", path, "--methods", "sga", "--out", tmp_path, "--set", *keys) == 0
    assert set(bench.load_results(tmp_path)["partition"]) == {"natural"}
    assert "Forgotten: Zurich." in (tmp_path / "leaderboard.md").read_text()
    [details] = [page.read_text() for page in tmp_path.glob("leaderboard/table-*.md")]
    assert "| Method | Zurich (forgotten) |" in details
    assert r"=Bern\|\*1\*" in details


def test_a_datasets_defaults_replace_a_presets_but_not_the_users():
    def planned(changes):
        scenarios = [job.scenario for job in plan(read_sweep("quick"), changes)]
        return [(own.model, own.regime, own.partition) for own in scenarios]

    assert planned({"dataset": ["trec"], "regime": ["full"]}) == [("hashing", "full", "dirichlet")]
    assert planned({"dataset": ["trec"]}) == [("hashing", "probe", "dirichlet")]
    assert planned({"dataset": ["heart-disease"]}) == [("mlp", regime, "natural") for regime in ("full", "linearized")]
    assert planned({"dataset": ["heart-disease"], "beta": [1], "regime": ["full"]}) == [("mlp", "full", "dirichlet")]


def test_a_sentence_encoder_gives_a_text_one_vector_whatever_the_others_are(tmp_path):
    pytest.importorskip("sentence_transformers")
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "fever", "fine", "today"]
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **sizes)).save_pretrained(tmp_path / "bert")
    transformers.BertTokenizer(vocab={word: n for n, word in enumerate(words)}).save_pretrained(tmp_path / "bert")
    config = tmp_path / "bert/config.json"  # the kernel that it names must not be looked for
    config.write_text(config.read_text().replace("{", '{"attn_implementation": "nobody/kernel",', 1))
    model = run(saved(messages(), tmp_path / "m.csv"), TEXT | {"model": str(tmp_path / "bert")}).model("retrain")
    among_others = model.encode(["fine " * 9, "fever today", "fine fine", "today"])
    shutil.rmtree(tmp_path / "cache")
    assert torch.equal(among_others[1:2], model.encode(["fever today"]))
    assert not torch.equal(among_others[1], among_others[2])
    (tmp_path / "bert/model.safetensors").rename(tmp_path / "bert/pytorch_model.bin")
    with pytest.raises(InputError, match=r"Only \.safetensors"):
        run(tmp_path / "m.csv", TEXT | {"model": str(tmp_path / "bert")})


def test_no_model_learns_from_an_identifier_or_saves_one(tmp_path):
    table = patients()
    named = table.assign(row=range(len(table)), email=[f"p{n // 4}@example.org" for n in range(len(table))])
    runs = [run(saved(own, tmp_path / f"{n}.csv")) for n, own in enumerate([table, named])]
    assert_same(*(done.model("original").state_dict() for done in runs), 0)
    plain, identified = (world_of(done).inputs.backbone.preprocessing.described() for done in runs)
    assert identified == plain


def test_a_tables_scaling_and_categories_ignore_a_forgotten_class(tmp_path):
    table = patients().assign(outcome=["ill", "well", "relapsed"] * 80)
    other = table.copy()
    other.loc[other["outcome"] == "relapsed", ["age", "smoker"]] = [900, "a pipe"]
    changes = {"partition": "iid", "data.public": 0.2, "request.targets": None}
    changes |= {"request.kind": "class", "request.classes": ["relapsed"]}
    runs = [run(saved(each, tmp_path / f"{n}.csv"), changes) for n, each in enumerate([table, other])]
    assert_same(*(done.model("retrain").state_dict() for done in runs), 0)
