"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest
import pytorch_lightning as pl
import wandb
import zoo

import lightning_gx as gx

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.stem)
def test_examples_run(page, capsys):
    pl.seed_everything(0)
    names = {}
    if page.name == "README.md":  # It starts from the reader's own model and data.
        names |= {"model": zoo.Module(zoo.Plain(inputs=75, outputs=2))}
        names["data"] = gx.MotifDataModule(fractions=(0.1, 0.02, 0.88), test_on="val")
    Path("example.py").write_text("\n".join(examples(page)), encoding="utf-8")
    runpy.run_path("example.py", names, run_name="example")
    if page.name == "README.md":
        wandb.finish()
        assert "Better than chance" in capsys.readouterr().out and list(Path().glob("runs/*/test/report.html"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_and_anchors_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
