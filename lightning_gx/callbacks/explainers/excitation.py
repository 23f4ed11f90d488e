"""Explainers that pass relevance back through the network. Biases are ignored and activations pass it on."""

from typing import Any, Literal

from torch import Tensor

from lightning_gx.callbacks.explainers.base import Explainer, Reach
from lightning_gx.errors import GXError, at_least
from lightning_gx.probe.probe import Probe
from lightning_gx.probe.sharing import Weighting

ROUND_OFF = 1e-6


class ExcitationBackprop(Explainer):
    """R_i = x_i Σ_j w⁺_ij R_j / Σ_k x_k w⁺_kj, from 1 on the target logit (Pope et al. 2019).

    A graph's scores are never negative and sum to 1, less what dead units held.
    """

    name = "eb"
    reach = Reach.HEAD

    def score(self, probe: Probe, target: Tensor) -> Tensor:
        return probe.relevance(target, Weighting())


class ContrastiveExcitationBackprop(Explainer):
    """ReLU(EB - EB of the dual), the dual having the target's last-layer weights negated."""

    name = "contrastive_eb"
    reach = Reach.HEAD

    def score(self, probe: Probe, target: Tensor) -> Tensor:
        difference = probe.relevance(target, Weighting(), contrastive=True)
        # Normalising would blow round-off up into a full-strength map.
        return difference.masked_fill(difference < ROUND_OFF, 0)


class GraphLRP(Explainer):
    """Layer-wise relevance propagation (Jaume et al. 2021). With the z⁺ rule it is |logit| × excitation backprop.

    Args:
        rule: "z+"; "abs", with |w| for w⁺, as the supplement prints it; or "epsilon", which is signed and starts
            from the logit itself.
        epsilon: The ε rule's stabiliser.
    """

    name = "graph_lrp"
    reach = Reach.HEAD

    def __init__(self, rule: Literal["z+", "abs", "epsilon"] = "z+", epsilon: float = 1e-6, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if rule not in ("z+", "abs", "epsilon"):
            raise GXError(f"GraphLRP's rule is z+, abs or epsilon, not {rule!r}.")
        at_least(0, epsilon=epsilon)
        self.weighting = Weighting(rule, epsilon if rule == "epsilon" else 0.0)

    def score(self, probe: Probe, target: Tensor) -> Tensor:
        logit = probe.logits.gather(1, target[:, None]).squeeze(1)
        start = logit if self.weighting.rule == "epsilon" else logit.abs()
        return start[probe.graphs.batch] * probe.relevance(target, self.weighting)
