"""The sections of a scenario. Other keys can change a default; see defaults.py. A new key also goes in format1.py."""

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
    classes: Annotated[int, Field(ge=2)] | tuple[int | str, ...] | None = None
    image_size: Annotated[int, Field(ge=4, le=1024)] | None = None
    train_limit: PositiveInt | None = None
    test_limit: PositiveInt | None = None
    public: Portion = 0.05
    validation: Portion = 0.1
    label: Column | None = None
    client: Column | None = None
    text: Column | None = None
    question: Column | None = None
    answer: Column | None = None
    categorical: Columns = ()
    drop: Columns = ()
    encoding: str | None = None


class Network(Section):
    weights: str | None = None
    head: str | None = None
    trained: Literal["all", "head", "last-blocks"] = "all"
    blocks: PositiveInt = 1
    frozen_head: bool = False
    norm: Literal["frozen", "batch", "group"] = "frozen"
    dropout: bool = False
    pretrained: bool = True
    lora: Annotated[int, Field(ge=1, le=1024)] | None = None
    prompt: Annotated[str, AfterValidator(_with_a_place)] = "a photo of a {}."


class Imported(Section):
    """State dicts from before and after a training that the harness did not run."""

    initial: Annotated[str, Field(min_length=1)] | None = None
    trained: Annotated[str, Field(min_length=1)] | None = None


class AttackKeys(Section):
    """The keys that all attacks share."""

    kind: str = "backdoor"
    fraction: Portion = 0.5
    label: int | str = 0
    trigger: Literal["patch", "colour", "blend", "dots"] = "patch"
    size: PositiveInt | None = None
    opacity: Share = 0.2
    margin: NonNegativeInt = 0
    skip_label: bool = False
    word: Annotated[str, Field(min_length=1, max_length=100)] = "xylyl"


class OpenAttackKeys(AttackKeys):
    """With room for a plugin's own keys, which the plugin checks."""

    model_config = ConfigDict(extra="allow")


class Request(Section):
    kind: Literal["client", "samples", "class", "sequential"] = "client"
    targets: Names | None = None
    count: PositiveInt = 1
    share: Share = 0.5
    classes: Names = ()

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
    epochs: Annotated[int, Field(ge=0, le=10_000)] = 0
    lr: PositiveFloat = 1e-3
    batch_size: PositiveInt = 64
    head_ridge: PositiveFloat = 1e-3
    head_samples: PositiveInt | None = None
    loss: Literal["squared", "cross-entropy"] | None = None
    cosine: PositiveInt | None = None
    anchor_only: bool = False


class Training(Section):
    algorithm: str = "fedavg"
    aggregator: str = "mean"
    rounds: Annotated[int, Field(ge=1, le=MAX_ROUNDS)] = 100
    local_steps: Annotated[int, Field(ge=1, le=100_000)] = 5
    local_epochs: Annotated[int, Field(ge=1, le=1000)] | None = 1
    batch_size: PositiveInt = 64
    optimizer: Literal["sgd", "adam", "adamw"] = "sgd"
    lr: PositiveFloat | None = 0.1
    weight_decay: NonNegativeFloat = 0.01
    server_momentum: Momentum = 0.0
    participation: Share = 1.0
    mu: NonNegativeFloat = 0.0
    prox: NonNegativeFloat = 0.01
    alpha: NonNegativeFloat = 1.0
    momentum: Momentum = 0.0
    l2: NonNegativeFloat = 0.0
    lr_decay: Share = 1.0
    clients_per_round: PositiveInt | None = None
    weighting: Literal["size", "equal"] = "size"
    augment: bool | Literal["flip"] = False
    drop_last: bool = False
    trim: Annotated[float, Field(ge=0, lt=0.5)] = 0.2
    krum_malicious: NonNegativeInt = 0
    krum_selected: PositiveInt = 1
    dp_clip: PositiveFloat = 1.0
    dp_noise: NonNegativeFloat = 0.05
    secure: bool = False


class After(Section):
    rounds: Rounds = 0


class Audit(Section):
    enabled: bool = True
    optimum: bool = False
    relearn: Rounds = 0
    shadows: Annotated[int, Field(ge=0, le=256)] = 0
    progress: Rounds = 0
    revive: bool = True
    revive_lr: PositiveFloat | None = None
    gradients: bool = True
    twins: bool = True
    mark: Annotated[float, Field(ge=0, le=10)] = 0.3  # it changes training, so it is part of the setting


class Canaries(Section):
    share: Portion = 1.0
    sigma: PositiveFloat = 0.4
    coarse: NonNegativeFloat = 0.55


class Budget(Section):
    rounds: PositiveFloat = 0.1
    flops: PositiveFloat = 0.1
