"""Which connected fragments an explainer keeps pointing at (Pope et al. 2019, section 4.5)."""

from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch

from lightning_gx import segments
from lightning_gx.callbacks.base import Part, Reader
from lightning_gx.callbacks.epoch import Epoch
from lightning_gx.errors import GXError

if TYPE_CHECKING:
    from PIL.Image import Image

    from lightning_gx.metrics.substructures.mining import Finding, Search

COLUMNS = ["explainer", "class", "substructure", "n_e", "n_p", "n_n", "r_e", "r_p", "r_n", "picture"]
MAX_NODES = 32
PICTURES = 5  # for each explainer and class


class _Graph(NamedTuple):
    position: int
    label: int
    nodes: int
    edges: np.ndarray
    smiles: str | None
    node_labels: list[str] | None
    salient: dict[str, np.ndarray]


class Substructures(Reader):
    """Mines the fragments that explain each class, and writes `substructures.csv`.

    In correctly classified graphs, a fragment is a connected component of the nodes that score above 0.
    N_e counts it as such a component; N_p and N_n count its matches in the graphs of that class and of the
    others. R_e, R_p and R_n are those over N_p + N_n, and the table is ranked by R_e.

    Graphs need `y`, and `smiles`, `node_label`, or one-hot `x`.

    Args:
        max_nodes: Larger components are left out. By default 16 atoms, or 8 nodes of other graphs.
        min_count: Keep a fragment when N_p + N_n is above this.
        threshold: A node counts above this share of its graph's highest score. Raise it for explainers
            that score every node above 0, such as Saliency.
        on_validation: Mine after validation epochs too, not only after test epochs.
        class_names: By default the datamodule's.
    """

    def __init__(
        self,
        max_nodes: int | None = None,
        min_count: int = 10,
        threshold: float = 0.0,
        on_validation: bool = False,
        class_names: list[str] | None = None,
    ) -> None:
        super().__init__()
        if max_nodes is not None and not 2 <= max_nodes <= MAX_NODES:
            raise GXError(f"`max_nodes` must be from 2 to {MAX_NODES}; got {max_nodes}.")
        if not 0 <= threshold < 1:
            raise GXError(f"`threshold` is a share of the highest score, from 0 to under 1; got {threshold}.")
        self.max_nodes, self.min_count, self.threshold = max_nodes, min_count, threshold
        self.class_names = class_names
        self.stages = ("val", "test") if on_validation else ("test",)

    def read(self, part: Part) -> list[_Graph]:
        from lightning_gx.metrics.substructures.graphs import undirected

        graphs, ptr = part.graphs, part.graphs.ptr.cpu().numpy()
        part.epoch.class_names(self.class_names)  # Wrong names should fail before training, not after.
        smiles = graphs.smiles if "smiles" in graphs else None
        node_labels = _node_labels(graphs, required=smiles is None)
        correct = (part.predicted == part.labels)[graphs.batch]
        salient = {}
        for name, explanation in part.explanations.items():
            scores = explanation.scores_for(part.predicted).float().clamp(min=0)
            peak = segments.maximum(scores, graphs)[graphs.batch]
            salient[name] = (correct & (scores > self.threshold * peak)).cpu().numpy()

        edges = undirected(graphs.edge_index.cpu().numpy())
        edge_ptr = np.searchsorted(edges[:, 0], ptr)
        return [
            _Graph(
                position,
                label,
                ptr[i + 1] - ptr[i],
                edges[edge_ptr[i] : edge_ptr[i + 1]] - [ptr[i], ptr[i], 0],
                smiles and smiles[i],
                node_labels and node_labels[ptr[i] : ptr[i + 1]],
                {name: on[ptr[i] : ptr[i + 1]] for name, on in salient.items()},
            )
            for i, (position, label) in enumerate(zip(part.index.tolist(), part.labels.tolist(), strict=True))
            if label >= 0
        ]

    def finish(self, records: list[list[_Graph]], epoch: Epoch) -> None:
        import pandas as pd

        from lightning_gx.metrics.substructures.mining import mine

        if not any(records):
            return
        search, graphs = _search(sorted((g for part in records for g in part), key=lambda g: g.position), epoch)
        salient = {
            name: np.concatenate([graph.salient.get(name, np.zeros(graph.nodes, bool)) for graph in graphs])
            for name in dict.fromkeys(name for graph in graphs for name in graph.salient)
        }
        max_nodes = self.max_nodes or search.default_nodes
        y = np.array([graph.label for graph in graphs], dtype=int)
        findings, uncounted = mine(search, y, salient, max_nodes, self.min_count)
        if uncounted:
            epoch.notes.append(
                f"Substructures left out {uncounted} fragments whose search ran past its bound: those "
                f"seldom seen in explanations, or with very many matches. Lower `max_nodes` ({max_nodes})."
            )
        elif not findings:
            epoch.notes.append(
                f"Substructures found no fragment of 2 to {max_nodes} nodes with over {self.min_count} "
                "matches. Explain more graphs (test_on: all), or raise `threshold` to break up components."
            )

        names = epoch.class_names(self.class_names)
        rank: Counter[tuple[str, int]] = Counter()
        rows = []
        for row in findings:
            rank[row.explainer, row.label] += 1
            picture = _picture(row, epoch) if rank[row.explainer, row.label] <= PICTURES else None
            counts = row.n_e, row.n_p, row.n_n
            rows.append((row.explainer, names[row.label], row.substructure, *counts, *row.ratios, picture))
        table = pd.DataFrame(rows, columns=COLUMNS)
        epoch.tables["substructures"] = table if table.picture.notna().any() else table.drop(columns="picture")


