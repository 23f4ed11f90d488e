"""The rules for PyG's graph layers."""

import inspect
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric import nn as gnn

from lightning_gx.errors import GXError
from lightning_gx.probe import relevance, rules
from lightning_gx.probe.rules import Backward, register_rule
from lightning_gx.probe.sharing import Transform, Weighting
from lightning_gx.probe.tape import Step


def convolution(step: Step, weighting: Weighting) -> Backward:
    """GCNConv, SAGEConv, GraphConv: one weighted layer, whichever of W and the neighbours comes first."""
    layer = step.op
    weight = _arguments(step).get("edge_weight")
    if weight is not None and (weight < 0).any():
        _refuse(step, "negative edge weights")
    if getattr(layer, "project", False):
        _refuse(step, "project=True")
    if not isinstance(layer, gnn.SAGEConv):
        return rules.weighted(step, weighting)
    normalize, layer.normalize = layer.normalize, False  # Like any normalisation, it passes relevance on.
    try:
        return rules.weighted(step, weighting)
    finally:
        layer.normalize = normalize


def attention(step: Step, weighting: Weighting) -> Backward:
    """GATConv, GATv2Conv: with the attention held fixed, a weighted layer."""
    layer, arguments = step.op, _arguments(step)
    _, ((source, target), alpha) = layer(**{**arguments, "return_attention_weights": True})
    linear = next(found for name in ("lin", "lin_src", "lin_l") if (found := getattr(layer, name, None)) is not None)

    def fixed(x: Tensor, transform: Transform) -> Tensor:
        heads = F.linear(x, transform(linear.weight)).view(len(x), layer.heads, -1)
        out = torch.zeros_like(heads).index_add_(0, target, alpha[..., None] * heads.index_select(0, source))
        out = out.flatten(1) if layer.concat else out.mean(1)
        return out if layer.res is None else out + F.linear(x, transform(layer.res.weight))

    return rules.listed(weighting.through_weights(step.inputs[0].value, fixed))


def isomorphism(step: Step, weighting: Weighting) -> Backward:
    """GINConv: an aggregation on its own, then its network."""
    layer, edge_index = step.op, _arguments(step)["edge_index"]

    def aggregate(x: Tensor) -> Tensor:
        return layer.propagate(edge_index, x=(x, x), size=None) + (1 + layer.eps) * x

    return relevance.aggregate_then_update(step.inputs[0].value, aggregate, layer.nn, weighting)


def isomorphism_with_edges(step: Step, weighting: Weighting) -> Backward:
    """GINEConv: as GINConv. An edge's features are a bias, so a message's relevance goes to its sender."""
    layer, arguments, x = step.op, _arguments(step), step.inputs[0].value.detach()
    source, target = arguments["edge_index"]
    messages = layer.message(x[source], arguments["edge_attr"])

    def aggregate(own: Tensor, sent: Tensor) -> Tensor:
        return layer.aggregate(sent, target, dim_size=len(own)) + (1 + layer.eps) * own

    to_terms = weighting.through_sum([x, messages], aggregate)
    to_aggregate = relevance.through(layer.nn, aggregate(x, messages), weighting)

    def backward(start: Tensor) -> list[Tensor]:
        own, sent = to_terms(to_aggregate(start))
        return [own.index_add(0, source, sent)]

    return backward


def _arguments(step: Step) -> dict[str, Any]:
    layer = step.op
    if layer.aggr not in ("add", "sum", "mean", "max"):
        _refuse(step, f"aggr={layer.aggr!r}")
    if layer.flow != "source_to_target":
        _refuse(step, f"flow={layer.flow!r}")
    if hasattr(layer, "eps") and layer.eps < -1:
        _refuse(step, "eps under -1")
    pair = step.argument(0, "x")
    if isinstance(pair, tuple | list) and pair[0] is not pair[1]:
        _refuse(step, "two sets of nodes")
    args, kwargs = step.arguments()
    return dict(inspect.signature(layer.forward).bind(*args, **kwargs).arguments)


def _refuse(step: Step, feature: str) -> None:
    raise GXError(
        f"Excitation backprop and GraphLRP have no rule for the layer {step.owner} with {feature}. Give it one "
        "with lightning_gx.register_rule, or use a gradient explainer such as GradCAM."
    )


for _layer in (gnn.GCNConv, gnn.SAGEConv, gnn.GraphConv):
    register_rule(_layer, convolution)
register_rule(gnn.GATConv, attention)
register_rule(gnn.GATv2Conv, attention)
register_rule(gnn.GINConv, isomorphism)
register_rule(gnn.GINEConv, isomorphism_with_edges)
