"""Predictions with nodes removed, for many choices of nodes at once and in bounded memory."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch_geometric.data import Batch

from lightning_gx import segments
from lightning_gx.errors import GXError
from lightning_gx.probe import inputs, outputs
from lightning_gx.probe.probe import Probe

MAX_OCCLUDED_NODES = 20_000


def without(probe: Probe, removed: Tensor, delete: bool = False) -> Tensor:
    """The logits `[graphs, M, classes]` once the nodes in each column of `removed` `[nodes, M]` are removed.

    A removed node gets the baseline's features, or with `delete` goes with its edges; then a graph with no node
    left has NaN logits. Columns that agree on a graph cost one pass over it.
    """
    graphs, columns = probe.graphs, removed.shape[1]
    counts = segments.total(removed, graphs)
    signature = segments.total(removed * probe.keys[:, None], graphs)
    first_alike = (signature[:, :, None] == signature[:, None]).byte().argmax(2)
    needed = (first_alike == torch.arange(columns, device=removed.device)) & (counts > 0)
    logits = probe.logits[:, None].repeat(1, columns, 1)
    if delete:
        emptied = counts == segments.sizes(graphs)[:, None]
        logits[emptied], needed = torch.nan, needed & ~emptied
    graph, column = needed.nonzero(as_tuple=True)
    if len(graph):
        logits[graph, column] = _copies(probe, graph, lambda copy, node: removed[node, column[copy]], delete)
    return logits.gather(1, first_alike[:, :, None].expand_as(logits))


def without_each_node(probe: Probe) -> Tensor:
    """`[nodes, classes]`: row n is the logits of node n's graph with that node's features at the baseline."""
    if probe.runner is not None:
        features, baseline, _ = probe.projected()
        budget = 2 * probe.subject.nodes_per_pass
        return outputs.two_sided(probe.runner.occlusions(features, baseline - features, budget))
    largest = int(segments.sizes(probe.graphs).max())
    if largest > MAX_OCCLUDED_NODES:
        raise GXError(
            f"Occlusion runs the model once per node, and a graph has {largest:,} nodes; the limit is "
            f"{MAX_OCCLUDED_NODES:,}. Use IntegratedGradients, or give the model an as_stack method."
        )
    return _copies(probe, probe.graphs.batch, lambda copy, node: node == copy, delete=False)


@torch.no_grad()
def _copies(probe: Probe, graph: Tensor, is_removed: Callable[[Tensor, Tensor], Tensor], delete: bool) -> Tensor:
    """Logits for copies of the graphs `graph`. `is_removed` is given each node's copy and its original node."""
    results, on_host = [], graph.cpu()
    for run in probe.subject.passes(segments.sizes(probe.graphs).cpu()[on_host]):
        copies, node = probe.copies(on_host[run])
        copy = copies.batch + int(run[0])
        removed, features = is_removed(copy, node), probe.features.index_select(0, node)
        if delete:
            copies, features = _subgraphs(copies, ~removed), features[~removed]
        else:
            features.lerp_(probe.baseline.index_select(0, node), removed[:, None].to(features.dtype))
        results.append(probe.subject.run(copies, features).logits)
    return torch.cat(results)


def _subgraphs(graphs: Batch, kept: Tensor) -> Batch:
    smaller = graphs.subgraph(kept)
    smaller._slice_dict = {}  # To be worked out again from the lengths.
    return inputs.as_batch(smaller)
