"""Look graphs up in a user's table of labels, patients or folds."""

import unicodedata
from collections.abc import Sequence

from lightning_gx.data.cells.folders import without_suffix
from lightning_gx.errors import GXError


def look_up(
    path: str, keys: Sequence[Sequence[str]], wanted: Sequence[str | None], encoding: str
) -> dict[str, list[str]]:
    """Every column of the table with one value per graph; "" for a graph that it does not list.

    Args:
        path: A table with a row per image, slide or patient.
        keys: The names that each graph goes by, such as its own and its patient's. The table's key is the
            column that matches one of these best, with or without a file's suffix.
        wanted: Columns that the caller will read, which cannot be the key unless no other matches.
        encoding: Of the table.
    """
    from lightning_gx.data.table_formats import fold
    from lightning_gx.data.tables import read_table

    table = read_table(path, wanted, encoding)
    columns = {name: table.text(name) for name in table.columns if table.columns.count(name) == 1}
    asked = {fold(name) for name in wanted if name}
    matches = []
    for name, cells in columns.items():
        # A cell may give the path of a file that is known by its name alone.
        paths = [_plain(cell) for cell in cells]
        for spelled in (paths, [cell.rpartition("/")[2] for cell in paths]):
            rows = {cell: row for row, cell in enumerate(spelled) if cell}
            for names in keys:
                found = [rows.get(_plain(key), -1) for key in names]
                merit = len(found) - found.count(-1), len(set(found)), fold(name) not in asked
                matches.append((merit, name, spelled, found))
    merit, key, spelled, found = max(matches, key=lambda match: match[0])
    if not merit[0]:
        raise GXError(f"No column of {table.name} names the graphs, such as {keys[0][0]!r}. Add one that does.")
    if rival := next((name for other, name, _, rows in matches if other == merit and rows != found), None):
        raise GXError(f"Both {key!r} and {rival!r} of {table.name} could name the graphs. Remove one of them.")
    first: dict[str, int] = {}
    for row, cell in enumerate(spelled):
        earlier = first.setdefault(cell, row)
        if cell and any(cells[row] != cells[earlier] for name, cells in columns.items() if fold(name) in asked):
            raise GXError(
                f"{table.name} lists {cell!r} twice with different values, in rows {table.rows[earlier]} and "
                f"{table.rows[row]}. Keep one."
            )
    return {name: [cells[row] if row >= 0 else "" for row in found] for name, cells in columns.items()}


def _plain(name: str) -> str:
    """A file's name, however Windows or macOS spells it."""
    return without_suffix(unicodedata.normalize("NFC", name).replace("\\", "/"))
