"""The node-mask GNNExplainer, for a whole batch at once."""

from typing import Any, Literal

import torch
from torch import Tensor
from tqdm.auto import tqdm

from lightning_gx.callbacks.explainers.base import Explainer, Reach
from lightning_gx.errors import GXError, at_least
from lightning_gx.probe import masks
from lightning_gx.probe.probe import Probe

CHECK_EVERY = 25  # Steps between looks at which graphs have stopped; each look waits for the GPU.


class GNNExplainer(Explainer):
    """Learns one mask value per node, which moves its features between the baseline (0) and their own value (1).

    Each graph has its own loss and stops on its own, so its result does not depend on the batch.
    `GNNExplainer(objective="paper")` has all the settings of Jaume et al. 2021, which suit graphs of about 1,500
    nodes and do nothing on small ones.

    Args:
        steps: Adam's steps: 100, or 1,000 for the paper's objective.
        early_stop: Stop a graph when its class changes, and keep its mask from before. By default only for the
            paper's objective.
        objective: "balanced" works at every graph size; see `probe.masks` for both.
        lr: Adam's learning rate: 0.2, or 0.01 for the paper's objective.
        seed: Chooses the noise.
        progress: Show a progress bar where a batch takes more than two seconds.
    """

    name = "gnn_explainer"
    reach = Reach.HEAD

    def __init__(
        self,
        steps: int | None = None,
        early_stop: bool | None = None,
        objective: Literal["balanced", "paper"] = "balanced",
        lr: float | None = None,
        seed: int = 0,
        progress: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if objective not in masks.OBJECTIVES:
            raise GXError(f"GNNExplainer's objective is {' or '.join(masks.OBJECTIVES)}, not {objective!r}.")
        at_least(1, steps=steps)
        at_least(0, lr=lr)
        self.objective = masks.OBJECTIVES[objective]
        self.steps = steps or self.objective.steps
        self.early_stop = self.objective.early_stop if early_stop is None else early_stop
        self.lr = self.objective.lr if lr is None else lr
        self.seed, self.progress = seed, progress

    def score_all(self, probe: Probe, targets: list[Tensor]) -> tuple[Tensor, None]:
        tiled, copies = probe.tiled(len(targets))
        if copies < len(targets):
            return super().score_all(probe, targets)[0], None
        return self.score(tiled, torch.cat(targets)).view(copies, -1).T, None

    def score(self, probe: Probe, target: Tensor) -> Tensor:
        search = masks.Search(probe, target, self.objective, self.seed)
        for step in tqdm(range(self.steps), self.name, leave=False, delay=2, disable=not self.progress):
            search.step(step, self.lr, self.early_stop)
            if self.early_stop and (step + 1) % CHECK_EVERY == 0 and not search.drop_stopped():
                break
        return search.scores()
