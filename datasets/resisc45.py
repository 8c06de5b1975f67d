"""NWPU-RESISC45 (Cheng, Han and Lu 2017). It has no official split, so the harness sets a fifth aside."""

from pathlib import Path

from bench import Dataset, read_folder, register_dataset

from ._obtaining import advising


@register_dataset("resisc45", folder="NWPU-RESISC45")
def resisc45(data_dir: Path) -> Dataset:
    """45 classes of aerial scenes. No download."""
    with advising("resisc45", f"Get NWPU-RESISC45.rar from its authors and unpack it in {data_dir}."):
        return read_folder(data_dir / "NWPU-RESISC45")
