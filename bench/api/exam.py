"""What a metric sees: the data of one request, and the models under test. None of it is billed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from bench.api.attack import Attack
from bench.api.metric import Observed
from bench.api.model import MeteredModel
from bench.api.quiz import Quiz
from bench.core.errors import Diverged, InputError
from bench.core.seeding import stream
from bench.federation.rounds import Rounds
from bench.spec.scenario import Scenario
from bench.tasks.data.samples import Samples
from bench.tasks.models.ensemble import model_at
from bench.tasks.models.model import Model
from bench.tasks.models.state import ModelState

KEPT_OUTPUTS = 2**23  # of one model for one `Samples`; more are computed anew whenever they are asked for
BLOCK_OUTPUTS = 2**20
_FACTS = ("label", "true_label", "client", "poisoned")


@dataclass(frozen=True, eq=False)
class Part:
    """Clients' samples. The arrays have one entry for each."""

    data: Samples  #: The samples as the clients hold them, with their poison but without canary noise.
    true_labels: np.ndarray  #: The labels before any poisoning, or a task's targets.
    poisoned: np.ndarray  #: Whether each sample is poisoned.
    clients: np.ndarray  #: The number of each sample's client.


@dataclass(frozen=True, eq=False)
class Shadows:
    """A method's answers in N shadow federations. Each held one of every pair of a forgotten sample and its twin."""

    samples: Samples  #: The M forgotten samples, then their M twins.
    asked: np.ndarray  #: Whether a request has named the sample yet, of shape (M).
    seen: np.ndarray  #: Whether each federation held each sample, of shape (N, 2M).
    logits: Tensor  #: Each federation's answers, of shape (N, 2M, C).


