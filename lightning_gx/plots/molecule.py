"""A molecule drawn by RDKit, with a coloured disc behind each atom."""

from io import BytesIO

import numpy as np
from PIL import Image, ImageChops
from rdkit import Chem, rdBase
from rdkit.Chem.Draw import rdMolDraw2D

from lightning_gx.plots.canvas import ZOOM, Painter, disc_radius, with_discs

SIZE = 360, 280
BOND = 34  # pixels at most, so that a small molecule is not blown up to fill the panel


def matching_molecule(smiles: str, nodes: int, edges: np.ndarray) -> Chem.Mol | None:
    """The molecule whose atom i is node i and whose bonds are `edges` `[E, 2]` (low end first), or None.

    Featurisers drop hydrogens, keep the written ones or add all of them; each reading is tried.
    """
    keep_hydrogens = Chem.SmilesParserParams()
    keep_hydrogens.removeHs = False
    with rdBase.BlockLogs():
        plain = Chem.MolFromSmiles(smiles)
        if plain is None:
            return None
        readings = plain, Chem.MolFromSmiles(smiles, keep_hydrogens), Chem.AddHs(plain)
    for molecule in readings:
        if molecule is not None and molecule.GetNumAtoms() == nodes:
            bonds = sorted(sorted((b.GetBeginAtomIdx(), b.GetEndAtomIdx())) for b in molecule.GetBonds())
            if bonds == sorted(edges.tolist()):
                return molecule
    return None


def painter(molecule: Chem.Mol) -> Painter:
    """RDKit draws the skeleton once, in black; each map's discs are then multiplied into it."""
    drawer = rdMolDraw2D.MolDraw2DCairo(*SIZE)
    options = drawer.drawOptions()
    options.useBWAtomPalette()  # colour means score, not element
    options.padding, options.fixedBondLength, options.bondLineWidth = 0.07, BOND, 1.5
    options.prepareMolsBeforeDrawing = False
    drawer.DrawMolecule(rdMolDraw2D.PrepareMolForDrawing(molecule, addChiralHs=False))
    drawer.FinishDrawing()
    skeleton = Image.open(BytesIO(drawer.GetDrawingText())).convert("RGB")
    points = np.array([tuple(drawer.GetDrawCoords(atom)) for atom in range(molecule.GetNumAtoms())])
    radius = disc_radius(points, largest=15)
    blank = Image.new("RGBA", (SIZE[0] * ZOOM, SIZE[1] * ZOOM), "white")
    return lambda values: ImageChops.multiply(with_discs(blank, points, values, radius, rim=False), skeleton)
