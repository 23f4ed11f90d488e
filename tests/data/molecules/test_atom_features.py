from pathlib import Path

import torch
from rdkit import Chem, RDConfig

from lightning_gx.data.molecules.features import FEATURE_NAMES, Featuriser, widen

ELEMENTS = (
    "C N O S F Si P Cl Br Mg Na Ca Fe As Al I B V K Tl Yb Sb Sn Ag Pd Co Se Ti Zn H Li Ge Cu Au Ni Cd In "
    "Mn Zr Cr Pt Hg Pb other"
)


def plain_features(atom):
    def one_hot(value, choices):
        return [choice == (value if value in choices else choices[-1]) for choice in choices]

    return [
        *one_hot(atom.GetSymbol(), ELEMENTS.split()),
        *one_hot(atom.GetDegree(), range(11)),
        *one_hot(atom.GetValence(Chem.ValenceType.IMPLICIT), range(7)),
        atom.GetFormalCharge(),
        atom.GetNumRadicalElectrons(),
        *one_hot(str(atom.GetHybridization()), ["SP", "SP2", "SP3", "SP3D", "SP3D2"]),
        atom.GetIsAromatic(),
        *one_hot(atom.GetTotalNumHs(), range(5)),
    ]


def featurise(mols):
    featuriser = Featuriser()
    for mol in mols:
        featuriser.add(mol)
    return widen(featuriser.codes()), featuriser.edge_index()


def test_acetate_worked_on_paper():
    x, edge_index = featurise([Chem.MolFromSmiles("CC(=O)[O-]")])
    assert x.shape == (4, 75)
    assert {FEATURE_NAMES[column]: x[3, column].item() for column in x[3].nonzero().flatten()} == {
        "element O": 1,
        "degree 1": 1,
        "implicit valence 0": 1,
        "formal charge": -1,
        "hybridisation sp2": 1,
        "hydrogens 0": 1,
    }
    assert sorted(map(tuple, edge_index.T.tolist())) == [(0, 1), (1, 0), (1, 2), (1, 3), (2, 1), (3, 1)]


def test_features_equal_a_plain_loop():
    lines = Path(RDConfig.RDDataDir, "NCI", "first_5K.smi").read_text().splitlines()[::12]
    odd = [
        "[Na+].[Cl-]",
        "[CH3]",
        "*C",
        "[U+6]",
        "[2H]O",
        "FS(F)(F)(F)(F)F",
        "[nH]1cccc1",
        "[H][H]",
        "[ReH9-2]",
    ]
    mols = [mol for text in [*lines, *odd] if (mol := Chem.MolFromSmiles(text))]
    expected = torch.tensor([plain_features(atom) for mol in mols for atom in mol.GetAtoms()]).float()
    assert torch.equal(featurise(mols)[0], expected)
