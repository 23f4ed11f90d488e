"""Tell a cell table's positions and measurements from its identifiers, when the user does not name them."""

import re
from collections.abc import Iterable

import numpy as np

from lightning_gx.data.cells.cell_rows import CellRows
from lightning_gx.data.labels import BLANKS
from lightning_gx.data.tables import Table
from lightning_gx.errors import GXError

# Best first, without spaces and punctuation: QuPath, CellProfiler, MCMICRO and Xenium, Vizgen, CosMx, others.
_POSITIONS = (
    "centroid{}(µm|μm|um|px)?",
    "locationcenter{}",
    "{}centroid",
    "center{}(localpx)?",
    "(pos|cell)?{}",
)
# Words that mark a column as a name, a class or a place rather than a measurement.
_NOT_MEASURED = re.compile(
    r"\b(u?u?id|idx|index|unnamed|label|parent|metadata|cluster|number(?! ?of)"
    r"|centroid|center|centre|location|bbox|bounding|[xyz])\b"
    r"|^((cell|object|nucleus|image|roi) ?(id|no|nr|num|number|type)?|class\w*|row|column|target|)$"
)
_NUMBER = re.compile(r"[-+(]?[\d.,\s]*\d([eE][-+]?\d+)?[-)%]?")  # also in forms that are then refused


def position_column(cells: CellRows, axis: str) -> str:
    """The usual column for the "x" or "y" position."""
    for pattern in _POSITIONS:
        for name in cells.columns:
            if re.fullmatch(pattern.format(axis), re.sub(r"[\W_]", "", name.lower())):
                return name
    raise GXError(f"Set `{axis}_column` to the cells' {axis} position. The columns are: {cells.columns}.")


def measurements(cells: CellRows, columns: Iterable[str]) -> dict[str, np.ndarray]:
    """Those of `columns` that measure the cells, with their values.

    Left out are text, identifiers and positions (by name), row counters, and whatever has one value for a
    whole graph: a grade, an age or a slide's number would give the label away.
    """
    found = {}
    for name in columns:
        words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).lower().strip()
        if _NOT_MEASURED.search(words) or not all(_holds_numbers(table, name) for table in cells.tables):
            continue
        values = cells.numbers(name)
        varies = (np.fmax.reduceat(values, cells.starts) > np.fmin.reduceat(values, cells.starts)).any()
        steps = np.diff(values)[np.diff(cells.owner) == 0]
        counts_rows = len(steps) > 20 and (steps > 0).all() and np.median(steps) == 1
        if varies and not counts_rows:
            found[name] = values
    return found


def _holds_numbers(table: Table, column: str) -> bool:
    """Also true if only most cells are numbers, so that a typing error is reported and not passed over."""
    if table.is_numeric(column):
        return True
    values = [value for value in table.codes(column)[1][:1000] if value.lower() not in BLANKS]
    return 2 * sum(bool(_NUMBER.fullmatch(value)) for value in values) > len(values)
