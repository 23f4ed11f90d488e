"""One model on one batch: everything that explainers ask for, each computed once."""

import time
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch

from lightning_gx import batches, seeds, segments
from lightning_gx.errors import GXError
from lightning_gx.probe import conv_rules, inputs, layers, outputs  # noqa: F401 (conv_rules registers itself)
from lightning_gx.probe.relevance import Relevance
from lightning_gx.probe.sharing import Transform, Weighting
from lightning_gx.probe.stack import StackRunner
from lightning_gx.probe.subject import Pass, Subject
from lightning_gx.probe.tape import Step, Tape, TooShallow

T = TypeVar("T")
Target = str | int


class Probe:
    """A `target` below is one class per graph, `[graphs]`, from `targets`.

    A `shallow` probe is quicker where no gradient passes a graph layer; if one must, it runs the model again.

    Attributes:
        graphs: The batch.
        features: `[nodes, F]`, what is explained: `x`, or its embedding where `x` holds integers.
        logits: `[graphs, classes]`.
        seconds_saved: The time that went into results which were handed out again.
    """

    def __init__(self, subject: Subject, graphs: Batch, features: Tensor | None = None, shallow: bool = False) -> None:
        self.subject, self.graphs = subject, graphs
        self.seconds_saved = 0.0
        self._shared: dict[Hashable, tuple[Any, float]] = {}
        self.features = subject.features(graphs) if features is None else features
        self._record(shallow)
        self.logits = self._pass.logits.detach()
        self._labels = inputs.labels_of(graphs, self.logits.shape[1], subject.adapter.task)

    def copies(self, index: Tensor) -> tuple[Batch, Tensor]:
        """The graphs at `index`, repeats allowed, and where their nodes are in this batch."""
        graphs = batches.take(self.graphs, index)
        return graphs, self.graphs.ptr[index.to(graphs.batch.device)[graphs.batch]] + segments.positions(graphs)

    def take(self, index: Tensor) -> tuple["Probe", Tensor]:
        """As `copies`, with a probe of them."""
        graphs, nodes = self.copies(index)
        probe = Probe(self.subject, graphs, self.features.index_select(0, nodes), shallow=True)
        probe.keys = self.keys[nodes]
        return probe, nodes

    def tiled(self, most: int) -> tuple["Probe", int]:
        """The batch repeated as often as fits in one pass, but at `most` times, and how often that is."""
        copies = min(most, self.subject.nodes_per_pass // len(self.features))
        return (self, 1) if copies < 2 else (self.take(torch.arange(len(self.logits)).repeat(copies))[0], copies)

    def shared(self, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, the first time that anyone asks for `key`."""
        if key in self._shared:
            self.seconds_saved += self._shared[key][1]
        else:
            start = time.perf_counter()
            self._shared[key] = (compute(), time.perf_counter() - start)
        return self._shared[key][0]

    @cached_property
    def labels(self) -> Tensor:
        """`[graphs]`; -1 for a graph whose label is missing."""
        if self._labels is None:
            raise GXError("This needs labels, and the graphs have no y. Name their field with ModelAdapter(label=...).")
        return inputs.class_numbers(self._labels)

    def targets(self, target: Target) -> list[Tensor]:
        """One target per column of the explanation. Unlabelled graphs have their prediction for a label."""
        predicted, num_classes = self.logits.argmax(1), self.logits.shape[1]
        if target == "all":
            return [self.targets(number)[0] for number in range(num_classes)]
        if target == "label":
            return self.shared(target, lambda: [self.labels.where(self.labels != inputs.UNLABELLED, predicted)])
        if target == "predicted":
            return self.shared(target, lambda: [predicted])
        if isinstance(target, str) or target not in range(num_classes):
            raise GXError(
                f'target is "predicted", "label", "all" or a class from 0 to {num_classes - 1}, not {target!r}.'
            )
        return self.shared(int(target), lambda: [torch.full_like(predicted, target)])

    @cached_property
    def baseline(self) -> Tensor:
        """`[nodes, F]`: what stands in for each node when it is removed."""
        if self.subject.adapter.baseline == "mean":
            return segments.mean(self.features, self.graphs)[self.graphs.batch]
        return self.features.new_zeros(1).expand_as(self.features)

    @cached_property
    def keys(self) -> Tensor:
        """`[nodes]`, for `seeds.draw`."""
        return seeds.node_keys(self.graphs)

    def input_gradient(self, target: Tensor) -> Tensor:
        """∂ logit / ∂ features, `[nodes, F]`."""
        if self._shallow:
            self._record(shallow=False)
        # The layers' gradients lie on the way, so keep them for whoever asks next.
        steps = [self._tape.steps[0], *(step for _, step in self._found_layers or [])]
        return self.shared(("input", target), lambda: self._gradients(target, steps))[steps[0]]

    def layers(self, target: Tensor, only: int | str | None = None) -> list[tuple[Tensor, Tensor]]:
        """Each graph layer's activation H `[nodes, channels]` with ∂ logit / ∂H; or `only` one, by position or name."""
        steps = self._layer_steps(only)
        key = ("input", target) if only is None and ("input", target) in self._shared else (steps[0], only, target)
        try:
            gradients = self.shared(key, lambda: self._gradients(target, steps))
        except TooShallow:
            self._record(shallow=False)
            return self.layers(target, only)
        return [(step.value.detach().flatten(1), gradients[step].flatten(1)) for step in steps]

    def pooling(self, target: Tensor) -> tuple[Tensor, Tensor]:
        """What is pooled, `[nodes, channels]`, and the linear head's weights for the target, `[graphs, channels]`."""
        nodes, pooled = layers.pooled(self._tape, self._output, len(self.logits))
        return nodes.value.detach(), self._gradients(target, [pooled])[pooled].view(len(self.logits), -1)

    def relevance(self, target: Tensor, weighting: Weighting, contrastive: bool = False) -> Tensor:
        """Each node's share `[nodes]` of a relevance of 1 on the target logit; less the dual's if `contrastive`."""
        engine = self.shared(weighting, lambda: Relevance(self._tape, self._output, weighting))
        start = F.one_hot(target, self.logits.shape[1]).to(self.logits.dtype)
        if self._pass.output.shape[1] > 1:
            starts = (start, -start if contrastive else None)
        elif contrastive:
            starts = (start[:, 1:] - start[:, :1], start[:, :1] - start[:, 1:])
        elif weighting.rule == "epsilon":  # It is the same rule for w and -w.
            starts = (start.sum(1, keepdim=True), None)
        else:  # Class 0 of a single logit has the negated weights.
            starts = (start[:, 1:], start[:, :1])
        return self.shared((weighting, contrastive, target), lambda: engine(*starts).sum(1))

    def logits_for(self, features: Tensor) -> Tensor:
        """The logits with other features, differentiable in them."""
        return self.subject.run(self.graphs, features).logits

    def projected(self) -> tuple[Tensor, Tensor, Transform]:
        """For many passes between the baseline and the features: both, projected, and the rest of the network."""
        if self.runner is None:
            _differentiable(self._pass)
            return self.features, self.baseline, self.logits_for
        runner = self.runner
        return (
            runner.project(self.features),
            runner.project(self.baseline),
            lambda h: outputs.two_sided(runner(h)),
        )

    @cached_property
    def runner(self) -> StackRunner | None:
        """The model's own fast form, if it offers one and that gives the model's logits."""
        offer = getattr(self.subject.model, "as_stack", None)
        if offer is None or self.subject.embeds:
            return None
        runner = StackRunner(offer(self.graphs), self.graphs)
        logits = outputs.two_sided(runner(runner.project(self.features)))
        # A subclass, a hook or an adapter may have changed what the model computes.
        same = logits.shape == self.logits.shape and torch.allclose(logits, self.logits, rtol=1e-4, atol=1e-4)
        return runner if same else None

    def _record(self, shallow: bool) -> None:
        self._shallow = shallow
        self._pass = self.subject.run(self.graphs, self.features.detach().requires_grad_(), True, shallow)
        self.__dict__.pop("_found_layers", None)

    @property
    def _tape(self) -> Tape:
        assert self._pass.tape is not None
        return self._pass.tape

    @property
    def _output(self) -> Step:
        step = self._tape.step_of(_differentiable(self._pass).output)
        assert step is not None
        return step

    @cached_property
    def _found_layers(self) -> list[tuple[str, Step]] | None:
        try:
            return layers.activations(self._tape, self.subject.model, self.subject.adapter.layers)
        except GXError:
            return None

    def _layer_steps(self, only: int | str | None) -> list[Step]:
        names = [only] if isinstance(only, str) else self.subject.adapter.layers
        found = None if isinstance(only, str) else self._found_layers
        found = found or layers.activations(self._tape, self.subject.model, names)
        if only is not None:
            position = -1 if isinstance(only, str) else only
            if not -len(found) <= position < len(found):
                raise GXError(f"There is no layer {only}: the graph layers are {', '.join(name for name, _ in found)}.")
            found = [found[position]]
        for name, step in found:
            if not layers.has_our_nodes(self._tape, step):
                raise GXError(
                    f"The rows of the layer {name} are not the graphs' nodes. Name layers from before any pooling "
                    "with ModelAdapter(layers=...)."
                )
        return [step for _, step in found]

    def _gradients(self, target: Tensor, steps: list[Step]) -> dict[Step, Tensor]:
        logit = _differentiable(self._pass).logits.gather(1, target[:, None]).sum()
        found = torch.autograd.grad(logit, [step.site for step in steps], retain_graph=True, allow_unused=True)
        if found[0] is None:
            raise GXError(f"The prediction has no gradient with respect to {steps[0].owner or 'x'}. Is it detached?")
        return {step: torch.zeros_like(step.value) if grad is None else grad for step, grad in zip(steps, found)}


def _differentiable(forward: Pass) -> Pass:
    if not forward.output.requires_grad:
        raise GXError(
            "The prediction has no gradient with respect to x: the model ignores x or detaches it. "
            "Point ModelAdapter(call=...) at the differentiable part, or use Occlusion."
        )
    return forward
