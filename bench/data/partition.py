"""Ways to deal samples out to clients. Each returns every sample's client number."""

import numpy as np

MIN_CLIENT_SIZE = 10


def iid(count: int, clients: int, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(count) % clients


def dirichlet(labels: np.ndarray, clients: int, beta: float, rng: np.random.Generator) -> np.ndarray:
    """Split each class by proportions drawn from Dirichlet(β).

    Clients left too small are topped up from the largest. Drawing again until all are large enough may never end.
    """
    owner = np.empty(len(labels), dtype=np.int64)
    for label in np.unique(labels):
        rows = rng.permutation(np.flatnonzero(labels == label))
        bounds = np.cumsum(rng.dirichlet(np.full(clients, beta)))[:-1] * len(rows)
        owner[rows] = np.searchsorted(bounds, np.arange(len(rows)) + 0.5)
    sizes = np.bincount(owner, minlength=clients)
    smallest = min(MIN_CLIENT_SIZE, len(labels) // clients)
    for client in np.flatnonzero(sizes < smallest):
        while sizes[client] < smallest:
            donor = sizes.argmax()
            moved = min(smallest - sizes[client], sizes[donor] - smallest)
            owner[rng.choice(np.flatnonzero(owner == donor), moved, replace=False)] = client
            sizes[donor] -= moved
            sizes[client] += moved
    return owner
