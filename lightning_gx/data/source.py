"""What a DataModule reads from its files, and the checks made on it."""

import warnings
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch

from lightning_gx.batches import take
from lightning_gx.data import labels
from lightning_gx.errors import GXError, GXWarning


@dataclass
class Source:
    """Graphs in input order, with what is known of each. All but `graphs` is plain JSON data.

    Args:
        graphs: One collated Batch (see `batches.assemble`) with `x`, `edge_index` and, as a rule,
            `graph_id`. No `y`: it is made from `labels`. A per-graph tensor `row` is used in reports.
        labels: One label per graph as text; graphs with a blank one are left out and reported.
            None for data to predict.
        groups: One key per graph (a patient, a slide). A group is never split. None: each graph alone.
        split: "train", "val" or "test" per graph, where the data brings its own split.
        skipped: `{"row": ..., "graph_id": ..., "reason": ...}` for each record that gave no graph.
        schema: What is needed to featurise new data alike (feature names, a vocabulary). It is saved in
            checkpoints, and data with another schema is refused.
        classes: The natural order of the classes, if the data set has one. The user's `classes` wins.
        scale: Whether to standardise the features by the training split: one flag, or one per column of
            `x`. In a scaled column NaN means missing, and becomes the training mean.
    """

    graphs: Batch
    labels: list[str] | None = None
    groups: list[str] | None = None
    split: list[str] | None = None
    skipped: list[dict[str, Any]] = field(default_factory=list)
    schema: dict[str, Any] = field(default_factory=dict)
    classes: list[str] | None = None
    scale: bool | list[bool] = False


def with_classes(source: Source, classes: list[str] | None) -> Source:
    """A copy whose graphs have `y`, without those whose label is blank. None finds the classes."""
    if source.labels is None:
        raise GXError("The data has no labels, so it can only be predicted: give it as `predict_path`.")
    classes = list(classes or labels.find_classes(source.labels))
    y = torch.from_numpy(labels.encode(source.labels, classes))
    graphs, blank = source.graphs, (y < 0).nonzero().flatten().tolist()
    rows = graphs.row.tolist() if "row" in graphs else [None] * len(y)
    names = graphs.graph_id if "graph_id" in graphs else list(map(str, range(len(y))))
    skipped = source.skipped + [{"row": rows[i], "graph_id": names[i], "reason": "blank label"} for i in blank]
    skipped.sort(key=lambda entry: entry["row"] if isinstance(entry["row"], int) else 0)
    source = replace(source, graphs=copy(graphs), classes=classes, skipped=skipped)
    if blank:
        keep = (y >= 0).nonzero().flatten()
        source.graphs, y = take(graphs, keep), y[keep]
        for name in ("labels", "groups", "split"):
            if (values := getattr(source, name)) is not None:
                setattr(source, name, [values[i] for i in keep.tolist()])
    attach(source.graphs, "y", y, torch.arange(len(y) + 1))
    return source


def attach(graphs: Batch, name: str, value: Tensor, ptr: Tensor) -> None:
    """Add a field as if it had been collated with the rest; graph i has `value[ptr[i]:ptr[i + 1]]`."""
    graphs[name] = value
    graphs._slice_dict = {**graphs._slice_dict, name: ptr}
    graphs._inc_dict = {**graphs._inc_dict, name: None}


def report_skipped(source: Source) -> None:
    """Warn of the records that gave no graph, by reason and row; refuse a source with no graph at all."""
    places: dict[str, list[str]] = {}
    for entry in source.skipped:
        place = repr(entry["graph_id"]) if entry["row"] is None else f"row {entry['row']}"
        places.setdefault(entry["reason"].split(":")[0], []).append(place)
    summary = "; ".join(
        f"{reason}: {len(found)} ({', '.join(found[:12])}{', ...' * (len(found) > 12)})"
        for reason, found in list(places.items())[:6]
    )
    if not source.graphs.num_graphs:
        raise GXError(f"The data gave no graphs. Check the file and the columns named. {summary}".strip())
    if places:
        message = f"Left out {len(source.skipped)} of the records. {summary}. See the DataModule's `skipped`."
        warnings.warn(message, GXWarning, stacklevel=2)
