"""A small graph whose nodes have names, such as a scene with no photograph: each name on a coloured tag."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from lightning_gx.plots.canvas import ZOOM, Painter, font, shorten, with_edges
from lightning_gx.plots.colours import MUTED, colours

COLUMNS, WIDTH, HEIGHT = 5, 88, 32  # of the grid of places for tags


def painter(pos: np.ndarray, edges: np.ndarray, labels: Sequence[str]) -> Painter:
    """Each node takes a place on a grid as near as it can to `pos` `[nodes, 2]`, so that no tags overlap."""
    from scipy.optimize import linear_sum_assignment

    rows = max(8, -(-len(pos) // (COLUMNS - 1)))
    row, column = np.divmod(np.arange(rows * COLUMNS), COLUMNS)
    # Rows are staggered, so that few edges run straight through other tags.
    places = np.stack([(column + 0.5 + row % 2 / 2) * WIDTH, (row + 0.5) * HEIGHT], 1)
    wanted = places.min(0) + (pos - pos.min(0)) / np.maximum(np.ptp(pos, axis=0), 1e-9) * np.ptp(places, axis=0)
    points = places[linear_sum_assignment(((wanted[:, None] - places) ** 2).sum(2))[1]]

    size = int((COLUMNS + 0.5) * WIDTH), rows * HEIGHT
    blank = Image.new("RGB", (size[0] * ZOOM, size[1] * ZOOM), "white")
    ground = with_edges(blank, points, edges, "#9aa3af").reduce(ZOOM)
    names = [shorten(label, 11, WIDTH - 12) for label in labels]
    ink = Image.new("L", size)
    pen = ImageDraw.Draw(ink)
    for point, name in zip(points.tolist(), names, strict=True):
        pen.text(point, name, 255, font(11), "mm")
    halves = np.array([(font(11).getlength(name) / 2 + 4, 9) for name in names])
    tags = np.hstack([points - halves, points + halves]).tolist()

    def paint(values: np.ndarray) -> Image.Image:
        panel = ground.copy()
        pen = ImageDraw.Draw(panel)
        for tag, fill in zip(tags, colours(values).tolist(), strict=True):
            pen.rounded_rectangle(tag, 3, tuple(fill), MUTED)
        panel.paste("black", mask=ink)
        return panel

    return paint
