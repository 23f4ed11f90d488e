"""The export's format: which columns a node's row has."""

from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from lightning_gx.callbacks.base import Part

FORMAT_VERSION = 1  # Raise it when a column is removed, is renamed or changes its meaning.


def node_rows(part: Part, classes: list[str], every_class: bool) -> pa.Table:
    """One row per node of the part."""
    graphs = part.graphs
    graph = graphs.batch.cpu().numpy()

    names = pa.array(classes)
    columns = {"graph": _array(part.index).take(graph)}
    for field in "row", "graph_id", "smiles":
        if field in graphs and len(graphs[field]) == graphs.num_graphs:
            columns[field] = _array(graphs[field]).take(graph)
    columns["node"] = pa.array(np.arange(len(graph)) - graphs.ptr.cpu().numpy()[graph])
    for field in "node_id", "node_label":
        if field in graphs:
            values = graphs[field] if torch.is_tensor(graphs[field]) else chain.from_iterable(graphs[field])
            columns[field] = _array(values)
    if part.epoch.stage == "test" and "y" in graphs:
        columns["label"] = names.take(pa.array(labels := part.labels.cpu().numpy(), mask=labels < 0)).take(graph)
    columns["predicted"] = names.take(_array(part.predicted)).take(graph)
    for name, probability in zip(classes, part.logits.float().softmax(1).T, strict=True):
        columns[f"probability/{name}"] = _array(probability).take(graph)

    targets = {"": part.predicted}
    if every_class:
        targets = {f"/{name}": torch.full_like(part.predicted, c) for c, name in enumerate(classes)}
    for explainer, explanation in part.explanations.items():
        for suffix, target in targets.items():
            columns[f"score/{explainer}{suffix}"] = _array(explanation.scores_for(target).float())
    return pa.table({**columns, "format_version": np.full(len(graph), FORMAT_VERSION, np.int8)})


def _array(values: Any) -> pa.Array:
    """Tensors keep their type; identifiers in lists become text, so that every part has the same types."""
    if torch.is_tensor(values):
        return pa.array(values.detach().cpu().numpy().ravel())
    return pa.array([None if value is None else str(value) for value in values], pa.string())
