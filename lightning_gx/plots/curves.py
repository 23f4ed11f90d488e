"""The fidelity curves of several explainers."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from lightning_gx.plots.colours import INK, LINES, MUTED
from lightning_gx.plots.glossary import term

MARKERS = "osD^vPX"  # seven shapes by six colours: no two explainers look alike, in grey either


def fidelity_curves(shares: ArrayLike, plus: Mapping[str, ArrayLike], minus: Mapping[str, ArrayLike]) -> Figure:
    """Fid+ and Fid− against the share of nodes, with `random` as a dashed black reference.

    Args:
        shares: The shares of top-scoring nodes `[S]`, as fractions.
        plus: For each explainer, the mean drop in probability without those nodes `[S]`.
        minus: For each explainer, the mean drop with those nodes alone `[S]`.
    """
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    styles = {name: _style(name, index) for index, name in enumerate({**plus, **minus})}
    lines = {}
    for axes, curves, title, action in (
        (left, plus, "Fidelity+ (higher is better)", "removed"),
        (right, minus, "Fidelity− (lower is better)", "kept"),
    ):
        for name, values in curves.items():
            (lines[name],) = axes.plot(shares, values, **styles[name])
        axes.set_title(title, loc="left", fontsize=11, color=INK)
        axes.set_xlabel(f"Top-scoring nodes {action}", color=MUTED)
        axes.set_xticks(shares)
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.grid(axis="y", color="#e6e9ed")
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(colors=MUTED)
    left.set_ylabel("Drop in the predicted class's probability", color=MUTED)
    titles = [term(name).title for name in lines]
    legend = figure.legend(lines.values(), titles, loc="outside right center", frameon=False, fontsize=9)
    for text in legend.get_texts():
        text.set_parse_math(False)  # a user's name for an explainer may hold dollar signs
    return figure


def _style(name: str, index: int) -> dict[str, Any]:
    if name == "random":
        return {"color": "black", "linestyle": "--", "linewidth": 2.4, "zorder": 3}
    return {"color": LINES[index % len(LINES)], "marker": MARKERS[index % len(MARKERS)], "markersize": 5}
