"""Oxford Flowers-102 (Nilsback and Zisserman 2008)."""

from pathlib import Path

from bench import Dataset, Images, register_dataset

from ._obtaining import advising


@register_dataset("flowers", folder="flowers-102")
def flowers(data_dir: Path) -> Dataset:
    """102 kinds of flower. The publisher's train and val splits are both used for training. Downloads itself."""
    from torchvision.datasets import Flowers102

    cure = (
        f"Get 102flowers.tgz, imagelabels.mat and setid.mat from {Flowers102._download_url_prefix} and put them in "
        f"{data_dir / 'flowers-102'}."
    )
    with advising("flowers", cure):
        train, val, test = (Flowers102(data_dir, split, download=True) for split in ("train", "val", "test"))
    training = Images(train._image_files + val._image_files, train._labels + val._labels)
    return Dataset(Flowers102.classes, training, Images(test._image_files, test._labels))
