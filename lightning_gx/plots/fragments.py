"""Small pictures of mined substructures (Pope et al. 2019, Figure 2)."""

from collections.abc import Sequence
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw

from lightning_gx.plots.canvas import ZOOM, fit, font, shorten
from lightning_gx.plots.colours import INK, MUTED
from lightning_gx.plots.layout import layout

SIZE = 260, 180


def draw_smarts(smarts: str) -> Image.Image:
    """A molecular fragment, with no hydrogens added. Aromatic bonds are dashed, also in part of a ring."""
    from rdkit import Chem
    from rdkit.Chem.Draw import rdMolDraw2D

    # Read as SMILES, since RDKit draws a query's bonds as alternatives. Sanitising would refuse open rings.
    fragment = Chem.MolFromSmiles(smarts.replace("#0", "*"), sanitize=False)
    for atom in fragment.GetAtoms():
        atom.SetNoImplicit(True)
    fragment.UpdatePropertyCache(strict=False)
    drawer = rdMolDraw2D.MolDraw2DCairo(*SIZE)
    options = drawer.drawOptions()
    options.fixedBondLength, options.prepareMolsBeforeDrawing = 40, False  # type: ignore[assignment]
    drawer.DrawMolecule(rdMolDraw2D.PrepareMolForDrawing(fragment, kekulize=False, addChiralHs=False))
    drawer.FinishDrawing()
    return Image.open(BytesIO(drawer.GetDrawingText())).convert("RGB")


def draw_labelled(labels: Sequence[str], edges: Sequence[Sequence[int]]) -> Image.Image:
    """A fragment of any graph: its nodes' labels, joined by `edges` (pairs of nodes, each once)."""
    pairs = np.array(edges)[:, :2]
    # The long axis runs down the picture, since names in a chain fit above each other but not side by side.
    points = ZOOM * fit(layout(len(labels), pairs)[:, ::-1], SIZE, margin=18)
    image = Image.new("RGB", (ZOOM * SIZE[0], ZOOM * SIZE[1]), "white")
    pen, face = ImageDraw.Draw(image), font(11 * ZOOM)
    for line in points[pairs].reshape(-1, 4).tolist():
        pen.line(line, fill=MUTED, width=3)
    for (x, y), label in zip(points.tolist(), labels, strict=True):
        text = shorten(label, 11, 72)
        half_width, half_height = face.getlength(text) / 2 + 4 * ZOOM, 8 * ZOOM
        box = x - half_width, y - half_height, x + half_width, y + half_height
        pen.rounded_rectangle(box, 5 * ZOOM, fill="#e8f0fa", outline=MUTED, width=ZOOM)
        pen.text((x, y), text, INK, face, "mm")
    return image.reduce(ZOOM)
