"""Search graphs with node labels for a fragment, with rustworkx's VF2."""

from collections.abc import Iterator

import numpy as np
import rustworkx as rx
from scipy.sparse import csr_array

from lightning_gx.metrics.substructures.budget import Budget
from lightning_gx.metrics.substructures.canonical import canonical, describe
from lightning_gx.metrics.substructures.graphs import Fragment, LabelledGraphs, component_ids
from lightning_gx.metrics.substructures.screen import Screen

# Each VF2 step scans its host's nodes, so the places to search are dealt into hosts of about this size.
HOST_NODES = 500


class LabelledSearch:
    """A match is a set of nodes with the fragment's labels, and with its edges and no others among them."""

    default_nodes = 8

    def __init__(self, graphs: LabelledGraphs) -> None:
        self.graphs = graphs
        self._screen = Screen(graphs)
        size, edges = len(graphs.labels), graphs.edges
        self._adjacency = csr_array((np.ones(len(edges), bool), (edges[:, 0], edges[:, 1])), (size, size))

    def identify(self, fragment: Fragment) -> Fragment:
        """Return the form that all isomorphic fragments share."""
        return canonical(fragment)

    def name(self, form: Fragment) -> str:
        """Return the fragment's edges as text."""
        return describe(form)

    def matches(self, form: Fragment, budget: Budget) -> np.ndarray:
        """Return the graph of every match."""
        centres = self._screen.centres(form)
        nodes = np.unique(np.concatenate(centres))
        budget.spend(1000 + len(nodes) / 4 + len(self.graphs.labels) / 500)
        nodes = nodes[np.isin(self.graphs.graph_of[nodes], self._screen.graphs(form))]
        order = _rarest_first(form, centres)
        pattern = _rx_graph(
            [form.labels[node] for node in order],
            [(order.index(a), order.index(b)) for a, b, _ in form.edges],
        )
        found: list[int] = []
        for members, edges in self._hosts(nodes, len(order)):
            budget.spend(len(members) + len(edges))
            host = _rx_graph(self.graphs.labels[members].tolist(), list(map(tuple, edges.tolist())))
            found.extend(members[min(match)] for match in _node_sets(host, pattern, budget))
        return self.graphs.graph_of[found]

    def _hosts(self, nodes: np.ndarray, min_nodes: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield nodes and local edges ``[edges, 2]`` of small groups of the components among ``nodes``."""
        edges = np.stack(self._adjacency[nodes][:, nodes].nonzero(), axis=1)
        component = component_ids(edges, len(nodes))
        sizes = np.bincount(component)
        sizes[sizes < min_nodes] = 0
        host = np.where(sizes > 0, sizes.cumsum() // HOST_NODES, -1)[component]
        by_host = np.argsort(host, kind="stable")
        edges = np.argsort(by_host)[edges]
        edges = edges[np.argsort(edges[:, 0])]
        first_ends = edges[:, 0].copy()
        hosts, starts, counts = np.unique(host[by_host], return_index=True, return_counts=True)
        for start, end in zip(starts[hosts >= 0], (starts + counts)[hosts >= 0], strict=True):
            low, high = np.searchsorted(first_ends, [start, end])
            yield nodes[by_host[start:end]], edges[low:high] - start


def _node_sets(host: rx.PyGraph, pattern: rx.PyGraph, budget: Budget) -> set[frozenset[int]]:
    """Return the distinct matches: VF2 finds each once per symmetry of the pattern."""
    step = 0.5 + len(host) / 2000

    # VF2's own limit ends a search silently, which would pass a partial count for a whole one.
    def same_label(a: str, b: str) -> bool:
        budget.spend(step)
        return a == b

    found = set()
    for mapping in rx.vf2_mapping(host, pattern, node_matcher=same_label, subgraph=True, induced=True):
        budget.spend(2)
        found.add(frozenset(mapping.keys()))
    return found


def _rarest_first(form: Fragment, centres: list[np.ndarray]) -> list[int]:
    """Order the pattern's nodes so that VF2, which follows their numbers, meets dead ends early."""
    return sorted(range(len(form.labels)), key=lambda node: len(centres[node]))


def _rx_graph(labels: list[str], edges: list) -> rx.PyGraph:
    graph: rx.PyGraph = rx.PyGraph()
    graph.add_nodes_from(labels)
    graph.add_edges_from_no_data(edges)
    return graph
