"""PyTorch's operations by plain name, grouped by what they mean for an explanation."""

from functools import cache
from typing import Any

from torch import nn
from torch_geometric.nn import MessagePassing, norm

# These read a tensor's description, not its values.
QUERIES = {
    "get",
    "size",
    "dim",
    "len",
    "numel",
    "is_floating_point",
    "new_zeros",
    "new_ones",
    "new_full",
    "new_empty",
}
ACTIVATIONS = {
    *("relu", "relu6", "leaky_relu", "prelu", "rrelu", "elu", "selu", "celu", "gelu", "silu", "mish"),
    *(
        "tanh",
        "sigmoid",
        "softplus",
        "softsign",
        "hardtanh",
        "hardswish",
        "hardsigmoid",
        "clamp",
        "clamp_min",
    ),
}
DROPOUT = {"dropout", "dropout1d", "alpha_dropout"}
NORMS = {"batch_norm", "layer_norm", "group_norm", "instance_norm", "rms_norm", "normalize"}
NORM_LAYERS: tuple[type[nn.Module], ...] = (
    *(norm.InstanceNorm, norm.LayerNorm, norm.GraphNorm, norm.GraphSizeNorm),
    *(norm.PairNorm, norm.MeanSubtractionNorm),
)
COPIES = {"clone", "contiguous", "to", "type", "type_as", "float", "double", "half", "bfloat16"}
RESHAPES = {"view", "view_as", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "getitem", "select"}
# Each entry of the result is one entry of an input.
MOVES = RESHAPES | {
    *("cat", "concat", "concatenate", "hstack", "stack", "split", "chunk", "unbind", "narrow"),
    *(
        "t",
        "transpose",
        "permute",
        "index_select",
        "gather",
        "expand",
        "expand_as",
        "repeat",
        "repeat_interleave",
    ),
    *("max", "amax", "maximum", "min", "amin", "minimum"),
}
# Sums, means and maxima over rows.
AGGREGATIONS = {"sum", "mean", "scatter_add", "scatter_reduce", "index_add", "segment_reduce", "propagate"}
LINEAR = {"linear", "dense"}
PRODUCTS = {"matmul", "mm", "spmm", "sparse_mm"}
SQUASHES = {"softmax", "log_softmax", "sigmoid", "log_sigmoid"}

_SAME = {"radd": "add", "iadd": "add", "rmul": "mul", "imul": "mul", "truediv": "div", "itruediv": "div"}


@cache
def name_of(func: Any) -> str:
    name = getattr(func, "__name__", str(func)).strip("_")
    return _SAME.get(name, name)


def passes_messages(module: object) -> bool:
    return isinstance(module, MessagePassing) or getattr(module, "is_graph_layer", False)


def is_in_place(op: Any, kwargs: dict) -> bool:
    if isinstance(op, nn.Module):
        return False
    name = getattr(op, "__name__", "")
    dunder = name in ("__iadd__", "__imul__", "__isub__", "__itruediv__", "__setitem__")
    return dunder or (name.endswith("_") and not name.endswith("__")) or bool(kwargs.get("inplace"))
