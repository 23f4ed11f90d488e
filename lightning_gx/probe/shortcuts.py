"""Let PyG's simplest layers aggregate with one sparse product, in place of a gather and a scatter.

It is the same function: only these exact classes, with a sum or mean and constant edge weights, and never while
something else is watching their messages.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.nn import GCNConv, GINConv, GraphConv, MessagePassing, SAGEConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from lightning_gx.kernels import SparseMatrix

MOST_MATRICES = 8
HOOKS = [f"_{step}_forward_{when}hooks" for step in ("propagate", "message", "aggregate") for when in ("pre_", "")]


def speed_up(layer: nn.Module, matrices: dict) -> None:
    """Change a shielded layer if it qualifies. `matrices` is a cache that the model's layers share."""
    if type(layer) not in (GCNConv, GINConv, GraphConv, SAGEConv) or not isinstance(layer, MessagePassing):
        return
    if layer.aggr not in ("add", "sum", "mean") or layer.flow != "source_to_target":
        return
    propagate, forward = layer.propagate, layer.forward

    def applies(edge_index: Any, x: Any, weight: Tensor | None) -> bool:
        constant = weight is None or (weight.dim() == 1 and not weight.requires_grad)
        watched = layer.explain or any(getattr(layer, hooks) for hooks in HOOKS)
        plain = type(edge_index) is Tensor and edge_index.dtype == torch.long and edge_index.layout == torch.strided
        return plain and constant and isinstance(x, Tensor) and x.dim() == 2 and not watched

    def matrix(edge_index: Tensor, weight: Tensor | None, x: Tensor, norm: tuple | None = None) -> SparseMatrix:
        key = (
            edge_index,
            edge_index._version,
            weight,
            weight is None or weight._version,
            len(x),
            layer.aggr,
            norm,
        )
        if key not in matrices:
            if len(matrices) >= MOST_MATRICES:
                matrices.clear()
            matrices[key] = _matrix(edge_index, weight, x, layer.aggr == "mean", norm)
        return matrices[key]

    def sparse_propagate(edge_index: Any, size: Any = None, **inputs: Any) -> Tensor:
        pair, weight = inputs["x"], inputs.get("edge_weight")
        if size is None and pair[0] is pair[1] and applies(edge_index, pair[0], weight):
            return matrix(edge_index, weight, pair[0]) @ pair[0]
        return propagate(edge_index, size=size, **inputs)

    def sparse_gcn(x: Any, edge_index: Any, edge_weight: Tensor | None = None) -> Tensor:
        if not applies(edge_index, x, edge_weight):
            return forward(x, edge_index, edge_weight)
        adjacency = matrix(
            edge_index, edge_weight, x, (layer.improved, layer.add_self_loops) if layer.normalize else None
        )
        out = layer.lin(adjacency @ x) if x.shape[1] < layer.out_channels else adjacency @ layer.lin(x)
        return out if layer.bias is None else out + layer.bias

    layer.__dict__.update({"forward": sparse_gcn} if type(layer) is GCNConv else {"propagate": sparse_propagate})


def _matrix(edge_index: Tensor, weight: Tensor | None, x: Tensor, mean: bool, norm: tuple | None) -> SparseMatrix:
    if norm is not None:
        edge_index, weight = gcn_norm(edge_index, weight, len(x), *norm, dtype=x.dtype)
    source, target = edge_index
    matrix = SparseMatrix.from_entries(
        target, source, x.new_ones(len(source)) if weight is None else weight, (len(x),) * 2
    )
    if mean:
        degree = matrix.ptr.diff()
        matrix.values = matrix.values / degree.repeat_interleave(degree, output_size=len(source))
    return matrix
