"""Positions for the nodes of a graph that has none. Deterministic, and linear in the size of large graphs."""

import numpy as np
from scipy.sparse import csgraph, csr_array

PIVOTS = 12
MAX_REFINED = 200  # up to this many nodes, all pairs of distances are used


def layout(nodes: int, edges: np.ndarray) -> np.ndarray:
    """Positions `[nodes, 2]` whose distances follow those along `edges` `[E, 2]`, each edge listed once.

    Pivot MDS (the two main axes of the distances to a few far-apart nodes) gives the shape; stress
    majorisation then untangles a small graph.
    """
    graph = _connected(nodes, edges)
    pos = _pivot_mds(graph)
    # Nodes with the same neighbours land on one spot: a sunflower of small offsets parts them.
    turn = np.arange(nodes) * np.pi * (3 - np.sqrt(5))
    pos += 0.5 * np.sqrt((np.arange(nodes) + 1) / nodes)[:, None] * np.stack([np.cos(turn), np.sin(turn)], 1)
    if 1 < nodes <= MAX_REFINED:
        pos = _reduce_stress(pos, csgraph.dijkstra(graph, directed=False))
    return pos


def _connected(nodes: int, edges: np.ndarray) -> csr_array:
    """The graph with its components tied into a square grid by edges that are not drawn."""
    lengths = np.ones(len(edges))
    count, component = csgraph.connected_components(csr_array((lengths, edges.T), (nodes, nodes)), False)
    _, first, sizes = np.unique(component, return_index=True, return_counts=True)
    side, cell = int(np.ceil(np.sqrt(count))), np.arange(count)
    across, down = cell[:-1][cell[1:] % side > 0], cell[:-side]
    ties = np.concatenate([np.stack([across, across + 1], 1), np.stack([down, down + side], 1)])
    lengths = np.concatenate([lengths, np.minimum(np.sqrt(sizes[ties]).mean(1), 3)])
    return csr_array((lengths, np.concatenate([edges, first[ties]]).T), (nodes, nodes))


def _pivot_mds(graph: csr_array) -> np.ndarray:
    distances = [csgraph.dijkstra(graph, directed=False, indices=0)]
    nearest = distances[0]
    for _ in range(PIVOTS - 1):
        distances.append(csgraph.dijkstra(graph, directed=False, indices=nearest.argmax()))
        nearest = np.minimum(nearest, distances[-1])
    squared = np.stack(distances, 1) ** 2
    centred = squared - squared.mean(0) - squared.mean(1, keepdims=True) + squared.mean()
    pos = centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
    return pos * np.sqrt(squared.max()) / max(np.ptp(pos), 1e-12)  # back in units of edges


def _reduce_stress(pos: np.ndarray, wanted: np.ndarray, steps: int = 40) -> np.ndarray:
    """Minimises Σ (|p_i − p_j| − d_ij)² / d_ij² by Guttman's transform, on positions as complex numbers."""
    weights = np.divide(1, wanted**2, out=np.zeros_like(wanted), where=wanted > 0)
    inverse = np.linalg.inv(np.diag(weights.sum(1)) - weights + 1 / len(pos))
    pull, z = weights * wanted, pos[:, 0] + 1j * pos[:, 1]
    for _ in range(steps):
        apart = z[:, None] - z
        z = inverse @ (apart * (pull / np.maximum(np.abs(apart), 1e-9))).sum(1)
    return np.stack([z.real, z.imag], 1)
