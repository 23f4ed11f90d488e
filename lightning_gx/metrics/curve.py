"""The fidelity curve: what the prediction loses without, and keeps with, the top nodes."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch

from lightning_gx import segments


def top_nodes(scores: Tensor, graphs: Batch, shares: Sequence[float], ties: Tensor) -> Tensor:
    """`[nodes, shares]`: whether a node is among that share of its graph's highest, rounded up."""
    exact = segments.sizes(graphs).cpu()[:, None] * torch.tensor(shares, dtype=torch.float64)
    counts = (exact - 1e-9).ceil().long().to(scores.device)  # 0.3 × 10 is a little over 3 in floating point.
    return segments.ranks(scores, graphs, ties)[:, None] < counts[graphs.batch]


def probability_drop(logits: Tensor, changed: Tensor) -> Tensor:
    """p_t(G) - p_t(G') `[graphs, M]` for the predicted class t, from `changed` `[graphs, M, classes]`."""
    before, predicted = logits.softmax(1).max(1)
    return before[:, None] - changed.softmax(2)[torch.arange(len(logits), device=logits.device), :, predicted]


def characterization(plus: np.ndarray, minus: np.ndarray) -> np.ndarray:
    """The harmonic mean of mean Fid+ and 1 - mean Fid-, each clipped to [0, 1], spread over the graphs.

    The result `[graphs]` has that harmonic mean as its mean, and each graph's first-order influence on it as its
    deviation, so that it can be bootstrapped like any other measure.
    """
    values = np.stack([plus, 1 - minus])
    defined = np.isfinite(values).all(0)
    if not defined.any():
        return np.full(len(plus), np.nan)
    means = values[:, defined].mean(1)
    a, b = clipped = means.clip(0, 1)
    if a + b == 0:
        return np.where(defined, 0.0, np.nan)
    slopes = 2 * np.array([b, a]) ** 2 / (a + b) ** 2 * (clipped == means)
    return 2 * a * b / (a + b) + slopes @ (values - means[:, None])
