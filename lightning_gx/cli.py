"""The `lightning-gx` command: LightningCLI with the defaults that a first run needs."""

import argparse
import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.loggers import WandbLogger
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lightning_gx import saved_config, terminal
from lightning_gx.callbacks.outputs.writer import ExplanationWriter
from lightning_gx.errors import GXError

DEFAULT_CALLBACKS = [
    *("Saliency", "GradCAM", "ExcitationBackprop", "ContrastiveExcitationBackprop", "Random"),
    *("Fidelity", "FidelityCurve", "Contrastivity", "Sparsity", "Report"),
]
DEFAULTS = {
    "model": {"class_path": "lightning_gx.GCNClassifier"},
    "data": {"class_path": "lightning_gx.MotifDataModule"},
    "trainer": {
        "max_epochs": 25,
        "callbacks": [
            *({"class_path": f"lightning_gx.{name}"} for name in DEFAULT_CALLBACKS),
            {"class_path": "ModelCheckpoint", "init_args": {"monitor": "val/loss", "filename": "best"}},
        ],
    },
}
PROGRAM = "lightning-gx"


class CLI(LightningCLI):
    """Settings come from, in rising precedence: `DEFAULTS` or the checkpoint, config files, the command line."""

    def __init__(self, args: list[str] | None = None) -> None:
        self.checkpoint: dict[str, Any] = {}
        self._restored = False
        args = sys.argv[1:] if args is None else args
        usage = {name: {"usage": f"{PROGRAM} {name} [--config FILE] [options]"} for name in self.subcommands()}
        with terminal.quiet(training=args[:1] == ["fit"]):
            super().__init__(
                args=args,
                seed_everything_default=0,
                save_config_callback=saved_config.SaveRun,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
                parser_class=terminal.Parser,
                parser_kwargs={"prog": PROGRAM, "description": "Train graph classifiers and explain them.", **usage},
            )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--online", action="store_true", help="Log to W&B's server, and not to an offline run.")
        for size, target in (("num_features", "in_channels"), ("num_classes", "num_classes")):
            parser.link_arguments("data", f"model.init_args.{target}", self._size(size), apply_on="instantiate")

    def _prepare_subcommand_parser(self, klass: type, subcommand: str, **kwargs: Any) -> LightningArgumentParser:
        parser = super()._prepare_subcommand_parser(klass, subcommand, **kwargs)
        parser.set_defaults(weights_only=True)
        if subcommand == "test":
            parser.set_defaults(verbose=False)  # The verdict says it in a tenth of the lines.
        if subcommand == "predict":
            parser.add_argument("--input", type=str | None, help="The unlabelled file or folder.")
            parser.set_defaults(return_predictions=False)  # They go to a file, so memory does not grow with them.
        return parser

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        args = list(args)
        if args and args[0] in self.subcommands() and not {"-h", "--help"} & set(args):
            args.insert(1, f"--config={json.dumps(self._base_config(args[0], args[1:]))}")
        self.config = parser.parse_args(args)

    def _parse_ckpt_path(self) -> None:
        """Lightning's version lets the checkpoint override the command line."""

    def before_instantiate_classes(self) -> None:
        config = self.config[str(self.subcommand)]
        if self.subcommand != "fit" and not config.ckpt_path:
            raise GXError(f"`{self.subcommand}` needs trained weights: add --ckpt_path FILE, as printed by `fit`.")
        if config.ckpt_path and not self.checkpoint:  # It was named in a config file.
            self.checkpoint = saved_config.load_checkpoint(config.ckpt_path)
        if config.get("input"):
            config.data.init_args.predict_path = config.input

    def after_instantiate_classes(self) -> None:
        if self.checkpoint:
            saved_config.check_weights(self.checkpoint, self.model)

    def instantiate_trainer(self, **kwargs: Any) -> pl.Trainer:
        config = self.config_init[str(self.subcommand)]
        if config.trainer.logger is None:
            if not config.online:
                os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
            os.environ.setdefault("WANDB_QUIET", "true")
            root = Path(config.trainer.default_root_dir or ".").resolve()
            root.mkdir(parents=True, exist_ok=True)
            kwargs["logger"] = WandbLogger(
                save_dir=root, offline=not config.online, project=os.environ.get("WANDB_PROJECT", PROGRAM)
            )
        if config.trainer.accelerator == "auto" and torch.backends.mps.is_available():
            kwargs["accelerator"] = "cpu"  # Apple's GPUs lack the 64-bit arithmetic that the measures use.
        callbacks = config.trainer.callbacks or []
        callbacks = callbacks if isinstance(callbacks, list) else [callbacks]
        if self.subcommand == "predict" and not any(isinstance(one, ExplanationWriter) for one in callbacks):
            kwargs["callbacks"] = [*callbacks, ExplanationWriter()]
        return super().instantiate_trainer(**kwargs)

    def after_fit(self) -> None:
        best = getattr(self.trainer.checkpoint_callback, "best_model_path", "")
        if best and self.trainer.is_global_zero:
            print(f"\nCheckpoint: {best}\nTest it with: {PROGRAM} test --ckpt_path {shlex.quote(best)}")

    def after_test(self) -> None:
        own = {key: value for key, value in self.trainer.callback_metrics.items() if key.count("/") < 2}
        self.trainer.print("Model:", ", ".join(f"{key} {value:.3f}" for key, value in own.items()))

    def _run_subcommand(self, subcommand: str) -> None:
        try:
            super()._run_subcommand(subcommand)
        except Exception:
            self._finish_wandb(exit_code=1)
            raise
        self._finish_wandb(exit_code=0)

    def _finish_wandb(self, exit_code: int) -> None:
        if run := getattr(sys.modules.get("wandb"), "run", None):
            folder, offline = str(Path(run.dir).parent), run.offline
            run.finish(exit_code)
            if offline and not exit_code:
                print(f"The W&B run is offline. To upload it: wandb sync {shlex.quote(folder)}")

    def _base_config(self, subcommand: str, args: list[str]) -> dict[str, Any]:
        peek = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        peek.add_argument("--ckpt_path")
        peek.add_argument("-c", "--config", action="append")
        given = peek.parse_known_args(args)[0]
        if given.ckpt_path in (None, "null"):
            return DEFAULTS
        self.checkpoint = saved_config.load_checkpoint(given.ckpt_path)
        return saved_config.settings_in(self.checkpoint, subcommand, optional=bool(given.config)) or DEFAULTS

    def _size(self, name: str) -> Any:
        def from_data(data: Any) -> int:
            state = self.checkpoint.get(type(data).__qualname__)
            if state and not self._restored:  # Before any file is read: `predict` needs no training data.
                data.load_state_dict(state)
                self._restored = True
            elif self.checkpoint and not state and (trained := saved_config.data_class(self.checkpoint)):
                raise GXError(
                    f"The checkpoint was trained with {trained}, not {type(data).__qualname__}. Leave --data out."
                )
            if not hasattr(type(data), name) and not hasattr(data, name):
                raise GXError(
                    f"The model's size comes from the data: give {type(data).__name__} an attribute `{name}`."
                )
            return getattr(data, name)

        from_data.__name__ = name
        return from_data


def main(args: list[str] | None = None) -> None:
    """Run the command. A user's mistake ends it with one short message."""
    try:
        CLI(args)
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, GXError):  # The parser wraps what constructors raise.
            cause = cause.__cause__
        if cause is None and not isinstance(error, MisconfigurationException | OSError):
            raise
        print(f"{PROGRAM}: error: {cause or error}", file=sys.stderr)
        raise SystemExit(2) from None
