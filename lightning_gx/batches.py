"""Build, select from and join PyG batches without a loop over graphs.

A PyG `Batch` records, per field, where each graph's part starts (`_slice_dict`) and what was added to its
node numbers (`_inc_dict`). These functions keep both, so that `batch[i]` works on their results.
"""

import copy
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

Index = Tensor | np.ndarray | Sequence[int]


def assemble(
    node_counts: Index,
    edge_counts: Index,
    nodes: Mapping[str, Any],
    edges: Mapping[str, Tensor],
    graphs: Mapping[str, Any] | None = None,
) -> Batch:
    """A batch from arrays that are already concatenated.

    Args:
        node_counts: `[graphs]`.
        edge_counts: `[graphs]`.
        nodes: Tensors of `[nodes, ...]`, or for text one list per graph.
        edges: Tensors of `[edges, ...]`, and `edge_index` `[2, edges]` with nodes numbered within each graph.
        graphs: Tensors of `[graphs, ...]`, or lists.
    """
    ptr, edge_ptr = offsets(node_counts), offsets(edge_counts)
    each = torch.arange(len(ptr))
    fields = {}
    for group, slices in ((nodes, ptr), (edges, edge_ptr), (graphs or {}, each)):
        for key, value in group.items():
            fields[key] = (value, slices) if isinstance(value, Tensor) else (list(value), each)
    fields["edge_index"] = (
        edges["edge_index"].long() + ptr[:-1].repeat_interleave(edge_ptr.diff()),
        edge_ptr,
    )
    return with_fields(Batch(), ptr, fields)


def take(batch: Batch, index: Index) -> Batch:
    """The graphs at `index`, in that order and with any repeats, as a new batch."""
    rows = np.asarray(index.cpu() if isinstance(index, Tensor) else index, dtype=np.int64)
    if not _is_plain(batch):
        return _collate(batch, [batch.get_example(int(row)) for row in rows])
    ptr = batch.ptr.cpu().numpy()
    new_ptr = offsets(ptr[rows + 1] - ptr[rows])
    each = torch.arange(len(rows) + 1)
    fields: dict[str, tuple[Any, Tensor]] = {}
    found: dict[int, tuple[Tensor, Tensor]] = {}  # Fields often share their slices.
    for key, slices in batch._slice_dict.items():
        value = batch[key]
        if not isinstance(value, Tensor):
            fields[key] = ([value[row] for row in rows.tolist()], each)
            continue
        if id(slices) not in found:
            found[id(slices)] = _positions(slices.numpy(), rows)
        positions, new_slices = found[id(slices)]
        if holds_node_numbers(key):
            shift = torch.from_numpy(np.repeat(new_ptr.numpy()[:-1] - ptr[rows], np.diff(new_slices.numpy())))
            value = value.index_select(-1, positions.to(value.device)) + shift.to(value.device, value.dtype)
        else:
            value = value.index_select(0, positions.to(value.device))
        fields[key] = (value, new_slices)
    return with_fields(copy.copy(batch), new_ptr, fields)


def concat(batches: Sequence[Batch]) -> Batch:
    """The graphs of several batches with the same fields, as one batch."""
    first = batches[0]
    if len(batches) == 1:
        return first
    if not all(map(_is_plain, batches)):
        return _collate(first, [graph for batch in batches for graph in batch.to_data_list()])
    starts = offsets([batch.num_nodes for batch in batches]).tolist()
    fields = {}
    for key in first._slice_dict:
        values = [batch[key] for batch in batches]
        if not isinstance(values[0], Tensor):
            value: Any = list(chain.from_iterable(values))
        elif holds_node_numbers(key):
            value = torch.cat([part + start for part, start in zip(values, starts)], dim=-1)
        else:
            value = torch.cat(values)
        fields[key] = (value, offsets(torch.cat([batch._slice_dict[key].diff() for batch in batches])))
    ptr = offsets(torch.cat([batch.ptr.diff() for batch in batches]))
    return with_fields(copy.copy(first), ptr, fields)


def offsets(counts: Index) -> Tensor:
    """`[0, c0, c0 + c1, ...]`, on the CPU."""
    sizes = np.asarray(counts.cpu() if isinstance(counts, Tensor) else counts, dtype=np.int64)
    return torch.from_numpy(np.concatenate([[0], sizes.cumsum()]))


def holds_node_numbers(key: str) -> bool:
    """PyG's rule for the fields that it offsets, and joins along their last dimension."""
    return "index" in key or key == "face"


def with_fields(batch: Batch, ptr: Tensor, fields: Mapping[str, tuple[Any, Tensor]]) -> Batch:
    """Fill `batch` with fields, each given as its value and its slices, and with PyG's bookkeeping."""
    for key, (value, _) in fields.items():
        batch[key] = value
    counts, device = np.diff(ptr.numpy()), batch.edge_index.device
    batch.batch, batch.ptr = torch.from_numpy(np.arange(len(counts)).repeat(counts)).to(device), ptr.to(device)
    if "num_nodes" in batch._store or "x" not in fields:
        batch.num_nodes, batch._store._num_nodes = int(ptr[-1]), counts.tolist()
    batch._num_graphs = len(counts)
    batch._slice_dict = {key: slices for key, (_, slices) in fields.items()}
    batch._inc_dict = {key: ptr[:-1] if holds_node_numbers(key) else None for key in fields}
    return batch


def _positions(slices: np.ndarray, rows: np.ndarray) -> tuple[Tensor, Tensor]:
    """Where the chosen graphs' entries lie in a field, and the field's new slices."""
    counts = slices[rows + 1] - slices[rows]
    new = offsets(counts)
    shift = np.repeat(slices[rows] - new.numpy()[:-1], counts)
    return torch.from_numpy(np.arange(len(shift)) + shift), new


def _is_plain(batch: Batch) -> bool:
    """False where a batch has its own rules for joining graphs, or nested or sparse fields."""
    kind = type(batch)
    return (
        kind.__inc__ is Data.__inc__
        and kind.__cat_dim__ is Data.__cat_dim__
        and not _followed(batch)
        and all(
            isinstance(slices, Tensor)
            and slices.dim() == 1
            and "batch" not in key
            and (isinstance(batch[key], list) or getattr(batch[key], "layout", None) == torch.strided)
            for key, slices in batch._slice_dict.items()
        )
    )


def _followed(batch: Batch) -> list[str]:
    return [key for key in batch._slice_dict if f"{key}_batch" in batch._store]


def _collate(like: Batch, graphs: list[Data]) -> Batch:
    return Batch.from_data_list(graphs, follow_batch=_followed(like))
