"""Figures 1 and 2 of the supplement of Jaume et al. (2021): a row per concept, a column per explainer."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lightning_gx.plots.colours import INK, LINES, MUTED

BINS = 20
# Colour first, then dashes. More classes or pairs than this could not be told apart, and are not drawn.
STYLES: list[dict[str, Any]] = [
    {"linestyle": dashes, "color": colour} for dashes, colour in product(("-", "--", ":"), LINES)
]


class Panel(NamedTuple):
    """An explainer's best attribute for a concept, with an array for each class or class pair."""

    attribute: str
    series: Sequence[np.ndarray]


Panels = Mapping[str, Mapping[str, Panel]]  # by explainer, then by concept


def class_histograms(panels: Panels, class_names: Sequence[str], k: int) -> Figure:
    """Per class, an attribute's histogram over the top `k` nodes; `series` holds values scaled to 0..1."""
    figure, cells = _grid(panels, f"Attributes of each graph's top {k} nodes, by class", sharey=False)
    for axes, panel in cells:
        series = [values[np.isfinite(values)] for values in panel.series]
        edges = np.histogram_bin_edges(np.concatenate(series), BINS)
        for values, style in zip(series, STYLES, strict=False):
            shares = np.histogram(values, edges)[0] / (len(values) or np.nan)
            axes.plot(edges.repeat(2)[1:-1], shares.repeat(2), linewidth=1.3, **style)
        axes.set_ylim(bottom=0)
    return _labelled(figure, class_names, "Attribute, scaled from 0 to 1 over all nodes", "Share of nodes")


def separability_curves(panels: Panels, pair_names: Sequence[str], ks: Sequence[int]) -> Figure:
    """Per class pair, separability against k; `series` holds a value for each of `ks`."""
    figure, cells = _grid(panels, "Class separability by the number of top nodes", sharey=True)
    for axes, panel in cells:
        for values, style in zip(panel.series, STYLES, strict=False):
            axes.plot(ks, values, marker=".", linewidth=1.3, **style)
    figure.axes[0].set_ylim(bottom=0)
    return _labelled(figure, pair_names, "Top nodes kept of each graph, k", "Wasserstein distance")


def _grid(panels: Panels, title: str, sharey: bool) -> tuple[Figure, list[tuple[Axes, Panel]]]:
    concepts = list(next(iter(panels.values())))
    figure = Figure(figsize=(3 + 2.3 * len(panels), 1 + 1.7 * len(concepts)), layout="constrained")
    grid = figure.subplots(len(concepts), len(panels), sharey=sharey, squeeze=False)
    figure.suptitle(title, color=INK)
    cells = []
    for (row, concept), (column, explainer) in product(enumerate(concepts), enumerate(panels)):
        axes, panel = grid[row, column], panels[explainer][concept]
        # Users' names may hold dollar signs, which must not be read as mathematics.
        axes.set_xlabel(panel.attribute, fontsize=8, color=MUTED, parse_math=False)
        if row == 0:
            axes.set_title(explainer, fontsize=10, color=INK, parse_math=False)
        if column == 0:
            axes.set_ylabel(concept, fontsize=10, color=INK, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.locator_params(nbins=4)
        axes.tick_params(colors=MUTED, labelsize=8)
        cells.append((axes, panel))
    return figure, cells


def _labelled(figure: Figure, names: Sequence[str], x_label: str, y_label: str) -> Figure:
    lines = list(figure.axes[0].lines)
    title = f"First {len(lines)} of {len(names)}" if len(names) > len(lines) else None
    legend = figure.legend(lines, names[: len(lines)], loc="outside right center", frameon=False, title=title)
    for text in legend.get_texts():
        text.set(parse_math=False, fontsize=9)
    figure.supxlabel(x_label, fontsize=10, color=MUTED)
    figure.supylabel(y_label, fontsize=10, color=MUTED)
    return figure
