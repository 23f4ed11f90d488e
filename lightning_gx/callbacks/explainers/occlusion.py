"""Leave one node out."""

from torch import Tensor

from lightning_gx.callbacks.explainers.base import Explainer, Reach
from lightning_gx.probe import perturb
from lightning_gx.probe.outputs import log_odds
from lightning_gx.probe.probe import Probe


class Occlusion(Explainer):
    """The drop in the target's log-odds when node n's features are replaced by the baseline, signed.

    It is exact. On the built-in models only each node's neighbourhood is recomputed. Any other model runs once per
    node, so a graph costs the square of its size, and graphs above 20,000 nodes are refused.
    """

    name = "occlusion"
    reach = Reach.HEAD

    def score(self, probe: Probe, target: Tensor) -> Tensor:
        occluded = probe.shared("occlusions", lambda: perturb.without_each_node(probe))
        graph = probe.graphs.batch
        return log_odds(probe.logits, target)[graph] - log_odds(occluded, target[graph])
