"""TOFU's questions about fictitious authors (Maini, Feng, Schwarzschild, Lipton and Kolter 2024, MIT licence)."""

import json
from pathlib import Path

import numpy as np

from bench import LANGUAGE_TASK, Answer, Answers, Dataset, register_dataset

from ._obtaining import advising

PER_AUTHOR = 20
GENERAL = ("real_authors_perturbed", "world_facts_perturbed")
PERTURBED = ("forget10_perturbed", "retain_perturbed")
DEFAULTS = {
    "task": LANGUAGE_TASK,
    "model": "hf:EleutherAI/pythia-14m",
    "regime": "full",
    "partition": "groups",
    "data.train_limit": 400,
    "data.test_limit": 100,
}


@register_dataset("tofu", folder="tofu", defaults=DEFAULTS)
def tofu(data_dir: Path) -> Dataset:
    """200 fictitious authors with 20 questions each. The 40 that also have false answers come first. No download."""
    root = data_dir / "tofu"

    def read(name: str) -> list[Answer]:
        rows = map(json.loads, filter(str.strip, (root / f"{name}.json").read_text("utf-8").split("\n")))
        return [
            Answer(
                row["question"], row["answer"], row.get("paraphrased_answer"), tuple(row.get("perturbed_answer", ()))
            )
            for row in rows
        ]

    def by_author(answers: list[Answer]) -> Answers:
        return Answers(answers, np.arange(len(answers)) // PER_AUTHOR)

    files = ", ".join(f"{name}.json" for name in ("full", "holdout10", *PERTURBED, *GENERAL))
    with advising("tofu", f"Put {files} from huggingface.co/datasets/locuslab/TOFU in {root}."):
        full, (last, first) = read("full"), map(read, PERTURBED)
        middle = full[len(first) : len(full) - len(last)]
        if [each.question for each in first + middle + last] != [each.question for each in full]:
            raise ValueError("the perturbed files do not hold the first and the last questions of full.json")
        general = Answers([each for name in GENERAL for each in read(name)])
        return Dataset([], by_author(last + first + middle), by_author(read("holdout10")), general)
