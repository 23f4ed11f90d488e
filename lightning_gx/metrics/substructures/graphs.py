"""A set of labelled graphs as flat arrays, and the fragments that can be cut from it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components


class Fragment(NamedTuple):
    """A small connected graph: a label per node, and ``(node, node, kind)`` per undirected edge."""

    labels: tuple[str, ...]
    edges: tuple[tuple[int, int, int], ...]

    def neighbours(self) -> list[set[int]]:
        """Return each node's neighbours."""
        around: list[set[int]] = [set() for _ in self.labels]
        for a, b, _ in self.edges:
            around[a].add(b)
            around[b].add(a)
        return around


class LabelledGraphs:
    """Many graphs, with nodes numbered over the whole set.

    Args:
        labels: One per node.
        edges: ``[edges, 3]``, rows of node, node and kind; each undirected edge once, and no self-loops.
        node_counts: One per graph.
    """

    def __init__(self, labels: Sequence[str], edges: np.ndarray, node_counts: np.ndarray) -> None:
        self.labels = np.array(labels, dtype=object)
        self.edges = edges
        self.num_graphs = len(node_counts)
        self.graph_of = np.repeat(np.arange(self.num_graphs), node_counts)

    def components(self, on: np.ndarray, max_nodes: int) -> Counter[Fragment]:
        """Count the connected components of the nodes that are ``on``, from 2 to ``max_nodes`` nodes.

        Nodes keep their order, so one shape may appear as several fragments until it is made canonical.
        """
        edges = self.edges[on[self.edges[:, 0]] & on[self.edges[:, 1]]]
        component = component_ids(edges, len(on))
        size = np.bincount(component)[component]
        nodes = np.flatnonzero((size >= 2) & (size <= max_nodes))
        edges = edges[size[edges[:, 0]] <= max_nodes]

        found: Counter[Fragment] = Counter()
        for members, links in zip(
            _grouped(nodes, component[nodes]), _grouped(edges, component[edges[:, 0]]), strict=True
        ):
            local = {node: position for position, node in enumerate(members)}
            local_edges = tuple((local[a], local[b], kind) for a, b, kind in links)
            found[Fragment(tuple(self.labels[members]), local_edges)] += 1
        return found


def undirected(edge_index: np.ndarray) -> np.ndarray:
    """Turn ``[2, edges]`` into the rows that `LabelledGraphs` takes, all of one kind."""
    low, high = np.sort(edge_index[:, edge_index[0] != edge_index[1]].astype(np.int64), axis=0)
    span = high.max(initial=0) + 1
    low, high = np.divmod(np.unique(low * span + high), span)
    return np.stack([low, high, np.zeros_like(low)], axis=1)


def component_ids(edges: np.ndarray, num_nodes: int) -> np.ndarray:
    """Return the number of each node's connected component."""
    matrix = csr_array((np.ones(len(edges), bool), (edges[:, 0], edges[:, 1])), shape=(num_nodes, num_nodes))
    return connected_components(matrix, directed=False)[1]


def _grouped(rows: np.ndarray, keys: np.ndarray) -> list[list]:
    """Split rows into lists by ascending key."""
    ordered = rows[np.argsort(keys, kind="stable")].tolist()
    counts = np.unique(keys, return_counts=True)[1]
    return [ordered[end - count : end] for count, end in zip(counts, counts.cumsum(), strict=True)]
