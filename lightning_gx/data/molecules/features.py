"""The 75 atom features of Pope et al. (2019), stored as 8 bytes an atom and widened per batch."""

from array import array
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

if TYPE_CHECKING:
    from rdkit.Chem import Mol

VERSION = 1  # raise it when the features change: it keys caches, and older checkpoints are then refused
_SYMBOLS = (
    "C N O S F Si P Cl Br Mg Na Ca Fe As Al I B V K Tl Yb Sb Sn Ag Pd Co Se "
    "Ti Zn H Li Ge Cu Au Ni Cd In Mn Zr Cr Pt Hg Pb other"
)
ELEMENTS = _SYMBOLS.split()
HYBRIDISATIONS = ("SP", "SP2", "SP3", "SP3D", "SP3D2")
FEATURE_NAMES = (
    *(f"element {symbol}" for symbol in ELEMENTS),
    *(f"degree {count}" for count in range(11)),
    *(f"implicit valence {count}" for count in range(7)),
    "formal charge",
    "radical electrons",
    *(f"hybridisation {name.lower()}" for name in HYBRIDISATIONS),
    "aromatic",
    *(f"hydrogens {count}" for count in range(5)),
)
_ONE_HOT_STARTS = [
    FEATURE_NAMES.index(name)
    for name in ("element C", "degree 0", "implicit valence 0", "hybridisation sp", "hydrogens 0")
]
_PLAIN_COLUMNS = [FEATURE_NAMES.index(name) for name in ("formal charge", "radical electrons", "aromatic")]


class Featuriser:
    """Collects molecules one at a time, so that none need be kept, and encodes them all at once."""

    def __init__(self) -> None:
        from rdkit.Chem import Atom

        self.node_counts: list[int] = []
        self.bond_counts: list[int] = []
        self._ends = array("i"), array("i")
        # Mapping unbound methods over the atoms is the cheapest way through RDKit's Python layer.
        getters = (
            Atom.GetAtomicNum,
            Atom.GetDegree,
            Atom.GetNumImplicitHs,  # the implicit valence
            Atom.GetHybridization,
            Atom.GetTotalNumHs,
            Atom.GetFormalCharge,
            Atom.GetNumRadicalElectrons,
            Atom.GetIsAromatic,
        )
        self._columns = [(getter, array("h")) for getter in getters]

    def add(self, mol: "Mol") -> None:
        atoms = list(map(mol.GetAtomWithIdx, range(mol.GetNumAtoms())))
        bonds = list(map(mol.GetBondWithIdx, range(mol.GetNumBonds())))
        for getter, values in self._columns:
            values.extend(map(getter, atoms))
        self._ends[0].extend([bond.GetBeginAtomIdx() for bond in bonds])
        self._ends[1].extend([bond.GetEndAtomIdx() for bond in bonds])
        self.node_counts.append(len(atoms))
        self.bond_counts.append(len(bonds))

    def codes(self) -> Tensor:
        """`[atoms, 8]` int8: the columns of the five one-hot features, then charge, radicals, aromatic.

        A value outside a one-hot list takes the list's last column, as in the paper's featuriser.
        """
        from rdkit.Chem import GetPeriodicTable, HybridizationType

        element, degree, valence, hybrid, hydrogens, *plain = (np.asarray(column) for _, column in self._columns)
        slots = (
            _position(element, [GetPeriodicTable().GetAtomicNumber(symbol) for symbol in ELEMENTS[:-1]]),
            degree.clip(0, 10),
            valence.clip(0, 6),
            _position(hybrid, [int(HybridizationType.names[name]) for name in HYBRIDISATIONS[:-1]]),
            hydrogens.clip(0, 4),
        )
        columns = [start + slot for start, slot in zip(_ONE_HOT_STARTS, slots, strict=True)]
        return torch.from_numpy(np.stack(columns + plain, axis=1).astype(np.int8))

    def edge_index(self) -> Tensor:
        """`[2, 2 * bonds]`: each bond in both directions, numbered within its molecule."""
        pairs = np.stack([np.asarray(ends, dtype=np.int64) for ends in self._ends], axis=1)
        return torch.from_numpy(np.stack([pairs.ravel(), pairs[:, ::-1].ravel()]))


def _position(values: np.ndarray, known: list[int]) -> np.ndarray:
    """Each value's index in `known`, or `len(known)`."""
    table = np.full(256, len(known), dtype=np.int16)
    table[known] = range(len(known))
    return table[values]


def widen(codes: Tensor) -> Tensor:
    """`[atoms, 75]` float32 features from `Featuriser.codes`."""
    x = torch.zeros(len(codes), len(FEATURE_NAMES), dtype=torch.float32)
    x.scatter_(1, codes[:, :5].long(), 1.0)
    x[:, _PLAIN_COLUMNS] = codes[:, 5:].float()
    return x
