import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch_geometric.data import Data
from torch_geometric.utils import from_smiles

import lightning_gx as gx
from lightning_gx.callbacks.outputs import gallery, shortlist
from lightning_gx.errors import GXError

HOSTILE = "<script>document.title='hit'</script><b id=hit>\"'{{ 7*7 }}</style>µ"
CLASSES = ["plain", HOSTILE]
FLAGS = "background-networking", "component-update", "sync", "quic"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("the report is tested in Chromium, which is not installed")
    with playwright.sync_playwright() as driver:
        arguments = ["--no-first-run", *(f"--disable-{flag}" for flag in FLAGS)]
        yield driver.chromium.launch(executable_path=chromium, args=arguments)


@pytest.fixture
def make(features, tmp_path):
    """Graphs with alternating labels; every fifth of class 0 is predicted wrongly, and none of class 1."""
    pixels = np.random.default_rng(0).integers(120, 255, (30, 40, 3), dtype=np.uint8)
    Image.fromarray(pixels).resize((400, 300)).save(tmp_path / "image.png")

    def graph(kind, n):
        smiles = ["CCO", "c1ccccc1N", "CC(=O)N"][n % 3]
        edges = from_smiles(smiles).edge_index
        nodes, image = int(edges.max()) + 1, str(tmp_path / "image.png") if n % 4 < 2 else ""
        pos = torch.tensor(np.random.default_rng(n).random((nodes, 2)) * 200)
        fields = {
            "molecules": {"smiles": smiles},
            "cells": {"pos": pos, "image_path": image, "attributes": pos.float() + 50 * (n % 2)},
            "scenes": {
                "boxes": torch.cat([pos, pos / 2], 1),
                "image_path": image,
                "node_label": [HOSTILE] * nodes,
            },
        }[kind]
        x = features(nodes, n % 2 or int(n % 10 == 0), 2, n)
        return Data(x, edges, y=torch.tensor([n % 2]), graph_id=f"{n}{HOSTILE}", **fields)

    return lambda kind, count=40: [graph(kind, n) for n in range(count)]


def report(root):
    (path,) = root.rglob("report.html")
    return path


def shown(root):
    return [int(number) for number in re.findall(r"<h3><b>(\d+)&lt;", report(root).read_text())]


@pytest.mark.parametrize("kind", ["molecules", "cells", "scenes"])
def test_the_page_in_chromium(kind, make, run, browser):
    measure = gx.Separability(attribute_names=["size", "<b id=hit>"]) if kind == "cells" else gx.Substructures()
    callbacks = [gx.Report(HOSTILE, examples=3), gx.GradCAM(), gx.Random(), gx.FidelityCurve(), measure]
    root = run(make(kind), callbacks, class_names=CLASSES, synthetic=kind == "cells")

    tab, requests, errors = browser.new_page(), [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: errors.append(message.text))
    tab.on("pageerror", errors.append)
    tab.goto(report(root).as_uri())

    def visible():
        """The (label, wrong) of each visible card, worked out from its graph's number."""
        names = tab.locator(".card:visible h3 > b").all_inner_texts()
        numbers = [int(name.removesuffix(HOSTILE)) for name in names]
        assert tab.locator(".empty").is_visible() == (not numbers)
        return sorted((n % 2, n % 10 == 0) for n in numbers)

    assert visible() == [(0, False)] * 3 + [(0, True)] * 3 + [(1, False)] * 3
    tab.get_by_label("wrong", exact=True).check()
    assert visible() == [(0, True)] * 3
    tab.get_by_label(HOSTILE, exact=True).check()
    assert visible() == []
    tab.get_by_label("right", exact=True).check()
    assert visible() == [(1, False)] * 3
    tab.get_by_label("plain", exact=True).check()
    tab.check("#any-outcome")
    assert visible() == [(0, False)] * 3 + [(0, True)] * 3

    assert tab.locator(".card img").count() == 9 * 2
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert "was right on 90.0%" in tab.inner_text("header")
    assert "chance" in tab.inner_text(".sentences") and "grad_cam" not in tab.inner_text(".sentences")
    assert tab.get_by_alt_text("Does the model rely on the highlighted nodes?").is_visible()
    assert tab.locator(".topic table" if kind == "cells" else ".fragments img").first.is_visible()
    assert tab.locator("#synthetic").count() == (kind == "cells")
    assert tab.title() == HOSTILE and tab.locator("#hit, script").count() == 0
    assert errors == [] and [url for url in requests if not url.startswith("data:")] == [tab.url]
    tab.set_viewport_size({"width": 400, "height": 800})
    assert tab.evaluate("document.documentElement.scrollWidth") == 400
    tab.close()


def test_the_table_shows_the_logged_values(make, run):
    root = run(make("molecules"), [gx.Report(examples=0), gx.Saliency(), gx.Random(), gx.FidelityCurve()])
    html = report(root).read_text()
    row = pd.read_csv(next(root.rglob("verdict.csv"))).set_index("explainer").loc["saliency"]
    cells = html.split('<th class="text">Saliency</th>')[1].split("</td>")[0].replace("−", "-")
    expected = [row.fidelity_plus, row.fidelity_plus_low, row.fidelity_plus_high]
    assert [float(n) for n in re.findall(r"-?\d\.\d{3}", cells)] == pytest.approx(expected, abs=5e-4)
    assert 'id="gallery"' not in html


def test_examples_do_not_depend_on_the_batches_and_few_are_ever_held(make, run, monkeypatch):
    graphs, held = make("molecules", 200), []
    merge = shortlist.Shortlist.merge

    def counting(shortlists):
        held.append(sum(len(group) for one in shortlists for group in one.groups.values()))
        return merge(shortlists)

    monkeypatch.setattr(shortlist.Shortlist, "merge", counting)
    small, large = (shown(run(graphs, [gx.Report(examples=2), gx.Random()], batch_size=n)) for n in (3, 200))
    assert small == large and len(small) == 6 and held == [6, 6]


def test_a_gallery_cut_short_still_covers_every_outcome(make, run, monkeypatch):
    monkeypatch.setattr(gallery, "MAX_BYTES", 15_000)
    root = run(make("molecules"), [gx.Report(examples=10), gx.Random()])
    assert {(n % 2, n % 10 == 0) for n in shown(root)} == {(0, False), (0, True), (1, False)}
    assert f"shows {len(shown(root))} of 24 examples" in report(root).read_text()


def test_a_picture_that_cannot_be_drawn_is_reported(make, run, tmp_path):
    graphs = make("cells", 8)
    (tmp_path / "image.png").write_text("no picture")
    with pytest.warns(gx.GXWarning, match="draw"):
        root = run(graphs, [gx.Report(), gx.Random()])
    assert sorted(shown(root)) == [2, 3, 6, 7]
    assert "The report could not draw 4&lt;" in report(root).read_text()


def test_graphs_with_no_labels_are_grouped_by_prediction(make, run):
    graphs = make("molecules", 10)
    for graph in graphs:
        del graph.y
    root = run(graphs, [gx.Report(examples=1), gx.Random()])
    html = report(root).read_text()
    assert len(shown(root)) == 2 and "Predicted class" in html and "was right" not in html


def test_too_many_examples_are_refused():
    with pytest.raises(GXError, match="from 0 to 100"):
        gx.Report(examples=1000)
