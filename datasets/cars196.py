"""Stanford Cars (Krause, Stark, Deng and Fei-Fei 2013)."""

from pathlib import Path

from bench import Dataset, Images, register_dataset

from ._obtaining import advising


@register_dataset("cars196", folder="stanford_cars")
def cars196(data_dir: Path) -> Dataset:
    """196 models of car. No download."""
    from torchvision.datasets import StanfordCars

    cure = (
        f"Stanford Cars has no download. Put cars_train/, cars_test/, devkit/ and cars_test_annos_withlabels.mat in "
        f"{data_dir / 'stanford_cars'}. The devkit's own cars_test_annos.mat has no labels and will not do."
    )
    with advising("cars196", cure):
        train, test = (StanfordCars(data_dir, split) for split in ("train", "test"))
        return Dataset(train.classes, *(Images(*zip(*split._samples, strict=True)) for split in (train, test)))
