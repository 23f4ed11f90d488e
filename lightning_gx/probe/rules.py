"""How relevance passes through each kind of layer and operation.

A rule takes a `Step` of the tape and a `Weighting`, and returns a function from the relevance of the step's
output to a list with the relevance of its inputs. Inputs that the list does not reach count as constants.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from lightning_gx.errors import GXError
from lightning_gx.probe import operations
from lightning_gx.probe.sharing import Transform, Weighting
from lightning_gx.probe.tape import Step

Backward = Callable[[Tensor], list[Tensor]]
Rule = Callable[[Step, Weighting], Backward]

_LAYER_RULES: dict[type, Rule] = {}
_BEHAVIOUR = ("forward", "message", "aggregate", "update", "edge_update")


def register_rule(layer: type[nn.Module], rule: Rule) -> None:
    """Use `rule` for a class of layers, and for its subclasses that compute the same."""
    _LAYER_RULES[layer] = rule


def rule_for(layer: nn.Module) -> Rule | None:
    for kind in type(layer).__mro__:
        if kind in _LAYER_RULES:
            same = all(getattr(type(layer), name, None) is getattr(kind, name, None) for name in _BEHAVIOUR)
            return _LAYER_RULES[kind] if same else None
    return None


def unchanged(step: Step, weighting: Weighting) -> Backward:
    """For activations and normalisations: each unit keeps its relevance."""
    return lambda relevance: [relevance.sum_to_size(step.inputs[0].value.shape)]


def weighted(step: Step, weighting: Weighting) -> Backward:
    """For a layer that is linear in its input, with each path through one weight: z = M x W + b, M >= 0."""

    def layer(x: Tensor, transform: Transform) -> Tensor:
        weights = {
            name: torch.zeros_like(weight) if name.endswith("bias") else transform(weight)
            for name, weight in step.op.named_parameters()
        }
        return functional_call(step.op, weights, *step.arguments(x))

    return listed(weighting.through_weights(step.inputs[0].value, layer))


def aggregation(step: Step, weighting: Weighting) -> Backward:
    """For sums, means and maxima with no weights."""
    return weighting.through_sum([source.value for source in step.inputs], step.repeat)


def listed(backward: Transform) -> Backward:
    return lambda relevance: [backward(relevance)]


def has_weights(step: Step) -> bool:
    """Whether this could be the last layer, which contrastive EB negates."""
    if isinstance(step.op, nn.Module):
        return rule_for(step.op) not in (unchanged, aggregation)
    return _operation_rule(step) is _linear


def prepare(step: Step, weighting: Weighting) -> Backward:
    """Apply the step's rule, or say that there is none."""
    rule = rule_for(step.op) if isinstance(step.op, nn.Module) else _operation_rule(step)
    if rule is None:
        what = f"the layer {step.owner}" if isinstance(step.op, nn.Module) else f"{step.name!r} in {step.owner}"
        raise GXError(
            f"Excitation backprop and GraphLRP have no rule for {what}. Give that layer one with "
            "lightning_gx.register_rule, or use a gradient explainer such as GradCAM."
        )
    return rule(step, weighting)


def _linear(step: Step, weighting: Weighting) -> Backward:
    weight = step.argument(1, "weight")
    return listed(weighting.through_weights(step.inputs[0].value, lambda x, transform: step.op(x, transform(weight))))


def _moved(step: Step, weighting: Weighting) -> Backward:
    sources = [source.value.detach().requires_grad_() for source in step.inputs]
    output = step.repeat(*sources)
    return lambda relevance: list(
        torch.autograd.grad(output, sources, relevance, retain_graph=True, materialize_grads=True)
    )


def _operation_rule(step: Step) -> Rule | None:
    name, alone = step.name, len(step.inputs) == 1
    leads = bool(step.args) and isinstance(step.args[0], Step)
    if name in operations.ACTIVATIONS | operations.NORMS | operations.DROPOUT | operations.COPIES:
        return unchanged
    if name in operations.MOVES:
        return _moved
    if name in operations.AGGREGATIONS or (name == "add" and not alone):
        return aggregation
    if not alone:
        return None
    if name in operations.LINEAR | operations.PRODUCTS and leads:
        return _linear
    if name == "add" or (name == "sub" and leads):  # A constant term is a bias.
        return unchanged
    constants = [value for value in step.args if not isinstance(value, Step)]
    if all(map(_is_never_negative, constants)):
        if name == "mul" or (name == "div" and leads):
            return unchanged
        if name in operations.PRODUCTS:  # An adjacency matrix on the left.
            return aggregation
    return None


def _is_never_negative(value: Any) -> bool:
    if not isinstance(value, Tensor):
        return isinstance(value, int | float) and value >= 0
    entries = value if value.layout == torch.strided else value.to_sparse_coo().coalesce().values()
    return bool((entries >= 0).all())


for _layer in operations.NORM_LAYERS:
    register_rule(_layer, unchanged)
