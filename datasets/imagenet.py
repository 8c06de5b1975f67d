"""ImageNet, ILSVRC 2012 (Russakovsky et al. 2015). Its validation images serve as the test set."""

import tempfile
from pathlib import Path

from bench import Dataset, read_folder, register_dataset

from ._obtaining import advising


@register_dataset("imagenet", folder="imagenet")
def imagenet(data_dir: Path) -> Dataset:
    """1,000 classes, named by WordNet id. No download."""
    root = data_dir / "imagenet"
    cure = (
        "Get ILSVRC2012_img_train.tar, ILSVRC2012_img_val.tar and ILSVRC2012_devkit_t12.tar.gz from image-net.org and "
        f"put them in {root}. Ready folders train/<id>/ and val/<id>/ there will do too."
    )
    with advising("imagenet", cure):
        if missing := [split for split in ("train", "val") if not (root / split).is_dir()]:
            _unpack(root, missing)
        return read_folder(root)


def _unpack(root: Path, splits: list[str]) -> None:
    # torchvision's ImageNet class would unpickle a meta.bin that it finds. This writes a new one from the devkit.
    from torchvision.datasets import imagenet as archives

    archives.parse_devkit_archive(root)
    for split in splits:
        # Under another name until it is whole, so that an interrupted run leaves no half of a split.
        with tempfile.TemporaryDirectory(dir=root, prefix=".") as partial:
            getattr(archives, f"parse_{split}_archive")(root, folder=f"{Path(partial).name}/{split}")
            (Path(partial) / split).rename(root / split)
