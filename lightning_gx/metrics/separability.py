"""Class separability (Jaume et al. 2021): do the top-scoring nodes of two classes differ in their attributes?

Class pairs are always in the order (0, 1), (0, 2), ..., (1, 2), ... An undefined value is NaN.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from lightning_gx import seeds, segments

KS = (5, 10, 15, 20, 25, 30, 35, 40, 45, 50)


class TopNodes(NamedTuple):
    """All that the measure needs of the correctly classified graphs. It does not grow with their size.

    Attributes:
        values: `[graphs, k, attributes]`, highest score first; NaN where missing or past the last node.
        labels: `[graphs]`.
        bounds: `[graphs, 2, attributes]`: the least and greatest value over all of a graph's nodes.
    """

    values: Tensor
    labels: Tensor
    bounds: Tensor


def top_nodes(scores: Tensor, attributes: Tensor, graphs: Batch, predicted: Tensor, labels: Tensor, k: int) -> TopNodes:
    """Keep the `k` highest-scoring nodes of each correctly classified graph, breaking ties by seeded noise.

    Args:
        scores: `[nodes]`, for the predicted class.
        attributes: `[nodes, attributes]`; what is not finite counts as missing.
        graphs: The batch.
        predicted: `[graphs]`.
        labels: `[graphs]`.
        k: The most nodes to keep of a graph.
    """
    attributes = attributes.to(torch.promote_types(attributes.dtype, torch.float32))
    missing = ~attributes.isfinite()
    ranks = segments.ranks(scores, graphs, ties=seeds.uniform(graphs, 1, "separability")[:, 0])
    kept = ranks < k
    values = attributes.new_full((graphs.num_graphs, k, attributes.shape[1]), torch.nan)
    values[graphs.batch[kept], ranks[kept]] = attributes[kept].masked_fill(missing[kept], torch.nan)
    low = -segments.maximum((-attributes).masked_fill(missing, -torch.inf), graphs)
    high = segments.maximum(attributes.masked_fill(missing, -torch.inf), graphs)
    correct = (predicted == labels) & (segments.sizes(graphs) > 0)
    return TopNodes(values[correct], labels[correct], torch.stack([low, high], dim=1)[correct])


def class_samples(top: TopNodes, num_classes: int) -> list[np.ndarray]:
    """Per class, `[its graphs, k, attributes]`, min-max scaled over all nodes of all the graphs."""
    values, bounds = (tensor.cpu().double().numpy() for tensor in (top.values, top.bounds))
    low, high = bounds[:, 0].min(axis=0, initial=np.inf), bounds[:, 1].max(axis=0, initial=-np.inf)
    scaled = (values - low) / np.where(high > low, high - low, 1)
    return [scaled[top.labels.cpu().numpy() == label] for label in range(num_classes)]


def class_distances(samples: Sequence[np.ndarray], ks: Sequence[int]) -> np.ndarray:
    """`[pairs, ks, attributes]`: the 1-Wasserstein distance between two classes' pooled top k nodes."""
    return np.stack([_wasserstein(first, second, ks) for first, second in combinations(samples, 2)])


def concept_means(values: np.ndarray, concepts: Sequence[Sequence[int]]) -> np.ndarray:
    """`[..., attributes]` to `[..., concepts]`: the mean over each concept's attribute columns."""
    return np.stack([values[..., list(columns)].mean(axis=-1) for columns in concepts], axis=-1)


def mean_over_k(distances: np.ndarray, ks: Sequence[int]) -> np.ndarray:
    """`[pairs, ks, n]` to `[pairs, n]`: the trapezoid area over k, divided by the span of k."""
    return np.trapezoid(distances, ks, axis=1) / (ks[-1] - ks[0]) if len(ks) > 1 else distances[:, 0]


def pair_statistics(scores: np.ndarray, prior: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Per pair, the "max" and "avg" of `scores` `[pairs, concepts]`, and Pearson's "corr" with `prior`."""
    statistics = {"max": scores.max(axis=1), "avg": scores.mean(axis=1)}
    if prior is not None:
        ours, theirs = (values - values.mean(axis=1, keepdims=True) for values in (scores, prior))
        varies = (np.ptp(scores, axis=1) > 0) & (np.ptp(prior, axis=1) > 0)
        spread = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
        statistics["corr"] = (ours * theirs).sum(axis=1) / np.where(varies, spread, np.nan)
    return statistics


def totals(statistics: dict[str, np.ndarray], risk: np.ndarray | None = None) -> dict[str, float]:
    """Sums over the pairs, and with `risk` `[pairs]` the weighted sums too.

    One undefined pair leaves the sum undefined: leaving it out would score it as 0.
    """
    weights: dict[str, np.ndarray | int] = {"": 1} if risk is None else {"": 1, "_risk": risk}
    return {
        f"separability_{name}{suffix}": float((values * weight).sum())
        for suffix, weight in weights.items()
        for name, values in statistics.items()
    }


class ClassSeparability(Metric):
    """The separability of each class pair by each concept, `[pairs, concepts]`, for use without the callback.

    Args:
        num_classes: The model's classes.
        concepts: Each concept's columns of `attributes`.
        ks: The numbers of top nodes, ascending.
    """

    higher_is_better = True
    full_state_update = False
    values: list[Tensor]
    labels: list[Tensor]
    bounds: list[Tensor]

    def __init__(self, num_classes: int, concepts: Sequence[Sequence[int]], ks: Sequence[int] = KS) -> None:
        super().__init__()
        self.num_classes, self.concepts, self.ks = num_classes, concepts, ks
        for name in TopNodes._fields:
            self.add_state(name, [], dist_reduce_fx="cat")

    def update(self, scores: Tensor, graphs: Batch, predicted: Tensor) -> None:
        """Add a batch that has `attributes` and `y`, with `scores` `[nodes]` for the `predicted` classes."""
        top = top_nodes(scores, graphs.attributes, graphs, predicted, graphs.y.flatten(), self.ks[-1])
        for name, value in top._asdict().items():
            getattr(self, name).append(value)

    def compute(self) -> Tensor:
        top = TopNodes(*(dim_zero_cat(getattr(self, name)) for name in TopNodes._fields))
        distances = class_distances(class_samples(top, self.num_classes), self.ks)
        return torch.from_numpy(concept_means(mean_over_k(distances, self.ks), self.concepts))


def _wasserstein(first: np.ndarray, second: np.ndarray, ks: Sequence[int]) -> np.ndarray:
    """`[ks, attributes]`: the area between the two distribution functions. One sort serves every k."""
    graphs, depth, attributes = len(first) + len(second), first.shape[1], first.shape[2]
    distances = np.full((len(ks), attributes), np.nan)
    for column in range(attributes):
        values = np.concatenate([first[..., column], second[..., column]]).reshape(graphs * depth)
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]  # NaN sorts last
        values, rank, in_first = values[order], order % depth, order < len(first) * depth
        for row, k in enumerate(ks):
            chosen = np.flatnonzero(rank < k)
            side = in_first[chosen]
            if 0 < (count := side.sum()) < len(side):
                gap = np.where(side, 1 / count, -1 / (len(side) - count)).cumsum()
                distances[row, column] = np.abs(gap[:-1]) @ np.diff(values[chosen])
    return distances
