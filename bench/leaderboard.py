"""Make leaderboard.md with its figures and details, and index.html, from the records of one or more sweeps."""

import gc
from collections.abc import Sequence
from pathlib import Path

from bench import cli


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.new_parser("leaderboard", __doc__)
    add = parser.add_argument
    meaning = "sweeps' --out or a suite's name; the pages go to the last (results/core and the submissions, to .)"
    add("folders", nargs="*", type=Path, metavar="DIR", help=meaning)
    add("--check", action="store_true", help="write no page; exit with 1 if one is out of date")
    add("--csv", type=Path, metavar="FILE", help="also write one row per record")
    add("--latex", type=Path, metavar="FILE", help="also write the tables for booktabs")
    args = parser.parse_args(argv)

    from bench.core.files import write_atomically
    from bench.render import exports, pages
    from bench.score.building import make_board
    from bench.workflows.boards import read_runs, suite_plan
    from bench.workflows.publishing import published_board

    folders, home = args.folders, (args.folders or [Path()])[-1]
    board = make_board(read_runs(folders), suite_plan(str(folders[0]))) if folders else published_board()
    for path, export in ((args.csv, exports.to_csv), (args.latex, exports.to_latex)):
        if path:
            write_atomically(path, export(board))
    if not args.check:
        pages.write_pages(board, home)
        print(f"Leaderboard: {home / pages.PAGE}, and {home / pages.INDEX} for a browser")
        return 0
    for path in (stale := pages.outdated(board, home)):
        cli.say(f"{path} is out of date. Run this command without --check.")
    return 1 if stale else 0


if __name__ == "__main__":
    gc.disable()  # the records live until exit, and scanning them again and again takes a quarter of the time
    cli.exit_with(main)
