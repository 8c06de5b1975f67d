"""Turns a scenario's examples into what its trained layers read: pixels, vectors, or standardised features."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from bench.api.attack import Attack, has_trigger_for
from bench.core.errors import InputError
from bench.core.hashing import digest
from bench.core.sources import source_digest
from bench.core.workspace import Workspace
from bench.runs.artefacts.identity import model_digest
from bench.spec.protocol import PROTOCOL
from bench.spec.scenario import Scenario
from bench.tasks.data.catalog import inventory
from bench.tasks.data.corpus import Corpus
from bench.tasks.data.examples import Examples, Rows
from bench.tasks.data.features import FeatureCache, encoded
from bench.tasks.data.images import Images, Preprocessing
from bench.tasks.data.samples import CLEAN, PixelPool, Pool, Samples, TensorPool
from bench.tasks.data.tokens import Row, Tokeniser
from bench.tasks.models.backbone import Backbone
from bench.tasks.models.devices import Device
from bench.tasks.models.prefix import PrefixCache
from bench.tasks.task import task_of

WHOLE_TRIGGER = CLEAN + 1  # the marks after it are the trigger's pieces
CHUNK_VALUES = 2**22


def stamp(attack: Attack, clean: Any, mark: int) -> Any:
    """Images, a table's vectors or a list of texts, with the trigger."""
    hook = "stamp_texts" if isinstance(clean, list) else "stamp_rows" if clean.ndim == 2 else "stamp"
    if not has_trigger_for(attack, hook):
        raise InputError(f"The attack {attack.kind} defines no {hook}, so it has no trigger for this kind of data.")
    form = _form(clean)
    stamped = getattr(attack, hook)(clean, None if mark == WHOLE_TRIGGER else mark - WHOLE_TRIGGER - 1)
    if _form(stamped) != form:
        raise InputError(f"The {hook} of the attack {attack.kind} must return the type and the shape that it got.")
    return stamped


def stamped_blank(attack: Attack, corpus: Corpus, shape: tuple[int, ...]) -> Any:
    """The trigger on an empty example. It refuses data that it does not fit."""
    dtype = np.uint8 if isinstance(corpus.train, Images) else np.float32
    blank = np.zeros((1, *shape), dtype) if isinstance(corpus.train, Images | Rows) else [""]
    return stamp(attack, blank, WHOLE_TRIGGER)


def _form(data: Any) -> object:
    if isinstance(data, list):
        return len(data), all(isinstance(text, str) for text in data)
    return (data.shape, data.dtype) if isinstance(data, np.ndarray) else None


class Inputs:
    def __init__(
        self,
        scenario: Scenario,
        corpus: Corpus,
        backbone: Backbone,
        attack: Attack,
        device: Device,
        workspace: Workspace,
    ) -> None:
        self.corpus, self.backbone, self._front = corpus, backbone, backbone.preprocessing
        self.task = task_of(scenario)
        self.like = backbone.head.weight.detach()
        self.keys = inventory(scenario, workspace)
        self.standardiser: tuple[Tensor, Tensor] | None = None
        self._attack, self._stamp = attack, partial(stamp, attack)
        self._scenario, self._device, self._workspace = scenario, device, workspace

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.standardiser[0].shape) if self.standardiser else self._front.shape

    @property
    def encoding(self) -> list[str]:
        """What shapes the inputs beyond the data and the config. A table's scaling depends on who stays."""
        return [] if isinstance(self._front, Preprocessing) else [self._front.identity]

    @property
    def continuous(self) -> np.ndarray | bool:
        """Which entries of an input may carry noise."""
        return True if self.standardiser or isinstance(self._front, Preprocessing) else self._front.continuous

    @property
    def unit(self) -> np.ndarray | float:
        """What the inputs were divided by, after the pixels' range of 0 to 1."""
        if self.standardiser or not isinstance(self._front, Preprocessing):
            return 1.0
        return np.reshape(self._front.std, (-1, 1, 1))

    def samples(self, split: str, rows: np.ndarray, marks: np.ndarray | int = CLEAN) -> Samples:
        """The `rows` of "train" or "test" in a pool of their own. Those with a mark are stamped and relabelled."""
        examples, marks = getattr(self.corpus, split), np.broadcast_to(marks, len(rows))
        pool: Pool
        if self.standardiser:
            centre, scale = self.standardiser
            features = centre.new_empty(len(rows), len(centre))
            for mark in np.unique(marks).tolist():
                features[marks == mark] = self.features(split, rows[marks == mark], mark)
            pool = TensorPool(features.sub_(centre).div_(scale))
        elif isinstance(self._front, Preprocessing):
            pool = PixelPool(examples.take(rows), self._front, self._stamp, marks, self.like).resident()
        elif isinstance(self._front, Tokeniser):
            return self.of_rows(list(map(self._front.row, examples.sources[rows])))
        else:
            pool = TensorPool(self._vectors(examples, rows, marks))
        labels = self.task.targets(examples)[rows]
        if (poisoned := marks != CLEAN).any():
            labels[poisoned] = self._attack.relabel(labels[poisoned])
        return Samples(pool, np.arange(len(rows)), self._device.tensor(labels))

    def of_rows(self, rows: Sequence[Row]) -> Samples:
        """A language model's samples. It reads no labels."""
        assert isinstance(self._front, Tokeniser)
        pool = TensorPool(self._device.tensor(self._front.padded(rows, np.dtype(np.float32))))
        return Samples(pool, np.arange(len(rows)), self._device.tensor(np.zeros(len(rows), np.int64)))

    def features(self, split: str, rows: np.ndarray, mark: int = CLEAN) -> Tensor:
        examples = getattr(self.corpus, split)
        if isinstance(self._front, Preprocessing):
            return self._feature_cache.features(examples, self.keys[split], rows, self._stamp, mark)
        pool = TensorPool(self._vectors(examples, rows, np.full(len(rows), mark)))
        return encoded(self.backbone.encoder(), pool, np.arange(len(rows)))

    def cached(self, prefix: nn.Module) -> PrefixCache:
        return PrefixCache(prefix, digest(PROTOCOL, self._scenario.model, self._device.rounding), self._workspace.cache)

    def _vectors(self, examples: Examples, rows: np.ndarray, marks: np.ndarray) -> Tensor:
        assert not isinstance(self._front, Preprocessing)
        values = np.empty((len(rows), *self._front.shape), f"float{8 * self.like.itemsize}")
        size = max(1024, CHUNK_VALUES // values.shape[1])
        for mark in np.unique(marks).tolist():
            trigger, places = None if mark == CLEAN else partial(self._stamp, mark=mark), np.flatnonzero(marks == mark)
            for part in np.split(places, range(size, len(places), size)):
                values[part] = self._front.vectors(examples.sources.take(rows[part], axis=0), values.dtype, trigger)
        return self._device.tensor(values)

    @cached_property
    def _feature_cache(self) -> FeatureCache:
        assert isinstance(self._front, Preprocessing)
        model = model_digest(self._scenario, self._workspace, with_files=False)
        name = digest(PROTOCOL, model, self._device.rounding, source_digest(type(self._attack)))
        return FeatureCache(self.backbone.encoder(), name, self._front, self._workspace.cache, self.like)
