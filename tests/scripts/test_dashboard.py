import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

from lightning_gx.cli import main

ROOT = Path(__file__).resolve().parents[2]
SWEEP = yaml.safe_load((ROOT / "configs" / "sweep.yaml").read_text())


@pytest.fixture
def script():
    return runpy.run_path(str(ROOT / "scripts" / "workspace.py"))


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """Runs the command that a sweep's agent would, offline and cut short, then tests its checkpoint."""
    folder = tmp_path_factory.mktemp("sweep")
    chosen = {
        name: spec["values"][0] if "values" in spec else spec["min"] for name, spec in SWEEP["parameters"].items()
    }
    flags = create_sweep_command_args({"args": {name: {"value": value} for name, value in chosen.items()}})
    assert SWEEP["command"][:4] == ["${env}", "${interpreter}", "-m", "lightning_gx"]
    command = [word for part in SWEEP["command"][4:] for word in (flags["args"] if part == "${args}" else [part])]
    short = [f"--trainer.limit_{stage}_batches=1" for stage in ("train", "val", "test")]
    short += [f"--trainer.default_root_dir={folder}", "--trainer.max_epochs=1"]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        patch.setenv("WANDB_MODE", "offline")
        main([*command, *short])
        main(["test", f"--ckpt_path={next(folder.rglob('best.ckpt'))}", *short])
    keys = set()
    for run in folder.glob("wandb/offline-run-*/*.wandb"):
        log = subprocess.check_output([sys.executable, "-m", "wandb", "leet", "inspect", run], text=True)
        keys |= set(re.findall(r'nested_key: "(.+)"', log))
    return chosen, yaml.safe_load(min(folder.glob("runs/*/config.yaml")).read_text()), keys


def test_the_sweeps_command_sets_its_parameters_and_logs_its_metric(swept):
    chosen, config, keys = swept
    assert {name: config["model"]["init_args"][name.removeprefix("model.")] for name in chosen} == chosen
    assert SWEEP["metric"]["name"].removesuffix(".max") in keys


def test_the_workspace_shows_keys_that_runs_really_log(swept, script):
    pytest.importorskip("wandb_workspaces")
    workspace = script["build"]("team", "project", script["EXPLAINERS"])
    assert workspace._to_model().model_dump_json()  # what saving would send
    for section in workspace.sections:
        if section.name not in ("Separability", "Sanity checks", "Substructures"):  # not in the demo
            for panel in section.panels:
                lists = (getattr(panel, name, []) for name in ("y", "metrics", "media_keys"))
                shown = {key for keys in lists for key in keys} or {panel.table_name}
                assert shown <= swept[2]


def test_nothing_is_saved_unless_asked(script, capsys, monkeypatch):
    workspaces = pytest.importorskip("wandb_workspaces.workspaces")
    monkeypatch.setattr(workspaces.Workspace, "save", lambda self: pytest.fail("saved"))
    script["main"](["--explainers", "cam", "random"])
    assert "Heat maps: 2 panel(s)" in capsys.readouterr().out
    with pytest.raises(SystemExit):
        script["main"](["--save"])
    assert "needs --entity" in capsys.readouterr().err


def test_a_missing_extra_names_its_install_command(script, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb_workspaces.workspaces", None)
    with pytest.raises(SystemExit):
        script["main"]([])
    assert "[workspace]" in capsys.readouterr().err
