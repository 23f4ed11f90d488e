"""The rows of one or more cell tables, sorted into graphs."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from lightning_gx.data.cells.base import Columns
from lightning_gx.data.cells.folders import Place, graph_ids
from lightning_gx.data.labels import spell
from lightning_gx.data.table_formats import fold
from lightning_gx.data.tables import Table
from lightning_gx.errors import GXError


class CellRows:
    """Gives each column with one graph's cells after another's, graphs in order of first appearance.

    Args:
        tables: One for each file.
        files: Their places.
        graph_column: Divides a table into graphs. Without it, each file is one graph.
    """

    def __init__(self, tables: Sequence[Table], files: Sequence[Place], graph_column: str | None) -> None:
        self.tables = tables
        self.places: list[Place] = []
        names: list[str] = []
        longer_names, owners = [], []
        for table, file in zip(tables, files):
            codes, values = table.codes(graph_column) if graph_column else (np.zeros(len(table), int), [file.name])
            if "" in values:
                row = table.rows[np.argmax(codes == values.index(""))]
                raise GXError(f"{table.name}, row {row}, has no {graph_column!r}. Fill it in, or delete the row.")
            owners.append(codes + len(names))
            names += values
            longer_names += [f"{file.relative}/{value}" if graph_column else file.relative for value in values]
            self.places += [file] * len(values)
        self.ids = graph_ids(names, longer_names)
        owner = np.concatenate(owners)
        self._order = np.argsort(owner, kind="stable")
        self.owner = owner[self._order]
        self.starts = np.flatnonzero(np.diff(self.owner, prepend=-1))
        self.rows = np.concatenate([table.rows for table in tables])[self._order].astype(np.int64)
        everywhere = set.intersection(*({fold(name) for name in table.columns} for table in tables))
        self.columns = [name for name in tables[0].columns if fold(name) in everywhere]

    def numbers(self, column: str) -> np.ndarray:
        """`[cells]`, float64; NaN where blank."""
        return np.concatenate([table.numbers(column) for table in self.tables])[self._order]

    def codes(self, column: str) -> tuple[np.ndarray, list[str]]:
        """`[cells]` of positions in the list of distinct values."""
        numbers: dict[str, int] = {}
        parts = [
            np.array([numbers.setdefault(value, len(numbers)) for value in values])[codes]
            for codes, values in (table.codes(column) for table in self.tables)
        ]
        return np.concatenate(parts)[self._order], list(numbers)

    def text(self, column: str) -> list[list[str]]:
        """For each graph, its cells' text."""
        codes, values = self.codes(column)
        return [cells.tolist() for cells in self.by_graph(np.array(values, dtype=object)[codes])]

    def by_graph(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, self.starts[1:])

    def where(self, cell: int) -> str:
        """A cell's file and row, for messages."""
        return f"{self.places[self.owner[cell]].path.name}, row {self.rows[cell]}"

    def graph_columns(self) -> Columns:
        return {name: partial(self._per_graph, name) for name in self.columns}

    def _per_graph(self, column: str) -> list[str]:
        """Each graph's value, which some of its rows may leave blank."""
        codes, values = self.codes(column)
        codes = np.where(np.array(values, dtype=object)[codes] == "", -1, codes)
        chosen = np.maximum.reduceat(codes, self.starts)
        differing = np.flatnonzero((codes >= 0) & (codes != chosen[self.owner]))
        _, first = np.unique(codes[differing] * len(chosen) + self.owner[differing], return_index=True)
        for cell in differing[first]:
            one, other = values[codes[cell]], values[chosen[self.owner[cell]]]
            if spell(one).casefold() != spell(other).casefold():
                raise GXError(
                    f"{self.where(cell)}: the graph {self.ids[self.owner[cell]]!r} has both {one!r} and "
                    f"{other!r} in {column!r}. Set `graph_column` to a column that tells all images apart."
                )
        return [values[code] if code >= 0 else "" for code in chosen]
