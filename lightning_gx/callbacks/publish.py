"""Send an epoch's results to the run's folder, the terminal and W&B."""

import math
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from lightning_gx import files
from lightning_gx.callbacks.epoch import Epoch
from lightning_gx.errors import GXWarning

if TYPE_CHECKING:
    import pandas as pd

WANDB_TABLE_ROWS = 10_000  # W&B cuts longer tables; the CSV is whole.
_MATPLOTLIB = threading.Lock()  # It is not thread-safe.


def scalars(epoch: Epoch, suffix: str) -> dict[str, float]:
    return {
        _key(epoch, measure, explainer) + suffix: float(score.value)
        for (measure, explainer), score in epoch.scores.items()
        if not math.isnan(score.value)
    }


def results(epoch: Epoch, trainer: Any, suffix: str) -> None:
    """Everything but the scalars, which Lightning logs. On rank 0."""
    tables = epoch.tables | ({"verdict": epoch.verdict.table()} if epoch.verdict else {})
    for name, table in tables.items():
        files.write_csv(table.drop(columns=_picture_columns(table)), epoch.folder / f"{files.safe_name(name)}.csv")
    pictures = _save_pictures(epoch)
    for logger in trainer.loggers:
        # By name: each of Lightning's two packages has a class of its own.
        if any(kind.__name__ == "WandbLogger" for kind in type(logger).__mro__):
            _to_wandb(logger, epoch, pictures, tables, suffix, trainer.global_step)
    for note in dict.fromkeys(epoch.notes):
        warnings.warn(note, GXWarning, stacklevel=1)
    if epoch.stage != "val":
        _print(epoch)


def _save_pictures(epoch: Epoch) -> dict[str, list[Path]]:
    groups: dict[str, dict[str, Any]] = {
        name: {files.safe_name(name): figure} for name, figure in epoch.figures.items()
    }
    for explainer, pictures in epoch.heatmaps.items():
        groups[f"heatmaps/{explainer}"] = {f"heatmaps/{explainer}_{n}": picture for n, picture in enumerate(pictures)}
    saved: dict[str, list[Path]] = {}
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # Encoding a PNG lets other threads run.
        jobs = [
            (key, pool.submit(_save, picture, epoch.folder / f"{stem}.png"))
            for key, group in groups.items()
            for stem, picture in group.items()
        ]
    for key, job in jobs:
        if error := job.exception():  # A picture is not worth a training run.
            epoch.notes.append(f"The picture {key} could not be saved ({type(error).__name__}: {error}).")
        else:
            saved.setdefault(key, []).append(job.result())
    return saved


def _save(picture: Any, path: Path) -> Path:
    with files.atomic(path) as temporary:
        if hasattr(picture, "savefig"):
            with _MATPLOTLIB:
                picture.savefig(temporary, format="png")
        else:
            picture.save(temporary, format="png", compress_level=1)
    return path


def _to_wandb(
    logger: Any,
    epoch: Epoch,
    pictures: dict[str, list[Path]],
    tables: dict[str, "pd.DataFrame"],
    suffix: str,
    step: int,
) -> None:
    import wandb

    if epoch.stage == "val":
        for (measure, explainer), score in epoch.scores.items():
            if score.better:
                summary = "last,max" if score.better > 0 else "last,min"
                key = _key(epoch, measure, explainer) + suffix
                logger.experiment.define_metric(key, step_metric="trainer/global_step", summary=summary)
    media: dict[str, Any] = {}
    for name, paths in pictures.items():
        images = [wandb.Image(str(path)) for path in paths]
        media[name] = images[0] if name in epoch.figures else images
    for name, table in tables.items():
        table = table.head(WANDB_TABLE_ROWS).astype(object)
        table = table.where(table.notna(), None)
        for column in _picture_columns(table):
            table[column] = [None if picture is None else wandb.Image(picture) for picture in table[column]]
        media[f"{name}_table" if name in media else name] = wandb.Table(list(table.columns), table.values.tolist())
    if media:
        logger.log_metrics({f"{epoch.stage}/{name}{suffix}": value for name, value in media.items()}, step=step)


def _print(epoch: Epoch) -> None:
    lines = []
    if epoch.verdict:
        kind = "synthetic " if epoch.about("synthetic") else ""
        lines += [f"Explainers on {epoch.num_graphs} {kind}test graphs\n", epoch.verdict.text(), ""]
    places = ({"Heat maps": epoch.folder / "heatmaps"} if epoch.heatmaps else {}) | epoch.files
    lines += [f"{what[:1].upper()}{what[1:]}: {path}" for what, path in places.items()]
    if lines:
        print("", *lines, sep="\n")  # The progress bar has not ended its line.


def _picture_columns(table: "pd.DataFrame") -> list[str]:
    from PIL.Image import Image

    candidates = [column for column in table.columns if table[column].dtype == object]
    return [column for column in candidates if any(isinstance(cell, Image) for cell in table[column])]


def _key(epoch: Epoch, measure: str, explainer: str) -> str:
    return f"{epoch.stage}/{measure}/{explainer}"
