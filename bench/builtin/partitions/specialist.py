"""A federation in which one client knows something that the others hardly do."""

import numpy as np

from bench import InputError, Scenario, register_partition

HELD = 0.9


@register_partition("specialist")
def specialist(
    scenario: Scenario, labels: np.ndarray, owners: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Client 0 gets nine tenths of the first class, and others at random until it has an equal share."""
    order = rng.permutation(len(labels))
    first = labels[order] == labels.min()
    own, others = order[first][: round(HELD * first.sum())], order[~first]
    own = np.concatenate([own, others[: max(0, len(labels) // scenario.clients - len(own))]])
    rest = order[~np.isin(order, own)]
    if not 0 < scenario.clients - 1 <= len(rest):
        raise InputError(f"The partition specialist needs from 2 to {len(rest) + 1} clients with this data.")
    owner = np.zeros(len(labels), np.int64)
    owner[rest] = 1 + np.arange(len(rest)) % (scenario.clients - 1)
    return owner
