"""Agreement with nodes that are known to matter."""

from torch import Tensor

from lightning_gx.callbacks.base import Part
from lightning_gx.callbacks.measures.base import Measure
from lightning_gx.errors import GXError
from lightning_gx.explanation import Explanation
from lightning_gx.metrics.agreement import AttributionAUROC, AttributionJaccard


class AttributionAccuracy(Measure):
    """The AUROC and Jaccard overlap of the label's scores with `node_truth`, on graphs with true and false nodes.

    Where `node_truth` has several columns, the best one counts.

    Args:
        threshold: For the overlap, a node is on above this share of its graph's highest score.
    """

    target = "label"

    def __init__(self, threshold: float = 0.1) -> None:
        self.threshold = threshold

    def score(self, part: Part, explanation: Explanation) -> dict[str, Tensor]:
        graphs, truth = part.graphs, part.graphs.get("node_truth")
        if not isinstance(truth, Tensor) or len(truth) != len(explanation.scores):
            raise GXError(
                "AttributionAccuracy needs the true nodes in each graph's node_truth, [nodes] or [nodes, T]. "
                "Add that field, as MotifDataModule does, or remove the callback."
            )
        truth = (truth.reshape(len(truth), -1) > 0) & (part.labels >= 0)[graphs.batch, None]
        scores = explanation.scores_for(part.probe.targets("label")[0])
        return {
            "attribution_auroc": AttributionAUROC.per_graph(scores, truth, graphs),
            "attribution_jaccard": AttributionJaccard.per_graph(scores, truth, graphs, self.threshold),
        }
