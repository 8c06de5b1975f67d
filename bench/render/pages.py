"""Writes or checks leaderboard.md and the folder of pages and figures beside it, and writes index.html."""

from pathlib import Path

from bench.core.files import write_atomically
from bench.core.notices import warn
from bench.render.charts import Chart, front_charts, track_charts
from bench.render.explorer.page import MARK, index_page
from bench.render.markdown import page
from bench.score.board import Board, Track

PAGE, FOLDER, INDEX = "leaderboard.md", "leaderboard", "index.html"
_ASSETS = ("table-*.md", "figure-*.svg")
_GENERATED = [*_ASSETS, f"*/{PAGE}", *(f"*/{FOLDER}/{pattern}" for pattern in _ASSETS)]
Files = dict[Path, str | Chart]


def pages(board: Board, folder: Path) -> Files:
    """A suite has a front page, and behind it an ordinary leaderboard for each track."""
    if not board.suite:
        return _of_track(board, board.tracks[0], folder)
    charts = front_charts(board)
    files: Files = {folder / FOLDER / name: chart for name, chart in charts.items()}
    for track in board.tracks:
        files |= _of_track(board, track, folder / FOLDER / track.name)
    files[folder / FOLDER / "table-across.md"] = page("across", board=board)
    return files | {folder / PAGE: page("suite", board=board, charts=charts)}


def outdated(board: Board, folder: Path) -> dict[Path, str | Chart | None]:
    """The files that are not as the board would have them, and what each should hold. None: it should not exist."""
    wanted = pages(board, folder)
    present = [path for pattern in _GENERATED for path in sorted((folder / FOLDER).glob(pattern))]
    changed = {path: content for path, content in wanted.items() if not _holds(path, content)}
    return {**changed, **{path: None for path in present if path not in wanted}}


def write_pages(board: Board, folder: Path) -> None:
    write_atomically(folder / "board.json", board.model_dump_json())
    for path, content in outdated(board, folder).items():
        if content is None:
            path.unlink(missing_ok=True)
        elif isinstance(content, Chart):
            from bench.render.figures import draw

            write_atomically(path, draw(content))
        else:
            write_atomically(path, content)
    if (index := folder / INDEX).exists() and MARK.encode() not in index.read_bytes():
        warn(f"{index} is not from this harness, so it was left alone. Move it away to get the board's page.")
    else:
        write_atomically(index, index_page(board))


def _of_track(board: Board, track: Track, folder: Path) -> Files:
    charts = track_charts(board, track)
    return {
        **{folder / FOLDER / name: chart for name, chart in charts.items()},
        **{folder / FOLDER / f"table-{each.key}.md": page("details", board=board, table=each) for each in track.tables},
        folder / PAGE: page("track", board=board, track=track, charts=charts),
    }


def _holds(path: Path, content: str | Chart) -> bool:
    # A figure is compared by the digest of its numbers, because its bytes change with matplotlib's version.
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    return content.digest in text if isinstance(content, Chart) else content == text
