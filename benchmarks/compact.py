"""Rewrites published records without the columns that are at their defaults, which a reader fills in again.

python -m benchmarks.compact results/core
"""

import sys
from pathlib import Path

from bench.core.files import write_atomically
from bench.spec.records import Record
from bench.spec.stored import read_by_path


def compact(folder: Path) -> None:
    for path, record in read_by_path(Record, (folder / "runs").glob("*.json")).items():
        write_atomically(path, record.model_dump_json(exclude_defaults=True) + "\n")


if __name__ == "__main__":
    compact(Path(sys.argv[1]))
