"""What the measures with one value per graph share."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from lightning_gx.callbacks.base import Part, Reader
from lightning_gx.callbacks.epoch import Epoch, Score
from lightning_gx.explanation import Explanation
from lightning_gx.metrics.base import GraphMetric

Values = dict[tuple[str, str], Tensor]  # By measure and explainer, with a row per graph.
Record = tuple[np.ndarray, dict[tuple[str, str], np.ndarray]]


class Measure(Reader):
    """Scores every explainer on every graph. A subclass writes `score`.

    Attributes:
        better: 1 if higher values are better, -1 if lower ones are, else 0.
        spread: Whether the standard deviation is logged too, as `{measure}_std`.
    """

    better = 1
    spread = False

    def score(self, part: Part, explanation: Explanation) -> dict[str, Tensor]:
        """Values `[graphs]` by the measure's name, NaN where undefined."""
        raise NotImplementedError

    def score_all(self, part: Part) -> Values:
        """Override it where the explainers can share work."""
        return {
            (measure, name): values
            for name, explanation in part.explanations.items()
            for measure, values in self.score(part, explanation).items()
        }

    def read(self, part: Part) -> Record:
        values = {key: value.cpu().double().numpy() for key, value in self.score_all(part).items()}
        return part.index.numpy(), values

    def finish(self, records: list[Record], epoch: Epoch) -> None:
        for (measure, explainer), index, values in joined(records):
            self.report(epoch, measure, explainer, index, values, self.better)

    def report(self, epoch: Epoch, measure: str, name: str, index: np.ndarray, values: np.ndarray, better: int) -> None:
        metric = GraphMetric(sync_on_compute=False)  # The values are already every rank's.
        metric.update(torch.from_numpy(values))
        result = {key: float(value) for key, value in metric.compute().items()}
        epoch.scores[measure, name] = Score(result["mean"], better, index, values)
        if self.spread:
            epoch.scores[f"{measure}_std", name] = Score(result["std"], 0, detail=True)
        if result["undefined"]:
            epoch.scores[f"{measure}_undefined", name] = Score(result["undefined"], 0, detail=True)


def joined(records: list[Record]) -> Iterator[tuple[tuple[str, str], np.ndarray, np.ndarray]]:
    """For each measure and explainer: the graphs' positions in ascending order, and their values."""
    pieces = defaultdict(list)
    for index, values in records:
        for key, value in values.items():
            pieces[key].append((index, value))
    for key in sorted(pieces, key=lambda key: key[1]):  # The same order, whichever rank met an explainer first.
        index, value = (np.concatenate(column) for column in zip(*pieces[key]))
        order = index.argsort()
        yield key, index[order], value[order]
