"""A scenario made concrete: its data as model inputs, and its model at w₀."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import Tensor

from bench.api.attack import Attack, attack_of
from bench.core.errors import InputError
from bench.core.hashing import digest
from bench.core.workspace import Workspace
from bench.federation.aggregators import AGGREGATORS
from bench.federation.algorithms import ALGORITHMS
from bench.federation.clients import Client
from bench.federation.recipe import Recipe
from bench.federation.rounds import Rounds
from bench.runs.artefacts.identity import model_digest, plugins_digest
from bench.runs.artefacts.imported import check_data, read_imported
from bench.runs.artefacts.initial import initial_network, pretrain
from bench.runs.artefacts.inputs import WHOLE_TRIGGER, Inputs
from bench.runs.artefacts.planted import SPAN_SAMPLES, coarse_noise, white_noise
from bench.runs.artefacts.secrets import Secrets
from bench.spec.protocol import PROTOCOL
from bench.spec.scenario import MEASURED_AFTERWARDS, Scenario, changed_keys, regime_of
from bench.tasks.data.catalog import load_corpus
from bench.tasks.data.corpus import Corpus
from bench.tasks.data.layout import Holdings, Layout, lay_out
from bench.tasks.data.samples import CLEAN, Samples, with_noise
from bench.tasks.data.tokens import Tokeniser
from bench.tasks.models import pretraining
from bench.tasks.models.backbones import build_backbone
from bench.tasks.models.devices import open_device
from bench.tasks.models.model import Model
from bench.tasks.models.network import Network
from bench.tasks.models.state import ModelState
from bench.tasks.task import Task


@dataclass(frozen=True, eq=False)
class World:
    scenario: Scenario
    layout: Layout
    attack: Attack
    inputs: Inputs
    model: Model
    recipe: Recipe
    workspace: Workspace
    imported: ModelState | None = None  # the trained model, if it was trained elsewhere

    @property
    def task(self) -> Task:
        return self.model.task

    @cached_property
    def marks(self) -> np.ndarray:
        """For each training example, whether it is clean or which part of the trigger it carries."""
        marks = np.full(len(self.inputs.corpus.train), CLEAN)
        for rank, rows in enumerate(self.layout.requests[0].values()):
            piece = 0 if self.attack.pieces == 1 else 1 + rank % self.attack.pieces
            marks[np.intersect1d(rows, self.layout.poisoned)] = WHOLE_TRIGGER + piece
        return marks

    @cached_property
    def training_data(self) -> Samples:
        """Every training example as its holder has it, with poison and noise. Methods are handed views of it."""
        layout, rows = self.layout, np.arange(len(self.marks))
        rows[layout.validation] = layout.clients[0][0]  # so that no view leads to the samples of tuning and revival
        if secrets := self.secrets:
            canaries = set(layout.canaries.tolist())
            return self.inputs.of_rows([secrets.trained(row, row in canaries) for row in rows.tolist()])
        data = self.inputs.samples("train", rows, self.marks)
        if not len(layout.canaries):
            return data
        white, coarse = self.canary_noise(layout.canaries)
        return with_noise(data, layout.canaries, white if coarse is None else white + coarse)

    @cached_property
    def secrets(self) -> Secrets | None:
        """A language model's canaries are words, and any other's are noise."""
        if not isinstance(front := self.inputs.backbone.preprocessing, Tokeniser):
            return None
        return Secrets(front, self.inputs.corpus.train.sources, self.layout, self.scenario.seed)

    def noise(self, rows: np.ndarray) -> np.ndarray:
        """Standard normal noise for each of `rows`, in the shape of what the trained layers read."""
        return white_noise(self.scenario.seed, rows, self.inputs.shape) * self.inputs.continuous

    def canary_noise(self, rows: np.ndarray) -> tuple[Tensor, Tensor | None]:
        """What is added to the inputs of these canaries: σξ, and η if there is any."""
        inputs, keys = self.inputs, self.scenario.canaries
        white, coarse = inputs.like.new_tensor(keys.sigma * self.noise(rows) / inputs.unit), None
        if keys.coarse:
            noisy = np.ones(inputs.shape, bool) & inputs.continuous
            spare = inputs.samples("train", self.layout.validation[:SPAN_SAMPLES])
            coarse = coarse_noise(self.scenario.seed, rows, spare, noisy)
            length = keys.coarse * keys.sigma * float(np.linalg.norm(noisy / inputs.unit))
        return white, None if coarse is None else (length * coarse).to(white)

    @cached_property
    def public(self) -> Samples:
        return self.training_data[self.layout.public]

    @cached_property
    def test(self) -> Samples:
        return self.inputs.samples("test", np.arange(len(self.inputs.corpus.test)))

    def clients(self, holdings: Holdings, forgotten: bool = False) -> dict[Client, Samples]:
        return {Client(number, len(rows), forgotten): self.training_data[rows] for number, rows in holdings.items()}

    def rounds(self, holdings: Holdings, model: Model | None = None, first_round: int = 0) -> Rounds:
        data = self.clients(holdings)
        return Rounds(model or self.model.at(), list(data), data.__getitem__, self.recipe, first_round)

    @cached_property
    def initial_id(self) -> str:
        """w₀ is known by its content, frozen layers and anchor included."""
        tensors = [self.model.initial, *self.inputs.backbone.module.state_dict().values()]
        return f"initial-{digest(*(tensor.cpu().numpy() for tensor in tensors))}"

    @cached_property
    def training_digest(self) -> str:
        """Everything that training depends on. The test set is not part of it."""
        scenario, layout = self.scenario, self.layout
        return digest(
            PROTOCOL,
            self.recipe.device.rounding,
            changed_keys(scenario, without={"budget": True, "request": True, **MEASURED_AFTERWARDS}),
            self.inputs.keys.notes["training_digest"],
            model_digest(scenario, self.workspace),
            plugins_digest(scenario),
            self.initial_id,
            *self.inputs.encoding,
            list(layout.requests[0]) if len(layout.poisoned) else None,
            self.marks,
            *([layout.canaries] if len(layout.canaries) else []),
            *layout.clients.values(),
            *([list(layout.requests[0]), *layout.requests[0].values()] if scenario.audit.mark else []),
            # The temperature and the step size are fitted on the public split, which a forgotten class changes.
            *([layout.public] if scenario.request.classes and scenario.quadratic else []),
        )

    def with_layout(self, layout: Layout) -> "World":
        return replace(self, layout=layout, model=self.model.rebuilt())


def checked_layout(scenario: Scenario, corpus: Corpus) -> Layout:
    """Also refuses an algorithm or an attack that does not fit the scenario."""
    if reason := ALGORITHMS[scenario.training.algorithm].unsupported(scenario):
        raise InputError(f"training.algorithm={scenario.training.algorithm} cannot run: {reason}.")
    if scenario.training.secure and not AGGREGATORS[name := scenario.training.aggregator].secure_aggregation:
        raise InputError(f"training.aggregator={name} reads each update, which training.secure hides. Use mean or dp.")
    attack = attack_of(scenario, corpus.classes)
    if attack.fraction:
        attack.check(scenario, corpus.classes)
    if scenario.imported.trained:
        check_data(scenario, corpus)
    return lay_out(scenario, corpus, attack.choose)


def build_world(scenario: Scenario, workspace: Workspace, fast: bool = True) -> World:
    corpus, regime = load_corpus(scenario, workspace), regime_of(scenario)
    layout, attack = checked_layout(scenario, corpus), attack_of(scenario, corpus.classes)
    backbone = build_backbone(scenario, corpus, layout, workspace)
    if imported := read_imported(scenario, backbone, workspace):
        backbone.module.load_state_dict(imported.initial)
        backbone = replace(backbone, pretrained=True, has_head=True)
    device = open_device(workspace.device, scenario.precision)
    device.take(backbone.module)
    inputs = Inputs(scenario, corpus, backbone, attack, device, workspace)
    drawn = None
    if scenario.pretraining.anchor_only:
        drawn = Network.flatten(map(backbone.module.get_parameter, backbone.trained_names(scenario)))
    pretrain(scenario, layout.public, inputs, device, workspace)
    network = initial_network(scenario, layout.public, inputs, cached=fast)
    public = inputs.samples("train", layout.public)
    sample = public[:1].inputs() if len(public) else inputs.like.new_zeros(1, *inputs.shape)
    model = Model(network, inputs.task, sample, fast, drawn)
    if regime.quadratic:
        model.temperature = pretraining.fit_temperature(model, public)
    lr = scenario.training.lr or pretraining.safe_step_size(model, public, scenario.seed)
    recipe = Recipe(scenario.training, lr, scenario.seed, device)
    trained = imported.trained_state(network) if imported else None
    return World(scenario, layout, attack, inputs, model, recipe, workspace, trained)
