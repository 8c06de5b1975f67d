"""What a task plugin declares: the inputs, the targets, the loss, and what is kept of each sample's output."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from bench.core.errors import InputError, Unsupported
from bench.core.registry import Registry
from bench.spec.scenario import LANGUAGE_TASK, Scenario

if TYPE_CHECKING:
    from torch import Tensor

    from bench.tasks.data.examples import Examples

TaskClass = TypeVar("TaskClass", bound="type[Task]")


class Task:
    """What is learned. A subclass defines `loss`, and the other hooks serve a dataset that gives `targets`."""

    #: Whether the targets are class numbers and the outputs logits. Attacks, canaries and accuracy need that.
    has_classes: ClassVar[bool] = False
    #: The regimes in which it runs. The quadratic ones fit a temperature, which needs classes.
    regimes: ClassVar[tuple[str, ...]] = ("full", "ntk")

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario  #: The config.

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """Dotted keys of the scenario that have other defaults under this task."""
        unplanted = {"attack.fraction": 0.0, "canaries.share": 0.0, "audit.revive": False, "audit.mark": 0.0}
        return {} if cls.has_classes else unplanted

    def inputs(self, sources: Any) -> np.ndarray:
        """Override to make the network's inputs (N, D) from a table's rows or from texts, each by itself alone.

        Otherwise the harness scales a table, encodes texts and resizes images.
        """
        raise NotImplementedError

    def targets(self, examples: Examples) -> np.ndarray:
        """What the network should give for each example. It becomes `Samples.labels`."""
        if examples.targets is None:
            raise InputError(f"task={self.scenario.task} needs a dataset that gives `targets`, and this one has none.")
        return examples.targets

    def width(self, classes: Sequence[str], train: Examples) -> int:
        """How many outputs the network has. A model's builder gets this as `classes`."""
        return self.targets(train).shape[1]

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """One loss for each sample, (N). Every task defines this."""
        raise NotImplementedError(f"{type(self).__name__} must define loss(self, outputs, targets)")

    def slope(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Each sample's derivative of `loss` by its outputs. Override it where a formula is faster than autograd."""
        from bench.tasks.losses import slope_of

        return slope_of(self.loss, temperature=1.0)(outputs, targets)

    def accuracy(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """How much of each sample is predicted rightly, from 0 to 1, (N)."""
        if not self.has_classes:
            raise Unsupported(f"it needs an accuracy, and the task {self.scenario.task} has none")
        return (outputs.argmax(1) == targets).double()

    def observe(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """The arrays that are stored, by name, each with one number for each sample. Add to those of `super()`."""
        arrays = {"loss": self.loss(outputs, targets)}
        if self.has_classes:
            arrays |= {"prediction": outputs.argmax(1), "margin": margins(outputs, targets)}
        return arrays


def margins(logits: Tensor, labels: Tensor) -> Tensor:
    """log(p / (1 − p)) for each sample's label: its logit minus the log-sum-exp of the others."""
    chosen = labels[:, None]
    return logits.gather(1, chosen)[:, 0] - logits.scatter(1, chosen, -float("inf")).logsumexp(1)


TASKS: Registry[type[Task]] = Registry("task")


def register_task(name: str) -> Callable[[TaskClass], TaskClass]:
    """Class decorator that makes a `Task` known as `task=name`."""
    return TASKS.class_decorator(name, Task)


def task_of(scenario: Scenario) -> Task:
    task = TASKS[scenario.task]
    if scenario.regime not in task.regimes:
        raise InputError(f"task={scenario.task} does not run in {scenario.regime}. Use {' or '.join(task.regimes)}.")
    by_class = {
        "attack.fraction": scenario.attack.fraction,
        "canaries.share": scenario.canaries.share and scenario.task != LANGUAGE_TASK,
        "request.classes": scenario.request.classes and scenario.task == LANGUAGE_TASK,
        "audit.shadows": scenario.audit.shadows,
        "audit.relearn": scenario.audit.relearn,
        "audit.progress": scenario.audit.progress,
        "pretraining.loss": scenario.pretraining.loss,
    }
    if not task.has_classes and (keys := [key for key, value in by_class.items() if value]):
        raise InputError(f"{keys[0]} needs classes, and task={scenario.task} has none. Leave it out.")
    return task(scenario)
