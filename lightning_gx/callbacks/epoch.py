"""One pass over one loader: what is known about it, and its results."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lightning_gx.errors import GXError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure
    from PIL.Image import Image

    from lightning_gx.callbacks.verdict import Verdict


@dataclass(frozen=True)
class Score:
    """One measure of one explainer.

    Attributes:
        value: The figure that is logged. NaN if it is undefined, and then it is not logged.
        better: 1 if higher is better, -1 if lower is, 0 if the measure only describes.
        index: `[graphs]`, where there are values per graph: their positions in the data set, ascending.
        values: `[graphs]`, NaN where undefined; `value` is their mean.
        detail: Whether it only supports another measure, and so stays out of the verdict's table.
    """

    value: float
    better: int = 1
    index: np.ndarray | None = None
    values: np.ndarray | None = None
    detail: bool = False


@dataclass
class Epoch:
    """Readers put their results here; the session then logs them and writes them to `folder`.

    Attributes:
        stage: "val", "test" or "predict".
        number: The Trainer's current epoch.
        folder: This pass's own folder, the same on every rank. It may not exist yet.
        datamodule: The Trainer's, or None.
        rehearsal: Whether this is the trial on a few graphs, whose results are thrown away.
        num_classes: Set once the model has been called.
        num_graphs: How many graphs were explained.
        skipped: The graphs that could not be, each with its `row`, `graph_id` and `reason`.
        scores: By measure and explainer; logged as `{stage}/{measure}/{explainer}`.
        seconds: Each explainer's cost per graph.
        tables: By name; written as `{name}.csv` and logged to W&B. Columns of PIL images are left out of the
            CSV, and may hold None.
        figures: By name; written as `{name}.png` and logged to W&B.
        heatmaps: By explainer, the few fixed graphs.
        notes: What the user should know, such as a class with no correct prediction. Each is also a warning.
        verdict: Set after a test epoch, before the `last` readers finish.
        files: Files to point the user to, by a few words on each.
    """

    stage: str
    number: int
    folder: Path
    datamodule: Any = None
    rehearsal: bool = False
    num_classes: int = 0
    num_graphs: int = 0
    skipped: list[dict[str, Any]] = field(default_factory=list)
    scores: dict[tuple[str, str], Score] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    tables: dict[str, "pd.DataFrame"] = field(default_factory=dict)
    figures: dict[str, "Figure | Image"] = field(default_factory=dict)
    heatmaps: dict[str, list["Image"]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    verdict: "Verdict | None" = None
    files: dict[str, Path] = field(default_factory=dict)

    def about(self, name: str) -> Any:
        """What the datamodule says of the whole set (`attribute_names`, `concepts`, `synthetic`), or None."""
        return getattr(self.datamodule, name, None)

    def class_names(self, given: list[str] | None = None) -> list[str]:
        """The names given to a callback, else the datamodule's, else numbers."""
        names = [str(name) for name in given or self.about("class_names") or []]
        if given and len(names) != self.num_classes:
            raise GXError(f"{len(names)} class names were given, but the model has {self.num_classes} classes.")
        return names if len(names) == self.num_classes else [f"class {n}" for n in range(self.num_classes)]
