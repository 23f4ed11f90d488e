"""The three measures of Pope et al. 2019. `on` is `[nodes, classes]`, from `binarise`."""

from typing import Literal

import torch
from torch import Tensor
from torch_geometric.data import Batch

from lightning_gx import segments
from lightning_gx.metrics.base import GraphMetric

Normalise = Literal["max", "sum"]


def binarise(scores: Tensor, graphs: Batch, threshold: float = 0.01, normalise: Normalise = "max") -> Tensor:
    """Clip at 0, divide a graph's maps by their joint maximum or sum, and switch on what is above `threshold`."""
    scores = scores.relu()
    scale = segments.maximum(scores.amax(1), graphs) if normalise == "max" else segments.total(scores.sum(1), graphs)
    return scores > threshold * scale[graphs.batch, None]


def contrastivity(on: Tensor, graphs: Batch) -> Tensor:
    """|m_a xor m_b| / |m_a or m_b|, the mean over the class pairs that have any node on. `[graphs]`."""
    shares = []
    for first in range(on.shape[1] - 1):
        ours, others = on[:, first, None], on[:, first + 1 :]
        shares.append(segments.total(ours ^ others, graphs) / segments.total(ours | others, graphs))
    return torch.cat(shares, 1).nanmean(1)


def sparsity(on: Tensor, graphs: Batch) -> Tensor:
    """1 - |union of the maps| / N. `[graphs]`."""
    return 1 - segments.total(on.any(1), graphs) / segments.sizes(graphs)


def fidelity(logits: Tensor, occluded: Tensor, labels: Tensor) -> Tensor:
    """Being right before, less being right after, the mean over the classes' maps. `[graphs]`.

    Args:
        logits: `[graphs, classes]`.
        occluded: `[graphs, classes, classes]`: the logits without the nodes that are on in each class's map.
        labels: `[graphs]`, negative where unknown.
    """
    before, after = logits.argmax(1) == labels, occluded.argmax(2) == labels[:, None]
    return (before.float() - after.float().mean(1)).masked_fill(labels < 0, torch.nan)


class Contrastivity(GraphMetric):
    per_graph = staticmethod(contrastivity)
    higher_is_better = True


class Sparsity(GraphMetric):
    per_graph = staticmethod(sparsity)
    higher_is_better = True


class Fidelity(GraphMetric):
    per_graph = staticmethod(fidelity)
    higher_is_better = True
