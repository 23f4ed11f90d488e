"""What every explainer shares."""

import math
import re
from enum import IntEnum
from typing import Any

import torch
from torch import Tensor, nn

from lightning_gx import segments
from lightning_gx.callbacks.hooks import GXCallback
from lightning_gx.errors import GXError, at_least
from lightning_gx.explanation import Explanation
from lightning_gx.probe import inputs
from lightning_gx.probe.adapter import Adapter
from lightning_gx.probe.probe import Probe, Target
from lightning_gx.probe.subject import examine


class Reach(IntEnum):
    HEAD = 0
    LAYERS = 1
    INPUT = 2


class Explainer(GXCallback):
    """Scores the nodes of each graph. A subclass sets `name` and writes `score`.

    Args:
        name: Its name in the logs, so that two copies can run side by side.
        every_n_epochs: Explain during validation in every nth epoch.
        max_graphs: Explain at most this many validation graphs, the same ones each time; None for all.
        max_test_graphs: The same for a test epoch.
        num_pictures: How many graphs to draw.
    """

    name = ""
    # How far back it takes gradients of the probe's pass. Only speed depends on it.
    reach = Reach.LAYERS

    def __init__(
        self,
        name: str | None = None,
        every_n_epochs: int = 1,
        max_graphs: int | None = 512,
        max_test_graphs: int | None = None,
        num_pictures: int = 4,
    ) -> None:
        self.name = name or self.name or snake_case(type(self).__name__)
        if not re.fullmatch(r"\w[\w.+ -]*", self.name):
            raise GXError(f"An explainer's name goes into keys and file names: use letters and digits, not {name!r}.")
        at_least(1, every_n_epochs=every_n_epochs, max_graphs=max_graphs, max_test_graphs=max_test_graphs)
        at_least(0, num_pictures=num_pictures)
        self.every_n_epochs, self.num_pictures = every_n_epochs, num_pictures
        self.max_graphs, self.max_test_graphs = max_graphs, max_test_graphs

    def score(self, probe: Probe, target: Tensor) -> Tensor:
        """The scores `[nodes]` for one class per graph, `target` `[graphs]`."""
        raise NotImplementedError

    def score_all(self, probe: Probe, targets: list[Tensor]) -> tuple[Tensor, Tensor | None]:
        """Node scores `[nodes, K]` and any edge scores. Override it where the K targets can share work."""
        return torch.stack([self.score(probe, target) for target in targets], 1), None

    def explain(
        self, model: nn.Module, batch: Any, target: Target = "predicted", adapter: Adapter | None = None
    ) -> Explanation:
        """Explain a batch with no Trainer. The model, the batch and the random generators stay as they are.

        Args:
            model: Any graph classifier.
            batch: A PyG `Batch` or `Data`, a list of `Data`, or a tuple or dict that holds a `Batch`.
            target: "predicted", "label", "all" or a class's number.
            adapter: A `ModelAdapter`, if the model needs one.
        """
        with examine(model, adapter) as subject:
            graphs = inputs.unpack(batch, subject.adapter.label).to(subject.device)
            sizes, parts = segments.sizes(graphs), []
            if not sizes.all():
                raise GXError(f"Graph {int(sizes.argmin())} of the batch has no nodes. Leave it out.")
            subject.meet(graphs)
            for run in subject.passes(sizes):
                probe = Probe(subject, inputs.private(graphs, run), shallow=self.reach == Reach.HEAD)
                if not probe.logits.isfinite().all():
                    raise GXError("The model gave NaN or infinity. Check its weights and the graphs' features.")
                part = self.run(probe, probe.targets(target))
                parts.append((part.scores, part.targets, part.logits, part.edge_scores))
                del probe  # So that the next pass reuses its memory.
            scores, targets, logits, edges = zip(*parts)
            edge_scores = None if edges[0] is None else torch.cat(edges)
            return Explanation(torch.cat(scores), torch.cat(targets), torch.cat(logits), graphs, self.name, edge_scores)

    def run(self, probe: Probe, targets: list[Tensor]) -> Explanation:
        scores, edge_scores = self.score_all(probe, targets)
        dtype = torch.promote_types(probe.logits.dtype, torch.float32)
        scores, logits = scores.detach().to(dtype), probe.logits.to(dtype)
        return Explanation(scores, torch.stack(targets, 1), logits, probe.graphs, self.name, edge_scores)

    def limit(self, stage: str) -> float:
        """How many graphs it explains in an epoch of this stage."""
        return {"val": self.max_graphs, "test": self.max_test_graphs}.get(stage) or math.inf


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
