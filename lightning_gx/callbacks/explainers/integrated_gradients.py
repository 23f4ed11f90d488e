"""Integrated Gradients (Sundararajan et al. 2017)."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_gx.callbacks.explainers.base import Explainer, Reach
from lightning_gx.errors import at_least
from lightning_gx.probe.probe import Probe


class IntegratedGradients(Explainer):
    """Σ_f (x - x⁰)_nf × the mean of ∂ logit / ∂x_nf on the straight path from the baseline x⁰, signed.

    A graph's scores add up to logit(x) - logit(x⁰), but for the error of the quadrature.

    Args:
        steps: Points of the Gauss-Legendre quadrature along the path.
    """

    name = "integrated_gradients"
    reach = Reach.HEAD

    def __init__(self, steps: int = 50, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        at_least(1, steps=steps)
        self.steps = steps

    def score_all(self, probe: Probe, targets: list[Tensor]) -> tuple[Tensor, None]:
        tiled, copies = probe.tiled(self.steps)  # Each copy of a small batch takes another point of the path.
        end, start, network = tiled.projected()
        shape = (copies, -1, end.shape[1])
        start, change = start.reshape(shape), (end - start).view(shape)
        points, weights = (end.new_tensor(values).view(-1, copies, 1, 1) for values in _quadrature(self.steps, copies))
        totals = [torch.zeros_like(change) for _ in targets]
        for point, weight in zip(points, weights):
            x = torch.addcmul(start, point, change).view_as(end).requires_grad_()
            logits = network(x)
            for total, target in zip(totals, targets):
                logit = logits.gather(1, target.repeat(copies)[:, None]).sum()
                (gradient,) = torch.autograd.grad(logit, x, retain_graph=target is not targets[-1])
                total.addcmul_(weight, gradient.reshape(shape))
        return torch.stack([(total * change).sum((0, 2)) for total in totals], 1), None


@cache
def _quadrature(steps: int, multiple: int) -> tuple[np.ndarray, np.ndarray]:
    """Points in [0, 1] and their weights, padded with weightless points to a length that `multiple` divides."""
    points, weights = np.polynomial.legendre.leggauss(steps)
    padding = (0, -steps % multiple)
    return np.pad((points + 1) / 2, padding, constant_values=1), np.pad(weights / 2, padding)
