"""How well node scores agree with the truth, or with other scores. Each function gives `[graphs]`, NaN if undefined."""

import torch
from torch import Tensor
from torch_geometric.data import Batch

from lightning_gx import segments
from lightning_gx.metrics.base import GraphMetric


def attribution_auroc(scores: Tensor, truth: Tensor, graphs: Batch) -> Tensor:
    """The chance that a true node outscores a false one, ties counting half; the best over `truth` `[nodes, T]`."""
    true = segments.total(truth, graphs)
    false = segments.sizes(graphs)[:, None] - true
    rank_sum = segments.total(segments.midranks(scores, graphs)[:, None] * truth, graphs)
    return _best((rank_sum - true.double() * (true + 1) / 2) / (true * false), truth, graphs)


def attribution_jaccard(scores: Tensor, truth: Tensor, graphs: Batch, threshold: float = 0.1) -> Tensor:
    """The overlap of the true nodes with those above `threshold` of the maximum; the best over the truths."""
    on = (scores > threshold * segments.maximum(scores.relu(), graphs)[graphs.batch])[:, None]
    return _best(segments.total(on & truth, graphs) / segments.total(on | truth, graphs), truth, graphs)


def rank_correlation(first: Tensor, second: Tensor, graphs: Batch) -> Tensor:
    """Spearman's r between two scores `[nodes]`; undefined where either is constant."""
    middle = ((segments.sizes(graphs) + 1) / 2)[graphs.batch]
    a, b = segments.midranks(first, graphs) - middle, segments.midranks(second, graphs) - middle
    ab, aa, bb = segments.total(torch.stack([a * b, a * a, b * b], 1), graphs).T
    broken = segments.total(first.isnan() | second.isnan(), graphs) > 0
    return (ab / (aa * bb).sqrt()).masked_fill(broken, torch.nan)


def _best(values: Tensor, truth: Tensor, graphs: Batch) -> Tensor:
    true = segments.total(truth, graphs)
    valid = (true > 0) & (true < segments.sizes(graphs)[:, None])
    return values.masked_fill(~valid, -1).amax(1).masked_fill(~valid.any(1), torch.nan)


class AttributionAUROC(GraphMetric):
    per_graph = staticmethod(attribution_auroc)
    higher_is_better = True


class AttributionJaccard(GraphMetric):
    per_graph = staticmethod(attribution_jaccard)
    higher_is_better = True


class RankCorrelation(GraphMetric):
    per_graph = staticmethod(rank_correlation)
