"""Confidence intervals for a mean over graphs."""

import numpy as np

RESAMPLES = 2000
DRAWS_AT_ONCE = 2_000_000


def interval(values: np.ndarray, seed: int = 0) -> tuple[float, float]:
    """The 95% percentile bootstrap interval of the mean of `values` `[graphs]`. NaNs are left out."""
    values = values[np.isfinite(values)]
    generator = np.random.default_rng(seed)
    step = max(1, DRAWS_AT_ONCE // len(values))
    means = [
        values[generator.integers(len(values), size=(min(step, RESAMPLES - start), len(values)))].mean(1)
        for start in range(0, RESAMPLES, step)
    ]
    low, high = np.quantile(np.concatenate(means), [0.025, 0.975])
    return float(low), float(high)
