"""Rows wait on disk in small Arrow files, which are then merged in input order."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from lightning_gx.errors import GXError
from lightning_gx.files import FORMULA_STARTS, atomic

CHUNK = 50_000  # rows held in memory, and so the size of a Parquet row group


@dataclass(frozen=True, slots=True)
class Spill:
    """A waiting file, the `graph` of its first row, and its number of columns."""

    path: str
    first: int
    width: int


def spill(rows: pa.Table, folder: Path) -> Spill:
    path = folder / ".explanations.partial" / uuid.uuid4().hex
    path.parent.mkdir(parents=True, exist_ok=True)
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_file(path, rows.schema, options=options) as file:
        file.write(rows)
    return Spill(str(path), pc.min(rows["graph"]).as_py(), rows.num_columns)


def merge(spills: list[Spill], path: Path) -> None:
    """Write the rows of all spills to `path`, Parquet or CSV by its suffix, and delete the spills."""
    as_csv = path.suffix == ".csv"
    try:
        # An explainer can only drop out as its `max_graphs` is used up, so the widest spill has every column.
        schema = _read(max(spills, key=lambda spill: spill.width)).schema
        writer = csv.CSVWriter if as_csv else parquet.ParquetWriter
        with atomic(path) as temporary, writer(str(temporary), schema) as file:
            for chunk in _in_order(spills, schema):
                file.write_table(_as_text(chunk) if as_csv else chunk)
    finally:
        for spill in spills:
            Path(spill.path).unlink(missing_ok=True)
        waiting = Path(spills[0].path).parent
        if waiting.is_dir() and not any(waiting.iterdir()):  # another writer's files may still be there
            waiting.rmdir()


def _in_order(spills: list[Spill], schema: pa.Schema) -> Iterator[pa.Table]:
    """Spills may interleave, as under DDP. A row is final once no unread spill starts before it."""
    spills = sorted(spills, key=lambda spill: spill.first)
    held, fresh = [schema.empty_table()], 0
    for spill, following in zip(spills, [*spills[1:], None], strict=True):
        held.append(_read(spill))
        fresh += len(held[-1])
        if fresh >= CHUNK or following is None:
            rows = pa.concat_tables(held, promote_options="default").sort_by("graph")  # a stable sort
            final = int(np.searchsorted(rows["graph"], following.first)) if following else len(rows)
            if final:
                yield rows[:final]
            held, fresh = [rows[final:]], 0


def _read(spill: Spill) -> pa.Table:
    try:
        with pa.OSFile(spill.path) as file:
            return pa.ipc.open_file(file).read_all()
    except FileNotFoundError as error:
        raise GXError(
            f"Part of the export, {spill.path}, is missing. On several machines, put the Trainer's "
            "`default_root_dir` on a disk that they all share."
        ) from error


def _as_text(rows: pa.Table) -> pa.Table:
    """`files.as_text` for Arrow, with no Python per cell. No header starts with users' text."""
    for index, field in enumerate(rows.schema):
        if field.type == pa.string():
            text = rows[index]
            formula = pc.is_in(pc.utf8_slice_codeunits(text, 0, 1), pa.array(FORMULA_STARTS))
            rows = rows.set_column(index, field, pc.if_else(formula, pc.utf8_replace_slice(text, 0, 0, "'"), text))
    return rows
