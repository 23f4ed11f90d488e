"""The torchmetrics class under every measure that has one value per graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric


class GraphMetric(Metric):
    """The mean and standard deviation over graphs. An undefined value (NaN) is counted and left out.

    A subclass sets `per_graph`, the pure function whose arguments `update` takes.
    """

    per_graph: Callable[..., Tensor] = staticmethod(lambda values: values)
    full_state_update = False
    is_differentiable = False

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # Graphs, undefined ones, and the defined ones' sum and sum of squares.
        self.add_state("sums", torch.zeros(4, dtype=torch.float64), dist_reduce_fx="sum")
        self.sums: Tensor

    def update(self, *args: Any, **kwargs: Any) -> None:
        values = self.per_graph(*args, **kwargs).double()
        undefined = values.isnan()
        defined = values.masked_fill(undefined, 0)
        self.sums = self.sums + torch.stack([torch.ones_like(values), undefined, defined, defined.square()]).sum(1)

    def compute(self) -> dict[str, Tensor]:
        graphs, undefined, total, squares = self.sums
        mean = total / (graphs - undefined)
        variance = (squares / (graphs - undefined) - mean.square()).clamp(min=0)
        return {"mean": mean, "std": variance.sqrt(), "undefined": undefined}
