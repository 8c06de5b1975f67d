"""A scenario's network with what the harness must know of it: its input, its head and its blocks."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from bench.core.errors import InputError
from bench.spec.scenario import Scenario, regime_of
from bench.tasks.data.images import Preprocessing
from bench.tasks.data.vectors import Vectoriser
from bench.tasks.models.modules import copied, run


@dataclass(frozen=True)
class Backbone:
    module: nn.Module
    preprocessing: Preprocessing | Vectoriser
    pretrained: bool
    has_head: bool  # whether the head belongs to the weights, or is new and must be fitted
    blocks: list[list[str]]  # the parameter names of each block before the head, in order
    head_name: str = "head"
    stops_at_head: bool = False  # whether the head's output is the logits, with nothing after it
    # Cuts the module before so many last blocks, where the layers up to there may be computed once.
    halves: Callable[[nn.Module, int], tuple[nn.Module, nn.Module]] | None = None

    @property
    def head(self) -> nn.Linear:
        head = self.module.get_submodule(self.head_name)
        assert isinstance(head, nn.Linear)
        return head

    def encoder(self) -> nn.Module:
        """A copy of the network that stops before the head."""
        if not self.head_name:
            return nn.Identity()
        module = copied(self.module, shared=self.module.parameters())
        module.set_submodule(self.head_name, _Features() if self.stops_at_head else nn.Identity())
        return _Encoder(module)

    def split(self, scenario: Scenario) -> tuple[nn.Module, nn.Module] | None:
        """The frozen prefix and the rest, if there is a prefix and it meets the same inputs again."""
        choice = scenario.network
        frozen = choice.trained == "last-blocks" and choice.blocks < len(self.blocks)
        if not (self.halves and frozen) or scenario.training.augment or regime_of(scenario).on_features:
            return None
        return self.halves(self.module, choice.blocks)

    def trained_names(self, scenario: Scenario) -> list[str]:
        choice = scenario.network
        names = {parameter: name for name, parameter in self.module.named_parameters()}
        head = {names[parameter] for parameter in self.head.parameters()}
        everything = [name for parameter, name in names.items() if parameter.requires_grad]
        if choice.trained == "head" or regime_of(scenario).on_features:
            return [name for name in everything if name in head]
        chosen = set(everything)
        if choice.trained == "last-blocks":
            if choice.blocks > len(self.blocks):
                raise InputError(f"network.blocks is {choice.blocks}, but {scenario.model} has {len(self.blocks)}.")
            chosen = head.union(*self.blocks[-choice.blocks :])
        return [name for name in everything if name in chosen and not (choice.frozen_head and name in head)]


class _Reached(Exception):
    """Carries the features out of a forward pass, whose remaining steps expect logits."""


class _Features(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        raise _Reached(features)


class _Encoder(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Tensor) -> Tensor:
        try:
            return run(self.network, inputs)
        except _Reached as reached:
            return reached.args[0].reshape(len(inputs), -1)
