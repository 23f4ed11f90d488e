"""The three measures of Pope et al. 2019."""

import torch
from torch import Tensor

from lightning_gx.callbacks.base import Part
from lightning_gx.callbacks.measures.base import Measure, Values
from lightning_gx.errors import GXError
from lightning_gx.explanation import Explanation
from lightning_gx.metrics import pope
from lightning_gx.probe import perturb


class _OnMaps(Measure):
    """A measure of which nodes are on in each class's map.

    Args:
        threshold: A node is on above this, once the maps are normalised.
        normalise: Divide a graph's maps by their joint "max"; or by their "sum", as the paper words it, which on a
            large graph switches every node off.
    """

    target = "all"
    spread = True

    def __init__(self, threshold: float = 0.01, normalise: pope.Normalise = "max") -> None:
        if not 0 <= threshold < 1 or normalise not in ("max", "sum"):
            raise GXError(f"threshold is from 0 to 1 and normalise is max or sum, not {threshold} and {normalise!r}.")
        self.threshold, self.normalise = threshold, normalise

    def on(self, part: Part, explanation: Explanation) -> Tensor:
        settings = (self.threshold, self.normalise)
        return part.probe.shared(
            (explanation, settings), lambda: pope.binarise(explanation.scores, part.graphs, *settings)
        )


class Fidelity(_OnMaps):
    """The accuracy that is lost without the nodes that are on in a class's map; the mean over classes.

    It rewards blanking everything, so Random does well on it. Read it beside `FidelityCurve`.
    """

    def score_all(self, part: Part) -> Values:
        labels, maps = part.labels, [self.on(part, explanation) for explanation in part.explanations.values()]
        occluded = perturb.without(part.probe, torch.cat(maps, 1)).chunk(len(maps), 1)
        return {
            ("fidelity", name): pope.Fidelity.per_graph(part.logits, logits, labels)
            for name, logits in zip(part.explanations, occluded)
        }


class Contrastivity(_OnMaps):
    """How much the classes' maps differ: |m_a xor m_b| / |m_a or m_b|, the mean over class pairs."""

    def score(self, part: Part, explanation: Explanation) -> dict[str, Tensor]:
        return {"contrastivity": pope.Contrastivity.per_graph(self.on(part, explanation), part.graphs)}


class Sparsity(_OnMaps):
    """The share of the nodes that are on in no class's map."""

    def score(self, part: Part, explanation: Explanation) -> dict[str, Tensor]:
        return {"sparsity": pope.Sparsity.per_graph(self.on(part, explanation), part.graphs)}
