"""Nodes as coloured discs joined by lines: cells with no image, and any graph with no drawing of its own."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from lightning_gx.plots.canvas import (
    TOP,
    ZOOM,
    Painter,
    disc_radius,
    fit,
    weakest_first,
    with_discs,
    with_edges,
    write_labels,
)

SMALL = 60  # up to this many nodes, a smaller panel does and every node is named


def painter(pos: np.ndarray, edges: np.ndarray, labels: Sequence[str] | None) -> Painter:
    """Draws at `pos` `[nodes, 2]` in any unit, with y pointing down as in an image."""
    small = len(pos) <= SMALL
    size = (400, 320) if small else (480, 480)
    points = fit(pos, size, margin=26 if small else 12)
    radius = disc_radius(points, largest=11 if small else 7)
    blank = Image.new("RGBA", (size[0] * ZOOM, size[1] * ZOOM), "white")
    ground = with_edges(blank, points, edges)

    def paint(values: np.ndarray) -> Image.Image:
        panel = with_discs(ground, points, values, radius)
        if labels is None:
            return panel
        named = weakest_first(values)[::-1]
        if not small:
            named = named[:TOP][np.abs(values[named[:TOP]]) > 0]
        return write_labels(panel, points[named], [labels[node] for node in named], radius)

    return paint
