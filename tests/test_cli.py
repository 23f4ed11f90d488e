"""The command, with real offline W&B runs."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from rdkit import RDConfig

from lightning_gx import cli

ROOT = Path(__file__).resolve().parents[1]
QUIET = ["--trainer.enable_progress_bar=false", "--trainer.accelerator=cpu"]
NO_LOGGER = [*QUIET, "--trainer.logger=false"]


def command(*args):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["lightning-gx", *map(str, args)])
        patch.setattr(os, "environ", os.environ.copy())  # Lightning sets seeds and W&B's mode there.
        cli.main()


def write_molecules(path, count=160):
    lines = Path(RDConfig.RDDataDir, "NCI", "first_5K.smi").read_text().splitlines()[:count]
    rows = [
        (smiles, f"nci-{name}", "active" if "=O" in smiles else "inactive") for smiles, name in map(str.split, lines)
    ]
    Path(path).write_text("\n".join(",".join(row) for row in [("smiles", "id", "activity"), *rows]))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_molecules("molecules.csv")
        data = [
            "--data=MoleculeDataModule",
            "--data.path=molecules.csv",
            "--data.label_column=activity",
            "--data.seed=3",
        ]
        extra = ["--trainer.callbacks+=GNNExplainer", "--trainer.callbacks.steps=3"]
        command("fit", *data, "--model.widths=[16,16]", "--trainer.max_epochs=2", *extra, *QUIET)
    return folder, next(folder.glob("runs/*/checkpoints/best.ckpt"))


def history(run, keys):
    (file,) = run.glob("*.wandb")
    read = subprocess.run(
        [sys.executable, "-m", "wandb", "leet", "history", file, "--keys", keys],
        capture_output=True,
        check=True,
    )
    return json.loads(read.stdout)["rows"]


def verdict(folder="."):
    (file,) = Path(folder).glob("runs/*/test/verdict.csv")
    return {row["explainer"]: row for row in csv.DictReader(file.read_text().splitlines())}


def test_a_fit_run_holds_scalars_pictures_and_the_whole_config(trained):
    folder, checkpoint = trained
    (run,) = folder.glob("wandb/offline-run-*")
    rows = [row for row in history(run, "val/contrastivity/*") if "val/contrastivity/grad_cam" in row]
    assert len(rows) == 2 and all(row["val/contrastivity/grad_cam"] > row["val/contrastivity/saliency"] for row in rows)
    drawn = {path.read_bytes() for path in checkpoint.parents[1].glob("val/*/heatmaps/grad_cam_*.png")}
    logged = {path.read_bytes() for path in run.glob("files/media/images/val/heatmaps/grad_cam_*.png")}
    assert len(drawn) == 8 and logged == drawn
    assert b"lightning_gx.GNNExplainer" in next(run.glob("*.wandb")).read_bytes()
    saved = yaml.safe_load((checkpoint.parents[1] / "config.yaml").read_text())
    assert saved["trainer"]["callbacks"][-1]["init_args"]["steps"] == 3


def test_test_needs_only_the_checkpoint_from_any_folder(trained, capsys):
    command("test", "--ckpt_path", trained[1], *QUIET)
    printed, table = capsys.readouterr().out, verdict()
    assert "fidelity_plus" in printed and "wandb sync" in printed and "report.html" in printed
    assert {"gnn_explainer", "random", "grad_cam"} <= table.keys()
    (run,) = Path().glob("wandb/offline-run-*")
    logged = json.loads(next(run.glob("files/media/table/test/verdict*.json")).read_text())
    rows = {row[0]: dict(zip(logged["columns"], row)) for row in logged["data"]}
    scalars = history(run, "test/*")[-1]
    for measure in ("fidelity", "contrastivity", "sparsity"):
        assert rows["eb"][measure] == pytest.approx(float(table["eb"][measure])) == scalars[f"test/{measure}/eb"]


def test_the_trained_split_wins_over_another_seed_and_the_command_line_over_the_rest(trained):
    for root, extra in (("a", []), ("b", ["--data.seed=4", "--data.batch_size=5"])):
        callbacks = "--trainer.callbacks=[GradCAM,Sparsity,FidelityCurve]"
        command(
            "test",
            "--ckpt_path",
            trained[1],
            f"--trainer.default_root_dir={root}",
            callbacks,
            *extra,
            *NO_LOGGER,
        )
    assert list(verdict("a")) == ["grad_cam"]
    assert float(verdict("a")["grad_cam"]["fidelity_plus"]) == pytest.approx(
        float(verdict("b")["grad_cam"]["fidelity_plus"])
    )


def test_resuming_and_rerunning_a_saved_config(trained, monkeypatch):
    shutil.copy(trained[0] / "molecules.csv", ".")
    command(
        "fit",
        "--config",
        trained[1].parents[1] / "config.yaml",
        "--trainer.default_root_dir=again",
        *NO_LOGGER,
    )
    again, first = (
        torch.load(path, weights_only=True) for path in (*Path().glob("again/runs/*/checkpoints/*"), trained[1])
    )
    torch.testing.assert_close(again["state_dict"], first["state_dict"], rtol=0, atol=0)
    command("fit", "--ckpt_path", trained[1], "--trainer.max_epochs=3", *NO_LOGGER)
    assert [path.name for path in Path().glob("runs/*/val/*")] == ["epoch_002"]
    assert len(list(Path().glob("runs/*/checkpoints/*"))) == 1


def test_predict_writes_rows_in_order_and_lists_the_unreadable(trained):
    import pandas as pd

    Path("new.csv").write_text("id,smiles\nb,CC=O\nbad,C1CC\na,CN\n")
    command("predict", "--ckpt_path", trained[1], "--input=new.csv", *NO_LOGGER)
    (folder,) = Path().glob("runs/*/predict")
    assert pd.read_parquet(folder / "explanations.parquet").graph_id.tolist() == ["b"] * 3 + ["a"] * 2
    assert pd.read_csv(folder / "skipped.csv").graph_id.tolist() == ["bad"]


class Payload:
    def __reduce__(self):
        return (Path("ran").touch, ())


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["test"], "needs trained weights"),
        (["test", "--ckpt_path=missing.ckpt"], "no checkpoint at missing.ckpt"),
        (["test", "--ckpt_path=molecules.csv"], "is damaged"),
        (["test", "--ckpt_path=pickled.ckpt"], "pickled code"),
        (["test", "--ckpt_path=foreign.ckpt"], "names this.Callback"),
        (["test", "--ckpt_path=future.ckpt"], "Upgrade"),
        (["test", "--ckpt_path=good.ckpt", "--data=MotifDataModule"], "trained with MoleculeDataModule"),
        (["test", "--ckpt_path=good.ckpt", "--model.widths=[4]"], "does not fit"),
        (
            ["fit", "--data=MoleculeDataModule", "--data.path=molecules.csv", "--data.label_column=y"],
            "activity",
        ),
        (["fit", "--data.path=molecules.csv", "--data.fractions=[0.8,0,0.2]"], "no validation graphs"),
        (["fit", "--data.path=molecules.csv", "--trainer.callbacks+=GradCAM"], "Two explainers"),
        (
            [
                "fit",
                "--data.path=molecules.csv",
                "--trainer.callbacks+=CAM",
                "--trainer.callbacks.max_graphs=0",
            ],
            "at least 1",
        ),
        (["fit", "--trainer.callbacks+=GradCam"], "no class GradCam. The nearest are GradCAM"),
        (["fit", "--data=MoleculeDataModule", "--data.path=molecules.csv"], "required: label_column"),
        (["fit", "--data.path=molecules.csv", "--trainer.default_root_dir=molecules.csv"], "molecules.csv"),
    ],
)
def test_mistakes_get_a_short_message(args, message, trained, capsys):
    write_molecules("molecules.csv")
    checkpoint = torch.load(trained[1], weights_only=True)
    torch.save(checkpoint, "good.ckpt")
    torch.save(checkpoint | {"extra": Payload()}, "pickled.ckpt")
    checkpoint["lightning_gx"]["config"]["trainer"]["callbacks"].append({"class_path": "this.Callback"})
    torch.save(checkpoint, "foreign.ckpt")
    checkpoint["lightning_gx"]["format_version"] += 1
    torch.save(checkpoint, "future.ckpt")
    with pytest.raises(SystemExit) as ended:
        command(*args, *NO_LOGGER)
    printed = capsys.readouterr().err
    assert ended.value.code == 2 and message in printed and "Traceback" not in printed
    assert len(printed[printed.index("error:") :].splitlines()) == 1
    assert not Path("ran").exists() and "this" not in sys.modules


@pytest.mark.parametrize(
    "config",
    [path for path in sorted(ROOT.glob("configs/*.yaml")) if path.stem != "sweep"],
    ids=lambda p: p.stem,
)
def test_shipped_configs_parse_and_include_random_and_the_curve(config, capsys):
    with pytest.raises(SystemExit) as ended:
        command("fit", "--config", config, "--print_config")
    callbacks = {one["class_path"] for one in yaml.safe_load(capsys.readouterr().out)["trainer"]["callbacks"]}
    assert not ended.value.code and {"lightning_gx.Random", "lightning_gx.FidelityCurve"} <= callbacks
