"""Every built-in method, attack and dataset names its source, wherever it is shown."""

import re
from pathlib import Path

import bench.list
from bench.api.attack import ATTACKS
from bench.api.method import METHODS
from bench.core.sources import is_built_in
from bench.plugins.loading import load_plugins
from bench.spec.records import EVIDENCE
from bench.tasks.data.registries import DATASETS

DOCS = Path(__file__).parents[2] / "docs"
load_plugins()
RANKED = {name: own.provenance for name, own in METHODS.items.items() if is_built_in(own) and not own.reference}


def test_the_bibliography_covers_methods_attacks_and_datasets():
    entries = re.findall(r"^% (.*)\n@\w+\{(\w+),", (DOCS / "references.bib").read_text(), re.MULTILINE)
    key_of = {name: key for names, key in entries for name in names.split(", ")}
    assert len(RANKED) == 35
    assert {name: key_of.get(name) for name in RANKED} == {name: own.key for name, own in RANKED.items()}
    datasets = [name for name, own in DATASETS.items.items() if own.load.__module__.startswith("bench.")]
    attacks = [name for name, own in ATTACKS.items.items() if is_built_in(own)]
    assert {*datasets, *attacks} - key_of.keys() == set()


def test_the_list_and_the_manual_give_each_methods_source_and_evidence(capsys):
    bench.list.main([])
    listed, manual = " ".join(capsys.readouterr().out.split()), (DOCS / "methods.md").read_text()
    for name, own in RANKED.items():
        assert f"{name} {own.citation} {EVIDENCE[own.evidence]}" in listed
        assert re.search(rf"^\|`{name}`\|.*\|{re.escape(own.citation)}\|{own.evidence}\|$", manual, re.MULTILINE)
