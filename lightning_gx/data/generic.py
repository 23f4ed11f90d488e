"""Any PyG dataset, or list of `Data`, as a DataModule."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset
from torch_geometric.data import Batch, Data

from lightning_gx.data.base import BaseDataModule
from lightning_gx.data.labels import spell
from lightning_gx.data.source import Source
from lightning_gx.data.structure import degree_features, duplicate_groups
from lightning_gx.errors import GXError

MAX_GRAPHS = 5_000_000


class GraphDataModule(BaseDataModule):
    """Splits and batches graphs that you already have. They are read once, and never changed.

    Each needs `edge_index` and one label in `y`. Other fields are passed on; a graph with no `x` gets its
    nodes' one-hot degrees. Where `y` holds class numbers, `classes` may give their names.

    Args:
        dataset: The labelled graphs. In YAML, the `class_path` and `init_args` of a PyG dataset.
        group_field: A field of each graph, such as a patient's id, whose values stay on one side of the
            split. By default copies of a graph do.
        split_field: A field of each graph that says "train", "val" or "test".
        predict_dataset: Graphs for `predict`, which need no `y`.
    """

    def __init__(
        self,
        dataset: Dataset | Sequence[Any],
        group_field: str | None = None,
        split_field: str | None = None,
        predict_dataset: Dataset | Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if self.predict_path is not None:
            raise GXError("GraphDataModule reads no files. Give the graphs to predict as `predict_dataset`.")
        self.dataset, self.predict_dataset = dataset, predict_dataset
        self.group_field, self.split_field = group_field, split_field

    def read(self, predict_path: str | None) -> Source:
        graphs, skipped = _copies(self.dataset if predict_path is None else self.predict_dataset)
        if predict_path is not None:
            for graph in graphs:
                del graph.y
            return Source(_collated(graphs), skipped=skipped)
        labels = self._named([spell(_single(graph, "y")) for graph in graphs])
        groups, split = (
            [str(_single(graph, field)) for graph in graphs] if field else None
            for field in (self.group_field, self.split_field)
        )
        for graph in graphs:
            del graph.y
        batch = _collated(graphs)
        return Source(batch, labels, groups or duplicate_groups(batch), split, skipped)

    def predict_dataloader(self) -> DataLoader:
        if self.predict_dataset is None:
            raise GXError("Nothing to predict: give the graphs as `predict_dataset`.")
        self.predict_path = "predict_dataset"  # The base class asks `read` for new data by a path.
        return super().predict_dataloader()

    def _named(self, labels: list[str]) -> list[str]:
        """Replace class numbers by their names, where `classes` or the checkpoint gives names for them."""
        classes = self.class_names if self.trained_schema is not None else self.classes
        names = {str(number): name for number, name in enumerate(classes or ())}
        if set(labels) & set(names.values()):
            return labels
        return [names.get(label, label) for label in labels]


def _copies(dataset: Any) -> tuple[list[Data], list[dict[str, Any]]]:
    """Return shallow copies of the graphs that have nodes, and a report of the others."""
    if isinstance(dataset, (Data, str)) and not isinstance(dataset, Batch) or not hasattr(dataset, "__len__"):
        raise GXError(f"Give a PyG dataset or a list of Data, one for each graph; got {type(dataset).__name__}.")
    if len(dataset) > MAX_GRAPHS:
        raise GXError(f"GraphDataModule holds all graphs in memory, up to {MAX_GRAPHS:,}. Use your own loaders.")
    graphs, skipped = [], []
    for position in range(len(dataset)):
        graph = dataset[position]
        if not isinstance(graph, Data) or graph.edge_index is None:
            raise GXError(
                f"Graph {position} is a {type(graph).__name__} without a single `edge_index`. Give a PyG "
                "Data that has one; convert a heterogeneous graph with `to_homogeneous()`."
            )
        graph = copy(graph).cpu()
        graph.graph_id = str(_single(graph, "graph_id") if "graph_id" in graph else position)
        if not graph.num_nodes:
            skipped.append({"row": None, "graph_id": graph.graph_id, "reason": "no nodes"})
        else:
            graphs.append(_with_features(graph))
    if not graphs:
        raise GXError("The dataset has no graph with nodes. Check how it was built.")
    return graphs, skipped


def _with_features(graph: Data) -> Data:
    edges, nodes = graph.edge_index, graph.num_nodes
    if not edges.numel():
        edges = edges.new_empty(2, 0, dtype=torch.long)
    if edges.dim() != 2 or len(edges) != 2 or edges.is_floating_point() or ((edges < 0) | (edges >= nodes)).any():
        raise GXError(
            f"The `edge_index` of graph {graph.graph_id} must be integers from 0 to {nodes - 1} of shape "
            f"[2, edges]; it has shape {list(edges.shape)}. Number each graph's nodes from 0."
        )
    graph.edge_index = edges.long()
    x = degree_features(graph.edge_index[1], nodes).float() if graph.x is None else torch.as_tensor(graph.x)
    graph.x = (x.float() if x.is_floating_point() else x).detach().reshape(len(x), -1)
    return graph


def _single(graph: Data, field: str) -> Any:
    """Return a field that must hold one value for the whole graph."""
    value = graph.to_dict().get(field)
    if value is None:
        raise GXError(f"A graph has no `{field}`; its fields are {sorted(graph.keys())}. Give every graph one.")
    values = value.reshape(-1).tolist() if hasattr(value, "reshape") else value
    if isinstance(values, list) and len(values) != 1:
        raise GXError(
            f"`{field}` must be one value for the whole graph, but has {len(values)}. Labels of nodes are "
            "not supported; of several tasks, pick one with the dataset's `transform`."
        )
    return values[0] if isinstance(values, list) else values


def _collated(graphs: list[Data]) -> Batch:
    def layout(graph: Data) -> tuple[list[str], int]:
        return sorted(graph.keys()), graph.x.shape[1]

    expected = layout(graphs[0])
    if odd := next((graph for graph in graphs if layout(graph) != expected), None):
        raise GXError(
            f"All graphs need the same fields and number of features, but graph {graphs[0].graph_id} has "
            f"{expected} and graph {odd.graph_id} has {layout(odd)}."
        )
    try:
        batch = Batch.from_data_list(graphs)
    except (RuntimeError, TypeError) as error:
        raise GXError(f"The graphs cannot be batched: {error} Give each field the same width in all.") from error
    if (bad := batch.batch[~batch.x.isfinite().all(dim=1)]).numel():
        raise GXError(f"Graph {batch.graph_id[bad[0]]} has NaN or infinity in `x`. Fill in or remove those values.")
    return batch
