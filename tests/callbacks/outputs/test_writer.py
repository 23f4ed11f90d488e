import csv

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from torch_geometric.data import Batch, Data

import lightning_gx as gx
from lightning_gx.callbacks.outputs import spill
from lightning_gx.errors import GXError

CLASSES = ["benign", "=atypical", "µ"]


@pytest.fixture
def graphs(features):
    def graph(n):
        nodes = 1 + n % 5
        return Data(
            x=features(nodes, n % 3, 3, n),
            edge_index=torch.stack([torch.arange(nodes - 1), torch.arange(1, nodes)]),
            y=torch.tensor([n % 2]),
            graph_id=["007", "=1+1", 'a,"b"\nc', "@x", "-y"][n] if n < 5 else f"g{99 - n}",
            node_id=torch.arange(nodes).flip(0) + 100 * n,
            node_label=[f"+kind {node}" for node in range(nodes)],
        )

    return [graph(n) for n in range(23)]


def only(root, name):
    (path,) = root.rglob(name)
    return path


@pytest.mark.parametrize("stage", ["test", "predict"])
def test_rows_hold_the_identifiers_the_prediction_and_the_scores(stage, graphs, run, model):
    root = run(graphs, [gx.ExplanationWriter(), gx.InputXGradient()], stage, class_names=CLASSES)
    rows = pd.read_parquet(only(root, "explanations.parquet"))

    batch = Batch.from_data_list(graphs)
    logits = model(3)(batch.requires_grad_("x"))
    (gradient,) = torch.autograd.grad(logits.max(1).values.sum(), batch.x)
    of = batch.batch.tolist()
    assert rows.graph.tolist() == of
    assert rows.graph_id.tolist() == [graphs[n].graph_id for n in of]
    assert rows.node.tolist() == [node for graph in graphs for node in range(graph.num_nodes)]
    assert rows.node_id.tolist() == batch.node_id.tolist()
    assert rows.node_label.tolist() == [f"+kind {node}" for node in rows.node]
    assert rows.predicted.tolist() == [CLASSES[n % 3] for n in of]
    assert list(rows.get("label", [])) == [CLASSES[n % 2] for n in of if stage == "test"]
    assert np.allclose(rows[[f"probability/{name}" for name in CLASSES]], logits.softmax(1)[of].detach())
    assert np.allclose(rows["score/input_x_gradient"], (gradient * batch.x).sum(1).detach(), atol=1e-6)
    assert set(rows.format_version) == {1}
    assert not list(root.rglob("*.partial"))


def test_every_class_and_an_explainer_that_stops_early(graphs, run, model):
    explainers = [gx.Random(max_test_graphs=4), gx.InputXGradient()]
    root = run(graphs, [gx.ExplanationWriter(target="all"), *explainers])
    rows = pd.read_parquet(only(root, "explanations.parquet"))
    expected = gx.InputXGradient().explain(model(3), Batch.from_data_list(graphs), "all").scores
    assert np.allclose(rows[[f"score/input_x_gradient/class {n}" for n in range(3)]], expected, atol=1e-6)
    assert rows.dropna().graph.nunique() == 4


def test_csv_equals_parquet_but_holds_no_formula(graphs, run):
    skipped = [
        {"row": 4, "graph_id": "=cmd", "reason": "bad"},
        {"row": None, "graph_id": "z", "reason": "empty"},
    ]
    writers = [gx.ExplanationWriter("csv"), gx.ExplanationWriter()]
    root = run(graphs, [*writers, gx.InputXGradient()], "predict", class_names=CLASSES, skipped=skipped)
    parquet = pd.read_parquet(only(root, "explanations.parquet"))
    text = pd.read_csv(only(root, "explanations.csv"), dtype={"graph_id": str})
    for column in "graph_id", "node_label", "predicted":
        assert not text[column].str.match("[=+@-]").any()
        text[column] = text[column].str.removeprefix("'")
    pd.testing.assert_frame_equal(text, parquet, check_dtype=False)
    listed = list(csv.reader(only(root, "skipped.csv").read_text().splitlines()))
    assert listed == [["row", "graph_id", "reason"], ["4", "'=cmd", "bad"], ["", "z", "empty"]]


