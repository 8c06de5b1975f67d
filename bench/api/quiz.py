"""What a metric of a language model sees beside its exam: the texts, and a way to ask others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.tasks.data.answers import Answer
from bench.tasks.data.samples import Samples


@dataclass(frozen=True, eq=False)
class Quiz:
    """`Exam.quiz` in the task `next-token`. Tuning sees no `unseen` and no `general` answers."""

    forgotten: Sequence[Answer]  #: Those of `Exam.forgotten`.
    retained: Sequence[Answer]  #: Those of `Exam.held_out`, which here is a half of what the clients still hold.
    unseen: Sequence[Answer]  #: The test set, which nobody trained on.
    general: Sequence[Answer]  #: The dataset's questions of general knowledge, if it has any.
    samples: Callable[[Sequence[Answer]], Samples]  #: Makes any answers into the model's inputs.
