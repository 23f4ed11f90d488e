"""Nuclei as coloured discs over their tissue (Jaume et al. 2021, supplement, Figures 3 and 4)."""

import numpy as np
from PIL import Image, ImageEnhance

from lightning_gx.plots.backdrop import backdrop
from lightning_gx.plots.canvas import ZOOM, Painter, disc_radius, with_discs, with_edges

SIDE = 480


def painter(pos: np.ndarray, edges: np.ndarray, image_path: str) -> Painter | None:
    """Draws at `pos` `[nodes, 2]`, x then y in the image's pixels.

    None when there is no image, or when nuclei lie outside it (positions in micrometres, say): discs on the
    wrong cells would mislead.
    """
    found = backdrop(image_path, SIDE * ZOOM)
    if found is None:
        return None
    image, scale = found
    if (pos < -1).any() or (pos * scale > np.array(image.size) + 1).any():
        return None
    points = pos * scale / ZOOM
    # Eosin is close to the scale's reds, so the tissue loses some of its colour.
    paled = Image.blend(ImageEnhance.Color(image).enhance(0.45), Image.new("RGB", image.size, "white"), 0.25)
    ground = with_edges(paled, points, edges, "#6b6478").convert("RGBA")
    radius = max(1, 0.85 * disc_radius(points, largest=9))
    return lambda values: with_discs(ground, points, values, radius)
