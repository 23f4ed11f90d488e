"""Separability step by step, with scipy."""

from itertools import combinations

import numpy as np
from scipy.stats import wasserstein_distance

KS = range(5, 51, 5)


def scipy_separability(graphs, scores, predicted, concepts, num_classes):
    """[pairs, concepts], from a list of graphs and each one's scores."""
    kept = [(g, np.asarray(s)) for g, s, p in zip(graphs, scores, predicted, strict=True) if int(g.y) == p]
    everything = np.concatenate([g.attributes.double().numpy() for g, _ in kept])
    low, high = np.nanmin(everything, 0), np.nanmax(everything, 0)

    def sample(label, k, column):
        values = np.concatenate(
            [g.attributes.double().numpy()[np.argsort(-s)[:k], column] for g, s in kept if int(g.y) == label]
        )
        return (values[~np.isnan(values)] - low[column]) / (high[column] - low[column] or 1)

    def area(pair, column):
        distances = [wasserstein_distance(*(sample(label, k, column) for label in pair)) for k in KS]
        return np.trapezoid(distances, KS) / 45

    pairs = combinations(range(num_classes), 2)
    return np.array([[np.mean([area(pair, c) for c in columns]) for columns in concepts] for pair in pairs])
