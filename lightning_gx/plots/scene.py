"""The boxes of the five highest-scoring objects on their photograph (Pope et al. 2019, Figure 3)."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from lightning_gx.plots.backdrop import backdrop
from lightning_gx.plots.canvas import TOP, Painter, font, shorten, weakest_first
from lightning_gx.plots.colours import INK, colours

SIDE = 440
TAG = 17  # height of a box's name tag


def painter(boxes: np.ndarray, labels: Sequence[str] | None, image_path: str) -> Painter | None:
    """Draws `boxes` `[nodes, 4]` (x, y, width, height in pixels); None when there is no photograph."""
    found = backdrop(image_path, SIDE)
    if found is None:
        return None
    photograph, scale = found
    corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:].clip(0)]) * scale
    corners = corners.clip(0, np.tile(np.array(photograph.size) - 1, 2)).round()

    def paint(values: np.ndarray) -> Image.Image:
        panel = photograph.copy()
        pen = ImageDraw.Draw(panel)
        # An object that scores 0 is not among the top ones, however few others score.
        top = [node for node in weakest_first(values)[-TOP:] if abs(values[node]) > 0]
        fills = {node: tuple(colours(values[[node]])[0].tolist()) for node in top}
        for node in top:
            pen.rectangle(corners[node].tolist(), outline=INK, width=5)
            pen.rounded_rectangle(_inset(corners[node]), outline=fills[node], width=3)
        tags: list[tuple[float, float, float]] = []
        for node in reversed(top):
            name = shorten(labels[node] if labels else f"object {node}", 12, 150)
            width = font(12).getlength(name) + 8
            x, y = _free_corner(corners[node], width, tags, panel.size)
            tags.append((x, y, width))
            pen.rectangle((x, y, x + width, y + TAG), fill=fills[node], outline=INK)
            pen.text((x + 4, y + TAG / 2 + 1), name, fill="black", font=font(12), anchor="lm")
        return panel

    return paint


def _inset(box: np.ndarray) -> list[float]:
    """The box one pixel further in, which leaves a dark line on both sides of the colour."""
    near = box[:2] + 1
    return [*near, *np.maximum(box[2:] - 1, near)]


def _free_corner(
    box: np.ndarray, width: float, tags: list[tuple[float, float, float]], size: tuple[int, int]
) -> tuple[float, float]:
    """Where a tag goes: at the box's top left, or below the tags that are already there."""
    x, y = max(0, min(box[0], size[0] - width - 1)), min(box[1], size[1] - TAG - 1)
    step = TAG if y < size[1] - TOP * TAG else -TAG
    while any(x < u + w and u < x + width and abs(y - v) < TAG for u, v, w in tags):
        y += step
    return x, y
