"""Sums, means, maxima and ranks within each graph of a batch.

`values` is `[nodes, ...]` and `graphs` a batch with `batch` and `ptr`. Index a result with `graphs.batch` to
spread it back over the nodes.
"""

import torch
from torch import Tensor
from torch_geometric.data import Batch


def sizes(graphs: Batch) -> Tensor:
    """Nodes per graph, `[graphs]`."""
    return graphs.ptr.diff()


def positions(graphs: Batch) -> Tensor:
    """Each node's number within its graph, `[nodes]`."""
    return torch.arange(len(graphs.batch), device=graphs.batch.device) - graphs.ptr[graphs.batch]


def total(values: Tensor, graphs: Batch) -> Tensor:
    """`[graphs, ...]`; booleans are counted."""
    values = values.long() if values.dtype == torch.bool else values
    return values.new_zeros(graphs.num_graphs, *values.shape[1:]).index_add_(0, graphs.batch, values)


def mean(values: Tensor, graphs: Batch) -> Tensor:
    """`[graphs, ...]`; 0 for a graph with no nodes."""
    return total(values, graphs) / _like(sizes(graphs).clamp(min=1), values)


def maximum(values: Tensor, graphs: Batch) -> Tensor:
    """`[graphs, ...]`; 0 for a graph with no nodes."""
    start = values.new_zeros(graphs.num_graphs, *values.shape[1:])
    return start.scatter_reduce(0, _like(graphs.batch, values).expand_as(values), values, "amax", include_self=False)


def ranks(values: Tensor, graphs: Batch, ties: Tensor | None = None) -> Tensor:
    """0 for each graph's highest value, 1 for the next, and so on.

    Args:
        values: `[nodes]`.
        graphs: The batch.
        ties: `[nodes]`, which orders equal values. Without it, they keep the nodes' order.
    """
    order = torch.arange(len(values), device=values.device) if ties is None else ties.argsort(stable=True)
    order = order[values[order].argsort(descending=True, stable=True)]
    order = order[graphs.batch[order].argsort(stable=True)]
    return torch.empty_like(order).scatter_(0, order, positions(graphs))


def midranks(values: Tensor, graphs: Batch) -> Tensor:
    """Ranks from 1 for each graph's lowest value, equal values sharing their mean rank. `[nodes]`, float64."""
    from_top, from_bottom = ranks(values, graphs), ranks(-values, graphs)
    # Both orders put tied nodes the same way round, so a node's place among its ties cancels.
    return (sizes(graphs)[graphs.batch] + 1 + from_bottom - from_top).double() / 2


def _like(vector: Tensor, values: Tensor) -> Tensor:
    return vector.view(-1, *[1] * (values.dim() - 1))
