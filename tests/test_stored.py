"""Checkpoints, configs and exports from each released format still open, and mean the same."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from lightning_gx.cli import CLI

CHECKPOINTS = sorted(Path(__file__).parent.glob("stored/*/*.ckpt"))
QUIET = ["--trainer.logger=false", "--trainer.enable_progress_bar=false", "--trainer.accelerator=cpu"]

pytestmark = pytest.mark.parametrize("checkpoint", CHECKPOINTS, ids=lambda path: f"{path.parent.name}-{path.stem}")


def test_the_checkpoint_gives_the_stored_export(checkpoint):
    CLI(["predict", f"--ckpt_path={checkpoint}", f"--input={checkpoint.with_suffix('.csv')}", *QUIET])
    (export,) = Path().glob("runs/*/predict/explanations.parquet")
    stored = pd.read_parquet(checkpoint.with_suffix(".parquet"))
    assert stored["score/grad_cam"].max() > 0
    pd.testing.assert_frame_equal(pd.read_parquet(export)[stored.columns], stored, rtol=1e-4, atol=1e-6)


def test_the_checkpoint_tests_and_the_config_trains(checkpoint):
    data = Path(shutil.copy(checkpoint.with_suffix(".csv"), ".")).resolve()
    tested = CLI(["test", f"--ckpt_path={checkpoint}", f"--data.path={data}", *QUIET]).trainer
    assert tested.callback_metrics["test/accuracy"] == 1
    trained = CLI(["fit", f"--config={checkpoint.with_suffix('.yaml')}", "--trainer.max_epochs=1", *QUIET]).trainer
    assert "val/fidelity_plus/eb" in trained.callback_metrics