def _node_labels(graphs: Batch, required: bool) -> list[str] | None:
    """Each node's kind as text: `node_label`, else what a one-hot or single integer `x` says."""
    x: Any = graphs.x
    labels: Any = graphs.node_label if "node_label" in graphs else None
    if labels is None and required and isinstance(x, Tensor):
        if x.numel() == len(x) and not x.is_floating_point():
            labels = x
        elif x.dim() == 2 and bool(((x == 0) | (x == 1)).all() & (x.sum(1) == 1).all()):
            labels = x.to(torch.uint8).argmax(1)
    if labels is None:
        if required:
            raise GXError(
                "Substructures needs to know what each node is. Give the graphs `node_label` (a list of "
                "text, or a tensor of integers) or `smiles`, or remove this callback."
            )
        return None
    flat = labels.flatten().tolist() if isinstance(labels, Tensor) else [n for own in labels for n in own]
    if len(flat) != graphs.num_nodes:
        raise GXError(f"`node_label` has {len(flat)} entries for {graphs.num_nodes} nodes. Give one per node.")
    return list(map(str, flat))


def _search(graphs: list[_Graph], epoch: Epoch) -> tuple["Search", list[_Graph]]:
    """Return the search that suits the graphs, and the graphs that it covers."""
    from lightning_gx.metrics.substructures.graphs import LabelledGraphs
    from lightning_gx.metrics.substructures.labelled import LabelledSearch

    if graphs[0].smiles is not None:
        from lightning_gx.metrics.substructures.molecular import MolecularSearch
        from lightning_gx.plots.molecule import matching_molecule

        molecules = [matching_molecule(str(graph.smiles), graph.nodes, graph.edges[:, :2]) for graph in graphs]
        fitting = [graph for graph, molecule in zip(graphs, molecules, strict=True) if molecule]
        if len(fitting) == len(graphs) or graphs[0].node_labels is None:
            if len(fitting) < len(graphs):
                epoch.notes.append(
                    f"Substructures left out {len(graphs) - len(fitting)} graphs whose `smiles` does not fit "
                    "their nodes and edges. Node i must be atom i; or give the graphs `node_label`."
                )
            return MolecularSearch([molecule for molecule in molecules if molecule]), fitting

    counts = np.array([graph.nodes for graph in graphs])
    starts = counts.cumsum() - counts
    edges = np.concatenate([graph.edges + [at, at, 0] for graph, at in zip(graphs, starts, strict=True)])
    labels = [label for graph in graphs for label in graph.node_labels or ()]
    return LabelledSearch(LabelledGraphs(labels, edges, counts)), graphs


def _picture(row: "Finding", epoch: Epoch) -> "Image | None":
    from lightning_gx.plots import fragments

    try:
        return fragments.draw_smarts(row.form) if isinstance(row.form, str) else fragments.draw_labelled(*row.form)
    except Exception as error:  # A picture is not worth the table, nor the run.
        epoch.notes.append(f"The substructure {row.substructure} could not be drawn: {error!r}")
        return None
