"""The same work with PyG, Captum, scikit-image and plain autograd, each written to be fast."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from captum import attr
from scipy.spatial import KDTree
from skimage.feature import graycomatrix
from skimage.measure import perimeter_crofton, regionprops
from torch import Tensor, nn
from torch_geometric import explain
from torch_geometric import nn as gnn
from torch_geometric.data import Batch
from torchmetrics import AUROC, Accuracy, AveragePrecision, F1Score, MetricCollection

import lightning_gx as gx

MODEL = {"mode": "multiclass_classification", "task_level": "graph", "return_type": "raw"}


class Net(pl.LightningModule):
    """Graph layers from PyG, mean pooling and a head, with the same optimiser and scores as ours."""

    def __init__(self, convs: Sequence[nn.Module], head: nn.Module, classes: int = 2) -> None:
        super().__init__()
        self.convs, self.head = nn.ModuleList(convs), head
        kinds: list[Any] = [AUROC, Accuracy, AveragePrecision, F1Score]
        self.scores = MetricCollection([kind("multiclass", num_classes=classes, validate_args=False) for kind in kinds])

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor | None = None) -> Tensor:
        for conv in self.convs:
            x = conv(x, edge_index).relu()
        return self.head(gnn.global_mean_pool(x, batch))

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        logits = self(batch.x, batch.edge_index, batch.batch)
        self.scores.update(logits.detach(), batch.y)
        return F.cross_entropy(logits, batch.y)

    def on_train_epoch_end(self) -> None:
        self.log_dict(self.scores.compute())
        self.scores.reset()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 1e-3, fused=True)


def twin(model: Any) -> Net:
    """One of our models on PyG's layers, with the same weights."""
    convs: list[nn.Module] = []
    for layer in model.network.layers:
        if isinstance(model, gx.GCNClassifier):
            conv = gnn.GCNConv(*layer.weight.shape[::-1])
            conv.lin.weight, conv.bias = layer.weight, layer.bias
        else:
            conv = gnn.GINConv(nn.Identity(), aggr="mean")  # It would reset a network that it is given.
            conv.nn = nn.Sequential(layer.first, nn.ReLU(), layer.second)
        convs.append(conv)
    return Net(convs, model.network.head, model.num_classes).to(model.device).eval()


def attention_net(features: int) -> Net:
    convs = [gnn.GATConv(inputs, outputs // 4, heads=4) for inputs, outputs in pairwise([features, 128, 128, 128])]
    return Net(convs, nn.Linear(128, 2)).eval()


@torch.no_grad()
def forward(net: Net, batches: list[Batch]) -> Tensor:
    return torch.cat([net(batch.x, batch.edge_index, batch.batch) for batch in batches])


def saliency(net: Net, batches: list[Batch]) -> Tensor:
    maps = []
    for batch in batches:
        x = batch.x.detach().requires_grad_()
        logits = net(x, batch.edge_index, batch.batch).sum(0)
        gradients = [torch.autograd.grad(logit, x, retain_graph=True)[0] for logit in logits]
        maps.append(torch.stack([gradient.relu().norm(dim=1) for gradient in gradients], 1))
    return torch.cat(maps)


def grad_cam(net: Net, batches: list[Batch]) -> Tensor:
    maps = []
    for batch in batches:
        with torch.no_grad():
            h = batch.x
            for conv in net.convs:
                h = conv(h, batch.edge_index).relu()
        logits = net.head(gnn.global_mean_pool(h.requires_grad_(), batch.batch))
        weights = gnn.global_mean_pool(torch.autograd.grad(logits.amax(1).sum(), h)[0], batch.batch)
        maps.append((weights[batch.batch] * h.detach()).sum(1, keepdim=True).relu())
    return torch.cat(maps)


def captum_saliency(net: Net, graphs: list[Batch]) -> Tensor:
    algorithm = explain.CaptumExplainer("Saliency", abs=False)
    explainer = explain.Explainer(net, algorithm, "phenomenon", MODEL, node_mask_type="attributes")
    maps = []
    for graph in graphs:
        masks = [explainer(graph.x, graph.edge_index, target=graph.y.new_full([1], c)).node_mask for c in (0, 1)]
        maps.append(torch.stack([mask.relu().norm(dim=1) for mask in masks], 1))
    return torch.cat(maps)


def gnn_explainer(net: Net, batches: list[Batch], steps: int) -> None:
    explainer = explain.Explainer(net, explain.GNNExplainer(epochs=steps), "model", MODEL, node_mask_type="object")
    net.requires_grad_(False)  # PyG would compute the weights' gradients too.
    for batch in batches:
        explainer(batch.x, batch.edge_index, batch=batch.batch)
    net.requires_grad_(True)


def integrated_gradients(net: Net, batches: list[Batch]) -> Tensor:
    """Class 1, each step on a whole batch."""
    maps = []
    for batch in batches:

        def logit(x: Tensor, batch: Batch = batch) -> Tensor:
            return net(x[0], batch.edge_index, batch.batch)[:, 1].sum()[None]

        maps.append(
            attr.IntegratedGradients(logit).attribute(batch.x[None], internal_batch_size=1)[0].sum(1, keepdim=True)
        )
    return torch.cat(maps).float()


def occlusion(net: Net, graphs: list[Batch], at_once: int) -> Tensor:
    """Class 1 of two, with `at_once` occluded copies of a graph in each pass."""
    maps = []
    for graph in graphs:

        def log_odds(copies: Tensor, graph: Batch = graph) -> Tensor:
            count, nodes = copies.shape[:2]
            shifts = torch.arange(count, device=copies.device)
            edges = (graph.edge_index[:, None] + nodes * shifts[:, None]).flatten(1)
            return net(copies.flatten(0, 1), edges, shifts.repeat_interleave(nodes)).diff()[:, 0]

        groups = torch.arange(len(graph.x), device=graph.x.device)[None, :, None]
        found = attr.FeatureAblation(log_odds).attribute(
            graph.x[None], feature_mask=groups, perturbations_per_eval=at_once
        )
        maps.append(found[0, :, :1])
    return torch.cat(maps)


def nuclear_attributes(grey: np.ndarray, mask: np.ndarray) -> np.ndarray:
    regions = regionprops(mask)
    centres = np.array([region.centroid for region in regions])
    rows = []
    for region, distances in zip(regions, KDTree(centres).query(centres, 11)[0][:, 1:]):
        area, perimeter, hull = region.area, region.perimeter_crofton, perimeter_crofton(region.image_convex)
        levels = np.where(region.image, grey[region.slice].astype(np.uint16), 256)
        counts = graycomatrix(levels, [1], [0], levels=257)[:256, :256, 0, 0]
        i, j = counts.nonzero()  # Far faster than graycoprops on the whole matrix.
        p, gap, disc = counts[i, j] / max(counts.sum(), 1), np.abs(i - j), 4 * np.pi * area
        shape = [area, perimeter, hull / perimeter, region.eccentricity, disc / perimeter**2, disc / hull**2]
        texture = [p @ gap, p @ gap**2, p @ (1 / (1 + gap**2)), p @ p, -p @ np.log(p), p @ (i - p @ i) ** 2]
        rows.append([*shape, distances.mean(), distances.std(), *texture])
    return np.array(rows)
