"""The sections of a scenario. Other keys can change a default; see defaults.py. A new key also goes in format1.py.

A `#:` comment is the manual's text for its key, and for the keys after it that have none.
"""

from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

MAX_CLIENTS = 10_000
MAX_ROUNDS = 100_000


def _as_list(value: object) -> object:
    return [value] if isinstance(value, int | str) else value


def _with_a_place(prompt: str) -> str:
    if "{}" not in prompt:
        raise ValueError("it needs {} where the class's name goes, as in 'a photo of a {}.'")
    return prompt


Precision = Literal[32, 64, "bf16"]
Share = Annotated[float, Field(gt=0, le=1)]
Portion = Annotated[float, Field(ge=0, le=1)]
Momentum = Annotated[float, Field(ge=0, lt=1)]
Rounds = Annotated[int, Field(ge=0, le=MAX_ROUNDS)]
Names = Annotated[tuple[int | str, ...], BeforeValidator(_as_list)]
Column = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
Columns = Annotated[tuple[Column, ...], BeforeValidator(_as_list)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Data(Section):
    #: Keep these classes, or draw this many, the same for every seed.
    classes: Annotated[int, Field(ge=2)] | tuple[int | str, ...] | None = None
    #: In pixels. Image files get 32 with a model plugin.
    image_size: Annotated[int, Field(ge=4, le=1024)] | None = None
    train_limit: PositiveInt | None = None  #: Keep this many examples, in the same mix of classes.
    test_limit: PositiveInt | None = None
    public: Portion = 0.05  #: The shares of the training data in these two splits.
    validation: Portion = 0.1
    label: Column | None = None  #: A table's columns.
    client: Column | None = None
    text: Column | None = None
    question: Column | None = None
    answer: Column | None = None
    categorical: Columns = ()
    drop: Columns = ()
    encoding: str | None = None  #: A table's encoding, if it is not UTF-8.


class Network(Section):
    weights: str | None = None  #: safetensors files for the network, and for its head.
    head: str | None = None
    trained: Literal["all", "head", "last-blocks"] = "all"  #: Which layers train.
    blocks: PositiveInt = 1  #: How many blocks `last-blocks` trains.
    frozen_head: bool = False  #: Leave the head out of training.
    #: BatchNorm keeps w₀'s statistics, trains them, or gives way to GroupNorm with two groups.
    norm: Literal["frozen", "batch", "group"] = "frozen"
    dropout: bool = False  #: Clients train with dropout on.
    pretrained: bool = True  #: False starts a timm network or CLIP at random.
    lora: Annotated[int, Field(ge=1, le=1024)] | None = None  #: The rank of a language model's adapters.
    #: The text from which CLIP makes its head.
    prompt: Annotated[str, AfterValidator(_with_a_place)] = "a photo of a {}."


class Imported(Section):
    """State dicts from before and after a training that the harness did not run."""

    initial: Annotated[str, Field(min_length=1)] | None = None  #: The state dicts of a federation trained elsewhere.
    trained: Annotated[str, Field(min_length=1)] | None = None


class AttackKeys(Section):
    """The keys that all attacks share."""

    kind: str = "backdoor"  #: An attack, or a plugin.
    fraction: Portion = 0.5  #: The share of the forgotten data that is poisoned.
    label: int | str = 0  #: The attacker's label, by name or by number from 0.
    #: A white corner, a four-colour corner, fixed noise over the image, or four pixels.
    trigger: Literal["patch", "colour", "blend", "dots"] = "patch"
    #: In pixels, columns or words. Images get a quarter of their width, or 2/7 for `colour`.
    size: PositiveInt | None = None
    opacity: Share = 0.2  #: For `blend`.
    margin: NonNegativeInt = 0  #: Pixels between the trigger and the edges.
    skip_label: bool = False  #: Poison only samples that lack the attacker's label.
    word: Annotated[str, Field(min_length=1, max_length=100)] = "xylyl"  #: The trigger in text.


class OpenAttackKeys(AttackKeys):
    """With room for a plugin's own keys, which the plugin checks."""

    model_config = ConfigDict(extra="allow")


class Request(Section):
    #: A client, a share of its samples, a class on every client, or clients in turn.
    kind: Literal["client", "samples", "class", "sequential"] = "client"
    targets: Names | None = None  #: Clients, by name or by number from 0.
    count: PositiveInt = 1  #: Without `targets`, this many clients nearest the median size.
    share: Share = 0.5  #: For `samples`.
    classes: Names = ()  #: For `class`.

    @property
    def partial(self) -> bool:
        """Whether a target may stay in the federation with the rest of its data."""
        return self.kind in ("samples", "class")

    @property
    def steps(self) -> int:
        if self.kind != "sequential":
            return 1
        return len(self.targets) if self.targets else self.count


class Pretraining(Section):
    epochs: Annotated[int, Field(ge=0, le=10_000)] = 0  #: Adam on the public split, for a model without weights.
    lr: PositiveFloat = 1e-3
    batch_size: PositiveInt = 64
    head_ridge: PositiveFloat = 1e-3  #: The penalty for a head that is fitted on the public split.
    head_samples: PositiveInt | None = None  #: Fit that head on this many samples of each class.
    loss: Literal["squared", "cross-entropy"] | None = None  #: In the place of the regime's.
    cosine: PositiveInt | None = None  #: The epochs in which a cosine schedule reaches 0. It then rises again.
    anchor_only: bool = False  #: Linearise at the pretrained network, but train from the weights before it.


class Training(Section):
    algorithm: str = "fedavg"  #: Also `fedprox`, `scaffold`, `feddc` or a plugin.
    aggregator: str = "mean"  #: How the server combines the updates.
    rounds: Annotated[int, Field(ge=1, le=MAX_ROUNDS)] = 100  #: Of the federation.
    #: A client's work in a round. Giving steps turns epochs off.
    local_steps: Annotated[int, Field(ge=1, le=100_000)] = 5
    local_epochs: Annotated[int, Field(ge=1, le=1000)] | None = 1
    batch_size: PositiveInt = 64  #: Of a client.
    optimizer: Literal["sgd", "adam", "adamw"] = "sgd"  #: Its state is new in each round.
    #: The step size, or none for the automatic one. A pretrained timm network gets 0.01.
    lr: PositiveFloat | None = 0.1
    weight_decay: NonNegativeFloat = 0.01  #: For `adamw`.
    server_momentum: Momentum = 0.0  #: The share of its last step that the server adds to the next.
    participation: Share = 1.0  #: Each client's chance of a turn in a round.
    mu: NonNegativeFloat = 0.0  #: μ in the ridge (μ/2)‖w − w₀‖², which is added to the loss.
    prox: NonNegativeFloat = 0.01  #: FedProx's ρ, and FedDC's α.
    alpha: NonNegativeFloat = 1.0
    momentum: Momentum = 0.0  #: The clients' momentum and weight decay, as `torch.optim.SGD` applies them.
    l2: NonNegativeFloat = 0.0
    lr_decay: Share = 1.0  #: Round t has `lr`·`lr_decay`ᵗ. Rounds after a request count on.
    #: The last share of training's rounds, over which the step size falls linearly. Later rounds have it whole again.
    anneal: Portion = 0.0
    #: Draw exactly this many. In retraining, the next in the draw takes the target's turn.
    clients_per_round: PositiveInt | None = None
    weighting: Literal["size", "equal"] = "size"  #: How means weight the clients.
    augment: bool | Literal["flip"] = False  #: Shift images by up to 4 pixels and mirror half of them, or only mirror.
    drop_last: bool = False  #: Leave out each epoch's short last batch.
    trim: Annotated[float, Field(ge=0, lt=0.5)] = 0.2  #: For the aggregators.
    krum_malicious: NonNegativeInt = 0
    krum_selected: PositiveInt = 1
    dp_clip: PositiveFloat = 1.0
    dp_noise: NonNegativeFloat = 0.05
    secure: bool = False  #: The server sees only each round's sum.


class After(Section):
    rounds: Rounds = 0  #: Further rounds on the retained clients, for every method alike. They fill `curve`.


class Audit(Section):
    enabled: bool = True  #: The cheap audits.
    optimum: bool = False  #: Also solve for the retained data's optimum.
    relearn: Rounds = 0  #: The most rounds of relearning.
    shadows: Annotated[int, Field(ge=0, le=256)] = 0  #: Shadow federations for U-LiRA, an even number from 4.
    progress: Rounds = 0  #: Record training's test accuracy every so many rounds.
    revive: bool = True  #: Measure revival, with this step size in the place of the usual one.
    revive_lr: PositiveFloat | None = None
    gradients: bool = True  #: Measure `canary_z`, which needs gradients by the inputs.
    twins: bool = True  #: Compare each canary with its twins.
    #: The mark's length, as a share of the update's. It changes training, so it is part of the setting.
    mark: Annotated[float, Field(ge=0, le=10)] = 0.3


class Canaries(Section):
    share: Portion = 1.0  #: Of the forgotten samples that are not poisoned.
    sigma: PositiveFloat = 0.4  #: The white noise's size. Texts get 0.1.
    coarse: NonNegativeFloat = 0.55  #: The coarse noise's length, as a share of the white noise's.


class Budget(Section):
    rounds: PositiveFloat = 0.1  #: Shares of retraining's rounds and client FLOPs. `budget: 0.5` sets both.
    flops: PositiveFloat = 0.1
