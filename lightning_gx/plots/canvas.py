"""Drawing steps that the kinds of heat map share: fitting points to a panel, edges, discs and text."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lightning_gx.plots.colours import FAINT, INK, colours

# Turns one map, `[nodes]` in [-1, 1], into a panel. What the maps of a graph share is prepared once.
Painter = Callable[[np.ndarray], Image.Image]

ZOOM = 2  # Pillow does not anti-alias shapes: they are drawn this much larger, then reduced.
TOP = 5  # how many nodes are named where naming all would hide the picture
MAX_EDGES = 8000  # more lines than this are a grey smear


@cache
def font(size: int) -> ImageFont.FreeTypeFont:
    """DejaVu Sans from matplotlib's files, since Pillow's own font has little beyond ASCII."""
    import matplotlib

    path = Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf"
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


def shorten(text: str, size: int, width: float) -> str:
    """`text` on one line, cut with an ellipsis to at most `width` pixels."""
    text = " ".join(text.split())[:400]
    while len(text) > 1 and (length := font(size).getlength(text)) > width:
        text = text[: max(0, min(len(text) - 2, int(len(text) * width / length)))] + "…"
    return text


def weakest_first(values: np.ndarray) -> np.ndarray:
    """The order in which to draw, so that the strongest nodes end up on top."""
    return np.argsort(np.nan_to_num(np.abs(values)), kind="stable")


def fit(points: np.ndarray, size: tuple[int, int], margin: float) -> np.ndarray:
    """Points `[n, 2]` centred in a panel, as large as its margin allows, and not stretched."""
    low, high = points.min(0), points.max(0)
    room = np.array(size) - 2 * margin
    scale = np.min(room / np.maximum(high - low, 1e-12))
    return (points - (low + high) / 2) * scale + np.array(size) / 2


def disc_radius(points: np.ndarray, largest: float) -> float:
    """A radius in pixels at which most neighbouring discs do not touch."""
    from scipy.spatial import KDTree

    if len(points) < 2:
        return largest
    sample = points[:: max(1, len(points) // 256)]
    nearest = KDTree(points, balanced_tree=False).query(sample, k=[2])[0]
    return float(np.clip(0.46 * np.median(nearest), 1, largest))


def with_edges(image: Image.Image, points: np.ndarray, edges: np.ndarray, colour: str = FAINT) -> Image.Image:
    """Draws `edges` `[E, 2]` on a zoomed image, unless there are too many to tell apart."""
    if len(edges) <= MAX_EDGES:
        pen, width = ImageDraw.Draw(image), 3 if len(edges) < 150 else 1
        for line in (ZOOM * points[edges]).reshape(-1, 4).tolist():
            pen.line(line, fill=colour, width=width)
    return image


def with_discs(
    zoomed: Image.Image, points: np.ndarray, values: np.ndarray, radius: float, rim: bool = True
) -> Image.Image:
    """A panel: a copy of the zoomed background with a coloured disc at each point, reduced to its true size.

    All discs are stamped in one array assignment, in which the last write to a pixel wins.
    """
    radius *= ZOOM
    reach = int(radius)
    dy, dx = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    distance = np.hypot(dx, dy)
    inside = distance <= radius
    order = weakest_first(values)
    rgba = np.full((len(order), 2, 4), 255, np.uint8)
    rgba[:, 0, :3] = colours(values[order])
    rgba[:, 1, :3] = rgba[:, 0, :3] * 0.6  # a darker rim keeps a pale disc visible on a pale ground
    on_rim = (distance[inside] > radius - 1.3) & (rim and radius >= 3)

    pixels = np.array(zoomed.convert("RGBA"))
    height, width = pixels.shape[:2]
    centres = (ZOOM * points[order]).round().astype(np.int32)
    x = np.clip(centres[:, :1] + dx[inside], 0, width - 1)
    y = np.clip(centres[:, 1:] + dy[inside], 0, height - 1)
    packed = rgba.view(np.uint32)[..., 0]
    pixels.view(np.uint32).ravel()[(y * width + x).ravel()] = packed[:, on_rim.astype(int)].ravel()
    return Image.fromarray(pixels).convert("RGB").reduce(ZOOM)


def write_labels(panel: Image.Image, points: np.ndarray, labels: Sequence[str], gap: float) -> Image.Image:
    """Writes each label beside its point, in order; one that finds no free place is left out.

    A label that fits within `gap`, the radius of the point's disc, is written on the disc.
    """
    pen = ImageDraw.Draw(panel)
    taken: list[tuple[float, float]] = []
    widths: list[float] = []
    for (x, y), label in zip(points.tolist(), labels, strict=True):
        label = shorten(label, 11, 110)
        half = font(11).getlength(label) / 2
        if half + 1.5 <= gap:
            pen.text((x, y), label, fill="black", font=font(11), anchor="mm")
            continue
        for dx, dy in (0, gap + 7), (0, -gap - 7), (gap + half + 3, 0), (-gap - half - 3, 0):
            u, v = min(max(x + dx, half + 1), panel.width - half - 1), y + dy
            clashes = (abs(u - a) < half + w + 3 and abs(v - b) < 13 for (a, b), w in zip(taken, widths, strict=True))
            if 6 <= v <= panel.height - 6 and not any(clashes):
                pen.text((u, v), label, INK, font(11), "mm", stroke_width=2, stroke_fill="white")
                taken.append((u, v))
                widths.append(half)
                break
    return panel


def same_size(pictures: list[Image.Image]) -> list[Image.Image]:
    """Centred on white sheets of one size, since W&B shows a list of pictures at the first one's size."""
    width, height = np.max([picture.size for picture in pictures], axis=0).tolist()
    sheets = [Image.new("RGB", (width, height), "white") for _ in pictures]
    for sheet, picture in zip(sheets, pictures):
        sheet.paste(picture, ((width - picture.width) // 2, (height - picture.height) // 2))
    return sheets
