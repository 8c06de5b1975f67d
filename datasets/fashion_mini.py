"""The bundled default. Its licence, its credit and the script that made it are in fashion_mini_files/."""

from pathlib import Path

import numpy as np

from bench import Dataset, Images, register_dataset

CLASSES = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]


@register_dataset("fashion-mini")
def fashion_mini(data_dir: Path) -> Dataset:
    """8,000 training and 2,000 test images of Fashion-MNIST, bundled."""
    with np.load(Path(__file__).with_name("fashion_mini_files") / "images.npz", allow_pickle=False) as arrays:
        train, test = (Images(arrays[f"{split}_images"], arrays[f"{split}_labels"]) for split in ("train", "test"))
    return Dataset(CLASSES, train, test)
