"""From whatever a loader yields to one well-formed PyG batch, and its labels."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData

from lightning_gx import batches
from lightning_gx.errors import GXError

FORM = "loader_form"  # Per graph, so that it survives selecting and joining.
UNLABELLED = -1
IGNORE_INDEX = -100  # As in PyTorch's losses.


def unpack(batch: Any, label: int | str | None = None) -> Batch:
    """The graphs in a loader's batch. The other members of a tuple or dict ride along as fields of the graphs."""
    members = dict(batch) if isinstance(batch, Mapping) else None
    if isinstance(batch, tuple | list):
        if len(batch) > 1 and all(isinstance(member, Data) and member.batch is None for member in batch):
            return unpack(Batch.from_data_list(list(batch)), label)
        members = dict(enumerate(batch))
    graphs = as_batch(batch) if members is None else _with_members(members, type(batch))
    if label is None and members is not None and len(members) == 2 and graphs.y is None:
        label = next(key for key, member in members.items() if not isinstance(member, Data))
    if label is not None:
        key = f"member_{list(members).index(label)}" if members and label in members else label
        if key not in graphs._slice_dict:
            raise GXError(f"ModelAdapter(label={label!r}) is not in the batch, which has: {', '.join(graphs.keys())}.")
        graphs.y, graphs._slice_dict["y"], graphs._inc_dict["y"] = graphs[key], graphs._slice_dict[key], None
    return graphs


def repack(graphs: Batch) -> Any:
    """The inverse of `unpack`."""
    if FORM not in graphs:
        return graphs
    kind, keys = graphs[FORM][0]
    values = [graphs.get(f"member_{number}", graphs) for number in range(len(keys))]
    if issubclass(kind, Mapping):
        return dict(zip(keys, values))
    return kind(*values) if hasattr(kind, "_fields") else kind(values)


def as_batch(data: Any) -> Batch:
    """A shallow copy that `batches.take` can cut, even if fields were added or changed after collation."""
    _check(data)
    if data.batch is None:
        return as_batch(Batch.from_data_list([data]))
    graphs = copy.copy(data) if isinstance(data, Batch) else Batch(**data.to_dict())
    known = getattr(graphs, "_slice_dict", {})
    stale = [key for key in graphs._store if not _fits(graphs, key, known)]
    graphs._slice_dict, graphs._inc_dict = dict(known), dict(getattr(graphs, "_inc_dict", {}))
    for key in known.keys() - graphs._store.keys():
        del graphs._slice_dict[key]
    if stale:
        _infer_slices(graphs, stale)
    return graphs


def private(graphs: Batch, index: batches.Index) -> Batch:
    """Some graphs, by ascending `index`, sharing no tensor with the original. Call it outside inference mode."""
    chosen = copy.copy(graphs) if len(index) == graphs.num_graphs else batches.take(graphs, index)
    for key, value in chosen._store.items():
        if isinstance(value, Tensor) and (value is graphs.get(key) or value.requires_grad):
            chosen[key] = value.detach().clone()
    return chosen


def labels_of(graphs: Batch, num_classes: int, task: int | None) -> Tensor | None:
    """`[graphs]`, NaN where missing; None if there is no `y`. Refuses labels that do not fit a classifier's output."""
    y, count = graphs.y, graphs.num_graphs
    if not isinstance(y, Tensor):
        return None
    if y.numel() % count or (y.dim() == 1 and y.numel() == graphs.num_nodes > count and task is None):
        raise GXError(
            f"y has {y.numel()} values for {count} graphs. lightning_gx explains graph classifiers, with one label "
            "per graph; if that label is in another field, name it with ModelAdapter(label=...)."
        )
    y = y.reshape(count, -1).double()
    if y.shape[1] > 1 and task is not None:
        y = y[:, task]
    elif y.shape[1] == num_classes and torch.allclose(y.sum(1), y.new_ones(1)):  # One-hot or soft labels.
        y = y.argmax(1).double()
    elif y.shape[1] > 1:
        raise GXError(f"Each graph has {y.shape[1]} labels. Choose the one to explain with ModelAdapter(task=...).")
    y = y.flatten()
    wrong = ~y.isnan() & ((y != y.round()) | (y >= num_classes))
    if wrong.any():
        raise GXError(
            f"The label {y[wrong][0].item():g} is not a class number from 0 to {num_classes - 1}. lightning_gx "
            "explains classifiers, not regression; number the classes from 0."
        )
    return y.masked_fill(y == IGNORE_INDEX, torch.nan)


