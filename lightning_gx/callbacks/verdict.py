"""Which explainer to trust: bootstrap intervals over graphs, and a paired comparison with Random."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lightning_gx.callbacks.epoch import Epoch, Score
from lightning_gx.metrics.bootstrap import interval

if TYPE_CHECKING:
    import pandas as pd

MIN_GRAPHS = 20  # Below this a bootstrap interval is far too narrow.

# Only these say whether an explanation is right. The paper's fidelity rewards blanking everything, and noise
# is contrastive, sparse and unlike any other model's maps. In order of precedence:
QUESTIONS = {
    "attribution_auroc": "ranking the known true nodes first",
    "fidelity_plus": "finding the nodes whose removal changes the prediction",
}


@dataclass(frozen=True)
class Cell:
    """A measure of an explainer.

    Attributes:
        value: NaN if undefined.
        low: With `high`, the 95% interval; NaN where there are no values per graph, or too few.
        versus_random: "better", "same" (no evidence of a difference), "worse", or "" where not compared.
    """

    value: float
    low: float = math.nan
    high: float = math.nan
    versus_random: str = ""


@dataclass(frozen=True)
class Verdict:
    """Explainers by measures.

    Attributes:
        explainers: Best first by `basis`.
        measures: The columns.
        cells: By `(measure, explainer)`; a pair may be missing.
        seconds: Cost per graph, by explainer.
        basis: The measure that the sentences rest on, or None.
        sentences: The conclusion in plain words.
    """

    explainers: list[str]
    measures: list[str]
    cells: dict[tuple[str, str], Cell]
    seconds: dict[str, float]
    basis: str | None
    sentences: list[str]

    def table(self) -> "pd.DataFrame":
        """One row per explainer: each measure's value, interval and standing against Random."""
        import pandas as pd

        rows = []
        for name in self.explainers:
            cells = {measure: self.cells.get((measure, name), Cell(math.nan)) for measure in self.measures}
            row = {"explainer": name, **{measure: cell.value for measure, cell in cells.items()}}
            row["ms_per_graph"] = 1000 * self.seconds[name]
            for measure, cell in cells.items():
                row |= {f"{measure}_low": cell.low, f"{measure}_high": cell.high}
                row[f"{measure}_vs_random"] = cell.versus_random or None
            rows.append(row)
        frame = pd.DataFrame(rows)
        return frame.loc[:, frame.notna().any() | frame.columns.isin(self.measures)]

    def text(self, width: int = 110) -> str:
        """For a terminal, in blocks of as many measures as fit."""
        columns = [[measure, *(self._cell_text(measure, n) for n in self.explainers)] for measure in self.measures]
        columns.append(["ms/graph", *(f"{1000 * self.seconds[name]:.2f}" for name in self.explainers)])
        names = _padded(["explainer", *self.explainers])
        blocks = [names]
        for column in map(_padded, columns):
            if len(blocks[-1][0]) + len(column[0]) > width:
                blocks.append(names)
            blocks[-1] = [line + cell for line, cell in zip(blocks[-1], column)]
        key = "[95% interval over graphs]; against Random: + better, = no evidence of a difference, - worse"
        tables = ["\n".join(line.rstrip() for line in block) for block in blocks]
        return "\n\n".join([*tables, key, "\n".join(self.sentences)])

    def _cell_text(self, measure: str, explainer: str) -> str:
        cell = self.cells.get((measure, explainer), Cell(math.nan))
        if math.isnan(cell.value):
            return "n/a"
        bounds = "" if math.isnan(cell.low) else f" [{cell.low:.2f}, {cell.high:.2f}]"
        mark = {"better": " +", "same": " =", "worse": " -"}.get(cell.versus_random, "")
        return f"{cell.value:.3f}{bounds}{mark}"


def judge(epoch: Epoch, chance: str | None) -> Verdict:
    """The verdict on an epoch's scores. `chance` names the Random explainer, if there is one."""
    scores = {key: score for key, score in epoch.scores.items() if not score.detail}
    cells = {
        (measure, name): _cell(score, None if name == chance else scores.get((measure, chance or "")))
        for (measure, name), score in scores.items()
    }
    defined = {measure for (measure, _), cell in cells.items() if not math.isnan(cell.value)}
    basis = next((measure for measure in QUESTIONS if measure in defined), None)
    names = list(epoch.seconds)
    if basis:
        names.sort(key=lambda name: np.nan_to_num(-cells.get((basis, name), Cell(math.nan)).value, nan=np.inf))
    measures = sorted(dict.fromkeys(measure for measure, _ in cells), key=lambda measure: measure != basis)
    return Verdict(names, measures, cells, epoch.seconds, basis, _sentences(names, cells, scores, basis, chance))


def compare(score: Score, other: Score) -> str:
    """ "better" or "worse" if the 95% interval of the paired difference leaves out 0, else "same".

    "" if the two have too few graphs in common, or the measure has no direction.
    """
    if score.index is None or other.index is None or score.values is None or other.values is None:
        return ""
    _, ours, theirs = np.intersect1d(score.index, other.index, return_indices=True)
    difference = score.better * (score.values[ours] - other.values[theirs])
    if not score.better or np.isfinite(difference).sum() < MIN_GRAPHS:
        return ""
    low, high = interval(difference)
    return "better" if low > 0 else "worse" if high < 0 else "same"


def _cell(score: Score, chance: Score | None) -> Cell:
    if score.values is None or np.isfinite(score.values).sum() < MIN_GRAPHS:
        return Cell(score.value)
    return Cell(score.value, *interval(score.values), compare(score, chance) if chance else "")


def _sentences(
    names: list[str],
    cells: dict[tuple[str, str], Cell],
    scores: dict[tuple[str, str], Score],
    basis: str | None,
    chance: str | None,
) -> list[str]:
    if basis is None or chance is None:
        return ["To learn which explainers do better than chance, add the Random and FidelityCurve callbacks."]
    standing = {name: cells[basis, name].versus_random for name in names if (basis, name) in cells}
    good = [name for name, result in standing.items() if result == "better"]
    poor = [name for name, result in standing.items() if result in ("same", "worse")]
    unknown = [name for name in names if name not in (*good, *poor, chance)]
    sentences = [f"Explainers are judged on {QUESTIONS[basis]} ({basis})."]
    if good:
        best = good[0]
        level = [name for name in good[1:] if compare(scores[basis, best], scores[basis, name]) != "better"]
        sentences.append(
            f"Best on this model: {best} ({cells[basis, best].value:.3f}, against {cells[basis, chance].value:.3f} "
            "by chance)." + (f" Not clearly behind it: {', '.join(level)}." if level else "")
        )
        sentences.append(f"Better than chance: {', '.join(good)}.")
    if poor:
        sentences.append(f"No better than chance here, so do not rely on: {', '.join(poor)}.")
    if unknown:
        sentences.append(f"Too few graphs (under {MIN_GRAPHS}) to judge: {', '.join(unknown)}.")
    if ("fidelity", chance) in cells:
        sentences.append("Pope's measure, fidelity, rewards blanking every node, so it plays no part in this.")
    return sentences


def _padded(column: list[str]) -> list[str]:
    return [cell.ljust(max(map(len, column)) + 3) for cell in column]
