"""What the server knows of a client, and the two things it does with many: ask them, and average."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from bench.federation.meter import bill, billed_by_formula, on_clients
from bench.federation.secure import Exchange, for_a_sum, sealed
from bench.tasks.data.samples import Samples

Reply = TypeVar("Reply")


@dataclass(frozen=True)
class Client:
    """A client's number and how many samples it speaks for. A target speaks for its forgotten data alone."""

    id: int  #: Its number, from 0.
    size: int  #: How many samples it speaks for.
    forgotten: bool = False  #: Whether those are the samples to forget.


DataOf = Callable[[Client], Samples]


def weighted_mean(vectors: Tensor | Sequence[Tensor], weights: Sequence[int]) -> Tensor:
    stacked = for_a_sum(vectors)
    bill(2 * stacked.numel())
    with billed_by_formula():
        sizes = stacked.new_tensor(weights)
        return torch.tensordot(sizes / sizes.sum(), stacked, dims=1)


def run_on(data: object, job: Callable[..., Reply], tensors: Sequence[Tensor]) -> Reply:
    """Run `job(data, *tensors)` as a client's work, billing the tensors down and the reply up."""
    with on_clients():
        reply = job(data, *(tensor.clone() for tensor in tensors))
    bill(sent=_message_bytes(tensors) + _message_bytes(reply))
    return reply


def received(replies: Iterable[Reply], clients: Sequence[Client], secure: bool) -> Iterator[Reply]:
    """The replies of one exchange, as the server gets them."""
    exchange = Exchange(frozenset(client.id for client in clients))
    pairs = zip(replies, clients, strict=True)
    return (sealed(reply, client.id, exchange) if secure else reply for reply, client in pairs)


def _message_bytes(message: Any) -> int:
    if isinstance(message, Tensor):
        return message.nbytes
    if isinstance(message, list | tuple):
        return sum(_message_bytes(part) for part in message)
    if isinstance(message, int | float):
        return 8
    raise TypeError(f"a message holds tensors, numbers or tuples of them, not {type(message).__name__}")
