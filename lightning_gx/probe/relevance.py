"""The one engine behind excitation backprop, its contrastive form and GraphLRP: the tape, read backwards."""

from dataclasses import replace

import torch
from torch import Tensor

from lightning_gx.probe import rules
from lightning_gx.probe.sharing import Transform, Weighting
from lightning_gx.probe.tape import Step, Tape


class Relevance:
    """Carries relevance from `output` back to the tape's input. Denominators are computed once, for all classes."""

    def __init__(self, tape: Tape, output: Step, weighting: Weighting) -> None:
        self._steps, self._output = tape.steps, output
        self._weighting = replace(weighting, negated=False)
        self._prepared: dict[tuple[Step, bool], rules.Backward] = {}

    def __call__(self, start: Tensor | None, negated_start: Tensor | None = None) -> Tensor:
        """The input's relevance.

        Args:
            start: The output's relevance.
            negated_start: More of it, which meets the last weighted layer with that layer's weights negated.
                The rules are linear in the relevance, so below that layer one pass carries both.
        """
        below: dict[Step, Tensor] = {}
        for negated, relevance in ((False, start), (True, negated_start)):
            if relevance is not None:
                self._sweep({self._output: relevance}, negated, below)
        self._sweep(below, False, below)
        return below.get(self._steps[0], torch.zeros_like(self._steps[0].value))

    def _sweep(self, pending: dict[Step, Tensor], negated: bool, below: dict[Step, Tensor]) -> None:
        """Empty `pending`; what passes a weighted layer, or reaches the input, goes to `below`."""
        for step in reversed(self._steps[1:]):
            if step not in pending:
                continue
            weighted = rules.has_weights(step)
            key = (step, negated and weighted)
            if key not in self._prepared:
                self._prepared[key] = rules.prepare(step, replace(self._weighting, negated=key[1]))
            for source, share in zip(step.inputs, self._prepared[key](pending.pop(step))):
                into = below if weighted or source is self._steps[0] else pending
                into[source] = into[source] + share if source in into else share


def through(function: Transform, x: Tensor, weighting: Weighting) -> Transform:
    """Relevance through a function of known layers and operations, such as the MLP inside a layer."""
    x = x.detach().requires_grad_()
    with Tape(x) as tape:
        output = function(x.clone())
    engine = Relevance(tape, tape.step_of(output) or tape.steps[0], weighting)
    return (lambda relevance: engine(None, relevance)) if weighting.negated else engine


def aggregate_then_update(x: Tensor, aggregate: Transform, update: Transform, weighting: Weighting) -> rules.Backward:
    """For a layer of GIN's form, update(aggregate(x))."""
    to_nodes = weighting.through_sum([x], aggregate)
    to_aggregate = through(update, aggregate(x.detach()), weighting)
    return lambda relevance: to_nodes(to_aggregate(relevance))


def inside(step: Step, weighting: Weighting) -> rules.Backward:
    """For any layer that is made of known operations: follow them one by one."""

    def layer(x: Tensor) -> Tensor:
        args, kwargs = step.arguments(x)
        return type(step.op).forward(step.op, *args, **kwargs)

    return rules.listed(through(layer, step.inputs[0].value, weighting))
