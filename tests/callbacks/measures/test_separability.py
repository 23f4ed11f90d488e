import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from PIL import Image
from scipy.stats import pearsonr
from separability_reference import scipy_separability
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import global_mean_pool

import lightning_gx as gx
from lightning_gx.plots.separability import Panel, class_histograms

CONCEPTS = {"size": ["area"], "shape": ["$round", 2], "stain": [3]}
NAMES = ["area", "$round", "long", "dark"]
PRIOR = {"stain": [0.0, 0.2, 0.9], "size": [1.0, 0.5, 0.1], "shape": [0.3, 1.0, 0.4]}


class Mean(pl.LightningModule):
    """Its logits are the graph's mean features."""

    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(()))

    def forward(self, data):
        return self.gain * global_mean_pool(data.x, data.batch)

    def test_step(self, batch, index):
        pass

    validation_step = test_step


def make_graphs(count=23):
    generator = torch.Generator().manual_seed(0)
    graphs = []
    for n in range(count):
        size, label = (3, 20, 70, 40)[n % 4], n % 3
        x = torch.rand(size, 3, generator=generator)
        x[:, (label + (n % 5 == 0)) % 3] += 1  # Every fifth graph is misclassified.
        attributes = torch.randn(size, 4, generator=generator) + label * x[:, label, None] * torch.arange(4)
        graphs.append(Data(x, torch.empty(2, 0, dtype=torch.long), y=torch.tensor([label]), attributes=attributes))
    return graphs


def run(graphs, measure, stage="validate", **options):
    callbacks = [gx.InputXGradient(num_pictures=0), measure]
    trainer = pl.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False, callbacks=callbacks, **options)
    return getattr(trainer, stage)(Mean(), DataLoader(graphs, batch_size=4), verbose=False)[0]


def full():
    return gx.Separability(CONCEPTS, PRIOR, "ordered", NAMES, ["a", "b", "c"])


def expected_scores(graphs):
    predicted = [int(graph.x.mean(0).argmax()) for graph in graphs]
    scores = [graph.x[:, target] for graph, target in zip(graphs, predicted)]
    return scipy_separability(graphs, scores, predicted, [[0], [1, 2], [3]], 3)


def assert_totals(logged, stage):
    scores = expected_scores(make_graphs())
    prior = np.array([PRIOR[name] for name in CONCEPTS]).T
    pairs = {"max": scores.max(1), "avg": scores.mean(1), "corr": pearsonr(scores, prior, axis=1).statistic}
    for name, values in pairs.items():
        for suffix, weights in (("", [1, 1, 1]), ("_risk", [1, 2, 1])):
            found = logged[f"{stage}/separability_{name}{suffix}/input_x_gradient"]
            assert found == pytest.approx(values @ weights, abs=1e-6)


def test_scalars_table_and_figures_equal_scipy():
    assert_totals(run(make_graphs(), full(), "test"), "test")
    (folder,) = Path().glob("runs/*/test")
    table = pd.read_csv(folder / "separability.csv")
    assert table.class_pair.tolist() == ["a vs b", "a vs c", "b vs c"]
    np.testing.assert_allclose(table[list(CONCEPTS)], expected_scores(make_graphs()))
    curve = pd.read_csv(folder / "separability_by_k.csv").query("class_pair == 'a vs c' and concept == 'shape'")
    assert np.trapezoid(curve.separability, curve.k) / 45 == pytest.approx(table["shape"][1])
    for name in ("histograms", "curves"):
        assert Image.open(folder / f"separability_{name}.png").height > 500


def test_two_processes_on_an_odd_split_equal_scipy():
    tests = Path(__file__).parents[2]
    environment = {**os.environ, "PYTHONPATH": f"{tests}:{tests.parent}"}
    subprocess.run([sys.executable, __file__], check=True, env=environment, capture_output=True, timeout=200)
    assert_totals(json.loads(Path("logged.json").read_text()), "val")


def test_without_settings_each_attribute_is_a_concept_and_nothing_is_weighted():
    logged = [key for key in run(make_graphs(), gx.Separability()) if "separability" in key]
    assert sorted(logged) == [f"val/separability_{name}/input_x_gradient" for name in ("avg", "max")]
    assert list(pd.read_csv(next(Path().rglob("separability.csv"))).columns[2:6]) == ["0", "1", "2", "3"]


@pytest.mark.parametrize("lost", [[2], [0, 1, 2]])
def test_a_class_with_no_correct_prediction_is_reported_and_not_scored(lost):
    graphs = [g for g in make_graphs() if g.y.item() not in lost or g.x.mean(0).argmax() != g.y]
    with pytest.warns(gx.GXWarning, match="c is classified correctly"):
        logged = run(graphs, full(), "test")
    assert not [key for key in logged if "separability" in key]
    table = pd.read_csv(next(Path().rglob("separability.csv")))
    assert table["size"].notna().tolist() == [lost == [2], False, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"concepts": {"size": ["volume"]}, "attribute_names": NAMES}, "volume.*area"),
        ({"concepts": {"size": [4]}}, "column number"),
        ({"attribute_names": ["area"]}, "1 attribute names for 4"),
        ({"prior": {"size": [1, 1, 1]}}, "must cover the concepts"),
        ({"risk": [1, 2]}, "need 3 number"),
        ({"risk": "high"}, "need 3 number"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(gx.GXError, match=message):
        run(make_graphs(4), gx.Separability(**options))


def test_graphs_without_attributes_are_refused():
    graphs = [Data(graph.x, graph.edge_index, y=graph.y) for graph in make_graphs(4)]
    with pytest.raises(gx.GXError, match="needs `attributes`"):
        run(graphs, gx.Separability())


def test_histograms_show_each_classes_shares():
    panel = Panel("area", [np.array([0, 0, 0, 1, np.nan]), np.array([1.0])])
    first, second = class_histograms({"eb": {"size": panel}}, ["a", "b"], 25).axes[0].lines
    assert first.get_ydata()[[0, -1]].tolist() == [0.75, 0.25] and second.get_ydata()[[0, -1]].tolist() == [
        0,
        1,
    ]


if __name__ == "__main__":
    Path("logged.json").write_text(json.dumps(run(make_graphs(), full(), devices=2, strategy="ddp_fork")))
