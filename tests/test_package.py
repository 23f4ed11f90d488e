"""The package as it is shipped."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lightning_gx as gx
from lightning_gx.errors import require

ROOT = Path(__file__).resolve().parents[1]
MAY_IMPORT = {
    "callbacks": {"probe", "metrics", "plots"},
    "probe": set(),
    "metrics": set(),
    "plots": set(),
    "data": set(),
    "models": {"probe", "metrics"},
}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (f"{getattr(node, 'module', '')}.{name.name}".strip(".").split(".") for name in node.names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    forbidden = {*MAY_IMPORT, "cli", "saved_config"} - MAY_IMPORT[package] - {package}
    unknown = {"pytorch_lightning", "lightning", "wandb"} if package in ("probe", "metrics", "plots") else set()
    for file in (ROOT / "lightning_gx" / package).rglob("*.py"):
        for parts in imports(file):
            assert parts[0] not in unknown and not (parts[0] == "lightning_gx" and parts[1] in forbidden), file


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(gx.GXError, match=r'pip install "\.\[images\]"'):
        require("no_such_module", "images")


def test_a_wheel_from_a_git_url_fits_and_tests_with_no_config(tmp_path):
    def run(*command, **kwargs):
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **kwargs).stdout

    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "lightning_gx", source / "lightning_gx", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    for step in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm."],
    ):
        run("git", *step, cwd=source)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", "--no-index", f"git+{source.as_uri()}")
    run(*pip, "install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("*.whl"))
    assert (site / "lightning_gx" / "py.typed").exists()

    environment = os.environ | {"PYTHONPATH": str(site)}
    report = (
        "import sys, lightning_gx as gx; print(gx.__file__, {'rdkit', 'wandb', 'timm', 'skimage'} & set(sys.modules))"
    )
    assert run(sys.executable, "-c", report, env=environment).split() == [
        str(site / "lightning_gx/__init__.py"),
        "set()",
    ]
    run(
        site / "bin" / "lightning-gx", "fit", "--trainer.max_epochs=1", "--trainer.limit_val_batches=2", env=environment
    )
    (checkpoint,) = tmp_path.glob("runs/*/checkpoints/best.ckpt")
    test = ["test", "--ckpt_path", checkpoint, "--trainer.limit_test_batches=4"]
    assert "Better than chance" in run(sys.executable, "-m", "lightning_gx", *test, env=environment)
    assert len(list(tmp_path.glob("runs/*/test/report.html"))) == 1