def test_graphs_that_cannot_be_explained_are_listed(graphs, run):
    graphs[6].x[0] = torch.nan
    graphs[10].update({"x": torch.zeros(0, 3), "node_id": torch.zeros(0).long(), "node_label": []})
    with pytest.warns(gx.GXWarning, match="left out"):
        root = run(graphs, [gx.ExplanationWriter(), gx.Random()], "predict")
    assert set(pd.read_parquet(only(root, "*.parquet")).graph) == set(range(23)) - {6, 10}
    reasons = pd.read_csv(only(root, "skipped.csv")).set_index("graph_id").reason
    assert len(reasons) == 2 and "NaN" in reasons["g93"] and "no nodes" in reasons["g89"]


def test_predictions_need_no_explainer(graphs, run):
    rows = pd.read_parquet(only(run(graphs, [gx.ExplanationWriter()], "predict"), "*.parquet"))
    assert rows.groupby("graph").predicted.first().tolist() == [f"class {n % 3}" for n in range(23)]


def test_two_processes_write_the_same_file_and_report_as_one(graphs, run):
    files = []
    for devices, batch_size in (1, 8), (2, 3):
        callbacks = [gx.ExplanationWriter(), gx.Report(examples=2), gx.Random()]
        root = run(graphs, callbacks, devices=devices, batch_size=batch_size)
        lines = only(root, "report.html").read_text().splitlines()
        files.append((pd.read_parquet(only(root, "*.parquet")), [line for line in lines if '"cost"' not in line]))
    pd.testing.assert_frame_equal(files[0][0], files[1][0])
    assert files[0][1] == files[1][1]


def spills_of(groups, folder, nodes=3):
    tables = (
        pa.table({"graph": np.repeat(group, nodes), "node": np.tile(np.arange(nodes), len(group))}) for group in groups
    )
    return [spill.spill(table, folder) for table in tables]


@pytest.mark.parametrize("seed", range(8))
def test_any_interleaving_is_merged_in_order(seed, tmp_path, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(spill, "CHUNK", int(rng.integers(1, 40)))
    shuffled = np.argsort(np.arange(100) + rng.normal(0, 4 * seed, 100))
    groups = np.array_split(shuffled, rng.integers(1, 30))
    spill.merge(spills_of(groups[::-1], tmp_path), tmp_path / "out.parquet")
    rows = pd.read_parquet(tmp_path / "out.parquet")
    assert rows.values.tolist() == [[graph, node] for graph in range(100) for node in range(3)]


def test_merging_holds_no_more_for_a_larger_output(tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "CHUNK", 5000)
    peaks = []
    for parts in 20, 200:
        ranks = [np.arange(20 * part + rank, 20 * part + 20, 2) for part in range(parts) for rank in (0, 1)]
        spills = spills_of(ranks, tmp_path, nodes=50)
        schema = pa.schema({"graph": pa.int64(), "node": pa.int64()})
        before = pa.total_allocated_bytes()
        peaks.append(max(pa.total_allocated_bytes() - before for _ in spill._in_order(spills, schema)))
    assert peaks[1] <= 1.2 * peaks[0]


def test_a_failed_export_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "CHUNK", 1)
    spills = spills_of([[0], [1], [2]], tmp_path)
    (tmp_path / spills[2].path).unlink()
    with pytest.raises(GXError, match="disk that they all share"):
        spill.merge(spills, tmp_path / "out.csv")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("setting", [{"format": "xlsx"}, {"target": "label"}])
def test_wrong_settings_are_refused(setting):
    with pytest.raises(GXError, match="must be"):
        gx.ExplanationWriter(**setting)
