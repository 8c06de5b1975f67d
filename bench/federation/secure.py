"""What the server may see under secure aggregation. It is a simulation, with no cryptography.

A client's message reaches a plugin sealed. The plugin may do with it what that client could do alone, and only a sum
with all the other messages of its exchange gives numbers that can be read.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from bench.core.errors import Unsupported

REASON = "it needs one client's update or reply on the server, and training.secure shows the server only a round's sum"
_PUBLIC = {"shape", "ndim", "dtype", "device", "nbytes", "size", "dim", "numel", "__len__", "new_zeros", "new_tensor"}
_OF_ROWS = {"__getitem__", "__iter__", "unbind", "stack", "cat"}


@dataclass(frozen=True, eq=False)
class Exchange:
    senders: frozenset[int]
    whole_round: bool = False  # an ordinary round has a sum even if it drew one client


@dataclass(frozen=True)
class Seal:
    sender: int
    exchange: Exchange


class Sealed(Tensor):
    """It has one `Seal`, or a list with one for each row."""

    content: Tensor
    seals: Seal | list[Seal]

    @classmethod
    def __torch_function__(cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__  # type: ignore[attr-defined]
        given, kwargs = (args, kwargs or {}), kwargs or {}
        if name in _PUBLIC and not _sealed_in(args[1:], kwargs):
            return func(args[0].content, *args[1:], **kwargs)
        found = _sealed_in(given)
        stacked = any(isinstance(each.seals, list) for each in found)
        if name in _OF_ROWS and (stacked or len({each.seals for each in found}) > 1):
            return _rearranged(name, *args, **kwargs)
        in_place = name in ("__setitem__", "__set__") or name.endswith("_") != name.endswith("__")
        leaks = "out" in kwargs or (in_place and not isinstance(args[0], Sealed))
        if leaks or stacked or len({each.seals.sender for each in found}) > 1:  # type: ignore[union-attr]
            raise Unsupported(REASON)
        args, kwargs = tree_map(lambda each: each.content if isinstance(each, Sealed) else each, given)
        result = func(*args, **kwargs)
        if not all(isinstance(leaf, Tensor | None) for leaf in tree_leaves(result)):
            raise Unsupported(REASON)
        return tree_map(lambda leaf: None if leaf is None else _with_seals(leaf, found[-1].seals), result)

    def __iter__(self) -> Any:
        return iter(self.unbind())


def sealed(message: Any, sender: int, exchange: Exchange) -> Any:
    """Each tensor and number of a client's message, under its seal."""
    return tree_map(lambda part: _with_seals(torch.as_tensor(at_client(part, sender)), Seal(sender, exchange)), message)


def sealed_rows(updates: Tensor, senders: Sequence[int], whole_round: bool) -> Tensor:
    exchange = Exchange(frozenset(senders), whole_round)
    return _with_seals(at_server(updates), [Seal(sender, exchange) for sender in senders])


def at_client(part: Any, client: int) -> Any:
    """A client can read what it sealed itself."""
    if isinstance(part, Sealed) and isinstance(part.seals, Seal) and part.seals.sender == client:
        return part.content
    return at_server(part)


def at_server(part: Any) -> Any:
    if isinstance(part, Sealed):
        raise Unsupported(REASON)
    return part


def for_a_sum(vectors: Tensor | Sequence[Tensor]) -> Tensor:
    """The rows in the open, for the harness to add up. No sender may be missing, or two sums would tell its part."""
    rows = vectors if isinstance(vectors, Tensor) else torch.stack(list(vectors))
    if not isinstance(rows, Sealed):
        return rows
    seals = [rows.seals] if isinstance(rows.seals, Seal) else rows.seals
    senders, exchanges = {seal.sender for seal in seals}, {seal.exchange for seal in seals}
    enough = len(senders) > 1 or all(exchange.whole_round for exchange in exchanges)
    if not enough or any(not exchange.senders <= senders for exchange in exchanges):
        raise Unsupported(REASON)
    return rows.content


def _with_seals(content: Tensor, seals: Seal | list[Seal]) -> Sealed:
    wrapper = content.as_subclass(Sealed)
    wrapper.content, wrapper.seals = content, seals
    return wrapper


def _sealed_in(*values: Any) -> list[Sealed]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Sealed)]


def _rearranged(name: str, given: Any, index: Any = 0, dim: int = 0) -> Any:
    """Whole rows may be picked and put together."""
    if name == "__getitem__" and isinstance(index, int | slice):
        return _with_seals(given.content[index], given.seals[index])
    if name in ("__iter__", "unbind") and index == dim == 0:
        return tuple(given[row] for row in range(len(given)))
    if name in ("stack", "cat") and index == dim == 0:
        parts = given if name == "stack" else [row for part in given for row in part]
        if all(isinstance(getattr(part, "seals", None), Seal) for part in parts):
            return _with_seals(torch.stack([part.content for part in parts]), [part.seals for part in parts])
    raise Unsupported(REASON)
