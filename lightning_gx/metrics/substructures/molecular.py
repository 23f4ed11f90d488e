"""Search molecules for a fragment, with RDKit."""

from collections.abc import Sequence

import numpy as np
from rdkit import Chem

from lightning_gx.metrics.substructures.budget import Budget
from lightning_gx.metrics.substructures.graphs import Fragment, LabelledGraphs
from lightning_gx.metrics.substructures.screen import Screen

BARE_SYMBOLS = {"B", "C", "N", "O", "P", "S", "F", "Cl", "Br", "I", "b", "c", "n", "o", "p", "s"}
AROMATIC, SINGLE = int(Chem.BondType.AROMATIC), int(Chem.BondType.SINGLE)


class MolecularSearch:
    """A fragment is named by a canonical SMARTS, and a match is a set of atoms that this SMARTS finds.

    Atoms differ by element, aromaticity and charge. Hydrogen counts, isotopes and stereochemistry are left
    out. Fragments are never sanitised, so a piece of an aromatic ring stays aromatic.
    """

    default_nodes = 16

    def __init__(self, molecules: Sequence[Chem.Mol]) -> None:
        self._molecules = molecules
        self._elements: dict[str, str] = {}
        labels: list[str] = []
        bonds = []
        for molecule in molecules:
            first = len(labels)
            labels += [self._label(molecule.GetAtomWithIdx(i)) for i in range(molecule.GetNumAtoms())]
            for bond in map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())):
                bonds.append((first + bond.GetBeginAtomIdx(), first + bond.GetEndAtomIdx(), bond.GetBondType()))
        edges = np.array(bonds, dtype=np.int64).reshape(-1, 3)
        counts = np.array([molecule.GetNumAtoms() for molecule in molecules], dtype=np.int64)
        self.graphs = LabelledGraphs(labels, edges, counts)

        # The screen must let through all that a SMARTS matches: there, "N" has any charge, and an unwritten
        # bond is single or aromatic.
        loose = edges.copy()
        loose[edges[:, 2] == AROMATIC, 2] = SINGLE
        self._screen = Screen(LabelledGraphs([self._elements[label] for label in labels], loose, counts))
        self._loose: dict[str, Fragment] = {}

    def identify(self, fragment: Fragment) -> str:
        """Return the fragment's canonical SMARTS."""
        # Ranked inside its molecule, the same fragment would be written differently for different neighbours.
        piece = Chem.RWMol()
        for label in fragment.labels:
            atom = Chem.Atom(6)  # Only its symbol is written.
            atom.SetIsAromatic(self._elements[label].islower())
            piece.AddAtom(atom)
        for a, b, kind in fragment.edges:
            piece.AddBond(a, b, Chem.BondType.values[kind])
        piece.UpdatePropertyCache(strict=False)
        Chem.FastFindRings(piece)
        # Outside a whole ring, "cc" would also match the single bond between two rings: write "c:c".
        open_ring = any(
            kind == AROMATIC and not piece.GetBondWithIdx(i).IsInRing() for i, (_, _, kind) in enumerate(fragment.edges)
        )
        smarts = Chem.MolFragmentToSmiles(
            piece, range(len(fragment.labels)), atomSymbols=fragment.labels, allBondsExplicit=open_ring
        )
        self._loose[smarts] = Fragment(
            tuple(self._elements[label] for label in fragment.labels),
            tuple((a, b, SINGLE if kind == AROMATIC else kind) for a, b, kind in fragment.edges),
        )
        return smarts

    def name(self, form: str) -> str:
        """Return the SMARTS itself."""
        return form

    def matches(self, form: str, budget: Budget) -> np.ndarray:
        """Return the molecule of every match."""
        query = Chem.MolFromSmarts(form)
        # RDKit follows the query's numbering, and meets dead ends sooner from heteroatoms and branches.
        atoms = sorted(query.GetAtoms(), key=lambda atom: (atom.GetAtomicNum() == 6, -atom.GetDegree()))
        query = Chem.RenumberAtoms(query, [atom.GetIdx() for atom in atoms])
        candidates = self._screen.graphs(self._loose[form])
        budget.spend(300 + 8 * len(candidates))
        settings = Chem.SubstructMatchParameters()
        settings.maxMatches = 0  # No limit; RDKit would stop at 1,000.
        counts = [len(self._molecules[i].GetSubstructMatches(query, settings)) for i in candidates.tolist()]
        budget.spend(sum(counts))
        return np.repeat(candidates, counts)

    def _label(self, atom: Chem.Atom) -> str:
        """Write an atom as SMARTS, and remember its uncharged form."""
        element = atom.GetSymbol().lower() if atom.GetIsAromatic() else atom.GetSymbol().replace("*", "#0")
        charge = atom.GetFormalCharge()
        sign = "" if charge == 0 else f"{charge:+d}".removesuffix("1")
        label = element if element in BARE_SYMBOLS and not sign else f"[{element}{sign}]"
        self._elements[label] = element
        return label
