"""PyG's explanation algorithms as callbacks."""

import copy
import logging
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch_geometric.explain import Explainer as Driver
from torch_geometric.explain import ExplainerAlgorithm, ExplainerConfig, ModelConfig

from lightning_gx.callbacks.explainers.base import Explainer, Reach, snake_case
from lightning_gx.errors import GXError
from lightning_gx.probe.adapter import shallow_copy
from lightning_gx.probe.probe import Probe
from lightning_gx.probe.shield import own_randomness, stand_ins

MODEL = ModelConfig(mode="multiclass_classification", task_level="graph", return_type="raw")
NodeMask = Literal["object", "attributes"]


class PyGExplainer(Explainer):
    """Runs a `torch_geometric.explain` algorithm, one seeded graph at a time, since in a batch its results differ.

    A node's score is the sum of its row of the node mask. With an edge mask only, it is the largest value among
    the edges that touch the node, and 0 if there are none; the edge mask is kept as `edge_scores`.

    Args:
        algorithm: For example `GNNExplainer()`, `CaptumExplainer("IntegratedGradients")`, `AttentionExplainer()`.
        node_mask_type: As in PyG. By default, the first of a mask per node, per feature and per edge that the
            algorithm supports.
        edge_mask_type: As in PyG.
        seed: Chooses the algorithm's random numbers.
    """

    reach = Reach.HEAD

    def __init__(
        self,
        algorithm: ExplainerAlgorithm,
        node_mask_type: NodeMask | None = None,
        edge_mask_type: Literal["object"] | None = None,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        method = getattr(algorithm, "attribution_method_class", type(algorithm))
        self.name = f"pyg_{snake_case(method.__name__)}"
        super().__init__(**kwargs)
        self.algorithm, self.seed = algorithm, seed
        given = [(node_mask_type, edge_mask_type)] if node_mask_type or edge_mask_type else None
        self._config = _supported(algorithm, given or [("object", None), ("attributes", None), (None, "object")])

    def score_all(self, probe: Probe, targets: list[Tensor]) -> tuple[Tensor, Tensor | None]:
        nodes, edges = [], []
        for row in range(len(probe.logits)):
            one, _ = probe.take(torch.tensor([row]))
            node_columns, edge_columns = zip(*(self._one(one, target[row : row + 1]) for target in targets))
            nodes.append(torch.stack(node_columns, 1))
            if edge_columns[0] is not None:
                edges.append(torch.stack(edge_columns, 1))
        return torch.cat(nodes), torch.cat(edges) if edges else None

    def _one(self, probe: Probe, target: Tensor) -> tuple[Tensor, Tensor | None]:
        config, edge_index, device = self._config, probe.graphs.edge_index, target.device
        with own_randomness(device), stand_ins(probe.subject.model, Tensor.detach):
            generator = (
                torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
            )
            generator.manual_seed((int(probe.keys[0]) + self.seed) % 2**63)
            driver = Driver(
                _Plain(probe).eval(),
                copy.deepcopy(self.algorithm).to(device),
                config.explanation_type,
                MODEL,
                config.node_mask_type,
                config.edge_mask_type,
            )
            wanted = target if config.explanation_type.value == "phenomenon" else None
            result = driver(probe.features.clone(), edge_index, target=wanted)
        edge_mask = result.edge_mask.detach().to(probe.features.dtype) if "edge_mask" in result else None
        if "node_mask" in result:
            return result.node_mask.detach().sum(1), edge_mask
        assert edge_mask is not None
        start = edge_mask.new_zeros(len(probe.features))
        return start.scatter_reduce(0, edge_index.flatten(), edge_mask.repeat(2), "amax", include_self=False), edge_mask


class _Plain(nn.Module):
    """Any model with the one signature that PyG expects."""

    def __init__(self, probe: Probe) -> None:
        super().__init__()
        self.probe, self.model = probe, probe.subject.model  # As a child, so that PyG finds its layers.

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.probe.subject.run(shallow_copy(self.probe.graphs, edge_index=edge_index), x).logits


def _supported(algorithm: ExplainerAlgorithm, masks: list[tuple[Any, Any]]) -> ExplainerConfig:
    trial = copy.copy(algorithm)
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)  # PyG logs an error for each setting that it turns down.
    try:
        for kind in ("phenomenon", "model"):
            for node_mask, edge_mask in masks:
                trial._explainer_config, trial._model_config = (
                    ExplainerConfig(kind, node_mask, edge_mask),
                    MODEL,
                )
                if trial.supports():
                    return trial._explainer_config
    finally:
        logging.disable(disabled)
    raise GXError(f"{type(algorithm).__name__} supports none of these (node, edge) mask types for graphs: {masks}.")
