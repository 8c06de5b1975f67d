"""Partitions that need no parameter."""

import numpy as np

from bench import InputError, Scenario, register_partition


@register_partition("iid")
def iid(scenario: Scenario, labels: np.ndarray, owners: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """Equal shares, drawn at random."""
    return rng.permutation(len(labels)) % scenario.clients


@register_partition("natural", by_owner=True)
def natural(scenario: Scenario, labels: np.ndarray, owners: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """The clients that the dataset names, numbered in the order of their names."""
    assert owners is not None
    names, places = np.unique(owners, return_inverse=True)
    # Names that are numbers come first, and 2 before 10.
    order = sorted(
        range(len(names)), key=lambda k: int(names[k]) if names[k].isdecimal() and len(names[k]) < 100 else np.inf
    )
    return np.argsort(order)[places]


@register_partition("groups")
def groups(scenario: Scenario, labels: np.ndarray, owners: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """Each client gets whole classes or groups, such as TOFU's authors, and as many as any other."""
    names, places = np.unique(labels, return_inverse=True)
    if len(names) < scenario.clients:
        raise InputError(
            f"There are {len(names)} groups for {scenario.clients} clients. Use fewer clients or more data."
        )
    return (rng.permutation(len(names)) % scenario.clients)[places]
