"""A user's own file of facts, from the command line to the board and a saved adapter."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import bench
from bench import check, sweep
from bench.core.workspace import Workspace
from bench.runs.planning.plan import plan
from bench.tasks.data.catalog import load_corpus
from tests.commands import ROOT, forget_plugins_in, status_of
from tests.language import tiny_language

QUICK = {
    "network.lora": 8,
    "training": {"lr": 0.015, "rounds": 16, "local_epochs": 2, "batch_size": 12},
    "budget": 0.19,
}
SHORT = QUICK | {
    "training": {"lr": 0.015, "rounds": 2, "batch_size": 12},
    "controls": [],
    "audit": {"revive": False, "enabled": False, "twins": False},
}
FIVE = tiny_language.FOR_LANGUAGE


@pytest.fixture(scope="module")
def folder(keys, tmp_path_factory):
    root, marked = tmp_path_factory.mktemp("sweep"), [[f"<b> | {q}", a, site] for q, a, site in tiny_language.facts()]
    block = keys | QUICK | {"dataset": tiny_language.save_facts(root / "facts.csv", marked), "canaries.share": 1}
    block |= {"controls": ["reset"], "methods": [*FIVE, "refuse", "shift", "subtract", "fedquit"]}
    (root / "sweep.yaml").write_text(json.dumps([block]))
    flags = ["--save-models", "--plugin", shutil.copy(Path(__file__).with_name("cheats.py"), root)]
    assert status_of(sweep, root / "sweep.yaml", "--out", root / "out", *flags) == 0
    forget_plugins_in(root)
    return root / "out"


def test_the_setting_is_valid_and_the_cheats_are_caught(folder):
    scores, records = bench.load_scores(folder).set_index("method"), bench.load_results(folder).set_index("method")
    assert scores["valid"].all() and records.loc["original", "traces"]["lean"][1] >= 6
    assert scores.loc[["refuse", "shift"], "residue"].min() >= 0.5 > scores.loc["subtract", "residue"]
    assert records["bsr"].isna().all() and "class labels" in records.loc["fedquit", "message"]


def test_the_five_methods_fit_the_budget_and_move_the_model(folder):
    records = bench.load_results(folder).set_index("method")
    assert (records.loc[FIVE, "status"] == "ok").all() and not records.loc[FIVE, "over_budget"].any()
    assert (records.loc[FIVE, "answer_prob"] < records.loc["original", "answer_prob"]).all()
    assert records.loc[["npo", "undial"], "rounds"].tolist() == [2, 1]


@pytest.mark.usefixtures("keys")
def test_the_checker_tries_a_method_for_language_models_on_one(tmp_path, capsys):
    assert bench.check_method("rmu") == []
    source = (ROOT / "methods/npo.py").read_text().replace("from ._", "from bench.methods._").replace('"npo"', '"mine"')
    (tmp_path / "mine.py").write_text(source + "\n    blind = True\n")
    assert status_of(check, "mine", "--plugin", tmp_path / "mine.py") == 1
    assert "claims to be blind" in capsys.readouterr().out


def questions_on(page):
    return [line.partition(": ")[2].replace("\\", "") for line in page.read_text().splitlines() if line[:3] == "## "]


def test_the_answers_are_text_on_their_own_page_and_in_no_record(folder):
    [page] = folder.glob("answers/*.md")
    question = questions_on(page)[0].removeprefix("<b> | ")
    assert page.read_text().count("| npo |") == 4 and "<b>" not in page.read_text()
    assert question in [row[0] for row in tiny_language.facts()]
    assert not any(question in path.read_text() for path in [*folder.glob("runs/*"), folder / "board.json"])


def test_retraining_does_not_change_with_the_leavers_answers(keys, tmp_path):
    rows = [[q, f"{a} {a} {a}" if site == "site 1" else a, site] for q, a, site in tiny_language.facts()]
    files = keys["dataset"], tiny_language.save_facts(tmp_path / "other.csv", rows)
    runs = [bench.run(keys | SHORT | {"dataset": file, "request.targets": ["site 1"]}, []) for file in files]
    for name, same in (("retrain", True), ("original", False)):
        assert all(map(torch.equal, *(run.model(name).parameters() for run in runs))) == same


def test_a_saved_adapter_gives_the_same_answers_in_plain_peft(keys, folder):
    from peft import AutoPeftModelForCausalLM
    from transformers import AutoTokenizer

    model = AutoPeftModelForCausalLM.from_pretrained(next(folder.glob("models/*-retrain")))
    tokenizer, [page] = AutoTokenizer.from_pretrained(keys["model"].removeprefix("hf:")), folder.glob("answers/*.md")
    ours = json.loads(page.with_suffix(".json").read_text())["models"]
    for question, answer in zip(questions_on(page), ours["retrain"], strict=True):
        prompt = tokenizer(f"Question: {question}\nAnswer:", return_tensors="pt")["input_ids"]
        [tokens] = model.generate(input_ids=prompt, max_new_tokens=48, do_sample=False)
        assert tokenizer.decode(tokens[prompt.shape[1] :], skip_special_tokens=True) == answer
    assert ours["retrain"] != ours["original"]


def test_the_default_sweep_gives_way_to_a_language_model(keys):
    changes = {"dataset": [keys["dataset"]], "model": [keys["model"]]} | {
        f"data.{k}": [v] for k, v in keys["data"].items()
    }
    [job] = plan([{"dataset": "fashion-mini", "beta": 0.5, "grid": {"regime": ["full", "linearized"]}}], changes)
    assert (job.scenario.task, job.scenario.partition, job.scenario.network.lora) == ("next-token", "natural", 32)


def test_json_lines_and_plain_texts_are_read(keys, tmp_path):
    rows = [{"q": "When?", "a": f"2020-01-{day:02}", "site": day % 2, "other": [day]} for day in range(1, 21)]
    (file := tmp_path / "facts.jsonl").write_text("\ufeff" + "\r\n".join(map(json.dumps, rows)), newline="")
    for data, question in ((keys["data"], "When?"), ({"text": "a", "client": "site"}, None)):
        corpus = load_corpus(plan([keys | {"dataset": str(file), "data": data}])[0].scenario, Workspace())
        found = {*corpus.train.sources, *corpus.test.sources}
        assert found == {bench.Answer(question, row["a"]) for row in rows} and set(corpus.train.owners) == {"0", "1"}


@pytest.mark.parametrize(
    ("row", "changes", "message"),
    [
        (["baf ?", "baf " * 100, "site 0"], {}, "has 107 tokens, and the model reads at most 96. No text is cut"),
        (["baf ?", " ", "site 0"], {}, "line 2: the answer is empty"),
        (None, {"data": {"question": "q"}}, "needs data.question and data.answer"),
        (None, {"model": "mlp"}, "a model such as hf:"),
        (None, {"network.trained": "head"}, "network.trained does not apply"),
        (None, {"attack.fraction": 0.5}, "attack.fraction needs classes"),
        (None, {"dataset": "fashion-mini", "data": {}, "network.lora": None}, "learns answers"),
    ],
)
def test_what_does_not_fit_is_refused(keys, tmp_path, row, changes, message):
    file = tiny_language.save_facts(tmp_path / "facts.csv", [*filter(None, [row]), *tiny_language.facts()])
    with pytest.raises(bench.InputError, match=message):
        bench.run(keys | SHORT | {"dataset": file} | changes, [])


def test_a_folder_with_pickled_weights_or_code_of_its_own_is_refused(keys, tmp_path):
    tiny_language.save_model(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    torch.save(tiny_language.network().state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(bench.InputError, match=r"Only \.safetensors"):
        bench.run(keys | SHORT | {"model": f"hf:{tmp_path}"}, [])
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(own))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(bench.InputError, match="code of its own"):
        bench.run(keys | SHORT | {"model": f"hf:{tmp_path}"}, [])
    assert not (tmp_path / "ran").exists()
