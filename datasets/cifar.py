"""CIFAR-10 and CIFAR-100 (Krizhevsky 2009). torchvision opens only files whose checksums are the publisher's."""

from pathlib import Path

from bench import Dataset, Images, register_dataset

from ._obtaining import advising


def _load(name: str, data_dir: Path) -> Dataset:
    from torchvision import datasets

    reader = getattr(datasets, name)
    with advising(name.lower(), f"Get {reader.url} and put it in {data_dir}."):
        train, test = (reader(data_dir, train=train, download=True) for train in (True, False))
    return Dataset(train.classes, Images(train.data, train.targets), Images(test.data, test.targets))


@register_dataset("cifar10", folder="cifar-10-batches-py")
def cifar10(data_dir: Path) -> Dataset:
    """10 classes of 32-pixel photographs. Downloads itself."""
    return _load("CIFAR10", data_dir)


@register_dataset("cifar100", folder="cifar-100-python")
def cifar100(data_dir: Path) -> Dataset:
    """100 classes of 32-pixel photographs. Downloads itself."""
    return _load("CIFAR100", data_dir)
