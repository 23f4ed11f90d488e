"""Turns a table, a SMILES list or an SDF file into records: a SMILES string and the cells beside it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rdkit import Chem
from tqdm import tqdm

from lightning_gx.data.molecules.layout import Layout
from lightning_gx.data.table_formats import fold, read_lines
from lightning_gx.data.tables import find_column, read_table
from lightning_gx.errors import GXError

MAX_ATOMS = 2000
MAX_MOLECULES = 5_000_000
SMILES_COLUMNS = ("smiles", "canonical_smiles", "canonical smiles", "isomeric_smiles", "structure", "mol")
ID_COLUMNS = (
    *("id", "graph_id", "mol_id", "molecule_id", "compound_id", "compound id", "molecule chembl id", "cid"),
    *("name", "compound", "title"),
)
_SDF_FIELD = re.compile(r"^>[^<\n]*<([^\n]*)>[^\n]*\n((?:[^\n]*\S[^\n]*\n)*)", re.MULTILINE)


@dataclass
class Records:
    """A file's molecules, before any is checked.

    Args:
        rows: The row in a table, the line in a SMILES list, the record in an SDF; from 1.
        smiles: One string per record.
        ids: The user's identifiers; blank where there is none.
        cells: Gives a named column, or refuses the name.
        atom_numbers: For an SDF, the file's number for each atom of the SMILES string.
        problems: Why a record, by position, holds no molecule.
    """

    rows: list[int]
    smiles: list[str]
    ids: list[str]
    cells: Callable[[str], list[str]]
    atom_numbers: list[list[int]] | None = None
    problems: dict[int, str] = field(default_factory=dict)


def _choose(layout: Layout, named: str | None, usual: Sequence[str], columns: Sequence[str]) -> str | None:
    """The column that the user named, or else the first of the usual names that is there."""
    present = set(map(fold, columns))
    if named is not None and (fold(named) in present or not layout.unlabelled):
        return named
    return next((name for name in usual if name in present), None)


def read_records(path: Path, layout: Layout) -> Records:
    """Read by the file's ending: .sdf, .sd or .mol; .smi; anything else is a table. Each may be gzipped."""
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    if ending in (".sdf", ".sd", ".mol"):
        return _read_sdf(path, layout)
    # A bare list needs no header: its first line is a molecule already.
    first = next(read_lines(path, layout.encoding)).split() if ending in (".csv", ".txt") else []
    if ending == ".smi" or (len(first) == 1 and not layout.label and Chem.MolFromSmiles(first[0])):
        records = _read_smiles_list(path, layout)
    else:
        records = _read_table(path, layout)
    _check_count(len(records.rows), path)
    return records


def _check_count(count: int, path: Path) -> None:
    if not count:
        raise GXError(f"{path.name} holds no molecules.")
    if count > MAX_MOLECULES:
        raise GXError(f"{path.name} has more than the limit of {MAX_MOLECULES:,} molecules. Divide it.")


def _read_table(path: Path, layout: Layout) -> Records:
    table = read_table(path, [layout.label, layout.smiles, layout.split, *SMILES_COLUMNS], layout.encoding)
    similar = [fold(name) for name in table.columns if "smile" in fold(name)]
    usual = [*SMILES_COLUMNS[:4], *(similar if len(similar) == 1 else ()), *SMILES_COLUMNS[4:]]
    if (smiles := _choose(layout, layout.smiles, usual, table.columns)) is None:
        raise GXError(
            f"{path.name} has no column 'smiles'. Name it with `smiles_column`. Its "
            f"columns are: {', '.join(map(repr, table.columns[:100]))}."
        )
    name = _choose(layout, layout.id, ID_COLUMNS, table.columns)
    ids = table.text(name) if name else [""] * len(table)
    return Records(table.rows.tolist(), table.text(smiles), ids, table.text)


