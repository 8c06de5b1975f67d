"""MNIST and Fashion-MNIST, through torchvision."""

from pathlib import Path

from bench import Dataset, Images, register_dataset

from ._obtaining import advising


def _load(name: str, data_dir: Path) -> Dataset:
    from torchvision import datasets

    reader, raw = getattr(datasets, name), data_dir / name / "raw"
    files = [Path(archive).stem for archive, _ in reader.resources]
    missing = [file for file in files if not (raw / file).is_file()]
    cause = f"{name}, because the download of {', '.join(missing)} failed" if missing else f"{name}: a file is damaged"
    with advising(cause, f"Put whole, unzipped copies of {', '.join(files)} in {raw}."):
        train, test = (reader(data_dir, train=train, download=True) for train in (True, False))
    classes = [label.partition(" - ")[0] for label in train.classes]
    return Dataset(classes, *(Images(split.data.numpy(), split.targets) for split in (train, test)))


@register_dataset("mnist", folder="MNIST")
def mnist(data_dir: Path) -> Dataset:
    """Handwritten digits: 60,000 training and 10,000 test images. Downloads itself."""
    return _load("MNIST", data_dir)


@register_dataset("fashion-mnist", folder="FashionMNIST")
def fashion_mnist(data_dir: Path) -> Dataset:
    """Clothes: 60,000 training and 10,000 test images. Downloads itself."""
    return _load("FashionMNIST", data_dir)
