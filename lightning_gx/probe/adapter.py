"""How to call a model, and what to take from its result."""

import copy
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal, get_args

from torch import Tensor, nn
from torch_geometric.data import Batch

from lightning_gx.errors import GXError
from lightning_gx.probe.inputs import repack

Output = Literal["auto", "logits", "log_probs", "probs"]
Baseline = Literal["zeros", "mean"]
ALIASES = {
    "x": ("h", "feat", "features", "node_features", "node_attr"),
    "batch": ("batch_index", "batch_idx", "batch_vector"),
    "edge_attr": ("edge_features",),
    "num_graphs": ("batch_size",),
}
FIELDS = {alias: name for name, aliases in ALIASES.items() for alias in aliases}


@dataclass(eq=False)
class Adapter:
    """Tells every explainer and measure what cannot be worked out from the model.

    Args:
        call: A function `(model, batch) -> output`, given the batch in the loader's form. Or a name: of a part
            or method of the model, which is then called by its signature, or of such a function to import.
        output: What the model returns. "auto" looks at its final operation.
        layers: The graph layers' names, as in `model.named_modules()`. By default, every `MessagePassing`.
        select: The key or position of the prediction in a dict or tuple result.
        task: The column to explain, where the model has one logit per task. The same column of `y` is the label.
        label: Where the labels are, if not in `y`: a field of the graphs, or a key or position in the batch.
        baseline: What stands in for a removed node's features: zeros, or its graph's mean features.
    """

    call: str | Callable[[Any, Any], Any] | None = None
    output: Output = "auto"
    layers: list[str] | None = None
    select: int | str | None = None
    task: int | None = None
    label: int | str | None = None
    baseline: Baseline = "zeros"

    def __post_init__(self) -> None:
        for name, choices in (("output", get_args(Output)), ("baseline", get_args(Baseline))):
            if getattr(self, name) not in choices:
                raise GXError(f"ModelAdapter's {name} is one of {', '.join(choices)}, not {getattr(self, name)!r}.")
        if isinstance(self.layers, str):
            self.layers = [self.layers]

    def caller(self, model: nn.Module) -> Callable[[Batch], Any]:
        """A function from graphs to the model's result."""
        call = self.call
        if call is None:
            return _by_signature(model)
        if isinstance(call, str):
            if hasattr(model, call.split(".")[0]):
                return _by_signature(_find(call, lambda: attrgetter(call)(model)))
            function = _find(call, lambda: pkgutil.resolve_name(call))
        else:
            function = call
        return lambda graphs: function(model, repack(graphs))

    def prediction(self, result: Any) -> Tensor:
        if self.select is not None:
            try:
                by_name = isinstance(self.select, str) and not isinstance(result, Mapping)
                result = getattr(result, str(self.select)) if by_name else _members(result)[self.select]
            except (LookupError, AttributeError) as error:
                raise GXError(f"ModelAdapter(select={self.select!r}) is not in {_described(result)}.") from error
        if not isinstance(result, Tensor) or not result.is_floating_point():
            raise GXError(
                f"The model returned {_described(result)}, not a tensor of class scores. Name the prediction with "
                "ModelAdapter(select=...), or compute it with ModelAdapter(call=...)."
            )
        return result


def _by_signature(target: Any) -> Callable[[Batch], Any]:
    """Pass the whole batch to a function of one argument, and otherwise its fields by name."""
    target = getattr(target, "_orig_mod", target)  # torch.compile's wrapper hides the signature.
    function = inspect.unwrap(target.forward if isinstance(target, nn.Module) else target)
    if function.__qualname__ in ("LightningModule.forward", "_forward_unimplemented"):
        raise GXError(
            f"{type(target).__name__} has no forward method. Name the part that makes predictions with "
            f"ModelAdapter(call=...); its parts are: {', '.join(dict(target.named_children()))}."
        )
    parameters = [
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) and parameter.name != "self"
    ]
    required = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    if len(required) <= 1 and "edge_index" not in (parameter.name for parameter in parameters):
        return target

    def call(graphs: Batch) -> Any:
        arguments = {}
        for parameter in parameters:
            name = parameter.name if parameter.name in graphs else FIELDS.get(parameter.name, parameter.name)
            needed = parameter.name in required
            # Given labels that it can do without, a model may return its loss.
            if (name in graphs and (needed or name != "y")) or name in ("num_graphs", "num_nodes"):
                arguments[parameter.name] = getattr(graphs, name)
            elif needed and name in ("edge_attr", "edge_weight"):
                arguments[parameter.name] = None  # As `graphs.edge_attr` is.
            elif needed:
                raise GXError(
                    f"The model's argument {parameter.name!r} is no field of the graphs ({', '.join(graphs.keys())}). "
                    "Say how to call it: ModelAdapter(call=lambda model, batch: ...)."
                )
        return target(**arguments)

    return call


def shallow_copy(graphs: Batch, **fields: Any) -> Batch:
    """A batch whose fields can be rebound without changing the original."""
    graphs = copy.copy(graphs)
    for name, value in fields.items():
        graphs[name] = value
    return graphs


def _find(name: str, look: Callable[[], Any]) -> Any:
    try:
        return look()
    except (ImportError, AttributeError, ValueError) as error:
        raise GXError(f"ModelAdapter(call={name!r}) is neither part of the model nor importable: {error}") from error


def _members(result: Any) -> Any:
    return {} if isinstance(result, Tensor) else result


def _described(result: Any) -> str:
    if isinstance(result, Mapping):
        return f"a dict with the keys {list(result)}"
    if isinstance(result, tuple | list):
        return f"a tuple of {len(result)}"
    return f"a tensor of {result.dtype}" if isinstance(result, Tensor) else f"a {type(result).__name__}"
