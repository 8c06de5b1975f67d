"""The two sets of class folders that the published leaderboard uses. docs/datasets.md says how to make them."""

from pathlib import Path

from bench import Dataset, InputError, read_folder, register_dataset


def _read(root: Path) -> Dataset:
    if not (root / "train").is_dir():
        raise InputError(f"{root}/train is missing. docs/datasets.md says where to get {root.name} and its layout.")
    return read_folder(root)


@register_dataset("cifar10-jpeg", folder="cifar10-jpeg")
def cifar10_jpeg(data_dir: Path) -> Dataset:
    """CIFAR-10 as JPEG files. JPEG is lossy, so its numbers are not CIFAR-10's."""
    return _read(data_dir / "cifar10-jpeg")


@register_dataset("resisc12", folder="resisc12")
def resisc12(data_dir: Path) -> Dataset:
    """12 of RESISC45's classes at 112 pixels."""
    return _read(data_dir / "resisc12")
