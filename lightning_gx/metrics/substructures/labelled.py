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
HOST_NODES = 200
PRUNING_ROUNDS = 4


class LabelledSearch:
    """A match is a set of nodes with the fragment's labels, and with its edges and no others among them.

    VF2 costs a Python call a step, so array operations first narrow down each node's *roles*: the nodes of
    the fragment that it could stand for, one bit each.
    """

    default_nodes = 8

    def __init__(self, graphs: LabelledGraphs) -> None:
        self.graphs = graphs
        self._screen = Screen(graphs)
        size, edges = len(graphs.labels), graphs.edges
        one_way = csr_array((np.ones(len(edges), bool), (edges[:, 0], edges[:, 1])), (size, size))
        self._adjacency = one_way + one_way.T

    def identify(self, fragment: Fragment) -> Fragment:
        """Return the form that all isomorphic fragments share."""
        return canonical(fragment)

    def name(self, form: Fragment) -> str:
        """Return the fragment's edges as text."""
        return describe(form)

    def matches(self, form: Fragment, budget: Budget) -> np.ndarray:
        """Return the graph of every match."""
        nodes, roles, adjacency = self._places(form, budget)
        # VF2 follows the pattern's numbering: with the rarest roles first, it meets dead ends early.
        order = sorted(range(len(form.labels)), key=lambda role: np.count_nonzero(roles & 1 << role))
        links = [(order.index(a), order.index(b)) for a, b, _ in form.edges]
        pattern = _rx_graph([1 << role for role in order], links)
        found: list[int] = []
        for members, edges in _hosts(adjacency, len(order)):
            budget.spend(20 + len(members) + len(edges))
            host = _rx_graph(roles[members].tolist(), list(zip(*edges.T.tolist(), strict=True)))
            found.extend(members[[min(match) for match in _node_sets(host, pattern, budget)]])
        return self.graphs.graph_of[nodes[found]]

    def _places(self, form: Fragment, budget: Budget) -> tuple[np.ndarray, np.ndarray, csr_array]:
        """Return the nodes that may lie in a match, their roles, and the edges among them."""
        roles = np.zeros(len(self.graphs.labels), np.int64)
        for role, centres in enumerate(self._screen.centres(form)):
            roles[centres] |= 1 << role
        nodes = np.flatnonzero(roles)
        budget.spend(1000 + len(nodes) / 4 + len(roles) / 100)
        nodes = nodes[np.isin(self.graphs.graph_of[nodes], self._screen.graphs(form))]
        roles, adjacency = roles[nodes], self._adjacency[nodes][:, nodes]
        needs = [sum(1 << other for other in near) for near in form.neighbours()]
        for _ in range(PRUNING_ROUNDS):  # A node loses a role that needs a neighbour which it lacks.
            around = np.zeros_like(roles)
            rows = np.flatnonzero(np.diff(adjacency.indptr))
            around[rows] = np.bitwise_or.reduceat(roles[adjacency.indices], adjacency.indptr[rows])
            for role, need in enumerate(needs):
                roles &= ~((around & need != need).astype(np.int64) << role)
        kept = np.flatnonzero(roles)
        return nodes[kept], roles[kept], adjacency[kept][:, kept]


def _hosts(adjacency: csr_array, min_nodes: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the nodes and local edges `[edges, 2]` of small groups of whole components."""
    edges = np.stack(adjacency.nonzero(), axis=1)
    edges = edges[edges[:, 0] < edges[:, 1]]
    component = component_ids(edges, adjacency.shape[0])
    sizes = np.bincount(component)
    sizes[sizes < min_nodes] = 0
    host = np.where(sizes > 0, sizes.cumsum() // HOST_NODES, -1)[component]
    by_host = np.argsort(host, kind="stable")
    edges = np.argsort(by_host)[edges]
    edges = edges[np.argsort(edges[:, 0], kind="stable")]
    first_ends = edges[:, 0].copy()
    hosts, starts, counts = np.unique(host[by_host], return_index=True, return_counts=True)
    for start, end in zip(starts[hosts >= 0], (starts + counts)[hosts >= 0], strict=True):
        low, high = np.searchsorted(first_ends, [start, end])
        yield by_host[start:end], edges[low:high] - start


def _node_sets(host: rx.PyGraph, pattern: rx.PyGraph, budget: Budget) -> set[frozenset[int]]:
    """Return the distinct matches: VF2 finds each once per symmetry of the pattern."""
    step = 0.5 + len(host) / 2000

    # VF2's own limit ends a search silently, which would pass a partial count for a whole one.
    def share_a_role(a: int, b: int) -> bool:
        budget.spend(step)
        return a & b != 0

    found = set()
    for mapping in rx.vf2_mapping(host, pattern, node_matcher=share_a_role, subgraph=True, induced=True):
        budget.spend(2)
        found.add(frozenset(mapping.keys()))
    return found


def _rx_graph(roles: list[int], edges: list) -> rx.PyGraph:
    graph: rx.PyGraph = rx.PyGraph()
    graph.add_nodes_from(roles)
    graph.add_edges_from_no_data(edges)
    return graph
