"""A record of one forward pass: which operation made each tensor from which others.

Finding the activations, the logits behind a softmax, CAM's head and relevance are all read from it.
"""

from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge, get_gradient_edge
from torch.overrides import TorchFunctionMode

from lightning_gx.probe import operations

_recording: ContextVar["Tape | None"] = ContextVar("tape", default=None)


@dataclass(eq=False)
class Step:
    """One tensor that depends on the input features.

    Attributes:
        value: The tensor.
        op: The function or layer that made it; None for the input, and for code that the tape cannot see.
        name: The function's plain name ("relu" for `F.relu` and `Tensor.relu_`), or the layer's class name.
        owner: The module in which that happened, for messages.
        args: With `kwargs`, the call's arguments, in which recorded tensors are replaced by their steps.
        inputs: Those steps, in order.
        member: Which of several results it is.
    """

    value: Tensor
    op: Any = None
    name: str = "input"
    owner: str = ""
    args: tuple = ()
    kwargs: dict = field(default_factory=dict)
    inputs: list["Step"] = field(default_factory=list)
    member: int | None = None
    edge: GradientEdge | None = None

    @property
    def site(self) -> Any:
        """What to ask `autograd.grad` for; it stays right after the tensor is overwritten in place."""
        return self.edge or self.value

    def arguments(self, first: Tensor | None = None) -> tuple[tuple, dict]:
        """The call's arguments as constants, with `first` in place of the first input."""

        def value(step: Step) -> Tensor:
            return first if first is not None and step is self.inputs[0] else step.value.detach()

        return self._filled(value)

    def repeat(self, *inputs: Tensor) -> Tensor:
        """The same call on other inputs."""
        given = iter(inputs)
        args, kwargs = self._filled(lambda _: next(given))
        if operations.is_in_place(self.op, kwargs):
            # What a scatter added to was its own result when the tape kept it.
            args = (
                args[0].clone() if isinstance(self.args[0], Step) else torch.zeros_like(args[0]),
                *args[1:],
            )
        result = self.op(*args, **kwargs)
        return result if self.member is None else result[self.member]

    def argument(self, position: int, keyword: str) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(keyword)

    def _filled(self, value: Callable[["Step"], Tensor]) -> tuple[tuple, dict]:
        return _replace(self.args, Step, value), _replace(self.kwargs, Step, value)


class TooShallow(Exception):
    """A gradient had to pass a graph layer that a shallow tape kept nothing of."""


class _Sealed(torch.autograd.Function):
    """A layer's result, which autograd knows to depend on `inputs` but cannot differentiate."""

    @staticmethod
    def forward(ctx: Any, compute: Callable[[], Any], *inputs: Tensor) -> Any:
        return _replace(compute(), Tensor, Tensor.detach)  # A view could not be changed in place afterwards.

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> None:
        raise TooShallow


class Tape(TorchFunctionMode):
    """Records what is computed from `features` inside a `with` block, in modules prepared by `watch`.

    Args:
        features: The input.
        shallow: Keep nothing for gradients through the graph layers. What they hold per edge costs a quarter of
            their time, and many explainers never use it.

    Attributes:
        steps: In order of execution, the input first.
        results: Each module call, with the step that it returned.
    """

    def __init__(self, features: Tensor, shallow: bool = False) -> None:
        super().__init__()
        self._shallow = shallow
        self.steps = [Step(features)]
        self.results: list[tuple[nn.Module, Step]] = []
        self._found = {id(features): self.steps[0]}
        self._owners = ["the model"]

    def __enter__(self) -> "Tape":
        self._token = _recording.set(self)
        return super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        _recording.reset(self._token)

    def step_of(self, tensor: Tensor) -> Step | None:
        step = self._found.get(id(tensor))
        if step is None and tensor.grad_fn is not None:
            # The weights are frozen, so it came from the features through TorchScript or a custom Function.
            step = self._keep(Step(tensor, None, tensor.grad_fn.name(), self._owners[-1]))
        return step

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        name = operations.name_of(func)
        if name in operations.QUERIES:
            return func(*args, **(kwargs or {}))
        return self._record(func, func, name, args, kwargs or {})

    def _record(self, op: Any, run: Callable, name: str, args: tuple, kwargs: dict) -> Any:
        def marked(tensor: Tensor) -> Any:
            return self.step_of(tensor) or tensor

        call = _replace(args, Tensor, marked), _replace(kwargs, Tensor, marked)
        inputs = list(_steps_in(call))
        if not inputs:
            return run(*args, **kwargs)
        in_place = operations.is_in_place(op, kwargs) and name not in operations.DROPOUT
        if in_place and name not in operations.ACTIVATIONS and isinstance(old := call[0][0], Step):
            old.edge = get_gradient_edge(old.value) if old.value.requires_grad else None
            old.value = old.value.detach().clone()
        if self._shallow and operations.passes_messages(op):
            result = _Sealed.apply(lambda: run(*args, **kwargs), *(step.value for step in inputs))
        else:
            result = run(*args, **kwargs)
        outputs = args[0] if name == "setitem" else result
        for member, output in enumerate(outputs) if isinstance(outputs, tuple | list) else [(None, outputs)]:
            if not isinstance(output, Tensor) or not output.is_floating_point():
                continue
            depends = output.requires_grad or not self.steps[0].value.requires_grad
            if depends and (in_place or id(output) not in self._found):
                self._keep(Step(output, op, name, self._owners[-1], *call, inputs, member))
        return result

    def _keep(self, step: Step) -> Step:
        self.steps.append(step)  # This also keeps the tensor, and so its id, alive.
        self._found[id(step.value)] = step
        return step

    def _call(self, module: nn.Module, label: str, whole: bool, forward: Callable, args: tuple, kwargs: dict) -> Any:
        self._owners.append(label)
        self.__exit__(None, None, None)
        try:
            if whole:
                result = self._record(module, forward, type(module).__name__, args, kwargs)
            else:
                with self:
                    result = forward(*args, **kwargs)
            first = result[0] if isinstance(result, tuple) and result else result
            if isinstance(first, Tensor) and (step := self.step_of(first)):
                self.results.append((module, step))
            return result
        finally:
            self.__enter__()
            self._owners.pop()


def watch(module: nn.Module, path: str, whole: bool) -> None:
    """Make a shielded module report to the tape: as one step if `whole`, else operation by operation."""
    forward, label = module.forward, f"{path} ({type(module).__name__})"

    def watched(*args: Any, **kwargs: Any) -> Any:
        tape = _recording.get()
        return forward(*args, **kwargs) if tape is None else tape._call(module, label, whole, forward, args, kwargs)

    watched.__wrapped__ = forward  # type: ignore[attr-defined]
    module.__dict__["forward"] = watched


def _replace(value: Any, kind: type, function: Callable) -> Any:
    if isinstance(value, kind):
        return function(value)
    if type(value) in (tuple, list):
        return type(value)([_replace(item, kind, function) for item in value])
    if type(value) is dict:
        return {key: _replace(item, kind, function) for key, item in value.items()}
    return value


def _steps_in(value: Any) -> Iterator[Step]:
    if isinstance(value, Step):
        yield value
    elif type(value) in (tuple, list, dict):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _steps_in(item)
