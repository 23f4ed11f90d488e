"""Random numbers that depend on a graph and a seed alone: not on its batch, its device or any global RNG."""

import math
import zlib

import torch
from torch import Tensor
from torch_geometric.data import Batch

from lightning_gx import segments

Seed = int | str


def fingerprints(graphs: Batch) -> Tensor:
    """A 64-bit hash of each graph's features and edges, `[graphs]`."""
    bits = graphs.x.detach().reshape(len(graphs.x), -1).float().contiguous().view(torch.int32)
    # A few dozen columns tell graphs apart; hashing thousands would cost as much as a forward pass.
    bits = bits[:, :: max(1, bits.shape[1] // 64)].long()
    position = segments.positions(graphs)
    rows = _mix((bits * _mix(torch.arange(1, bits.shape[1] + 1, device=bits.device))).sum(1) + position)
    source, target = graphs.edge_index
    return segments.total(rows.index_add(0, target, _mix(rows[source] + position[target])), graphs)


def node_keys(graphs: Batch) -> Tensor:
    """A hash per node, `[nodes]`, from which `draw` makes random numbers."""
    return _mix(fingerprints(graphs)[graphs.batch] + segments.positions(graphs))


def draw(keys: Tensor, columns: int, seed: Seed = 0) -> Tensor:
    """Uniform numbers strictly between 0 and 1, `[len(keys), columns]`, float32."""
    stream = _mix(torch.arange(columns, device=keys.device) + (zlib.crc32(str(seed).encode()) << 24))
    return ((_mix(keys[:, None] + stream) & 0x7FFFFF).float() + 0.5) / 0x800000


def uniform(graphs: Batch, columns: int, seed: Seed = 0) -> Tensor:
    """Uniform numbers strictly between 0 and 1, `[nodes, columns]`."""
    return draw(node_keys(graphs), columns, seed)


def to_normal(uniform_numbers: Tensor) -> Tensor:
    return math.sqrt(2) * torch.erfinv(2 * uniform_numbers - 1)


def _mix(value: Tensor) -> Tensor:
    """The SplitMix64 finaliser. int64 wraps around, and the masks make the shifts logical."""
    value = value - 0x61C8864680B583EB
    value = (value ^ ((value >> 30) & (2**34 - 1))) * (0xBF58476D1CE4E5B9 - 2**64)
    value = (value ^ ((value >> 27) & (2**37 - 1))) * (0x94D049BB133111EB - 2**64)
    return value ^ ((value >> 31) & (2**33 - 1))