def class_numbers(labels: Tensor) -> Tensor:
    """From `labels_of`, with `UNLABELLED` for NaN."""
    if (labels < 0).any():
        raise GXError(
            f"The label {labels[labels < 0][0].item():g} could be a class or a missing label. Number the classes "
            f"from 0, and mark a missing label with NaN or {IGNORE_INDEX}."
        )
    return labels.nan_to_num(UNLABELLED).long()


def _check(data: Any) -> None:
    if isinstance(data, HeteroData):
        raise GXError(
            "Heterogeneous graphs are not supported. Convert them with to_homogeneous(), and explain a model that "
            "takes the result."
        )
    if not isinstance(data, Data):
        raise GXError(f"Expected PyG graphs (Data or Batch, alone or in a tuple or dict), not {type(data).__name__}.")
    for name in ("x", "edge_index"):
        if not isinstance(data.get(name), Tensor):
            raise GXError(
                f"The graphs have no tensor {name!r}, only: {', '.join(data.keys())}. Put the node features in x and "
                "the edges in edge_index, and have the model read them there."
            )
    if data.edge_index.dim() != 2:
        raise GXError("Dense batches are not supported. Load the graphs with torch_geometric.loader.DataLoader.")


def _with_members(members: dict, kind: type) -> Batch:
    found = [key for key, member in members.items() if isinstance(member, Data | HeteroData)]
    if len(found) != 1:
        raise GXError(f"A batch must hold one PyG Batch; this {kind.__name__} holds {len(found)}.")
    graphs = as_batch(members[found[0]])
    fields = {f"member_{number}": members[key] for number, key in enumerate(members) if key != found[0]}
    fields[FORM] = [(kind, tuple(members))] * graphs.num_graphs
    for key, value in fields.items():
        graphs[key] = list(value) if isinstance(value, tuple) else value
    _infer_slices(graphs, list(fields))
    return graphs


def _fits(graphs: Batch, key: str, known: dict) -> bool:
    if key in ("batch", "ptr", "num_nodes") or key.removesuffix("_batch").removesuffix("_ptr") in known.keys() - {key}:
        return True
    value, slices = graphs[key], known.get(key)
    if isinstance(value, Tensor) and isinstance(slices, Tensor) and slices.dim() == 1:
        dim = graphs.__cat_dim__(key, value) or 0
        return not isinstance(dim, int) or (value.dim() > 0 and value.shape[dim] == slices[-1])
    return slices is not None


def _infer_slices(graphs: Batch, keys: list[str]) -> None:
    """Tell fields of nodes, edges and graphs apart by their lengths. Others stay whole, as constants."""
    if (graphs.batch.diff() < 0).any():
        raise GXError("The nodes of each graph must be consecutive: `batch` is not sorted.")
    count = getattr(graphs, "_num_graphs", None) or int(graphs.batch[-1]) + 1
    ptr = batches.offsets(graphs.batch.bincount(minlength=count))
    owner = graphs.batch[graphs.edge_index[0]]
    edge_ptr, order = batches.offsets(owner.bincount(minlength=count)), owner.argsort(stable=True)
    graphs.ptr, graphs._num_graphs = ptr.to(graphs.batch.device), count
    for key in keys:
        value = graphs[key]
        graphs._slice_dict.pop(key, None)
        if not isinstance(value, list) and not (isinstance(value, Tensor) and value.dim()):
            continue
        numbers = isinstance(value, Tensor) and batches.holds_node_numbers(key)
        length = value.shape[-1] if numbers and isinstance(value, Tensor) else len(value)
        if length == len(owner) and isinstance(value, Tensor) and ("edge" in key or length not in (ptr[-1], count)):
            graphs[key], slices = value[..., order] if numbers else value[order], edge_ptr
        elif length == count:
            slices = ptr if isinstance(value, Tensor) and length == ptr[-1] else torch.arange(count + 1)
        elif length == ptr[-1] and isinstance(value, Tensor):
            slices = ptr
        else:
            continue
        graphs._slice_dict[key], graphs._inc_dict[key] = slices, ptr[:-1] if numbers else None
