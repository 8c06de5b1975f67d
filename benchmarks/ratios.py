"""Pairs of commands in alternating runs, each from an empty cache. Arguments choose some of the pairs by name.

It needs the clone's history, from which it takes the last release. The pair `submit` needs Fashion-MNIST, found as
the sweep finds it. It is slow, so it runs only if it is named.
"""

import argparse
import statistics
import subprocess
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.cli import positive
from bench.core.workspace import default_data_dir
from bench.render.terminal import print_rows
from benchmarks.processes import Usage, timed

RELEASE, TURNS = "977c764", 3
_HIDING = ["sweep", "hiding"]
# The paths are absolute, because the release runs in a folder of its own.
_SUBMIT = ["submit", "core", "--only", "track=fashion-mnist", "--data-dir", str(default_data_dir())]
_SUBMIT += ["--plugin", str(Path(__file__).resolve().with_name("shrink.py")), "--methods", "shrink"]


def _dry_run(scenarios: int) -> list[str]:
    return ["sweep", "--dry-run", "--seeds", *map(str, range(scenarios // 2))]


# The first command of a pair, and the second. Without a second, the last release runs the first.
PAIRS: dict[str, tuple[list[str], list[str] | None]] = {
    "quick": (["sweep"], None),
    "tune": (["tune", "quick", "--trials", "10"], None),
    "dry-run": (_dry_run(2000), _dry_run(20)),
    "probes": (_HIDING, [*_HIDING, "--set", "canaries.share=0", "audit.revive=false", "audit.mark=0"]),
    "submit": (_SUBMIT, None),
}


def _cold(command: Sequence[str], checkout: Path | None) -> Usage:
    with tempfile.TemporaryDirectory() as name:
        return timed(*command, "--out", Path(name) / "out", cache=Path(name) / "cache", checkout=checkout)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ratios", description=__doc__)
    usual = [name for name in PAIRS if name != "submit"]
    parser.add_argument("names", nargs="*", default=usual, metavar="PAIR", help=", ".join(PAIRS))
    parser.add_argument("--turns", type=positive(int), default=TURNS, help=f"runs of each command ({TURNS})")
    args = parser.parse_args()
    if strange := [name for name in args.names if name not in PAIRS]:
        parser.error(f"there is no pair {strange[0]}. Choose from: {', '.join(PAIRS)}.")
    rows = [["Pair", "First, seconds", "Second, seconds", "Ratio of medians", "Peak GB"]]
    with tempfile.TemporaryDirectory() as folder:
        archive, release = Path(folder) / "release.tar", Path(folder) / "release"
        subprocess.run(["git", "archive", "--output", archive, RELEASE], check=True)
        with tarfile.open(archive) as files:
            files.extractall(release, filter="data")
        for name in args.names:
            first, second = PAIRS[name]
            checkout = None if second else release
            turns = [(_cold(first, None), _cold(second or first, checkout)) for _ in range(args.turns)]
            sides = list(zip(*turns, strict=True))
            medians = [statistics.median(usage.seconds for usage in side) for side in sides]
            seconds = [", ".join(f"{usage.seconds:.1f}" for usage in side) for side in sides]
            peaks = ", ".join(f"{max(usage.peak_gb for usage in side):.2f}" for side in sides)
            rows.append([name, *seconds, f"{medians[0] / medians[1]:.2f}", peaks])
    print_rows("Alternating runs", rows)


if __name__ == "__main__":
    main()
