"""What the cell-graph DataModules share: building graphs, and finding labels, patients and folds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pytorch_lightning.utilities import rank_zero_info
from torch_geometric.data import Batch

from lightning_gx.batches import assemble
from lightning_gx.data.base import BaseDataModule
from lightning_gx.data.cells import patients
from lightning_gx.data.cells.folders import Place
from lightning_gx.data.cells.sheets import look_up
from lightning_gx.data.labels import spell
from lightning_gx.data.source import Source
from lightning_gx.errors import GXError

MAX_NEIGHBOURS = 100
# By column, a function that gives one value per graph, or raises if a graph's cells disagree.
Columns = Mapping[str, Callable[[], list[str]]]


def cell_graphs(
    positions: Sequence[np.ndarray],
    neighbours: int,
    radius: float | None,
    nodes: Mapping[str, Any],
    graphs: Mapping[str, Any],
) -> Batch:
    """A graph for each array of positions `[cells, 2]`. `nodes` and `graphs` go on to `assemble`."""
    from lightning_gx.data.cells.neighbours import nearest_edges

    if not 1 <= neighbours <= MAX_NEIGHBOURS or not (radius is None or radius > 0):
        raise GXError(f"`neighbours` must be 1 to {MAX_NEIGHBOURS}, `radius` above 0; got {neighbours}, {radius}.")
    edges = [nearest_edges(points, neighbours, radius) for points in positions]
    batch = assemble(
        [len(points) for points in positions],
        [pairs.shape[1] for pairs in edges],
        {"pos": torch.from_numpy(np.concatenate(positions)).float(), **nodes},
        {"edge_index": torch.from_numpy(np.concatenate(edges, axis=1))},
        graphs,
    )
    if not batch.num_edges and batch.num_nodes > 5 * batch.num_graphs:
        raise GXError(f"No two cells lie within `radius` ({radius}) of each other. Give it in the data's units.")
    return batch


@dataclass
class Facts:
    """What is known of each image or region apart from its cells. An unknown patient is ""."""

    labels: list[str]
    patients: list[str]
    split: list[str] | None
    classes: list[str] | None = None

    def apply(self, source: Source, kept: Sequence[int], alone: Sequence[str]) -> Source:
        """Label `source`, which holds the `kept` graphs. `alone` is the group of an unknown patient."""
        source.labels = [self.labels[n] for n in kept]
        # "P1" and "p1", or 7 and 7.0, are one patient.
        source.groups = [spell(self.patients[n]).casefold() or alone[n] for n in kept]
        source.split = self.split and [self.split[n] for n in kept]
        source.classes = self.classes
        return source


class CellDataModule(BaseDataModule):
    """A base for cell graphs from users' files.

    Args:
        label_column: The column of classes. Without it, the classes are the folders that the files lie in.
        labels_path: A table with a row per image or patient, for columns that the data itself lacks.
        group_column: The column of patients or slides; none is on both sides of a drawn split. By default a
            column with such a name, else `group_pattern`.
        group_pattern: A regular expression that finds the patient in a graph's name, such as "^[^_]+". By
            default spellings such as patient12, P12 and TCGA barcodes, or a folder below the class's.
        split_column: A column that says train, val or test. Folders with those names do too.
        split_path: A table with a row per image, slide or patient that holds `split_column`.
        encoding: Of the tables.
    """

    def __init__(
        self,
        label_column: str | None = None,
        labels_path: str | None = None,
        group_column: str | None = None,
        group_pattern: str | None = None,
        split_column: str | None = None,
        split_path: str | None = None,
        encoding: str = "utf-8",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if split_path is not None and split_column is None:
            raise GXError("`split_path` needs `split_column`, its column that says train, val or test.")
        self.label_column, self.labels_path = label_column, labels_path
        self.group_column, self.group_pattern = group_column, group_pattern
        self.split_column, self.split_path = split_column, split_path
        self.encoding = encoding

    def describe(self, ids: Sequence[str], places: Sequence[Place], own: Columns | None = None) -> Facts:
        """Find the labels, patients and any split of the graphs with these names, files and `own` columns."""
        columns = dict(own or {})
        names = [ids, [place.relative for place in places]]
        if self.labels_path is not None:
            known = self.group_column or patients.patient_column(columns)
            keys = [*names, _column(columns, known)] if known and _has(columns, known) else names
            wanted = [self.label_column, self.group_column, self.split_column]
            sheet = look_up(self.labels_path, keys, wanted, self.encoding)
            columns |= {name: values.copy for name, values in sheet.items()}
        if self.label_column is not None:
            labels = _column(columns, self.label_column)
        elif self.labels_path is None and any(place.label for place in places):
            labels = [place.label for place in places]
        else:
            listed = f" (one of {', '.join(map(repr, columns)):.1000})" if columns else " and `labels_path`"
            raise GXError(f"No classes: set `label_column`{listed}, or put the files in a folder for each class.")
        found = self._patients(ids, places, columns, labels)
        split = [place.split for place in places] if any(place.split for place in places) else None
        if self.split_column is not None:
            if self.split_path is not None:
                sheet = look_up(self.split_path, [*names, found], [self.split_column], self.encoding)
                columns = {name: values.copy for name, values in sheet.items()}
            split = _column(columns, self.split_column)
        if split is not None and self.split in (None, "given"):
            _refuse_blanks(ids, labels, split, "part of the split (train, val or test)")
            if self.split is None:
                patients.refuse_leak(found, split)
        elif not (self.group_column or self.group_pattern) and len(set(found) - {""}) in (0, len(ids)):
            patients.refuse_unnamed_patients(_per_graph(columns), labels)
            rank_zero_info("Each graph counts as one patient. If not, set `group_column` or `group_pattern`.")
        return Facts(labels, found, split)

    def _patients(
        self, ids: Sequence[str], places: Sequence[Place], columns: Columns, labels: Sequence[str]
    ) -> list[str]:
        """Each graph's patient or slide; "" if unknown."""
        column = self.group_column
        if column is None and self.group_pattern is None:
            column = patients.patient_column(name for name in columns if name != self.label_column)
        if column is not None:
            found = _column(columns, column)
            _refuse_blanks(ids, labels, found, f"value of {column!r}")
        else:
            found = patients.patients_in_names(ids, places, self.group_pattern)
        if any(found):
            origin = f"the column {column!r}" if column else "the names of files and folders"
            names = [name for name in dict.fromkeys(found) if name]
            rank_zero_info(f"Patients or slides: {len(names)}, from {origin}, such as {', '.join(names[:3])}.")
        return found


def _has(columns: Columns, name: str) -> bool:
    from lightning_gx.data.table_formats import fold

    return fold(name) in map(fold, columns)


def _column(columns: Columns, name: str) -> list[str]:
    from lightning_gx.data.tables import find_column

    return columns[find_column(name, list(columns), "The data")]()


def _per_graph(columns: Columns) -> dict[str, list[str]]:
    """The columns that have one value for each graph."""
    values = {}
    for name, read in columns.items():
        try:
            values[name] = read()
        except GXError:
            continue
    return values


def _refuse_blanks(ids: Sequence[str], labels: Sequence[str], values: Sequence[str], what: str) -> None:
    """A graph without a label is left out anyway, so it needs nothing else."""
    for name, label, value in zip(ids, labels, values):
        if spell(label) and not spell(value):
            raise GXError(f"The graph {name!r} has no {what}. Give it one, or clear its label to leave it out.")
