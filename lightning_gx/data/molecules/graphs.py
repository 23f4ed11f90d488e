"""Checks and featurises a file's molecules, and finds their scaffolds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from rdkit import Chem, rdBase

from lightning_gx.batches import assemble
from lightning_gx.data.molecules import features
from lightning_gx.data.molecules.layout import Layout
from lightning_gx.data.molecules.records import MAX_ATOMS, diagnose, progress, read_records
from lightning_gx.data.source import Source

_PARSER = Chem.SmilesParserParams()
_PARSER.parseName = False  # else "CC O" would be read as ethane, named O


def featurise_file(path: Path, layout: Layout) -> Source:
    """A graph per readable molecule, whose node i is atom i of its `smiles`; the rest are `skipped`.

    A molecule's group is its canonical SMILES without stereochemistry, which the features do not show:
    stereoisomers are the same graph to a model, and so count as duplicates.
    """
    with rdBase.BlockLogs():
        records = read_records(path, layout)
        labels, split = (None if name is None else records.cells(name) for name in (layout.label, layout.split))
        ids = [name or f"row {row}" for name, row in zip(records.ids, records.rows, strict=True)]
        featuriser, kept, groups, skipped = features.Featuriser(), [], [], []
        for index, smiles in enumerate(progress(records.smiles, "Featurising")):
            mol = records.problems.get(index) or _parse(smiles)
            if not isinstance(mol, str) and records.atom_numbers:
                mol = mol if mol.GetNumAtoms() == len(records.atom_numbers[index]) else "has no faithful SMILES"
            if isinstance(mol, str):
                skipped.append({"row": records.rows[index], "graph_id": ids[index], "reason": mol})
                continue
            featuriser.add(mol)
            kept.append(index)
            if not layout.unlabelled:  # data to predict is not split
                groups.append(Chem.MolToSmiles(mol, isomericSmiles=False))

    def pick(values: Sequence[Any] | None) -> Any:
        return None if values is None else [values[index] for index in kept]

    nodes = {"x": featuriser.codes()}
    if records.atom_numbers:
        nodes["node_id"] = torch.tensor([number for atoms in pick(records.atom_numbers) for number in atoms])
    graphs = assemble(
        torch.tensor(featuriser.node_counts, dtype=torch.long),
        2 * torch.tensor(featuriser.bond_counts, dtype=torch.long),
        nodes=nodes,
        edges={"edge_index": featuriser.edge_index()},
        graphs={
            "smiles": pick(records.smiles),
            "graph_id": pick(ids),
            "row": torch.tensor(pick(records.rows)),
        },
    )
    schema = {"features": f"75 atom features, version {features.VERSION}"}
    return Source(graphs, pick(labels), groups or None, pick(split), skipped, schema)


def _parse(smiles: str) -> Chem.Mol | str:
    """The molecule, or why there is none."""
    if not smiles:
        return "blank SMILES"
    if len(smiles) > 20 * MAX_ATOMS:
        return f"over {MAX_ATOMS} atoms"
    if not (smiles.isascii() and smiles.isprintable()):  # RDKit would stop there and keep the first part
        return "unparsable SMILES: it holds a line break or a character that is not ASCII"
    mol = Chem.MolFromSmiles(smiles, _PARSER)
    if mol is None:
        return "unparsable SMILES" + diagnose(Chem.MolFromSmiles(smiles, sanitize=False))
    if not mol.GetNumAtoms():
        return "no atoms"
    return mol if mol.GetNumAtoms() <= MAX_ATOMS else f"over {MAX_ATOMS} atoms"


def scaffolds(smiles: Sequence[str]) -> list[str]:
    """Each molecule's Murcko scaffold, without stereochemistry; "" for one with no ring."""
    from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

    with rdBase.BlockLogs():
        return [MurckoScaffoldSmiles(smiles=text) for text in progress(smiles, "Finding scaffolds")]
