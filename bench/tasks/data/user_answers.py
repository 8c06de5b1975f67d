"""A dataset for a language model from the user's file: questions with their answers, or plain texts."""

from pathlib import Path

from bench.core.errors import InputError
from bench.spec.sections import Data
from bench.tasks.data.answers import Answer, Answers
from bench.tasks.data.cells import as_text, split_column, splits_in
from bench.tasks.data.examples import Dataset
from bench.tasks.data.sheets import read_sheet
from bench.tasks.data.user_tables import owners_in, split_by


def read_answers(path: Path, data: Data) -> Dataset:
    if data.label or data.categorical:
        raise InputError("A language model predicts text. Leave out data.label and data.categorical.")
    keys = {key: name for key in ("question", "answer", "client") if (name := getattr(data, key))}
    sheet = read_sheet(path, data.client, list(keys.values()), data.encoding)
    columns = {key: sheet.named(name, f"data.{key}") for key, name in keys.items()}
    if len(set(columns.values())) < len(columns):
        raise InputError("The keys that name the text's columns and data.client must name different ones.")
    dropped = [sheet.named(name, "data.drop") for name in data.drop]
    train, test, _ = splits_in(sheet, split_column(sheet, [*columns.values(), *dropped]))
    cells = {key: as_text(sheet, name).to_pylist() for key, name in columns.items() if key != "client"}
    for key, texts in cells.items():
        if "" in texts:
            raise InputError(f"{sheet.place(texts.index(''))}: the {key} is empty. Fill it in or remove the row.")
    # A file from Windows may have its line ends inside a cell too.
    cells = {key: [text.replace("\r\n", "\n") for text in texts] for key, texts in cells.items()}
    questions = cells.get("question", [None] * len(cells["answer"]))
    owners = owners_in(sheet, columns["client"], train, False) if data.client else None
    return split_by(Answers(list(map(Answer, questions, cells["answer"])), owners=owners), [], train, test)
