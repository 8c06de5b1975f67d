"""Writes or checks leaderboard.md and the folder of pages and figures beside it."""

from pathlib import Path

from bench.core.files import write_atomically
from bench.report import markdown
from bench.report.board import Board
from bench.report.charts import Chart, charts
from bench.report.suite import front_page
from bench.report.suite.tracks import SuiteBoard
from bench.report.summary import Summary

PAGE = "leaderboard.md"
_ASSETS = ("table-*.md", "figure-*.svg")
_GENERATED = [*_ASSETS, f"*/{PAGE}", *(f"*/{markdown.FOLDER}/{pattern}" for pattern in _ASSETS)]
Files = dict[Path, str | Chart]


def outdated(board: Board | SuiteBoard, folder: Path) -> dict[Path, str | Chart | None]:
    """The files that are not as the records would have them, and what each should hold. None: it should not exist."""
    wanted = _of_suite(board, folder) if isinstance(board, SuiteBoard) else _of_board(board, folder, "# Leaderboard")
    left_over = [path for pattern in _GENERATED for path in sorted((folder / markdown.FOLDER).glob(pattern))]
    changed: dict[Path, str | Chart | None] = {path: own for path, own in wanted.items() if not _holds(path, own)}
    return changed | {path: None for path in left_over if path not in wanted}


def write_pages(board: Board | SuiteBoard, folder: Path) -> None:
    for path, content in outdated(board, folder).items():
        if content is None:
            path.unlink(missing_ok=True)
        elif isinstance(content, Chart):
            from bench.report.figures import draw

            write_atomically(path, draw(content))
        else:
            write_atomically(path, content)


def _of_board(board: Board, folder: Path, heading: str) -> Files:
    summaries = [Summary(table) for table in board.tables]
    figures, assets = charts(summaries), folder / markdown.FOLDER
    captions = {name: chart.caption for name, chart in figures.items()}
    return {
        **{assets / name: chart for name, chart in figures.items()},
        **{assets / markdown.detail_name(summary): markdown.detail_page(summary) for summary in summaries},
        folder / PAGE: markdown.main_page(board, summaries, captions, heading),
    }


def _of_suite(suite: SuiteBoard, folder: Path) -> Files:
    """A front page, and behind it an ordinary leaderboard for each track."""
    assets, figures = folder / markdown.FOLDER, front_page.figures(suite)
    files: Files = {assets / name: chart for name, chart in figures.items()}
    for track in suite.tracks:
        files |= _of_board(track.board, assets / track.name, front_page.heading_of(track))
    return files | {folder / PAGE: front_page.text(suite, figures)}


def _holds(path: Path, content: str | Chart) -> bool:
    # A figure is compared by the digest of its numbers, because its bytes change with matplotlib's version.
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    return content.digest in text if isinstance(content, Chart) else content == text
