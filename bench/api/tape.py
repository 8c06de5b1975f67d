"""What a recorder may see and do. It does not know who will leave."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from torch import Tensor

from bench.api.method import Result
from bench.api.model import MeteredModel
from bench.api.recording import RecordingWriter, on_client
from bench.core.errors import Unsupported
from bench.federation.clients import Client, Reply, received, run_on
from bench.federation.rounds import Rounds
from bench.federation.secure import REASON, at_client, at_server
from bench.tasks.models.model import Model
from bench.tasks.models.state import ModelState


class Tape:
    """What a recorder may see and do. It does not know who will leave."""

    def __init__(
        self,
        model: Model,
        rounds: Callable[[], Rounds],
        writer: RecordingWriter,
        train: Callable[[Sequence[Client]], Iterator[tuple[int, list[Client], ModelState]]],
        train_alone: Callable[[], Iterable[Tensor]],
    ) -> None:
        self.model: MeteredModel = MeteredModel(model)  #: The network, for any weights.
        self.initial: Tensor = model.initial.clone()  #: A copy of the initial weights w₀.
        #: BatchNorm's statistics at w₀, or None unless `network.norm` is `batch`.
        self.initial_buffers = None if model.initial_buffers is None else model.initial_buffers.clone()
        self.weights: Tensor = self.initial.clone()  #: The server's weights at the moment of the recorder's hook.
        self.training = model.training  #: The scenario's `training.` keys.
        self.clients: Sequence[Client] = rounds().members  #: All clients of the federation.
        self.notes: dict[Any, Any] = {}  #: Scratch space that lasts from one hook to the next.
        self._rounds, self._writer, self._train, self._train_alone = rounds, writer, train, train_alone
        self._recipe = rounds().recipe

    def keep(self, name: str, tensor: Tensor, *, on: Client | None = None) -> None:
        """Store a tensor on the server, or `on` a client, from whom `ctx.collect` fetches it."""
        if not isinstance(tensor, Tensor):
            raise TypeError(f"tape.keep takes a tensor, and {name!r} is a {type(tensor).__name__}")
        if on is None:
            self._writer.add(name, at_server(tensor))
        else:
            self._writer.add(on_client(on.id, name), at_client(tensor, on.id))

    def ask(self, job: Callable[..., Reply], *tensors: Tensor) -> Iterable[tuple[Client, Reply]]:
        """Send `tensors` to every client and run `job(data, *tensors)` there. Both directions are billed."""
        data_of = self._rounds().data_of
        return self._received(run_on(data_of(client), job, tensors) for client in self.clients)

    def mean(self, vectors: Tensor | Sequence[Tensor], clients: Sequence[Client]) -> Tensor:
        """The mean of one tensor per client, weighted as `training.weighting` says."""
        return self._recipe.mean(vectors, clients)

    def shares(self, clients: Sequence[Client]) -> list[float]:
        """Each client's weight in a mean over `clients`. They add up to 1."""
        return self._recipe.shares(clients)

    def step_sizes(self, index: int, client: Client) -> list[float]:
        """The size of each of the client's local steps in round `index`."""
        return self._recipe.step_sizes(index, client)

    def train(self, clients: Sequence[Client]) -> Iterator[tuple[int, list[Client], Result]]:
        """Train a federation of these clients alone from w₀, by the scenario's recipe and with its attackers.

        It yields each round's index, its clients and the model after it. All of the work is billed.
        """
        if self.training.secure and len(clients) == 1:
            raise Unsupported(REASON)
        for index, drawn, state in self._train(clients):
            yield index, drawn, Result(state.weights.clone(), state.anchor, buffers=state.buffers)

    def train_alone(self) -> Iterable[tuple[Client, Tensor]]:
        """Each client's weights after the local steps of the whole training, from w₀ and never aggregated."""
        return self._received(self._train_alone())

    def local_updates(self) -> Iterable[tuple[Client, Tensor]]:
        """Every client's update in one extra round from `weights`."""
        rounds = self._rounds()
        lr = rounds.recipe.step_size(self.training.rounds)
        return self._received(rounds.updates(self.weights, self.clients, lr=lr))

    def _received(self, replies: Iterable[Reply]) -> Iterable[tuple[Client, Reply]]:
        return zip(self.clients, received(replies, self.clients, self.training.secure), strict=True)
