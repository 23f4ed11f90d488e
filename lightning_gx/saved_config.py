"""A run's settings, saved in its folder, its logger and its checkpoints, and read back from a checkpoint."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
import yaml
from pytorch_lightning.cli import SaveConfigCallback

from lightning_gx import files, runs
from lightning_gx.errors import GXError

FORMAT_VERSION = 1
KEY = "lightning_gx"
# A checkpoint may come from anyone, so it cannot make us import or call anything else.
TRUSTED = (
    *("lightning_gx.", "torch_geometric.explain."),
    *("pytorch_lightning.callbacks.ModelCheckpoint", "pytorch_lightning.callbacks.EarlyStopping"),
)
# The Trainer's settings that go on when training resumes. The others describe a machine, or where results go.
RESUMED = (
    *("max_epochs", "min_epochs", "max_steps", "accumulate_grad_batches", "check_val_every_n_epoch"),
    *("val_check_interval", "gradient_clip_val", "gradient_clip_algorithm", "precision"),
)


class SaveRun(SaveConfigCallback):
    """Puts the config and the checkpoints in the run's own folder, so that runs never clash."""

    def __init__(self, parser: Any, config: Any) -> None:
        super().__init__(parser, config, save_to_log_dir=False)
        self._text = self.parser.dump(self.config, skip_none=False)
        self._settings = yaml.safe_load(self._text)

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        self._folder = runs.run_folder(trainer)
        for callback in trainer.checkpoint_callbacks:
            if getattr(callback, "dirpath", "") is None:
                callback.dirpath = str(self._folder.resolve() / "checkpoints")  # type: ignore[attr-defined]
        super().setup(trainer, pl_module, stage)

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        monitors = [getattr(callback, "monitor", None) or "" for callback in trainer.checkpoint_callbacks]
        if monitors and all(monitor.startswith("val/") for monitor in monitors) and not sum(trainer.num_val_batches):
            raise GXError(
                f"Checkpoints are chosen by {monitors[0]}, but there are no validation graphs, so none would be saved. "
                "Keep a validation share, or list the callbacks with a ModelCheckpoint that has no monitor."
            )

    def save_config(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        with files.atomic(self._folder / "config.yaml") as temporary:
            temporary.write_text(self._text, encoding="utf-8")
        for logger in trainer.loggers:
            logger.log_hyperparams(self._settings)

    def on_save_checkpoint(self, trainer: pl.Trainer, pl_module: pl.LightningModule, checkpoint: dict) -> None:
        settings = self._settings | {"data": _with_absolute_paths(self._settings.get("data"))}
        checkpoint[KEY] = {"format_version": FORMAT_VERSION, "config": settings}


def load_checkpoint(path: str | Path) -> dict[str, Any]:
    """Without unpickling any code."""
    if not Path(path).is_file():
        raise GXError(f"There is no checkpoint at {path}. `fit` prints the path of the one that it keeps.")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError) as error:
        raise GXError(f"{path} is damaged, is no checkpoint, or holds pickled code, which is never loaded.") from error
    if not isinstance(checkpoint, dict) or "state_dict" not in checkpoint:
        raise GXError(f"{path} is not a Lightning checkpoint. Use one that `fit` wrote.")
    return checkpoint


def settings_in(checkpoint: dict[str, Any], subcommand: str, optional: bool) -> dict[str, Any] | None:
    """The model, data and callbacks that a checkpoint was trained with. If `optional`, None where it cannot say."""
    saved = checkpoint.get(KEY)
    problem = "It was not written by the lightning-gx command"
    if saved:
        if saved["format_version"] > FORMAT_VERSION:
            raise GXError(
                f"The checkpoint has format {saved['format_version']}, from a later version. Upgrade lightning_gx."
            )
        config, trainer = saved["config"], saved["config"]["trainer"]
        callbacks = trainer["callbacks"] or []
        callbacks = [
            one for one in (callbacks if isinstance(callbacks, list) else [callbacks]) if _runs_in(one, subcommand)
        ]
        kept = {name: trainer[name] for name in (RESUMED if subcommand == "fit" else ("precision",))}
        settings = {name: config[name] for name in ("seed_everything", "model", "data")}
        settings["trainer"] = kept | {"callbacks": callbacks}
        foreign = next(_foreign_code(settings), None)
        if foreign is None:
            return settings
        problem = f"It names {foreign}, and code is never imported on a checkpoint's word"
    if optional:
        return None
    raise GXError(f"The checkpoint alone is not enough. {problem}. Add --config with the run's config.yaml.")


def check_weights(checkpoint: dict[str, Any], model: torch.nn.Module) -> None:
    ours, saved = model.state_dict(), checkpoint["state_dict"]
    for name in ours:
        if name not in saved or not (torch.nn.parameter.is_lazy(ours[name]) or ours[name].shape == saved[name].shape):
            raise GXError(
                f"The checkpoint does not fit this {type(model).__name__}: {name} is missing or has another shape. "
                "Use the model and data settings that it was trained with."
            )


def data_class(checkpoint: dict[str, Any]) -> str | None:
    """The name of the built-in DataModule that a checkpoint was trained with, if it says."""
    path = (checkpoint.get(KEY, {}).get("config", {}).get("data") or {}).get("class_path", "")
    return path.rpartition(".")[2] if path.startswith("lightning_gx.") else None


def _runs_in(callback: dict[str, Any], subcommand: str) -> bool:
    if subcommand == "predict" and callback["class_path"] == "lightning_gx.Random":
        return False  # With no measures, there is nothing to compare it in.
    return subcommand == "fit" or not callback["class_path"].startswith(("pytorch_lightning.", "lightning."))


def _foreign_code(value: Any) -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ()):
        if (key == "class_path" and not str(item).startswith(TRUSTED)) or (key == "call" and item):
            yield str(item)
        yield from _foreign_code(item)


def _with_absolute_paths(data: dict[str, Any] | None) -> dict[str, Any] | None:
    """So that `test` finds the data from any folder."""
    if not data:
        return data

    def absolute(name: str, value: Any) -> Any:
        is_path = name in ("path", "root") or name.endswith(("_path", "_dir"))
        return str(Path(value).expanduser().resolve()) if is_path and isinstance(value, str) else value

    return data | {"init_args": {name: absolute(name, value) for name, value in data.get("init_args", {}).items()}}
