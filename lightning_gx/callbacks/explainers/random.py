"""The baseline that every explainer should beat."""

from typing import Any

from torch import Tensor

from lightning_gx import seeds
from lightning_gx.callbacks.explainers.base import Explainer, Reach
from lightning_gx.probe.probe import Probe


class Random(Explainer):
    """Uniform scores, fixed by the graph, the class, the seed and the explainer's name.

    Args:
        seed: Chooses the scores.
    """

    name = "random"
    reach = Reach.HEAD

    def __init__(self, seed: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed = seed

    def score(self, probe: Probe, target: Tensor) -> Tensor:
        keys = probe.keys + (target[probe.graphs.batch] << 48)
        return seeds.draw(keys, 1, f"{self.name} {self.seed}").squeeze(1)
