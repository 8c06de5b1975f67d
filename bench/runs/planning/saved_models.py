"""Where the model of a record lies: in one file, in one for each member of an ensemble, or in an adapter's folder."""

import glob
from pathlib import Path


def model_paths(record: Path, members: int) -> list[Path]:
    names = [record.stem] if members == 1 else [f"{record.stem}.member-{k + 1}" for k in range(members)]
    return [record.parents[1] / "models" / f"{name}.safetensors" for name in names]


def adapter_path(record: Path) -> Path:
    return record.parents[1] / "models" / record.stem / "adapter_model.safetensors"


def has_model(record: Path) -> bool:
    """An ensemble's first member is written last and removed first, so it stands for all of them."""
    return adapter_path(record).is_file() or any(model_paths(record, members)[0].is_file() for members in (1, 2))


def remove_model(record: Path) -> None:
    [single] = model_paths(record, 1)
    for path in (
        single,
        adapter_path(record),
        *sorted(single.parent.glob(f"{glob.escape(record.stem)}.member-*.safetensors")),
    ):
        path.unlink(missing_ok=True)
