"""Fidelity at matched sparsity."""

from collections.abc import Sequence

import numpy as np
import torch

from lightning_gx import seeds
from lightning_gx.callbacks.base import Part
from lightning_gx.callbacks.epoch import Epoch
from lightning_gx.callbacks.measures.base import Measure, Record, Values, joined
from lightning_gx.errors import GXError
from lightning_gx.metrics import curve
from lightning_gx.probe import perturb


class FidelityCurve(Measure):
    """Gives every explainer the same number of nodes: the top shares for the predicted class t.

    `fidelity_plus` is p_t(G) - p_t(G without them), and higher is better; `fidelity_minus` is p_t(G) - p_t(them
    alone), and lower is better. Each is the mean over the shares. `characterization` is the harmonic mean of
    `fidelity_plus` and 1 - `fidelity_minus`. The curves are drawn after a test epoch.

    Args:
        shares: Of each graph's nodes, rounded up.
        delete_nodes: Remove nodes outright, with their edges, instead of giving them the baseline's features.
    """

    def __init__(self, shares: Sequence[float] = (0.1, 0.2, 0.3, 0.4, 0.5), delete_nodes: bool = False) -> None:
        if not shares or not all(0 < share <= 1 for share in shares):
            raise GXError(f"shares are fractions above 0 and up to 1, such as [0.1, 0.2], not {list(shares)}.")
        self.shares, self.delete_nodes = sorted(shares), delete_nodes

    def score_all(self, part: Part) -> Values:
        ties = seeds.draw(part.probe.keys, 1, "ties").squeeze(1)
        removed = {}
        for name, explanation in part.explanations.items():
            top = curve.top_nodes(explanation.scores_for(part.predicted), part.graphs, self.shares, ties)
            removed["fidelity_plus", name], removed["fidelity_minus", name] = top, ~top
        changed = perturb.without(part.probe, torch.cat(list(removed.values()), 1), self.delete_nodes)
        return dict(zip(removed, curve.probability_drop(part.logits.float(), changed.float()).chunk(len(removed), 1)))

    def finish(self, records: list[Record], epoch: Epoch) -> None:
        means: dict[str, dict[str, np.ndarray]] = {"fidelity_plus": {}, "fidelity_minus": {}}
        for (measure, name), index, drops in joined(records):
            self.report(epoch, measure, name, index, drops.mean(1), 1 if measure == "fidelity_plus" else -1)
            means[measure][name] = torch.from_numpy(drops).nanmean(0).numpy()
            if measure == "fidelity_minus":
                plus = epoch.scores["fidelity_plus", name].values
                assert plus is not None
                self.report(epoch, "characterization", name, index, curve.characterization(plus, drops.mean(1)), 1)
        if epoch.stage == "test":
            from lightning_gx.plots.curves import fidelity_curves

            epoch.figures["fidelity_curve"] = fidelity_curves(self.shares, *means.values())
