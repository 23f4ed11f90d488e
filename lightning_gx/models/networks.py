"""The two papers' networks as plain modules, propagating with one sparse product per layer."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from lightning_gx.errors import GXError
from lightning_gx.kernels import SparseMatrix, dense
from lightning_gx.probe import relevance, rules
from lightning_gx.probe.sharing import Weighting
from lightning_gx.probe.stack import Layer, Stack, graph_linear
from lightning_gx.probe.tape import Step


class GCNLayer(nn.Module):
    """V H W + b, before the activation; initialised like PyG's `GCNConv`."""

    is_graph_layer = True

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(out_channels, in_channels))
        self.bias = nn.Parameter(torch.empty(out_channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, x: Tensor, matrix: SparseMatrix) -> Tensor:
        return graph_linear(x, matrix, self.weight, self.bias)

    def described(self) -> Layer:
        return Layer(self.weight, self.bias, torch.relu_)


class GINLayer(nn.Module):
    """MLP(M H), before the activation, with MLP = Linear-ReLU-Linear."""

    is_graph_layer = True

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(in_channels, out_channels), nn.Linear(out_channels, out_channels)

    def forward(self, x: Tensor, matrix: SparseMatrix) -> Tensor:
        return self.rest(graph_linear(x, matrix, self.first.weight, self.first.bias))

    def rest(self, hidden: Tensor) -> Tensor:
        return dense(hidden.relu_(), self.second.weight, self.second.bias)

    def described(self) -> Layer:
        return Layer(self.first.weight, self.first.bias, lambda hidden: self.rest(hidden).relu_())


class Network(nn.Module):
    """Graph layers with ReLU, mean pooling and a head."""

    def __init__(self, layer: type[GCNLayer | GINLayer], widths: Sequence[int], head: nn.Module) -> None:
        super().__init__()
        self.in_channels = widths[0]
        self.layers = nn.ModuleList(layer(*pair) for pair in pairwise(widths))
        self.head = head

    def matrix(self, edge_index: Tensor, num_nodes: int, dtype: torch.dtype) -> SparseMatrix:
        """Row = receiver."""
        raise NotImplementedError

    def forward(self, graphs: Data) -> Tensor:
        """Logits `[graphs, classes]`."""
        if graphs.x.dim() != 2 or graphs.x.shape[1] != self.in_channels:
            raise GXError(
                f"The model takes {self.in_channels} features per node, but x has shape {list(graphs.x.shape)}. "
                "Use data that is prepared as in training."
            )
        h = graphs.x.to(self.dtype)
        matrix = self.matrix(graphs.edge_index.long(), len(h), h.dtype)
        for layer in self.layers:
            h = layer(h, matrix).relu_()
        return self.head(
            h.mean(0, keepdim=True) if graphs.batch is None else SparseMatrix.mean_pool(graphs, h.dtype) @ h
        )

    def as_stack(self, graphs: Data) -> Stack:
        layers = [layer.described() for layer in self.layers]  # type: ignore[operator]
        return Stack(self.matrix(graphs.edge_index.long(), len(graphs.x), self.dtype), layers, self.head)

    @property
    def dtype(self) -> torch.dtype:
        return next(self.head.parameters()).dtype


class GCN(Network):
    """ReLU(V H W + b) with V = D^-½ (A + I) D^-½, mean pooling and a linear head (Pope et al. 2019)."""

    def __init__(self, in_channels: int, num_classes: int, widths: Sequence[int]) -> None:
        super().__init__(GCNLayer, [in_channels, *widths], nn.Linear(widths[-1], num_classes))

    def matrix(self, edge_index: Tensor, num_nodes: int, dtype: torch.dtype) -> SparseMatrix:
        source, target = _with_loops(edge_index, num_nodes)
        counts = (source != target).float()  # As in PyG, a loop that is already there is not doubled.
        counts[edge_index.shape[1] :] = 1
        scale = counts.new_zeros(num_nodes).scatter_add_(0, target, counts).to(dtype).rsqrt_()
        values = scale.index_select(0, source).mul_(scale.index_select(0, target)).mul_(counts)
        return SparseMatrix.from_entries(target, source, values, (num_nodes, num_nodes))


class GIN(Network):
    """ReLU(MLP(h_i + mean of h_j over edges j→i)), mean pooling and a two-layer head (Jaume et al. 2021)."""

    def __init__(self, in_channels: int, num_classes: int, widths: Sequence[int], head_width: int) -> None:
        head = nn.Sequential(nn.Linear(widths[-1], head_width), nn.ReLU(), nn.Linear(head_width, num_classes))
        super().__init__(GINLayer, [in_channels, *widths], head)

    def matrix(self, edge_index: Tensor, num_nodes: int, dtype: torch.dtype) -> SparseMatrix:
        source, target = _with_loops(edge_index, num_nodes)
        receivers = edge_index[1]
        degree = receivers.new_zeros(num_nodes).scatter_add_(0, receivers, torch.ones_like(receivers)).to(dtype)
        values = torch.cat([degree.index_select(0, receivers).reciprocal_(), torch.ones_like(degree)])
        return SparseMatrix.from_entries(target, source, values, (num_nodes, num_nodes))


def _with_loops(edge_index: Tensor, num_nodes: int) -> Tensor:
    return torch.cat([edge_index, torch.arange(num_nodes, device=edge_index.device).expand(2, -1)], 1)


def _gin_rule(step: Step, weighting: Weighting) -> rules.Backward:
    layer, matrix = step.op, step.argument(1, "matrix")
    return relevance.aggregate_then_update(
        step.inputs[0].value, matrix.__matmul__, lambda h: layer.rest(layer.first(h)), weighting
    )


rules.register_rule(GCNLayer, rules.weighted)
rules.register_rule(GINLayer, _gin_rule)
