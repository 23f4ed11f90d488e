"""Fills the report's template. Jinja escapes every value, and all pictures are embedded."""

import math
import re
from collections import Counter
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from lightning_gx.callbacks.epoch import Epoch
from lightning_gx.callbacks.outputs import gallery
from lightning_gx.callbacks.outputs.shortlist import Example, Outcome
from lightning_gx.callbacks.verdict import Cell, Verdict
from lightning_gx.plots.colours import colours
from lightning_gx.plots.glossary import TERMS, term
from lightning_gx.version import __version__

TABLE_ROWS = 200
NOT_SHOWN = ("separability_by_k",)  # the numbers behind a figure that is on the page


def render(epoch: Epoch, title: str, classes: list[str], counts: Counter[Outcome], examples: list[Example]) -> str:
    """The page. `counts` covers every explained graph; `examples` come in the order in which to show them."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"term": term, "embedded": gallery.embedded, "number": _number}
    verdict = epoch.verdict
    cards = gallery.cards(examples, verdict.explainers if verdict else list(epoch.seconds), epoch)
    tables = {name: table for name, table in epoch.tables.items() if name not in NOT_SHOWN and len(table)}
    return environment.get_template("report.html.jinja").render(
        title=title,
        epoch=epoch,
        classes=classes,
        total=counts.total(),
        right=sum(count for outcome, count in counts.items() if outcome.right),
        labelled=sum(count for outcome, count in counts.items() if outcome.right is not None),
        verdict=verdict,
        bars=_bars(verdict) if verdict and verdict.basis else [],
        sentences=[_with_titles(sentence) for sentence in verdict.sentences] if verdict else [],
        cards=cards,
        shown={card.example.outcome for card in cards},
        ramp=", ".join(f"rgb({r} {g} {b})" for r, g, b in colours(np.linspace(-1, 1, 7))),
        topics=sorted({*tables, *epoch.figures} - {"verdict"}, key=lambda name: ([*TERMS, name].index(name), name)),
        tables=tables,
        table_rows=TABLE_ROWS,
        is_picture=lambda value: isinstance(value, Image.Image),
        version=__version__,
    )


def _bars(verdict: Verdict) -> list[dict[str, Any]]:
    """The deciding measure for each explainer, with its value and interval as percentages of the axis."""
    cells = {name: verdict.cells.get((verdict.basis or "", name), Cell(math.nan)) for name in verdict.explainers}
    marks = np.array([(cell.value, cell.low, cell.high) for cell in cells.values()])
    low, high = min(0, np.nanmin(marks)), max(1e-9, np.nanmax(marks))
    places = 100 * (marks - low) / (high - low)
    return [
        {"name": name, "cell": cell, "zero": -100 * low / (high - low), "at": at, "low": start, "high": end}
        for (name, cell), (at, start, end) in zip(cells.items(), places.tolist(), strict=True)
    ]


def _with_titles(sentence: str) -> str:
    """A sentence of the verdict with titles in place of log names: Grad-CAM for grad_cam."""
    return re.sub(r"(?<=[:,] )\w+(?=[,.]| \()|(?<=\()\w+(?=\))", lambda name: term(name[0]).title, sentence)


def _number(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "n/a"
    # Adding 0.0 turns a rounded -0.0 into 0.0.
    return f"{round(value, 3) + 0.0:.3f}".replace("-", "−") if isinstance(value, float) else str(value)
