"""Predictions and node scores as a Parquet or CSV file."""

from typing import TYPE_CHECKING, Literal

from lightning_gx.callbacks.base import Part, Reader
from lightning_gx.callbacks.epoch import Epoch
from lightning_gx.errors import GXError
from lightning_gx.files import write_csv

if TYPE_CHECKING:
    from lightning_gx.callbacks.outputs.spill import Spill


class ExplanationWriter(Reader):
    """Writes `explanations.parquet` or `explanations.csv` after `predict` and `test`: one row per node.

    Rows are in input order, with the user's identifiers, the prediction, the class probabilities and each
    explainer's raw scores. `skipped.csv` beside it lists what could not be read or explained. Batches wait on
    disk, so memory does not grow with the output, and the file appears only when it is complete.

    Args:
        format: The kind of file.
        target: Write the scores for the predicted class, or for every class.
        class_names: For the columns and values; by default the datamodule's.
    """

    stages = ("test", "predict")

    def __init__(
        self,
        format: Literal["parquet", "csv"] = "parquet",
        target: Literal["predicted", "all"] = "predicted",
        class_names: list[str] | None = None,
    ) -> None:
        super().__init__()
        if format not in ("parquet", "csv"):
            raise GXError(f"`format` must be parquet or csv; got {format!r}.")
        if target not in ("predicted", "all"):
            raise GXError(f"`target` must be predicted or all; got {target!r}.")
        self.format, self.target, self.class_names = format, target, class_names

    def read(self, part: Part) -> "Spill":
        from lightning_gx.callbacks.outputs.rows import node_rows
        from lightning_gx.callbacks.outputs.spill import spill

        rows = node_rows(part, part.epoch.class_names(self.class_names), every_class=self.target == "all")
        return spill(rows, part.epoch.folder)

    def finish(self, records: list["Spill"], epoch: Epoch) -> None:
        import pandas as pd

        from lightning_gx.callbacks.outputs.spill import merge

        path = epoch.folder / f"explanations.{self.format}"
        if path in epoch.files.values():
            raise GXError(f"Two ExplanationWriters would both write {path.name}. Keep one for each format.")
        # Written first, so that a complete export never lacks its list of what is missing.
        entries = [*(epoch.about("skipped") or []), *epoch.skipped]
        skipped = pd.DataFrame(entries, columns=["row", "graph_id", "reason"], dtype=object)
        write_csv(skipped.astype("string"), epoch.folder / "skipped.csv")
        merge(records, path)
        epoch.files[f"Predictions and scores ({self.format})"] = path
        if len(skipped):
            epoch.files[f"Skipped rows ({len(skipped)})"] = epoch.folder / "skipped.csv"
