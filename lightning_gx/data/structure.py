"""What a graph's edges say about it: features for nodes that have none, and which graphs are copies."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch

MAX_DEGREE = 64
ROUNDS = 6


def one_hot(codes: Tensor, width: int) -> Tensor:
    """`[len(codes), width]` in bytes, a quarter of the size of floats."""
    return torch.zeros(len(codes), width, dtype=torch.uint8).scatter_(1, codes[:, None], 1)


def degree_features(targets: Tensor, num_nodes: int) -> Tensor:
    """Each node's degree, one-hot from 0 to `MAX_DEGREE` or more, from the target node of every edge."""
    return one_hot(torch.bincount(targets, minlength=num_nodes).clamp(max=MAX_DEGREE), MAX_DEGREE + 1)


def duplicate_groups(graphs: Batch) -> list[str]:
    """A key per graph, equal for graphs with the same features and edges in any node order.

    It is a Weisfeiler-Lehman hash, so a few different graphs share a key too, which does a split no harm.
    """
    sources, targets = graphs.edge_index.numpy()
    colour = _row_hashes(graphs.x) + (_mixed(_row_hashes(graphs.pos)) if "pos" in graphs else 0)
    kind = _row_hashes(graphs.edge_attr) if "edge_attr" in graphs else np.uint64(1)
    for _ in range(ROUNDS):
        messages = _mixed(colour[sources] + kind)
        colour = colour * np.uint64(3)
        np.add.at(colour, targets, messages)
    return [str(key) for key in np.add.reduceat(_mixed(colour), graphs.ptr[:-1].numpy()).tolist()]


def _row_hashes(values: Tensor) -> np.ndarray:
    rows = (values.flatten(1) if values.dim() > 1 else values[:, None]).detach()
    weights = _mixed(np.arange(1, rows.shape[1] + 1, dtype=np.uint64))
    blocks = (block.float().contiguous().numpy().view(np.uint32) for block in rows.split(4096))
    return _mixed(np.concatenate([block.astype(np.uint64) @ weights for block in blocks]))


def _mixed(values: np.ndarray) -> np.ndarray:
    """Scramble 64-bit integers, so that sums of different values hardly ever agree."""
    for _ in range(2):
        values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        values ^= values >> np.uint64(31)
    return values
