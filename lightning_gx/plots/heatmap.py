"""Heat maps of one graph: picks the drawing from the graph's fields, and adds titles and a colour bar."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch_geometric.data import Data

from lightning_gx.errors import GXError
from lightning_gx.plots import names, network, scene, tissue
from lightning_gx.plots.canvas import Painter, font, shorten
from lightning_gx.plots.colours import FAINT, INK, MUTED, colours, to_unit

COLUMNS = 4  # further maps start a new row
GAP, TITLE, FOOT, BAR = 8, 26, 36, 180  # pixels


def draw(graph: Data, scores: np.ndarray, titles: Sequence[str], caption: str = "") -> Image.Image:
    """The graph's maps side by side, on one colour scale.

    Args:
        graph: One graph. See `painter` for the fields that choose the drawing.
        scores: Raw scores `[nodes, K]`. The scale runs from 0 to the largest of all K maps, or symmetrically
            about 0 when a score is negative. A score that is not finite is grey.
        titles: A title for each map.
        caption: A line above the maps.
    """
    scores = np.asarray(scores)
    if scores.shape != (graph.num_nodes, len(titles)) or not len(titles):
        raise GXError(
            f"Scores of shape {list(scores.shape)} do not fit {graph.num_nodes} nodes and {len(titles)} "
            "titles. Give one row for each node and one title for each column."
        )
    values, peak = to_unit(scores)
    paint = painter(graph)
    panels = [paint(column) for column in values.T]

    width, height = max(panels[0].width, BAR + 140) + GAP, panels[0].height + TITLE + GAP
    columns, rows, top = min(len(panels), COLUMNS), -(-len(panels) // COLUMNS), TITLE if caption else 0
    sheet = Image.new("RGB", (columns * width + GAP, top + rows * height + FOOT), "white")
    pen = ImageDraw.Draw(sheet)
    pen.text((sheet.width / 2, 16), shorten(caption, 13, sheet.width - 2 * GAP), MUTED, font(13), "mm")
    for index, (panel, title) in enumerate(zip(panels, titles, strict=True)):
        x, y = (index % COLUMNS + 0.5) * width + GAP / 2, top + index // COLUMNS * height
        pen.text((x, y + TITLE / 2), shorten(str(title), 14, width - GAP), INK, font(14), "mm")
        sheet.paste(panel, (int(x - panel.width / 2), y + TITLE))
    _colour_bar(sheet, peak, signed=bool((values < 0).any()))
    return sheet


def painter(graph: Data) -> Painter:
    """The first of these drawings that the graph's fields allow.

    1. `smiles` that fits the graph's nodes and edges: the molecule.
    2. `boxes` and `image_path`: the top objects on the photograph.
    3. `pos` and `image_path`: nuclei over the tissue.
    4. Nodes and lines, at `pos` or else laid out from the edges, named by `node_label`.
    """
    nodes = graph.num_nodes
    if not nodes:
        return lambda values: Image.new("RGB", (320, 80), "white")
    edges, labels, image_path = _edges(graph), _labels(graph), _text(graph, "image_path")
    if smiles := _text(graph, "smiles"):
        from lightning_gx.plots import molecule

        if (found := molecule.matching_molecule(smiles, nodes, edges)) is not None:
            return molecule.painter(found)
    if (boxes := _columns(graph, "boxes", 4)) is not None:
        # Without the photograph a scene reads better by its relationships than by its overlapping boxes.
        if paint := scene.painter(boxes, labels, image_path):
            return paint
    elif (pos := _columns(graph, "pos", 2)) is not None:
        return tissue.painter(pos, edges, image_path) or network.painter(pos, edges, labels)
    from lightning_gx.plots.layout import layout

    if labels and nodes <= network.SMALL and max(map(len, labels)) > 2:  # too long to write on a disc
        return names.painter(layout(nodes, edges), edges, labels)
    return network.painter(layout(nodes, edges), edges, labels)


def _colour_bar(sheet: Image.Image, peak: float, signed: bool) -> None:
    pen = ImageDraw.Draw(sheet)
    left, top = (sheet.width - BAR) // 2, sheet.height - FOOT + 4
    ramp = colours(np.linspace(-1 if signed else 0, 1 if peak else 0, BAR))
    sheet.paste(Image.fromarray(np.tile(ramp, (10, 1, 1))), (left, top))
    pen.rectangle((left - 1, top - 1, left + BAR, top + 10), outline=FAINT)
    pen.text((left - 7, top + 5), f"−{peak:.3g}" if signed else "0", INK, font(12), "rm")
    pen.text((left + BAR + 7, top + 5), f"{peak:.3g}", INK, font(12), "lm")
    pen.text((left + BAR / 2, top + 21), "score" if peak else "no node scores", MUTED, font(11), "mm")


def _edges(graph: Data) -> np.ndarray:
    """Undirected edges `[E, 2]`, each once with its low end first, and no self-loops."""
    if graph.edge_index is None:
        return np.zeros((0, 2), np.int64)
    low, high = np.sort(graph.edge_index.cpu().numpy().astype(np.int64), axis=0)
    keys = np.sort((low * graph.num_nodes + high)[low != high])
    return np.stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], graph.num_nodes), 1)


def _field(graph: Data, name: str) -> Any:
    """A field of the graph or None; a batch of one graph wraps text in a list, which is taken off."""
    value = getattr(graph, name, None)
    return value[0] if isinstance(value, list) and getattr(graph, "num_graphs", None) == 1 else value


def _text(graph: Data, name: str) -> str:
    return str(_field(graph, name) or "")


def _labels(graph: Data) -> list[str] | None:
    labels = _field(graph, "node_label")
    if labels is None or len(labels) != graph.num_nodes:
        return None
    return [str(label) for label in (labels.tolist() if torch.is_tensor(labels) else labels)]


def _columns(graph: Data, name: str, count: int) -> np.ndarray | None:
    """The first `count` columns of a field, when every node has that many finite numbers."""
    value = _field(graph, name)
    if value is None:
        return None
    array = torch.as_tensor(value).detach().cpu().double().numpy()
    fits = array.ndim == 2 and len(array) == graph.num_nodes and array.shape[1] >= count
    return array[:, :count] if fits and np.isfinite(array[:, :count]).all() else None
