"""Tune methods and run them under a suite's rules, so that their rows can stand beside the published ones."""

from collections.abc import Sequence

from bench import cli


def main(argv: Sequence[str] | None = None, isolated: bool = False) -> int:
    parser = cli.suite_parser("submit", __doc__)
    parser.add_argument("--methods", action="extend", nargs="+", metavar="NAME", help="names, or all (the suite's own)")
    parser.add_argument("--about", metavar="TEXT", help="who made it and what it is; this makes --out a submission")
    cli.add_running_flags(parser)
    cli.add_saving_flag(parser)
    args = parser.parse_args(argv)

    from bench.workflows.submitting import submit

    with cli.advising_for(parser):
        return cli.status_of(submit, args, isolated, about=args.about)


if __name__ == "__main__":
    cli.exit_with(lambda: main(isolated=True))
