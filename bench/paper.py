"""Write LaTeX tables, paired tests and figures from records, into paper/ in the last folder."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from bench import cli


def _renaming(text: str) -> tuple[str, str]:
    name, _, printed = text.rpartition("=") if ")=" in text or "]=" in text else text.partition("=")
    if not (name and printed.strip()):
        raise argparse.ArgumentTypeError(f"takes NAME=TEXT, as in shrink=Ours, not {text!r}")
    return name, printed


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.new_parser("paper", __doc__)
    add, add_list = parser.add_argument, partial(parser.add_argument, action="extend", nargs="+", default=[])
    add("folders", nargs="+", type=Path, metavar="DIR", help="a sweep's or a search's folder, or a suite's name")
    add_list("--methods", metavar="NAME", help="the rows, in this order (all)")
    add_list("--columns", metavar="NAME[:diff]", help="such as score test_acc forget_acc:diff; :diff is less retrain's")
    add_list("--only", metavar="KEY=VALUE", help="keep the settings that match, such as beta=0.5")
    add_list("--rename", type=_renaming, metavar="NAME=TEXT", help="how to print a method, dataset, model or column")
    cli.add_plugin_flag(parser)
    add("--against", metavar="METHOD", help="test every other method against it, with Holm's correction")
    add_list("--ablate", metavar="METHOD.PARAMETER", help="draw its effect, from records or else from tuning studies")
    flags = vars(parser.parse_args(argv))

    from bench.render.paper.folder import OVERVIEW
    from bench.workflows.writing import write_paper

    chosen = {name: flags[name] for name in ("against", "ablate", "methods", "columns", "only", "plugins")}
    out = flags["folders"][-1] / "paper"
    for piece in write_paper(flags["folders"], renamed=dict(flags["rename"]), **chosen):
        print(f"{out / piece.name}{' '.join(piece.files)}")
    print(f"All of them in one document: {out / OVERVIEW}")
    return 0


if __name__ == "__main__":
    cli.exit_with(main)
