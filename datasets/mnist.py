"""MNIST and Fashion-MNIST, through torchvision."""

from pathlib import Path

from bench import Dataset, Images, InputError, register_dataset


def _load(name: str, data_dir: Path) -> Dataset:
    from torchvision import datasets

    reader, raw = getattr(datasets, name), data_dir / name / "raw"
    files = [Path(archive).stem for archive, _ in reader.resources]
    missing = [file for file in files if not (raw / file).is_file()]
    try:
        train, test = (reader(data_dir, train=train, download=True) for train in (True, False))
    except Exception as error:  # torchvision has many kinds for a cut-off file
        cause = f"{raw} lacks {', '.join(missing)}, and the download failed" if missing else f"{raw} has a damaged file"
        raise InputError(
            f"{cause} ({' '.join(str(error).split())[:200]}). Put whole, unzipped copies of {', '.join(files)} there, "
            "or point --data-dir at a folder that has them."
        ) from error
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
