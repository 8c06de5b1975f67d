"""Check that a folder is a complete submission that keeps a suite's rules, and compute its records again."""

from collections.abc import Sequence
from pathlib import Path

from bench import cli


def main(argv: Sequence[str] | None = None, isolated: bool = False) -> int:
    parser = cli.suite_parser("verify", __doc__, needs_suite=False)
    parser.add_argument("folder", type=Path, metavar="DIR", help="bench.submit's folder; a submission needs no SUITE")
    parser.add_argument("--record", type=Path, metavar="FILE", help="compute only this record again, with its controls")
    args = parser.parse_intermixed_args(argv)

    from bench.workflows.verifying import verify, verify_submission

    with cli.advising_for(parser):
        return cli.status_of(
            verify if args.sweep else verify_submission, args, isolated, folder=args.folder, record=args.record
        )


if __name__ == "__main__":
    cli.exit_with(lambda: main(isolated=True))
