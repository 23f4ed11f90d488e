"""Checks that explain the same graphs again: with other weights, or with a little noise."""

import torch
from torch import Tensor

from lightning_gx import seeds, segments
from lightning_gx.callbacks.base import Part
from lightning_gx.callbacks.measures.base import Measure, Values
from lightning_gx.errors import at_least
from lightning_gx.metrics.agreement import RankCorrelation
from lightning_gx.probe.adapter import shallow_copy
from lightning_gx.probe.probe import Probe
from lightning_gx.probe.randomize import reinitialised


class RandomizationCheck(Measure):
    """Spearman's r between the scores on the model and on a re-initialised copy. Near 0 is good.

    An explainer that scores near 1 shows the graph, and not what the model has learnt.

    Args:
        seed: Chooses the copy's weights.
    """

    better = 0

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def score_all(self, part: Part) -> Values:
        subject = part.probe.subject
        with reinitialised(subject.model, self.seed):
            found = _correlations(part, Probe(subject, part.graphs))
        return {("randomization", name): values for name, values in found.items()}


class Stability(Measure):
    """Spearman's r between the scores on a graph and on noisy copies whose prediction holds. Near 1 is good.

    Args:
        noise: The Gaussian noise's standard deviation, as a share of that of all the graph's feature values.
        copies: How many noisy copies to average over.
        seed: Chooses the noise.
    """

    def __init__(self, noise: float = 0.05, copies: int = 3, seed: int = 0) -> None:
        at_least(0, noise=noise)
        at_least(1, copies=copies)
        self.noise, self.copies, self.seed = noise, copies, seed

    def score_all(self, part: Part) -> Values:
        graphs, features = part.graphs, part.probe.features
        centred = features - segments.mean(features.mean(1), graphs)[graphs.batch, None]
        spread = segments.mean(centred.square().mean(1), graphs).sqrt()[graphs.batch, None]
        rounds = []
        for copy in range(self.copies):
            noise = seeds.to_normal(seeds.draw(part.probe.keys, features.shape[1], f"noise {self.seed} {copy}"))
            noisy = Probe(part.probe.subject, graphs, features + self.noise * spread * noise.to(features.dtype))
            noisy.keys = seeds.node_keys(shallow_copy(graphs, x=noisy.features))  # To Random it is another graph.
            flipped = noisy.logits.argmax(1) != part.predicted
            rounds.append({name: r.masked_fill(flipped, torch.nan) for name, r in _correlations(part, noisy).items()})
        return {("stability", name): torch.stack([one[name] for one in rounds]).nanmean(0) for name in rounds[0]}


def _correlations(part: Part, other: Probe) -> dict[str, Tensor]:
    """Each explainer's agreement with itself on `other`, for the class that was first predicted."""
    target = part.predicted
    return {
        name: RankCorrelation.per_graph(
            part.explanations[name].scores_for(target),
            explainer.run(other, [target]).scores[:, 0],
            part.graphs,
        )
        for name, explainer in part.explainers.items()
    }