class Candidate:
    """A model under test. Its outputs are in float64 on the CPU, and are kept for each `Samples` if they are few.

    An ensemble's `weights`, and the gradients of its `model`, have one row for each member.
    """

    def __init__(self, model: Model, state: ModelState) -> None:
        self._single, self._model, self._state = model, model_at(model, state), state
        self._outputs: WeakKeyDictionary[Samples, Tensor] = WeakKeyDictionary()
        self._predictions: WeakKeyDictionary[Samples, np.ndarray] = WeakKeyDictionary()
        self._observed: WeakKeyDictionary[Samples, dict[str, np.ndarray]] = WeakKeyDictionary()
        self.weights = state.weights.clone()  #: Its trained weights, as a flat vector.
        self.model = MeteredModel(self._model)  #: The model as a method sees it, for gradients and the like.
        self.start: Tensor | None = None  #: The weights that the method was given.
        self.newton_damping: float | None = None  #: The method's `Result.newton_damping`.
        self.shadows: Shadows | None = None  #: The method's answers in shadow federations, if there are any.

    def at(self, weights: Tensor) -> "Candidate":
        """The same model with other weights."""
        return Candidate(self._single, replace(self._state, weights=weights.detach()))

    def input_gradients(self, samples: Samples, of: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """For each sample, the gradient of `of(logits, labels)` with respect to its input."""
        return self._model.input_gradients(self._state.weights, samples, of).cpu()

    def logits(self, samples: Samples) -> Tensor:
        """The logits (N, C)."""
        return torch.cat([logits for logits, _ in self.blocks(samples)])

    def blocks(self, samples: Samples) -> Iterator[tuple[Tensor, Tensor]]:
        """The logits and the labels of a few samples at a time, so that many classes take little memory."""
        return ((outputs / self._model.temperature, labels) for outputs, labels in self._raw(samples))

    def observe(self, samples: Samples) -> dict[str, np.ndarray]:
        """The task's arrays with an entry for each sample: `loss`, and with classes `prediction` and `margin`."""
        if samples not in self._observed:
            blocks = [self._observe(*block) for block in self._raw(samples)]
            self._observed[samples] = {name: torch.cat([each[name] for each in blocks]).numpy() for name in blocks[0]}
        return {name: array.copy() for name, array in self._observed[samples].items()}

    def losses(self, samples: Samples) -> np.ndarray:
        """The regime's loss for each sample."""
        return torch.cat([self._model.loss(*block) for block in self._raw(samples)]).numpy()

    def predictions(self, samples: Samples) -> np.ndarray:
        """The predicted class of each sample."""
        if samples not in self._predictions:
            self._predictions[samples] = torch.cat([outputs.argmax(1) for outputs, _ in self._raw(samples)]).numpy()
        return self._predictions[samples].copy()

    def correct(self, samples: Samples) -> np.ndarray:
        """Whether each sample's prediction equals its label."""
        return self.predictions(samples) == samples.labels.cpu().numpy()

    def _observe(self, outputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        arrays = self._model.task.observe(outputs / self._model.temperature, labels)
        for name, array in arrays.items():
            if name in _FACTS or array.shape != (len(labels),):
                raise InputError(
                    f"The task's `observe` gives {name!r} of shape {tuple(array.shape)} for {len(labels)} samples. "
                    f"Give one number for each sample, under another name than {', '.join(_FACTS)}."
                )
        # The regime's loss is of the raw outputs. An ensemble's is cross-entropy, in a form that does not round to 0.
        loss = softplus(-arrays["margin"]) if self.weights.ndim > 1 else self._model.loss(outputs, labels)
        return arrays | {"loss": loss}

    def _raw(self, samples: Samples) -> Iterator[tuple[Tensor, Tensor]]:
        size, classes = max(1, BLOCK_OUTPUTS // self._model.classes), self._model.classes
        if samples not in self._outputs and len(samples) * classes <= KEPT_OUTPUTS:
            self._outputs[samples] = self._computed(samples)
        kept = self._outputs.get(samples)
        blocks = map(self._computed, samples.batches(size)) if kept is None else kept.split(size)
        for outputs, labels in zip(blocks, samples.labels.cpu().split(size), strict=True):
            yield outputs.double(), labels

    def _computed(self, samples: Samples) -> Tensor:
        outputs = self._model.outputs(self._state.weights, samples)
        # A model of NaNs would predict class 0 everywhere, so it is never scored.
        if not outputs.isfinite().all():
            raise Diverged("the outputs are not finite")
        return outputs.cpu()


@dataclass(eq=False)
class Exam:
    """The data of one request, and the models that a candidate is compared with. None of it is billed."""

    scenario: Scenario  #: The config.
    step: int  #: The request's number, from 1.
    attack: Attack  #: The scenario's attack plugin.
    held_out: Samples  #: The test set, or in tuning the validation split. See `Quiz` for a language model.
    attacked: Samples | None  #: The same, stamped and relabelled by the attack, or None without one.
    forgotten: Part  #: What the requests so far have asked to forget.
    retained: Part  #: What the clients still hold.
    public: Samples  #: The server's public split.
    canaries: tuple[Samples, Tensor]  #: The forgotten canaries without their noise, and the standard normal ξ of each.
    lr: float  #: The clients' step size in the first round.
    original: Candidate  #: The trained model, before any unlearning.
    retrained: Candidate | None  #: The retrained model, or None if retraining diverged.
    client_names: Sequence[str]  #: The clients' names, by number.
    _held_out_clients: np.ndarray  # whose each sample of `held_out` is, or -1
    _client_labels: Sequence[np.ndarray]  # of what each client trained on, before any poison
    _model: Model
    _further_rounds: Callable[[Model, bool], Rounds]
    _spare: Callable[[Sequence[int] | np.ndarray], Samples]
    quiz: Quiz | None = None  #: A language model's texts.

    @cached_property
    def labels(self) -> np.ndarray:
        """The true labels of `held_out`."""
        return self.held_out.labels.cpu().numpy()

    @cached_property
    def in_double(self) -> MeteredModel:
        """The model at w₀'s anchor and statistics, in float64."""
        return MeteredModel(self._model.rebuilt(torch.float64))

    @property
    def initial(self) -> Tensor:
        """A copy of the initial weights w₀."""
        return self._model.initial.clone()

    def rng(self, purpose: str) -> np.random.Generator:
        """A new generator that depends on the seed and the purpose alone, so every method meets the same draws."""
        return stream(self.scenario.seed, purpose)

    def spare(self, poisoned: Sequence[int] | np.ndarray = ()) -> Samples:
        """The validation split, which no client holds and no method can reach, poisoned at these positions."""
        return self._spare(poisoned)

    def observe(self, candidate: Candidate) -> Observed:
        """The arrays that a sweep stores: the model's for each sample, beside its labels, client and poison."""
        clean, clients = np.zeros(len(self.labels), bool), self._held_out_clients
        parts = {"test": Part(self.held_out, self.labels, clean, clients), "forgotten": self.forgotten}
        if self.attacked is not None:
            parts["attacked"] = Part(self.attacked, self.labels, ~clean, clients)
        return {name: candidate.observe(part.data) | self._facts(part) for name, part in parts.items()}

    def success(self, candidate: Candidate) -> float | None:
        """The attack's rate of success."""
        return None if self.attacked is None else self.attack.success(self.labels, candidate.predictions(self.attacked))

    def class_accuracies(self, candidate: Candidate) -> np.ndarray:
        """Held-out accuracy for each class. It is NaN for a class with no held-out sample."""
        right, classes = candidate.correct(self.held_out), self._model.classes
        with np.errstate(invalid="ignore"):
            return np.bincount(self.labels, right, classes) / np.bincount(self.labels, minlength=classes)

    def client_accuracies(self, candidate: Candidate) -> dict[str, float]:
        """By name, on a client's own held-out samples. If it has none, the classes are weighted as in its data."""
        by_class, right = self.class_accuracies(candidate), candidate.correct(self.held_out)
        found = {}
        for client, (name, labels) in enumerate(zip(self.client_names, self._client_labels, strict=True)):
            scores = right[tested] if (tested := self._held_out_clients == client).any() else by_class[labels]
            if len(known := scores[~np.isnan(scores)]):
                found[name] = float(known.mean())
        return found

    def further_rounds(self, candidate: Candidate, count: int, everyone: bool = False) -> Iterator[Candidate]:
        """The model after each round on the retained clients, or on `everyone` with all their original data.

        Every candidate gets the same batches and fresh optimiser state. So does each member of an ensemble.
        """
        states = candidate._state.members
        runs = [self._further_rounds(candidate._single.at(state), everyone) for state in states]
        for _ in range(count):
            states = [run.model.state(run.run(state.weights, 1)) for run, state in zip(runs, states, strict=True)]
            yield Candidate(candidate._single, ModelState.joined(states))

    def _facts(self, part: Part) -> dict[str, np.ndarray]:
        labels = part.data.labels.cpu().numpy()
        labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
        true_labels = part.true_labels if part.poisoned.any() else labels
        return dict(zip(_FACTS, (labels, true_labels, part.clients, part.poisoned), strict=True))
