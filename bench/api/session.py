"""Rounds that a method drives step by step."""

from collections.abc import Callable, Iterator, Sequence

from torch import Tensor

from bench.federation.clients import Client, Reply, received, run_on
from bench.federation.rounds import Rounds
from bench.federation.secure import at_client
from bench.tasks.data.samples import Samples
from bench.tasks.losses import Loss


class Session:
    """Rounds that a method drives step by step. `Context.session` starts one."""

    def __init__(self, rounds: Rounds) -> None:
        self._rounds, self._data_of = rounds, rounds.data_of
        self._secure = rounds.recipe.training.secure
        self._relabelled: dict[Client, Samples] = {}

    @property
    def lr(self) -> float:
        """The clients' step size in the current round."""
        return self._rounds.lr

    def shares(self, clients: Sequence[Client]) -> list[float]:
        """Each client's weight in a mean over `clients`. They add up to 1."""
        return self._rounds.recipe.shares(clients)

    def step_sizes(self, index: int, client: Client) -> list[float]:
        """The size of each of the client's local steps in round `index`."""
        return self._rounds.recipe.step_sizes(index, client)

    def rounds(self, count: int, every: int = 1) -> Iterator[tuple[int, list[Client]]]:
        """Yield each round's index and the clients whose turn it is. A round that draws nobody is skipped."""
        return self._rounds.rounds(count, every)

    def updates(
        self,
        weights: Tensor,
        clients: Sequence[Client],
        work: float = 1.0,
        loss: Loss | None = None,
        lr: float | None = None,
    ) -> Tensor:
        """Have `clients` train from `weights`, and return their updates (K, P).

        `work` is a share of the usual local steps, and `lr` replaces the round's step size. A `loss` of the caller's
        comes without ridge, `training.l2` or drift correction.
        """
        return self._rounds.received(self._rounds.updates(weights, clients, work, loss, lr), clients)

    def ask(
        self, clients: Sequence[Client], job: Callable[..., Reply], *tensors: Tensor, anchor: Tensor | None = None
    ) -> list[Reply]:
        """Local training of the caller's own: each client runs `job(batches, *tensors)`, and the replies come back.

        `batches` yields the inputs and labels of the client's usual local steps in this round. In `ntk`, pass the
        round's weights as `anchor`, as ordinary rounds take the tangent model there.
        """
        self._rounds.model.move_anchor(anchor)
        batches = [self._rounds.batches(client) for client in clients]
        self._rounds.charge(clients)
        return list(received([run_on(own, job, tensors) for own in batches], clients, self._secure))

    def relabel(self, clients: Sequence[Client], job: Callable[..., Tensor], *tensors: Tensor) -> None:
        """From now on in this session, each of `clients` trains on the labels `job(data, *tensors)`.

        The tensors travel with the round's weights, so they are billed, but take no round of their own.
        """
        before, relabelled = self._data_of, self._relabelled

        def keep(data: Samples, *sent: Tensor) -> tuple[()]:
            relabelled[client] = data.relabel(at_client(job(data, *sent), client.id))
            return ()

        for client in clients:
            run_on(before(client), keep, tensors)
        self._rounds.data_of = lambda own: relabelled[own] if own in relabelled else before(own)

    def train_on_server(self, weights: Tensor, samples: Samples, epochs: int, lr: float | None = None) -> Tensor:
        """The weights after the server has trained on its own samples as a client would. It takes no round."""
        return self._rounds.on_server(weights, samples, epochs, self.lr if lr is None else lr)

    def aggregate(self, updates: Tensor, clients: Sequence[Client]) -> Tensor:
        """The round's one update (P), as the scenario's aggregator makes it of the clients' updates (K, P)."""
        return self._rounds.aggregate(updates, clients)

    def step(self, weights: Tensor, update: Tensor) -> Tensor:
        """The server optimiser's next weights for a round's update. It also averages the clients' statistics."""
        return self._rounds.step(weights, update)
