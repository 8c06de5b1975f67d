"""The device, the precision, and how modules and arrays get there. Lightning Fabric finds an accelerator."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from bench.core.errors import InputError
from bench.spec.sections import Precision
from bench.tasks.models.modules import cast

if TYPE_CHECKING:
    from lightning_fabric import Fabric

_FABRIC_PRECISIONS: dict[Precision, Any] = {32: "32-true", 64: "64-true", "bf16": "bf16-mixed"}


@dataclass(frozen=True)
class Device:
    asked: str  # as given to --device
    precision: Precision = 32

    @cached_property
    def fabric(self) -> Fabric:
        # The import takes longer than torch's own, and the batched trainer on a CPU does without it.
        from lightning_fabric import Fabric
        from lightning_fabric.accelerators import MPSAccelerator
        from lightning_fabric.plugins.environments import LightningEnvironment

        kind, _, index = self.asked.partition(":")
        if kind == "mps" or (kind in ("auto", "gpu") and MPSAccelerator.is_available()):
            raise InputError(
                f"Cannot use the device {self.asked!r}: Apple's GPU has no float64, in which heads are fitted and "
                "results are audited. Use --device cpu."
            )
        try:
            return Fabric(
                accelerator=kind,
                devices=[int(index)] if index else 1,
                precision=_FABRIC_PRECISIONS[self.precision],
                plugins=[LightningEnvironment()],  # a SLURM job's tasks are separate workers, not one distributed fit
            )
        except Exception as error:  # Fabric has several kinds for a device that is not there
            raise InputError(f"Cannot use the device {self.asked!r}: {error} Try --device cpu.") from error

    @property
    def place(self) -> torch.device:
        return torch.device("cpu") if self.asked == "cpu" else self.fabric.device

    @property
    def dtype(self) -> torch.dtype:
        return dtype_of(self.precision)

    @property
    def autocasts(self) -> bool:
        return self.precision == "bf16"

    @property
    def name(self) -> str:
        cuda = self.place.type == "cuda"
        kind = torch.cuda.get_device_name(self.place) if cuda else torch.backends.cpu.get_cpu_capability()
        return f"{self.place.type} ({kind})"

    @property
    def rounding(self) -> list[str | int]:
        """What decides the order of sums. It is part of every artefact's id."""
        return [self.name, torch.get_num_threads(), torch.__version__]

    def take(self, module: nn.Module) -> None:
        cast(module, self.dtype, self.place)

    def tensor(self, array: np.ndarray) -> Tensor:
        """Floating-point numbers get the precision, and integers stay as they are."""
        return torch.from_numpy(array).to(self.place, self.dtype if array.dtype.kind == "f" else None)


def dtype_of(precision: Precision) -> torch.dtype:
    return torch.float64 if precision == 64 else torch.float32


def open_device(asked: str, precision: Precision = 32) -> Device:
    """Refuses a device that is not there. A GPU is set to repeat its sums, in full 32-bit precision."""
    device = Device(asked, precision)
    if device.place.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)  # a few backward passes have no such form
        torch.backends.cudnn.benchmark = torch.backends.cudnn.allow_tf32 = False
    return device
