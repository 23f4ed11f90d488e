"""Cell graphs from tables with one row per cell."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from pytorch_lightning.utilities import rank_zero_info

from lightning_gx.data.cells.base import CellDataModule, cell_graphs
from lightning_gx.data.cells.folders import find_files
from lightning_gx.data.source import Source
from lightning_gx.errors import GXError, GXWarning

if TYPE_CHECKING:
    from lightning_gx.data.cells.cell_rows import CellRows

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
SPACING = ["mean_spacing", "std_spacing"]
MAX_CELL_TYPES = 200


class CellTableDataModule(CellDataModule):
    """One row per cell, as QuPath, CellProfiler and spatial-omics tools export.

    Features are standardised by the training split, and a missing measurement becomes the training mean.
    `attributes` holds the unscaled features, the concepts' columns, `mean_spacing`, `std_spacing`, and a 0/1
    column "type: NAME" for each cell type. `node_id` is the cell's row in its file.

    Args:
        path: One table, or a folder with a table for each image.
        graph_column: The column of images or regions; each is a graph. Without it, each file is a graph.
        x_column: The cells' x position. By default a usual name, such as "Centroid X µm".
        y_column: The cells' y position.
        feature_columns: The numeric features. By default every measurement of a cell: never identifiers,
            labels, positions, or columns with one value for a whole graph.
        type_column: A column of cell types, which become one-hot features and `node_label`.
        id_column: The cells' own identifiers, for `node_id`.
        concepts: For `Separability`, each concept's columns. `type_column` stands for all its types.
        neighbours: Each cell gets an edge to this many nearest others.
        radius: The longest edge, in the table's units. By default there is no limit.
    """

    def __init__(
        self,
        path: str,
        graph_column: str | None = None,
        x_column: str | None = None,
        y_column: str | None = None,
        feature_columns: list[str] | None = None,
        type_column: str | None = None,
        id_column: str | None = None,
        concepts: dict[str, list[str]] | None = None,
        neighbours: int = 5,
        radius: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.path, self.graph_column = path, graph_column
        self.x_column, self.y_column = x_column, y_column
        self.feature_columns, self.type_column, self.id_column = feature_columns, type_column, id_column
        self.concept_columns = concepts
        self.neighbours, self.radius = neighbours, radius

    @property
    def concepts(self) -> dict[str, list[str]] | None:
        from lightning_gx.data.tables import find_column

        def attributes(column: str) -> list[str]:
            if column == self.type_column:
                return [f"type: {name}" for name in self.schema["cell_types"]]
            return [find_column(column, self.schema["attribute_names"], "The list of attributes")]

        given = self.concept_columns or {}
        return {name: [a for column in given[name] for a in attributes(column)] for name in given} or None

    def read(self, predict_path: str | None) -> Source:
        from lightning_gx.data.cells.columns import position_column
        from lightning_gx.data.cells.neighbours import spacing

        known = (self.schema if predict_path else self.trained_schema) or {}
        cells = self._cells(predict_path)
        # The trained names, so that pixels are never taken for the micrometres that the model knows.
        trained_x, trained_y = known.get("position_columns", (None, None))
        x = self.x_column or trained_x or position_column(cells, "x")
        y = self.y_column or trained_y or position_column(cells, "y")
        points = np.column_stack([cells.numbers(x), cells.numbers(y)])
        if not (placed := np.isfinite(points).all(axis=1)).all():
            raise GXError(f"{cells.where(int(placed.argmin()))} has no position. Fill it in, or delete the row.")
        positions = cells.by_graph(points)
        values = dict(zip(SPACING, np.concatenate([spacing(points) for points in positions]).T))
        types = self._types(cells, known.get("cell_types"))
        values |= {f"type: {name}": present for name, present in types.items()}
        features = known.get("feature_columns") if self.feature_columns is None else self.feature_columns
        if features is None:
            measured = self._measurements(cells, [x, y])
            features, values = list(measured), values | measured
        inputs = [*features, *(f"type: {name}" for name in types)]
        if not inputs:
            raise GXError(f"There are no features. Set `feature_columns` (such as {SPACING}) or `type_column`.")
        names = known.get("attribute_names") or self._attribute_names(inputs)
        for name in (*inputs, *names):
            if name not in values:
                needed = name in inputs or predict_path is None
                values[name] = cells.numbers(name) if needed else np.full(len(points), np.nan)
        nodes: dict[str, Any] = {
            "x": _matrix(values, inputs),
            "attributes": _matrix(values, names),
            "node_id": cells.text(self.id_column) if self.id_column else torch.from_numpy(cells.rows),
        }
        _report_missing(nodes["x"], inputs)
        if self.type_column:
            nodes["node_label"] = cells.text(self.type_column)
        graphs = {"graph_id": cells.ids, "row": torch.from_numpy(cells.rows[cells.starts])}
        source = Source(
            cell_graphs(positions, self.neighbours, self.radius, nodes, graphs),
            schema={
                "position_columns": [trained_x or x, trained_y or y],
                "feature_columns": features,
                "cell_types": list(types),
                "attribute_names": names,
                "neighbours": self.neighbours,
                "radius": self.radius,
            },
            scale=[True] * len(features) + [False] * len(types),
        )
        if predict_path:
            return source
        facts = self.describe(cells.ids, cells.places, cells.graph_columns())
        return facts.apply(source, range(len(cells.ids)), alone=cells.ids)

    def _cells(self, predict_path: str | None) -> "CellRows":
        from lightning_gx.data.cells.cell_rows import CellRows
        from lightning_gx.data.tables import read_table

        root = predict_path or self.path
        sheets = {Path(path).expanduser().resolve() for path in (self.labels_path, self.split_path) if path}
        files = [file for file in find_files(root, TABLE_SUFFIXES) if file.path.resolve() not in sheets]
        if not files:
            raise GXError(f"There is no cell table ({', '.join(TABLE_SUFFIXES)}) in {root}.")
        expected = [*self._roles(), *(self.feature_columns or ())]
        tables = [read_table(file.path, expected, self.encoding) for file in files]
        column = self.graph_column
        if predict_path and column and not any(column in table for table in tables):
            rank_zero_info(f"The new data has no column {column!r}, so each file is taken as one graph.")
            column = None
        return CellRows(tables, files, column)

    def _roles(self) -> list[str]:
        """The columns that the user has named as something other than a measurement."""
        names = [self.graph_column, self.x_column, self.y_column, self.type_column, self.id_column]
        return [name for name in (*names, self.label_column, self.group_column, self.split_column) if name]

    def _measurements(self, cells: "CellRows", positions: list[str]) -> dict[str, np.ndarray]:
        from lightning_gx.data.cells.columns import measurements
        from lightning_gx.data.table_formats import fold

        taken = {fold(name) for name in (*self._roles(), *positions)}
        found = measurements(cells, [name for name in cells.columns if fold(name) not in taken])
        everything = dict.fromkeys(name for table in cells.tables for name in table.columns)
        taken |= set(map(fold, found))
        others = ", ".join(name for name in everything if fold(name) not in taken)
        rank_zero_info(f"Features: {len(found)} numeric columns. Not used: {others or 'none'}.")
        return found

    def _types(self, cells: "CellRows", known: list[str] | None) -> dict[str, np.ndarray]:
        """For each cell type, which cells have it. A blank cell has none."""
        if self.type_column is None:
            return {}
        codes, values = cells.codes(self.type_column)
        names = sorted(set(values) - {""})
        if not 0 < len(names) <= MAX_CELL_TYPES:
            raise GXError(f"{self.type_column!r} has {len(names)} values; `type_column` needs 1 to {MAX_CELL_TYPES}.")
        if known is not None and (new := [name for name in names if name not in known]):
            raise GXError(f"The model was not trained on the cell types {new}. Use one of {known}, or a blank.")
        return {name: codes == (values.index(name) if name in values else -1) for name in known or names}

    def _attribute_names(self, inputs: list[str]) -> list[str]:
        from lightning_gx.data.table_formats import fold

        asked = [name for columns in (self.concept_columns or {}).values() for name in columns]
        names: dict[str, str] = {}
        for name in (*inputs, *SPACING, *(name for name in asked if name != self.type_column)):
            names.setdefault(fold(name), name)
        return list(names.values())


def _matrix(values: dict[str, np.ndarray], names: list[str]) -> torch.Tensor:
    """`[cells, names]`, float32. An infinity, as from a ratio over zero, counts as missing."""
    matrix = torch.stack([torch.from_numpy(values[name]).float() for name in names], dim=1)
    return matrix.masked_fill_(matrix.isinf(), torch.nan)


def _report_missing(x: torch.Tensor, names: list[str]) -> None:
    counts = {name: count for name, count in zip(names, x.isnan().sum(0).tolist()) if count}
    if empty := [name for name, count in counts.items() if count == len(x)]:
        raise GXError(f"The feature columns {empty} hold no values. Export them, or train without them.")
    if counts:
        message = f"Missing measurements are given the training mean. Cells by column: {counts!s:.500}"
        warnings.warn(message, GXWarning, stacklevel=2)
