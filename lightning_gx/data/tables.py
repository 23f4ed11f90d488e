"""The one reader of users' tables: molecule lists, cell tables and label files.

It takes commas, semicolons, tabs or spaces; decimal commas; a BOM and any line ends; blank rows; a title
above the header; gzip and xlsx. Every cell is kept as text, so that 007 stays 007, until a column is asked
for as numbers. This module imports pyarrow: import it inside functions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gx.data.labels import BLANKS
from lightning_gx.data.table_formats import fold, read_delimited, read_workbook
from lightning_gx.errors import GXError

MAX_BYTES = 4 * 2**30
_POINT = r"^[-+]?(\d+|[1-9]\d{0,2}(,\d{3})+)?(\.\d*)?([eE][-+]?\d+)?$"  # 1234.5 or 1,234.5
_COMMA = r"^[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)?(,\d*)?([eE][-+]?\d+)?$"  # 1234,5 or 1.234,5


@dataclass
class Table:
    """A table's cells as text. Columns are found by name, whatever the case and spacing.

    Args:
        name: The file's name, for messages.
        columns: The headers, trimmed.
        cells: One Arrow array of trimmed text per column.
        rows: Each row's number in the file, from 1, as a spreadsheet shows it.
        decimal_comma: Whether the file shows that 1,234 is a decimal number.
    """

    name: str
    columns: list[str]
    cells: list[pa.ChunkedArray]
    rows: np.ndarray
    decimal_comma: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, column: str) -> bool:
        return fold(column) in map(fold, self.columns)

    def find(self, column: str) -> str:
        """The header that `column` names. An unknown name is refused with the list of columns."""
        return find_column(column, self.columns, self.name)

    def text(self, column: str) -> list[str]:
        """A column's cells; a blank one is ""."""
        return self._cells(column).to_numpy().tolist()

    def codes(self, column: str) -> tuple[np.ndarray, list[str]]:
        """A column as integer codes and its distinct values in order of appearance; fast on long tables."""
        cells = self._cells(column)
        values = pc.unique(cells)
        return pc.index_in(cells, values).to_numpy().astype(np.int64), values.to_pylist()

    def is_numeric(self, column: str) -> bool:
        """Whether every cell is a number or blank."""
        cells = self._present(column)
        return _cast(cells) is not None or _fits(cells, _POINT) or _fits(cells, _COMMA)

    def numbers(self, column: str) -> np.ndarray:
        """A column as float64, with NaN for blanks and NA. Other text is refused, by row."""
        cells = self._cells(column)
        if (plain := _cast(cells)) is None:
            cells = self._present(column)
            plain = _cast(cells)
        if plain is not None and not self.decimal_comma:
            return plain
        point, comma = _fits(cells, _POINT), _fits(cells, _COMMA)
        if point and comma:  # 1,234 among decimal points, or 1.234 among decimal commas
            mark = "." if self.decimal_comma else ","
            if (index := pc.index(pc.match_substring(cells, mark), True).as_py()) >= 0:
                problem = "could be a decimal or hold a thousands separator. Save the table with decimal points"
                raise self._fault(column, index, f"{problem} and no thousands separators")
        if plain is not None:
            return plain
        if comma:
            cells = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
        elif point:
            cells = pc.replace_substring(cells, ",", "")
        if (plain := _cast(cells)) is None:
            style = _COMMA if self.decimal_comma else _POINT
            good = pc.and_(pc.match_substring_regex(cells, style), pc.match_substring_regex(cells, r"\d"))
            raise self._fault(column, pc.index(good, False).as_py(), "is not a number. Correct or clear the cell")
        return plain

    def _cells(self, column: str) -> pa.ChunkedArray:
        return self.cells[self.columns.index(self.find(column))]

    def _present(self, column: str) -> pa.ChunkedArray:
        """The cells, with null for blanks."""
        cells = pc.replace_substring(self._cells(column), "\N{MINUS SIGN}", "-")
        return pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(BLANKS)), None, cells)

    def _fault(self, column: str, index: int, problem: str) -> GXError:
        value = self._cells(column)[index].as_py()
        return GXError(f"{self.name}, row {self.rows[index]}, column {self.find(column)!r}: {value!r} {problem}.")


def read_table(path: str | Path, expect: Sequence[str | None] = (), encoding: str = "utf-8") -> Table:
    """Read a delimited text file (plain or compressed), or the first sheet of an xlsx workbook.

    Args:
        path: The file; at most 4 GiB.
        expect: Names of columns that may be there (None is ignored). They tell the header from a title.
        encoding: Of a text file. Callers offer it to users as an option named `encoding`.
    """
    path = check_file(path)
    hints = {fold(name) for name in expect if name}
    if path.suffix.lower() in (".xls", ".ods", ".numbers", ".zip", ".parquet"):
        raise GXError(f"{path.name}: {path.suffix} files are not read. Save it as xlsx or CSV.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        header, cells, rows, decimal_comma = read_workbook(path, hints)
    else:
        header, cells, rows, decimal_comma = read_delimited(path, hints, encoding)
    cells = [pc.utf8_trim_whitespace(column) for column in cells]
    filled, kept = np.zeros(len(rows), dtype=bool), []
    for index, column in enumerate(cells):
        used = pc.binary_length(column).to_numpy() > 0
        filled |= used
        if header[index] or used.any():
            kept.append(index)
    if not filled.any():
        raise GXError(f"{path.name} has no rows below its header ({', '.join(header):.200}).")
    cells = [cells[index] if filled.all() else cells[index].filter(filled) for index in kept]
    return Table(path.name, [header[index] for index in kept], cells, rows[filled], decimal_comma)


def check_file(path: str | Path) -> Path:
    """`path`, if it is a file of a size that can be read."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise GXError(f"There is no file {path}. Check the path; a relative one starts at {Path.cwd()}.")
    if path.stat().st_size > MAX_BYTES:
        raise GXError(f"{path.name} is over the limit of {MAX_BYTES / 2**30:g} GiB a file. Divide it.")
    return path


def find_column(wanted: str, columns: Sequence[str], where: str) -> str:
    """The one of `columns` that `wanted` names: exactly, or else ignoring case and spaces."""
    matches = [name for name in columns if name == wanted] or [n for n in columns if fold(n) == fold(wanted)]
    if len(matches) > 1:
        raise GXError(f"{where} has {len(matches)} columns named {wanted!r}. Rename all but one.")
    if not matches:
        listed = ", ".join(map(repr, columns[:100])) + (f" and {len(columns) - 100} more" * (len(columns) > 100))
        raise GXError(f"{where} has no column {wanted!r}. Its columns are: {listed or 'none'}.")
    return matches[0]


def _cast(cells: pa.ChunkedArray) -> np.ndarray | None:
    try:
        return np.array(pc.cast(cells, pa.float64()).to_numpy())
    except pa.ArrowInvalid:
        return None


def _fits(cells: pa.ChunkedArray, pattern: str) -> bool:
    numeric = pc.and_(pc.match_substring_regex(cells, pattern), pc.match_substring_regex(cells, r"^[-+.,]*\d"))
    return bool(pc.all(numeric).as_py())
