"""Graph classification sets in the TU format (Morris et al. 2020), such as MUTAG."""

import re
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch

from lightning_gx.batches import assemble, offsets
from lightning_gx.data.base import BaseDataModule
from lightning_gx.data.cache import cache_root
from lightning_gx.data.download import fetch
from lightning_gx.data.source import Source
from lightning_gx.data.structure import degree_features, duplicate_groups, one_hot
from lightning_gx.data.tu_files import TUFiles, find_set
from lightning_gx.errors import GXError

MAX_ONE_HOT = 4 * 10**9  # rows times different labels, a byte each


class Legend(NamedTuple):
    """What a set's numbers stand for, which the format leaves to a README."""

    nodes: list[str] = []
    classes: dict[int, str] = {}
    truth_label: int | None = None  # The only class that the marked edges explain.


LEGENDS = {
    "MUTAG": Legend(["C", "N", "O", "F", "I", "Cl", "Br"], {-1: "nonmutagen", 1: "mutagen"}),
    "Mutagenicity": Legend(
        ["C", "O", "Cl", "H", "N", "F", "Br", "S", "P", "I", "Na", "K", "Li", "Ca"],
        {0: "mutagen", 1: "nonmutagen"},
        0,
    ),
}


class TUDataModule(BaseDataModule):
    """A TU data set, from local files or from the address that PyG downloads it from.

    `x` is the one-hot node label, then any node attributes, standardised; with neither, the one-hot degree.
    `edge_attr` is the one-hot edge label. The ends of the edges marked in `<name>_edge_gt.txt` are
    `node_truth`. Copies of a graph stay on one side of the split.

    Args:
        root: A folder or zip that holds the set's text files, or a folder of such folders and zips.
            Nothing is written there: a set that is missing is downloaded to the cache.
        name: The start of the files' names. It may be left out when `root` holds one set.
        node_names: A name for each node label 0, 1, ..., for pictures and substructures. MUTAG's and
            Mutagenicity's elements are known.
    """

    def __init__(
        self,
        root: str = "data/tu",
        name: str | None = None,
        node_names: list[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if name is not None and not re.fullmatch(r"\w[\w .()+-]*", name):
            raise GXError(f"`name` must be a data set's name, such as MUTAG; got {name!r}. A path goes in `root`.")
        self.root, self.name, self.node_names = Path(root).expanduser(), name, node_names

    def read(self, predict_path: str | None) -> Source:
        files = self._files(predict_path)
        known = (self.schema if predict_path else self.trained_schema) or {}
        legend = LEGENDS.get(files.name, Legend())
        graph_of, node_counts = _read_nodes(files)
        all_edges, kept = _read_edges(files, graph_of)
        edge_index, ptr = torch.from_numpy(all_edges[kept].T), offsets(node_counts)
        edge_graph = torch.from_numpy(graph_of)[edge_index[0]]
        nodes: dict[str, Any] = {}
        edges = {"edge_index": edge_index - ptr[edge_graph]}
        schema: dict[str, Any] = {}

        columns = []
        if files.has("node_labels"):
            codes, kinds = _coded(files, "node_labels", len(graph_of), known, schema)
            names = {str(code): name for code, name in enumerate(self.node_names or legend.nodes)}
            text = np.array([names.get(kind, kind) for kind in kinds], dtype=object)[codes.numpy()]
            nodes["node_label"] = [part.tolist() for part in np.split(text, ptr[1:-1].numpy())]
            columns.append(one_hot(codes, len(kinds)))
        if files.has("node_attributes"):
            columns.append(torch.from_numpy(files.read("node_attributes", len(graph_of), whole=False)))
            if columns[-1].isinf().any():
                raise GXError(f"{files.path('node_attributes')} has an infinite value. Write nan for a missing one.")
        nodes["x"] = torch.cat(columns, dim=1) if columns else degree_features(edge_index[1], len(graph_of))
        if files.has("edge_labels"):
            codes, kinds = _coded(files, "edge_labels", len(all_edges), known, schema)
            edges["edge_attr"] = one_hot(codes[kept], len(kinds))

        y = None if predict_path else files.read("graph_labels", len(node_counts))[:, 0]
        if files.has("edge_gt"):
            truth = np.zeros(len(graph_of), bool)
            truth[all_edges[files.read("edge_gt", len(all_edges))[:, 0] != 0]] = True
            if y is not None and legend.truth_label is not None:
                truth &= y[graph_of] == legend.truth_label
            nodes["node_truth"] = torch.from_numpy(truth)

        each = {"graph_id": [str(number + 1) for number in range(len(node_counts))]}
        graphs = assemble(node_counts, edge_graph.bincount(minlength=len(node_counts)), nodes, edges, each)
        scale = [column.is_floating_point() for column in columns for _ in range(column.shape[1])]
        source = Source(graphs, groups=duplicate_groups(graphs), schema=schema, scale=scale)
        if y is not None:
            named = legend.classes if set(y.tolist()) <= legend.classes.keys() else {}
            source.labels = [named.get(label, str(label)) for label in y.tolist()]
            source.classes = list(named.values()) or None
        return source

    def widen(self, batch: Batch) -> Batch:
        return batch.apply(Tensor.float, "x", "edge_attr")

    def _files(self, predict_path: str | None) -> TUFiles:
        root = self.root if predict_path is None else Path(predict_path).expanduser()
        files = find_set(root, self.name)
        if files is None:
            files = find_set(root, None) if predict_path else self._download() if self.name else None
        if files is None:
            raise GXError(
                f"{root.absolute()} holds no TU data set (files such as NAME_A.txt and "
                "NAME_graph_indicator.txt). Give their folder or zip, or set `name` to download a set."
            )
        return files

    def _download(self) -> TUFiles | None:
        from torch_geometric.datasets import TUDataset

        url = f"{TUDataset.url}/{self.name}.zip"
        try:
            path = fetch(url, cache_root(self.cache_dir) / "tu")
        except GXError as error:
            raise GXError(f"{self.name} is not in `root`, {self.root.absolute()}. {error}") from error
        if not zipfile.is_zipfile(path):  # There is no checksum to catch a proxy's error page.
            path.unlink()
            raise GXError(f"{url} did not give a zip. Download it yourself into {self.root.absolute()}.")
        return find_set(path, self.name)


def _read_nodes(files: TUFiles) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's graph, counted from 0, and each graph's number of nodes."""
    graph_of = files.read("graph_indicator")[:, 0] - 1
    if not len(graph_of) or graph_of[0] != 0 or not np.isin(np.diff(graph_of), (0, 1)).all():
        raise GXError(
            f"{files.path('graph_indicator')} must give each node's graph: 1, 1, ..., 2, 2, ..., in order "
            "and with no number left out. Renumber the graphs."
        )
    return graph_of, np.bincount(graph_of)


def _read_edges(files: TUFiles, graph_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return all edges `[lines, 2]`, counted from 0, and the lines that are no loop or repeat, sorted."""
    edges = files.read("A") - 1
    edges = edges if len(edges) else edges.reshape(0, 2)
    if edges.shape[1] != 2 or ((edges < 0) | (edges >= len(graph_of))).any():
        raise GXError(f"Each line of {files.path('A')} must be two node numbers from 1 to {len(graph_of)}.")
    if (across := np.flatnonzero(graph_of[edges[:, 0]] != graph_of[edges[:, 1]])).size:
        raise GXError(
            f"Line {across[0] + 1} of {files.path('A')} joins two graphs. Number the nodes from 1 over the whole set."
        )
    first = np.unique(edges[:, 0] * len(graph_of) + edges[:, 1], return_index=True)[1]
    return edges, first[edges[first, 0] != edges[first, 1]]


def _coded(
    files: TUFiles, kind: str, rows: int, known: dict[str, Any], schema: dict[str, Any]
) -> tuple[Tensor, list[str]]:
    """Return each line's place among the labels, and those labels: the training set's if `known` has them."""
    values = files.read(kind, rows)
    # Sorting whole rows is slow, and few sets have labels of several columns.
    unique, inverse = np.unique(values, axis=0 if values.shape[1] > 1 else None, return_inverse=True)
    found = ["/".join(map(str, np.atleast_1d(label))) for label in unique]
    labels = schema[kind] = known.get(kind, found)
    if rows * len(labels) > MAX_ONE_HOT:
        raise GXError(f"{files.path(kind)} has {len(labels):,} labels, too many to encode. Are they identifiers?")
    place = {label: code for code, label in enumerate(labels)}
    if new := [label for label in found if label not in place]:
        raise GXError(f"{files.path(kind)} has labels that training did not see: {new[:5]}. Remove those graphs.")
    return torch.tensor([place[label] for label in found], dtype=torch.long)[inverse.ravel()], labels
