"""An index that tells where a fragment could lie, so that the search visits few graphs."""

from collections import Counter
from functools import partial, reduce

import numpy as np

from lightning_gx.metrics.substructures.graphs import Fragment, LabelledGraphs

# A node's label, and how many neighbours it has of each (edge kind, label).
Star = tuple[str, frozenset[tuple[tuple[int, str], int]]]

_intersect = partial(np.intersect1d, assume_unique=True)


class Screen:
    """Finds the nodes that have at least the neighbours that a fragment's node has.

    It never rules out a true match. A look-up reads only the nodes with the right label and neighbours, not
    the whole set.
    """

    def __init__(self, graphs: LabelledGraphs) -> None:
        self._graph_of = graphs.graph_of
        self._codes: dict[str, int] = {}
        codes = np.array([self._codes.setdefault(label, len(self._codes)) for label in graphs.labels], int)
        node, other, kind = np.concatenate([graphs.edges, graphs.edges[:, [1, 0, 2]]]).T
        keys = self._key(codes[node], kind, codes[other])
        order = np.lexsort((node, keys))
        self._keys, self._nodes = keys[order], node[order]
        self._seen: dict[Star, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def centres(self, fragment: Fragment) -> list[np.ndarray]:
        """Return, for each node of the fragment, the nodes that could stand for it."""
        return [self._look_up(star)[0] for star in _stars(fragment)]

    def graphs(self, fragment: Fragment) -> np.ndarray:
        """Return the graphs that have enough such nodes for every node of the fragment."""
        enough = []
        for star, needed in Counter(_stars(fragment)).items():
            _, graphs, counts = self._look_up(star)
            enough.append(graphs[counts >= needed])
        return reduce(_intersect, sorted(enough, key=len))

    def _look_up(self, star: Star) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the nodes that fit a star, their graphs, and how many lie in each graph."""
        if star not in self._seen:
            label, arms = star
            fitting = []
            for (kind, other), needed in arms:
                key = self._key(self._codes[label], kind, self._codes[other])
                start, end = np.searchsorted(self._keys, [key, key + 1])
                nodes, counts = np.unique(self._nodes[start:end], return_counts=True)
                fitting.append(nodes[counts >= needed])
            nodes = reduce(_intersect, sorted(fitting, key=len))
            self._seen[star] = (nodes, *np.unique(self._graph_of[nodes], return_counts=True))
        return self._seen[star]

    def _key(self, label: np.ndarray | int, kind: np.ndarray | int, other: np.ndarray | int) -> np.ndarray:
        return np.asarray((kind * len(self._codes) + label) * len(self._codes) + other)


def _stars(fragment: Fragment) -> list[Star]:
    arms: list[Counter[tuple[int, str]]] = [Counter() for _ in fragment.labels]
    for a, b, kind in fragment.edges:
        arms[a][kind, fragment.labels[b]] += 1
        arms[b][kind, fragment.labels[a]] += 1
    return [(label, frozenset(arm.items())) for label, arm in zip(fragment.labels, arms, strict=True)]
