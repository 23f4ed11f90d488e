"""Standardising node features by the statistics of the training split."""

from collections.abc import Iterable

import torch
from torch import Tensor

from lightning_gx.errors import GXError


def fit_scaling(chunks: Iterable[Tensor], columns: bool | list[bool]) -> Tensor:
    """`[2, features]`: each column's mean and standard deviation over all chunks, leaving out NaN.

    Columns that are not chosen get (0, 1), and so does the spread of a constant column.
    """
    count = mean = squares = torch.zeros((), dtype=torch.float64)
    for chunk in chunks:  # Chan's update, which stays exact for columns far from 0
        x = chunk.double()
        if infinite := x.isinf().any(0).nonzero().flatten().tolist():
            raise GXError(f"The features {infinite} (from 0) hold infinite values. Correct or clear them.")
        added = (~x.isnan()).sum(0)
        centre = x.nansum(0) / added.clamp(min=1)
        share = added.double() / (count + added).clamp(min=1)
        squares = squares + (x - centre).square().nansum(0) + (centre - mean).square() * count * share
        mean = mean + (centre - mean) * share
        count = count + added
    spread = (squares / count.clamp(min=1)).sqrt()
    chosen = torch.as_tensor(columns)
    return torch.stack([mean * chosen, torch.where(chosen & (spread > 1e-12 * mean.abs()), spread, 1)]).float()


def apply_scaling(x: Tensor, scaling: Tensor) -> Tensor:
    """(x - mean) / spread, with missing values at the training mean."""
    return (x - scaling[0]).div_(scaling[1]).nan_to_num_(nan=0.0, posinf=torch.inf, neginf=-torch.inf)
