"""The settings side by side, with the same columns for each."""

from collections.abc import Iterator, Mapping, Sequence

from bench.render.paper.folder import Piece
from bench.render.paper.layout import Layout
from bench.render.paper.tables import Field, fields_of, means_table
from bench.render.text import listed
from bench.score.board import Board

USUAL_COLUMNS = ["score", "test_acc", "bsr", "answer_prob", "test_loss"]
MAX_COLUMNS = 12  # more would shrink past reading, so further settings go on in another table


def comparison_tables(board: Board, layout: Layout) -> Iterator[Piece]:
    pairs = [(table, each) for table in board.tracks[0].tables for each in table.settings if each.ranking.seeds]
    if len(pairs) < 2:
        return
    phrases = [layout.phrases(*pair) for pair in pairs]
    parts: list[list[Field]] = [[]]
    for (_, setting), group in zip(pairs, _headings(phrases), strict=True):
        fields = fields_of(board, layout, setting, layout.columns or USUAL_COLUMNS, group)
        parts += [[]] * bool(parts[-1] and len(parts[-1] + fields) > MAX_COLUMNS)
        parts[-1] += fields
    titles = {setting.key: layout.title(table, setting) for table, setting in pairs}
    for number, fields in enumerate(filter(None, parts), 1):
        subject = f"Results on {listed(dict.fromkeys(titles[field.setting.key] for field in fields))}."
        yield means_table(board, layout, "comparison" + f"-{number}" * (number > 1), subject, fields)


def _headings(settings: Sequence[Mapping[str, str]]) -> list[str]:
    """The dataset, and whatever else differs between the settings of that dataset."""
    several = len({each["dataset"] for each in settings}) > 1
    headings = []
    for phrases in settings:
        siblings = [each for each in settings if each["dataset"] == phrases["dataset"]]
        telling = [text for kind, text in phrases.items() if any(each[kind] != text for each in siblings)]
        headings.append(", ".join(filter(None, [phrases["dataset"] * several, *telling])) or phrases["dataset"])
    return headings
