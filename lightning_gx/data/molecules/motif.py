"""Molecules labelled by a known substructure, so that explanations can be checked against the truth."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, combinations, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lightning_gx.data.cache import Entry, cached_tensors
from lightning_gx.data.molecules.layout import Layout
from lightning_gx.data.molecules.module import MoleculeBase
from lightning_gx.data.source import Source, attach
from lightning_gx.errors import GXError

CARBONYL = "[CX3]=[OX1]"
CLASSES = ["absent", "present"]
MAX_TRUTHS = 64


class MotifDataModule(MoleculeBase):
    """Does a molecule contain a motif? The classes are "absent" and "present".

    `node_truth` `[atoms, T]` marks the motif's atoms. A molecule with several matches has several valid
    explanations, a column each: every union of one or more matches of each pattern. T is at most 64; past
    that a molecule keeps its smallest unions and the union of all. Unused columns, and all those of a
    molecule without the motif, are empty.

    Args:
        smarts: A SMARTS pattern, or a list of patterns that must all match. By default a carbonyl group.
        path: Your molecules, as a table, SDF or .smi file. By default the 5,000 molecules from the
            National Cancer Institute that come with RDKit.
        smiles_column: The column with the structures; by default "smiles" or a name like it.
        id_column: The column that identifies molecules in results; by default a usual one ("id", "name").
        split_column: A column of train, val and test, to use instead of a drawn split.
        encoding: Of text files, such as cp1252.
    """

    def __init__(
        self,
        smarts: str | list[str] = CARBONYL,
        path: str | None = None,
        smiles_column: str | None = None,
        id_column: str | None = None,
        split_column: str | None = None,
        encoding: str = "utf-8",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.smarts = [smarts] if isinstance(smarts, str) else list(smarts)
        self.path = path
        self.layout = Layout(None, smiles_column, id_column, split_column, encoding)

    def labelled_path(self) -> str | Path:
        from rdkit import RDConfig

        return self.path or Path(RDConfig.RDDataDir, "NCI", "first_5K.smi")

    def read(self, predict_path: str | None) -> Source:
        if predict_path is not None:
            return super().read(predict_path)
        patterns = _compile(self.smarts)
        source = super().read(None)
        smiles = source.graphs.smiles
        key = self.cache_key(smiles, self.smarts, MAX_TRUTHS)
        tensors, labels = cached_tensors("motifs", key, lambda: _match(smiles, patterns), self.cache_dir)
        attach(source.graphs, "node_truth", tensors["truth"], source.graphs.ptr)
        return replace(source, labels=labels, classes=CLASSES)


def _compile(smarts: Sequence[str]) -> list[Any]:
    from rdkit import Chem, rdBase

    with rdBase.BlockLogs():
        patterns = [Chem.MolFromSmarts(text) if len(str(text).split()) == 1 else None for text in smarts]
    if not patterns or None in patterns:
        wrong = smarts[patterns.index(None)] if patterns else ""
        raise GXError(f"{wrong!r} is not a SMARTS pattern. Give one such as 'c1ccccc1', or a list of them.")
    return patterns


def _match(smiles: Sequence[str], patterns: list[Any]) -> Entry:
    """The truths of all atoms, `[atoms, T]`, and each molecule's label."""
    from rdkit import Chem, rdBase

    from lightning_gx.data.molecules.records import progress

    labels, atoms, columns, start = [], [], [], 0
    with rdBase.BlockLogs():
        for mol in map(Chem.MolFromSmiles, progress(smiles, "Matching")):
            truths = alternatives([mol.GetSubstructMatches(pattern, maxMatches=10_000) for pattern in patterns])
            labels.append(CLASSES[bool(truths)])
            atoms += [start + atom for truth in truths for atom in truth]
            columns += [column for column, truth in enumerate(truths) for _ in truth]
            start += mol.GetNumAtoms()
    table = np.zeros((start, max(columns, default=0) + 1), dtype=bool)
    table[atoms, columns] = True
    return {"truth": torch.from_numpy(table)}, labels


def alternatives(matches: Sequence[Sequence[Sequence[int]]]) -> list[frozenset[int]]:
    """The valid sets of true atoms, given each pattern's matches; the union of all matches comes first."""
    if not all(matches):
        return []
    truths: list[frozenset[int]] = [frozenset()]
    for found in matches:
        subsets = chain.from_iterable(combinations(found, size) for size in range(1, len(found) + 1))
        unions = {frozenset(chain(*subset)) for subset in islice(subsets, 4 * MAX_TRUTHS)}
        joined = {truth | union for truth in truths for union in unions}
        truths = sorted(joined, key=lambda truth: (len(truth), sorted(truth)))[:MAX_TRUTHS]
    everything = frozenset(chain(*chain(*matches)))
    return [everything, *(truth for truth in truths if truth != everything)][:MAX_TRUTHS]
