"""Edges and spacing from the cells' positions, through a k-d tree."""

import numpy as np
from scipy.spatial import KDTree

SPACING_NEIGHBOURS = 10


def nearest_edges(positions: np.ndarray, neighbours: int, radius: float | None) -> np.ndarray:
    """Return ``[2, edges]``: a directed edge from each cell to each of its nearest others within ``radius``.

    Args:
        positions: ``[cells, 2]``.
        neighbours: The most edges that leave a cell.
        radius: The longest edge, in the positions' units; None for no limit.
    """
    count = len(positions)
    # The tree's bound is exclusive, and ours is not.
    bound = np.inf if radius is None else np.nextafter(radius, np.inf)
    _, found = KDTree(positions).query(positions, k=min(neighbours, count) + 1, distance_upper_bound=bound)
    # Among cells at one position, a cell need not come first in its own row.
    others = (found < count) & (found != np.arange(count)[:, None])
    others &= others.cumsum(axis=1) <= neighbours
    return np.stack([others.nonzero()[0], found[others]])


def spacing(positions: np.ndarray) -> np.ndarray:
    """Return ``[cells, 2]``: the mean and standard deviation of the distance to the 10 nearest others.

    With fewer cells, all the others count. A lone cell gets zeros.
    """
    if len(positions) < 2:
        return np.zeros((len(positions), 2))
    distances, _ = KDTree(positions).query(positions, k=min(SPACING_NEIGHBOURS + 1, len(positions)))
    return np.stack([distances[:, 1:].mean(axis=1), distances[:, 1:].std(axis=1)], axis=1)
