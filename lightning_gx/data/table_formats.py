"""Finds the delimiter and the header of a table file, and loads the cells below it. See `tables`."""

import csv
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lightning_gx.errors import GXError

DELIMITERS = ("\t", ";", ",", "|", " ")  # on a tie the first wins: commas also occur in numbers and names
HEAD_LINES = 200
Loaded = tuple[list[str], list[pa.ChunkedArray], np.ndarray, bool]  # header, cells, rows, decimal comma
_ONLY_DECIMAL = r"[-+]?(\d+MARK(\d{1,2}|\d{4,})|(0|\d{4,})MARK\d+)"  # cannot be a thousands separator


def fold(name: str) -> str:
    """A column name without its case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


@contextmanager
def _reading(path: Path, encoding: str) -> Iterator[None]:
    """Turns the errors of reading a text file into messages with a remedy."""
    try:
        yield
    except LookupError as error:
        raise GXError(f"{encoding!r} is not a known `encoding`; try utf-8, cp1252 or utf-16.") from error
    except (UnicodeError, pa.ArrowInvalid, OSError, csv.Error) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise GXError(
                f"{path.name} is not {encoding} text. Set the option `encoding` (Excel on Windows writes "
                "cp1252 or utf-16), or save it as UTF-8."
            ) from error
        raise GXError(f"Cannot read {path.name}: {error!s:.300}. Save or copy it again.") from error


def _open(path: Path) -> pa.NativeFile:
    """Arrow tells compression from the suffix, but only in lower case."""
    return pa.input_stream(str(path), "gzip" if path.suffix.lower() == ".gz" else "detect")


def read_lines(path: Path, encoding: str, newline: str | None = "") -> Iterator[str]:
    """The lines of a text file, plain or compressed, without a byte order mark."""
    with (
        _reading(path, encoding),
        io.TextIOWrapper(_open(path), encoding, None, newline) as file,
    ):
        first = next(file, "").removeprefix("\ufeff")
        if "\0" in first:  # UTF-16 and binary files can pass for UTF-8
            raise UnicodeError
        yield first
        yield from file


def read_delimited(path: Path, hints: set[str], encoding: str) -> Loaded:
    """Load a text table. `hints` are folded names of columns that may be in the header."""
    with _reading(path, encoding):
        lines = list(islice(read_lines(path, encoding), HEAD_LINES))
        delimiter, head, start = _choose_delimiter(lines, hints, path)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        header = list(islice(reader, start + 1))[-1]
        cells = _load_body(path, encoding, delimiter, len(header), reader.line_num, start)
    if delimiter != " " and any(f'{delimiter} "' in line for line in lines):  # Arrow keeps these quotes
        cells = [pc.replace_substring_regex(column, r'^ +"([^"]*)" *$', r"\1") for column in cells]
    rows = np.arange(len(cells[0])) + start + 2
    _check_quotes(cells, rows, delimiter, path)
    body = head[start + 1 :]
    decimal_comma = _shows_decimal(",", body) or (delimiter == ";" and not _shows_decimal(".", body))
    return _trim(header), cells, rows, decimal_comma


def read_workbook(path: Path, hints: set[str]) -> Loaded:
    """Load the first sheet of an xlsx file, with the stored values of its formulas."""
    import openpyxl

    try:
        with path.open("rb") as file:
            sheet = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets[0]
            sheet.reset_dimensions()  # some programs record a wrong size
            records = [["" if cell is None else str(cell) for cell in row] for row in sheet.values]
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError) as error:
        raise GXError(f"{path.name} is not an xlsx workbook ({error}). Save it again as xlsx or CSV.") from error
    if not any(map(_width, records)):
        raise GXError(f"The first sheet of {path.name} is empty, and no other is read. Move the table to it.")
    start = _find_header(records[:HEAD_LINES], hints, path)
    columns = list(zip_longest(*records[start:], fillvalue=""))
    cells = [pa.chunked_array([column[1:]], pa.string()) for column in columns]
    rows = np.arange(start + 2, len(records) + 1)
    return _trim([column[0] for column in columns]), cells, rows, _shows_decimal(",", records[:HEAD_LINES])


def _check_quotes(cells: list[pa.ChunkedArray], rows: np.ndarray, delimiter: str, path: Path) -> None:
    """Refuse a cell that has swallowed whole rows, as one does that opens a quote and does not close it."""
    whole_row = rf"[\r\n]([^\r\n]*[{delimiter}]){{{min(len(cells) - 1, 100)}}}[^\r\n]+"
    for column in cells:
        if (pc.max(pc.binary_length(column)).as_py() or 0) > len(cells):
            index = pc.index(pc.match_substring_regex(column, whole_row), True).as_py()
            if index >= 0:
                raise GXError(f"{path.name}, row {rows[index]}: a quote is opened and not closed. Remove it.")


def _trim(header: list[str]) -> list[str]:
    return [" ".join(name.split()) for name in header]


def _shows_decimal(mark: str, records: list[list[str]]) -> bool:
    pattern = re.compile(_ONLY_DECIMAL.replace("MARK", re.escape(mark)))
    return any(pattern.fullmatch(cell.strip()) for record in records for cell in record)


def _width(record: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    return max((index + 1 for index, cell in enumerate(record) if cell.strip()), default=0)


def _usual(widths: list[int]) -> tuple[int, int]:
    """The commonest width other than 0 (the larger on a tie), and how often it occurs."""
    return max(Counter(filter(None, widths)).items(), key=lambda pair: pair[::-1], default=(0, 0))


def _choose_delimiter(lines: list[str], hints: set[str], path: Path) -> tuple[str, list[list[str]], int]:
    """The delimiter that gives a header with the expected names, and then the most rows of one width."""
    candidates = []
    for delimiter in DELIMITERS:
        head = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        start = _find_header(head, hints, path)
        width, count = _usual([len(record) if _width(record) else 0 for record in head[start:]])
        divides = width > 1 and len(head[start]) > 1
        score = len(hints & set(map(fold, head[start]))), divides and delimiter != " ", count * divides
        candidates.append((score, delimiter, head, start))
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _find_header(records: list[list[str]], hints: set[str], path: Path) -> int:
    """The first row with the most expected names; failing that, the first as wide as the table."""
    usual, _ = _usual([_width(record) for record in records])
    if not usual:
        raise GXError(f"{path.name} is empty. It needs a header and rows.")

    def score(index: int) -> tuple[int, bool]:
        names = [name for name in map(fold, records[index]) if name]
        return len(hints & set(names)), _width(records[index]) >= usual and 2 * len(names) >= usual

    return max(range(len(records)), key=score)


def _load_body(
    path: Path, encoding: str, delimiter: str, width: int, skip_lines: int, start: int
) -> list[pa.ChunkedArray]:
    """The cells below the header as text, one row per record, blank ones included."""
    names = [str(index) for index in range(width)]
    ragged: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - skip_lines - 1] = row.text
        return "skip"

    table = pyarrow.csv.read_csv(
        _open(path),
        # One thread, because only then does Arrow number the ragged rows.
        pyarrow.csv.ReadOptions(
            column_names=names, skip_rows=skip_lines, encoding=encoding, use_threads=False, block_size=2**23
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    if not ragged:
        return table.columns
    # Programs leave out empty cells at a row's end, or add some. More filled cells than headers is a fault.
    records = []
    for index, text in ragged.items():
        record = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
        if _width(record) > width:
            raise GXError(
                f"{path.name}, row {index + start + 2}: {_width(record)} cells under {width} headers. Put "
                f"quotes around cells that contain {delimiter!r}, and give every column a header."
            )
        records.append(dict(zip_longest(names, record[:width], fillvalue="")))
    regular = np.delete(np.arange(len(table) + len(ragged)), list(ragged))
    order = np.argsort(np.concatenate([regular, list(ragged)]))
    return pa.concat_tables([table, pa.Table.from_pylist(records, table.schema)]).take(order).columns
