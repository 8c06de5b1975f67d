"""Rebuilds images.npz from Debian's dataset-fashion-mnist: python make.py /usr/share/datasets/fashion-mnist"""

import gzip
import sys
from pathlib import Path

import numpy as np

IMAGES_HEADER, LABELS_HEADER = 16, 8


def main(source: Path) -> None:
    arrays = {}
    for split, prefix, per_class in (("train", "train", 800), ("test", "t10k", 200)):
        images = gzip.decompress((source / f"{prefix}-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress((source / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())
        classes = np.frombuffer(labels, np.uint8, offset=LABELS_HEADER)
        rows = np.sort(np.concatenate([np.flatnonzero(classes == label)[:per_class] for label in range(10)]))
        arrays[f"{split}_images"] = np.frombuffer(images, np.uint8, offset=IMAGES_HEADER).reshape(-1, 28, 28)[rows]
        arrays[f"{split}_labels"] = classes[rows]
    np.savez_compressed(Path(__file__).with_name("images.npz"), allow_pickle=False, **arrays)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
