"""The report's pictures, drawn and encoded so that they sit inside the page."""

import base64
import io
import math
from functools import reduce
from typing import NamedTuple

from matplotlib.figure import Figure
from PIL import Image, ImageChops

from lightning_gx.callbacks.epoch import Epoch
from lightning_gx.callbacks.outputs.shortlist import Example
from lightning_gx.plots.colours import to_unit
from lightning_gx.plots.heatmap import painter

MAX_BYTES = 6_000_000
ROW_PIXELS = 2000  # of pictures in a row, which the page then shows at about 60% of their size


class Panel(NamedTuple):
    """One explainer's map, and the raw score that full colour stands for."""

    explainer: str
    source: str
    peak: float


class Card(NamedTuple):
    example: Example
    panels: list[Panel]
    columns: int


def cards(examples: list[Example], explainers: list[str], epoch: Epoch) -> list[Card]:
    """A card for each example, until the page is as large as a mail should be."""
    made: list[Card] = []
    size = 0
    for example in examples:
        try:
            card = _card(example, [name for name in explainers if name in example.scores])
        except Exception as error:  # One picture is not worth the report.
            epoch.notes.append(f"The report could not draw {example.name}: {error}")
            continue
        size += sum(len(panel.source) for panel in card.panels)
        if size > MAX_BYTES:
            epoch.notes.append(f"To stay small, the report shows {len(made)} of {len(examples)} examples.")
            break
        made.append(card)
    return made


def embedded(picture: Image.Image | Figure) -> str:
    """A data URL. WebP is several times smaller than PNG on tissue, and sharper than JPEG on lines."""
    buffer = io.BytesIO()
    if isinstance(picture, Figure):
        picture.savefig(buffer, format="webp", dpi=130, pil_kwargs={"quality": 88, "method": 2})
    else:
        picture.save(buffer, "webp", quality=80, method=2)
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()


def _card(example: Example, explainers: list[str]) -> Card:
    paint = painter(example.graph)
    maps, peaks = zip(*(to_unit(example.scores[name]) for name in explainers), strict=True)
    pictures = [paint(values) for values in maps]
    # All panels lose the same white margins, so that they stay at one scale.
    frame = ImageChops.invert(reduce(ImageChops.darker, pictures)).getbbox() or (0, 0, 1, 1)
    sources = [embedded(picture.crop(frame)) for picture in pictures]
    panels = list(map(Panel, explainers, sources, peaks))
    rows = math.ceil(len(panels) / min(6, ROW_PIXELS // (frame[2] - frame[0])))
    return Card(example, panels, math.ceil(len(panels) / rows))