def _read_smiles_list(path: Path, layout: Layout) -> Records:
    """Each line is a SMILES string and, after a space, perhaps its name."""

    def no_columns(name: str) -> list[str]:
        raise GXError(f"{path.name} is a plain list of SMILES, with no column {name!r}. Use a table or an SDF.")

    records = Records([], [], [], no_columns)
    for row, line in enumerate(read_lines(path, layout.encoding), start=1):
        words = line.split(maxsplit=1)
        if words and not words[0].startswith("#") and fold(words[0]) not in SMILES_COLUMNS:
            records.rows.append(row)
            records.smiles.append(words[0])
            records.ids.append("".join(words[1:]).strip())
    return records


def _read_sdf(path: Path, layout: Layout) -> Records:
    count = sum(1 for _ in _sdf_blocks(path, layout.encoding))
    _check_count(count, path)
    fields: list[dict[str, str]] = []

    def cells(wanted: str) -> list[str]:
        name = find_column(wanted, list(dict.fromkeys(name for found in fields for name in found)), path.name)
        return [found.get(name, "") for found in fields]

    numbers: list[list[int]] = []
    records = Records([], [], [], cells, numbers)
    for index, block in enumerate(progress(_sdf_blocks(path, layout.encoding), "Reading", count)):
        found = _SDF_FIELD.findall(block.partition("M  END")[2] + "\n")
        fields.append({name.strip(): value.strip() for name, value in found})
        smiles, atoms, problem = _from_mol_block(block)
        records.rows.append(index + 1)
        records.smiles.append(smiles)
        records.ids.append(block.partition("\n")[0].strip())
        numbers.append(atoms)
        if problem:
            records.problems[index] = problem
    # A record's title is its name; a field stands in only when asked for, or when titles tell nothing apart.
    titles = set(records.ids)
    usual = () if any(titles) and (len(titles) > 1 or count == 1) else ID_COLUMNS
    if name := _choose(layout, layout.id, usual, list({name for found in fields for name in found})):
        records.ids = cells(name)
    return records


def _sdf_blocks(path: Path, encoding: str) -> Iterator[str]:
    """Split at $$$$ here, so that a damaged record keeps its number and cannot swallow the next."""
    lines: list[str] = []
    for line in read_lines(path, encoding, newline=None):
        if line.startswith("$$$$"):
            yield _block(lines)
            lines = []
        else:
            lines.append(line)
    if "".join(lines).strip():
        yield _block(lines)


def _block(lines: list[str]) -> str:
    """A record's text, without the blank lines that joining files leaves above its three header lines."""
    counts = next((n for n, line in enumerate(lines) if line.rstrip().endswith(("V2000", "V3000"))), 0)
    extra = max(counts - 3, 0)
    return "".join(lines if "".join(lines[:extra]).strip() else lines[extra:])


def _from_mol_block(block: str) -> tuple[str, list[int], str]:
    """A record's SMILES and the file's number for each of its atoms, or else what is wrong with it."""
    mol = Chem.MolFromMolBlock(block, removeHs=False)
    if mol is None:
        return "", [], "unreadable SDF record" + diagnose(Chem.MolFromMolBlock(block, sanitize=False))
    if mol.GetNumHeavyAtoms() > MAX_ATOMS:
        return "", [], f"over {MAX_ATOMS} atoms"
    for atom in mol.GetAtoms():
        atom.SetIntProp("number", atom.GetIdx() + 1)
    mol = Chem.RemoveHs(mol)
    if not (smiles := Chem.MolToSmiles(mol)):
        return "", [], "no atoms"
    order = json.loads(mol.GetProp("_smilesAtomOutputOrder").replace(",]", "]"))
    return smiles, [mol.GetAtomWithIdx(index).GetIntProp("number") for index in order], ""


def diagnose(unchecked: Chem.Mol | None) -> str:
    """RDKit's objection to a molecule that parses but is chemically impossible, as ": ...", or ""."""
    problems = [] if unchecked is None else Chem.DetectChemistryProblems(unchecked)
    return f": {problems[0].Message().strip()}" if problems else ""


def progress(molecules: Iterable[str], action: str, total: int | None = None) -> Iterable[str]:
    """A progress bar, shown on a terminal once the work has taken two seconds."""
    return tqdm(molecules, action, total, unit=" molecules", delay=2, leave=False, disable=None)
