"""Class activation maps. H is a graph layer's output after its activation, and g = ∂ logit / ∂H."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch

from lightning_gx import segments
from lightning_gx.callbacks.explainers.base import Explainer, Reach
from lightning_gx.probe.probe import Probe


class CAM(Explainer):
    """ReLU(Σ_k w_ck H_nk), for a model that ends in sum or mean pooling of H and a linear head w."""

    name = "cam"
    reach = Reach.HEAD

    def score(self, probe: Probe, target: Tensor) -> Tensor:
        return _weighted_map(*probe.pooling(target), probe.graphs)


class GradCAM(Explainer):
    """ReLU(Σ_k mean_m(g_mk) H_nk) at one layer (Pope et al. 2019).

    Args:
        layer: A graph layer's position, or any module's name. By default the last graph layer.
    """

    name = "grad_cam"

    def __init__(self, layer: int | str = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.layer = layer
        self.reach = Reach.HEAD if layer == -1 else Reach.LAYERS

    def score(self, probe: Probe, target: Tensor) -> Tensor:
        ((activation, gradient),) = probe.layers(target, only=self.layer)
        return _weighted_map(activation, segments.mean(gradient, probe.graphs), probe.graphs)


class GradCAMAvg(Explainer):
    """The mean of Grad-CAM over all graph layers: GraphGrad-CAM in Jaume et al. 2021.

    Args:
        rescale: Divide each layer's map by its maximum in the graph first, as the authors' code does and their
            papers do not.
    """

    name = "grad_cam_avg"

    def __init__(self, rescale: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rescale = rescale

    def score(self, probe: Probe, target: Tensor) -> Tensor:
        graphs = probe.graphs
        maps = torch.stack([_weighted_map(h, self.weights(h, g, graphs), graphs) for h, g in probe.layers(target)], 1)
        if self.rescale:
            maps = maps / segments.maximum(maps, graphs).clamp(min=torch.finfo(maps.dtype).tiny)[graphs.batch]
        return maps.mean(1)

    def weights(self, activation: Tensor, gradient: Tensor, graphs: Batch) -> Tensor:
        """The channels' weights, `[graphs, channels]`."""
        return segments.mean(gradient, graphs)


class GradCAMPlusPlus(GradCAMAvg):
    """GraphGrad-CAM++ (Jaume et al. 2021), of exp(logit), averaged over all graph layers.

    The weights are w_k = mean_n α_nk ReLU(g_nk), with α_nk = g_nk² / (2 g_nk² + g_nk³ Σ_m H_mk).
    """

    name = "grad_cam_plus_plus"

    def weights(self, activation: Tensor, gradient: Tensor, graphs: Batch) -> Tensor:
        positive = gradient.relu()
        # g² is cancelled: on a large graph it underflows.
        denominator = segments.total(activation, graphs).index_select(0, graphs.batch).mul_(positive).add_(2)
        return segments.mean((positive / denominator).nan_to_num_(torch.nan, 0, 0), graphs)


def _weighted_map(activation: Tensor, weights: Tensor, graphs: Batch) -> Tensor:
    return weights.index_select(0, graphs.batch).mul_(activation).sum(1).relu_()
