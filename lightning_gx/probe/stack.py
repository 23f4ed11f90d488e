"""The optional protocol through which a model offers its structure, for speed.

A model with a method `as_stack(graphs) -> Stack` lets GNNExplainer and Integrated Gradients project the features
once and not at every step, and Occlusion recompute only a node's neighbourhood.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch_geometric.data import Batch

from lightning_gx import segments
from lightning_gx.kernels import SparseMatrix, dense


@dataclass(frozen=True)
class Layer:
    """H' = finish(M H weightᵀ + bias), where `finish` treats each row on its own and may work in place."""

    weight: Tensor
    bias: Tensor
    finish: Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Stack:
    """A network of such layers with one matrix M (row = receiver), then mean pooling, then `head` for the logits."""

    matrix: SparseMatrix
    layers: Sequence[Layer]
    head: Callable[[Tensor], Tensor]


def graph_linear(x: Tensor, matrix: SparseMatrix, weight: Tensor, bias: Tensor) -> Tensor:
    """M x weightᵀ + bias, aggregating on the narrower side."""
    return dense(matrix @ x, weight, bias) if weight.shape[1] <= len(weight) else (matrix @ dense(x, weight)).add_(bias)


class StackRunner:
    """Runs a `Stack` on one batch.

    Its input is `project(x)`: linear in each node's features, so masks and straight paths commute with it.
    """

    def __init__(self, stack: Stack, graphs: Batch) -> None:
        self._stack, self._graphs = stack, graphs
        self._first = stack.layers[0]
        self._pool = SparseMatrix.mean_pool(graphs, self._first.weight.dtype)

    def project(self, x: Tensor) -> Tensor:
        return dense(x, self._first.weight)

    def __call__(self, h: Tensor) -> Tensor:
        for layer in self._stack.layers:
            h = layer.finish(self._linear(layer, self._stack.matrix, h).add_(layer.bias))
        return self._stack.head(self._pool @ h)

    @torch.no_grad()
    def occlusions(self, h: Tensor, change: Tensor, budget: int) -> Tensor:
        """`[nodes, classes]`: row n is the output of node n's graph once `change[n]` is added to `h[n]`.

        After l layers only the nodes within l hops differ, so only those pairs (changed node, reached node) are
        computed, about `budget` at a time.
        """
        before = []
        for layer in self._stack.layers:
            linear = self._linear(layer, self._stack.matrix, h).add_(layer.bias)
            h = layer.finish(linear.clone())
            before.append((linear, h))
        pooled, sizes = self._pool @ h, segments.sizes(self._graphs).to(h.dtype)
        results = []
        for nodes in self._groups(budget):
            owner, reached, difference = torch.arange(len(nodes), device=h.device), nodes, change[nodes]
            for layer, (linear, activation) in zip(self._stack.layers, before):
                matrix, owner, reached = self._spread(owner, reached)
                changed = self._linear(layer, matrix, difference).add_(linear.index_select(0, reached))
                difference = layer.finish(changed).sub_(activation.index_select(0, reached))
            graph = self._graphs.batch[nodes]
            pairs = torch.arange(len(owner), device=h.device)
            mean = SparseMatrix.from_entries(owner, pairs, 1 / sizes[graph][owner], (len(nodes), len(owner)))
            results.append(self._stack.head(pooled[graph] + mean @ difference))
        return torch.cat(results)

    def _linear(self, layer: Layer, matrix: SparseMatrix, h: Tensor) -> Tensor:
        return matrix @ h if layer is self._first else dense(matrix @ h, layer.weight)

    def _spread(self, owner: Tensor, reached: Tensor) -> tuple[SparseMatrix, Tensor, Tensor]:
        """The pairs one hop on, and the part of M that leads from the old pairs to them."""
        outgoing = self._stack.matrix.T
        starts = outgoing.ptr[reached]
        counts = outgoing.ptr[reached + 1] - starts
        pair = torch.repeat_interleave(counts)
        entry = torch.arange(len(pair), device=pair.device) + (starts - counts.cumsum(0) + counts)[pair]
        keys, order = (owner[pair] * outgoing.width + outgoing.columns[entry]).sort(stable=True)
        keys, repeats = keys.unique_consecutive(return_counts=True)
        ptr = torch.cat([repeats.new_zeros(1), repeats.cumsum(0)])
        matrix = SparseMatrix(ptr, pair[order], outgoing.values[entry[order]], len(reached))
        return matrix, keys // outgoing.width, keys % outgoing.width

    def _groups(self, budget: int) -> Iterator[Tensor]:
        """Runs of nodes that reach about `budget` nodes together, by counting walks."""
        outgoing, batch = self._stack.matrix.T, self._graphs.batch
        links = SparseMatrix(outgoing.ptr, outgoing.columns, torch.ones_like(outgoing.values), outgoing.width)
        walks = torch.ones(len(batch), 1, device=batch.device)
        for _ in self._stack.layers:
            walks = (links @ walks).minimum(segments.sizes(self._graphs)[batch, None])
        _, counts = (walks.flatten().long().cumsum(0) // budget).unique_consecutive(return_counts=True)
        yield from torch.arange(len(batch), device=batch.device).split(counts.tolist())
