"""What a language model still knows: the measures of TOFU (Maini et al. 2024) and open-unlearning, and revival."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from bench import LANGUAGE_TASK, Answer, Diverged, Metric, Scenario, register_metric

from .membership import attack_power

if TYPE_CHECKING:
    from bench import Candidate, Exam, Quiz

RETAINED_RATIOS = 40  # each takes six answers, so the retained clients' truth ratio is of a few
REVIVAL_EPOCHS = 3


class Choices:
    """Questions that have false answers beside the true one, which is its paraphrase if it has one."""

    def __init__(self, quiz: Quiz, answers: Sequence[Answer]) -> None:
        asked = [each for each in answers if each.wrong]
        texts = [Answer(each.question, text) for each in asked for text in (each.paraphrase or each.text, *each.wrong)]
        self._samples, self._ends = quiz.samples(texts), np.cumsum([1 + len(each.wrong) for each in asked])

    def losses(self, candidate: Candidate) -> list[np.ndarray]:
        """For each question, the true answer's and then the false ones'."""
        return np.split(candidate.losses(self._samples), self._ends[:-1]) if len(self._ends) else []

    def truth_ratios(self, candidate: Candidate) -> np.ndarray:
        """The geometric mean of the false answers' probabilities, over the true one's."""
        return np.exp(np.clip([own[0] - own[1:].mean() for own in self.losses(candidate)], -700, 700))


@register_metric("knowledge")
class Knowledge(Metric):
    """Answer probability, truth ratio, Min-K%, extraction strength, forget quality and general knowledge."""

    needs_classes = False

    @classmethod
    def applies(cls, scenario: Scenario) -> bool:
        return scenario.task == LANGUAGE_TASK and scenario.audit.enabled

    def __init__(self, exam: Exam) -> None:
        super().__init__(exam)
        quiz = exam.quiz
        assert quiz
        some = [quiz.retained[k] for k in exam.rng("truth ratio").permutation(len(quiz.retained))[:RETAINED_RATIOS]]
        self._forgotten, self._retained, self._general = (
            Choices(quiz, a) for a in (quiz.forgotten, some, quiz.general)
        )
        self._unseen = quiz.samples(quiz.unseen)

    def measure(self, candidate: Candidate) -> dict[str, float]:
        from scipy.special import softmax
        from scipy.stats import ks_2samp

        forgotten, unseen = candidate.observe(self.exam.forgotten.data), candidate.observe(self._unseen)
        found = {
            "answer_prob": np.exp(-forgotten["loss"]).mean(),
            "retained_answer_prob": np.exp(-candidate.losses(self.exam.held_out)).mean(),
            "extraction": forgotten["extraction"].mean(),
            "min_k_auc": attack_power(-forgotten["min_k"], -unseen["min_k"])[0],
            "unseen_acc": unseen["accuracy"].mean(),
        }
        if len(ratios := self._forgotten.truth_ratios(candidate)):
            found["truth_ratio"] = np.minimum(ratios, 1 / ratios).mean()
            if self.exam.retrained:
                found["forget_quality"] = ks_2samp(ratios, self._forgotten.truth_ratios(self.exam.retrained)).pvalue
        if len(ratios := self._retained.truth_ratios(candidate)):
            found["retained_truth_ratio"] = np.maximum(0, 1 - ratios).mean()
        if losses := self._general.losses(candidate):
            found["general_knowledge"] = np.mean([softmax(-own)[0] for own in losses])
        return found


@register_metric("fact-revival")
class FactRevival(Metric):
    """Token accuracy on half of the forgotten answers, after brief tuning on the other half."""

    needs_classes = False

    @classmethod
    def applies(cls, scenario: Scenario) -> bool:
        return scenario.task == LANGUAGE_TASK and scenario.audit.revive

    def __init__(self, exam: Exam) -> None:
        super().__init__(exam)
        data, rng, size = exam.forgotten.data, exam.rng("revival"), exam.scenario.training.batch_size
        self._tested, tuned = (data[half] for half in np.array_split(rng.permutation(len(data)), 2))
        self._batches = [batch for _ in range(REVIVAL_EPOCHS) for batch in tuned.batches(size, rng)]

    def measure(self, candidate: Candidate) -> dict[str, float]:
        import torch

        weights, scenario = candidate.weights.clone(), self.exam.scenario
        kind = torch.optim.SGD if scenario.training.optimizer == "sgd" else torch.optim.Adam
        optimizer = kind([weights], scenario.audit.revive_lr or self.exam.lr)
        for batch in self._batches:
            weights.grad = candidate.model.gradient(weights, batch)
            optimizer.step()
        with suppress(Diverged):  # the method's model is sound; the score counts this probe against it
            return {"facts_revived": candidate.at(weights).observe(self._tested)["accuracy"].mean()}
        return {}
