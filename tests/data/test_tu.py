import functools
import http.server
import shutil
import threading
from pathlib import Path

import pytest
import torch
from torch_geometric.datasets import TUDataset
from torch_geometric.io import read_tu_data

from lightning_gx.data import tu_files
from lightning_gx.data.tu import TUDataModule
from lightning_gx.errors import GXError

# A path with a repeated edge and a loop, a pair, and a single node.
TOY = {
    "A": "4, 5\n5, 4\n1, 2\n2, 1\n2, 3\n3, 2\n1, 2\n3, 3\n",
    "graph_indicator": "1\n1\n1\n2\n2\n3\n",
    "graph_labels": "1\n-1\n1\n",
    "node_labels": "0\n1\n5\n0\n0\n1\n",
    "edge_labels": "7\n7\n0\n0\n7\n7\n0\n0\n",
    "edge_gt": "0\n0\n0\n0\n1\n1\n0\n0\n",
}


def write(folder="sets/TOY", name="TOY", **changes):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for kind, text in (TOY | changes).items():
        if text is not None:
            Path(folder, f"{name}_{kind}.txt").write_bytes(text.encode())
    return folder


def graphs_of(data):
    return data.widen(data.source.graphs.clone())


def check_toy(data):
    graphs = graphs_of(data)
    assert graphs.x.tolist() == torch.eye(3)[[0, 1, 2, 0, 0, 1]].tolist()
    assert graphs.edge_index.T.tolist() == [[0, 1], [1, 0], [1, 2], [2, 1], [3, 4], [4, 3]]
    assert graphs.edge_attr.argmax(1).tolist() == [0, 0, 1, 1, 1, 1]
    assert graphs.node_truth.tolist() == [False, True, True, False, False, False]
    assert (graphs.y.tolist(), data.class_names) == ([1, 0, 1], ["-1", "1"])
    assert graphs.x.dtype == graphs.edge_attr.dtype == torch.float32


def test_folders_and_zips_give_the_same_graphs_and_are_left_alone():
    write()
    write("pyg/TOY/raw")
    shutil.make_archive("zips/TOY", "zip", "sets")
    before = sorted(Path().rglob("*"))
    for root in ("sets", "sets/TOY", "pyg", "zips", "zips/TOY.zip"):
        check_toy(TUDataModule(root))
        check_toy(TUDataModule(root, "TOY"))
    assert sorted(Path().rglob("*")) == before
    assert graphs_of(TUDataModule("sets", node_names=["C", "N"])).node_label == [
        ["C", "N", "5"],
        ["C", "C"],
        ["N"],
    ]


def test_files_saved_on_windows():
    resaved = {kind: "\ufeff" + text.replace("\n", "\r\n") + " \r\n\r\n" for kind, text in TOY.items()}
    check_toy(TUDataModule(write(**resaved)))


def test_nodes_without_labels_get_degrees_and_attributes_follow_labels():
    bare = graphs_of(TUDataModule(write("bare", node_labels=None, edge_labels=None)))
    assert bare.x.argmax(1).tolist() == [1, 2, 1, 1, 1, 0]
    data = TUDataModule(write(node_attributes="0.5, 2\n" * 6))
    assert graphs_of(data).x[0].tolist() == [1, 0, 0, 0.5, 2]
    assert data.source.scale == [False, False, False, True, True]
    assert graphs_of(TUDataModule(write("edgeless", A="", edge_labels="", edge_gt=""))).num_edges == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"graph_labels": None}, "TOY_graph_labels.txt is missing"),
        ({"graph_labels": "1\n0\n"}, "has 2 lines where the other files call for 3"),
        ({"graph_labels": "1\n0.37\n0\n"}, "whole numbers, but line 2"),
        ({"node_labels": "C\n" * 6}, "Cannot read .*TOY_node_labels.txt"),
        ({"graph_indicator": "0\n0\n0\n1\n1\n2\n"}, "Renumber the graphs"),
        ({"A": "1, 2\n#N/A, 1\n"}, "Cannot read .*TOY_A.txt.*#N/A"),
        ({"A": "0, 1\n"}, "two node numbers from 1 to 6"),
        ({"A": "1, 2\n3, 4\n"}, "Line 2 of .* joins two graphs"),
    ],
)
def test_bad_files_are_explained(changes, message):
    with pytest.raises(GXError, match=message):
        graphs_of(TUDataModule(write(**changes)))


def test_bad_settings_and_sizes_are_explained(monkeypatch):
    with pytest.raises(GXError, match="holds no TU data set"):
        graphs_of(TUDataModule("nowhere"))
    with pytest.raises(GXError, match="A path goes in `root`"):
        TUDataModule(name="sets/TOY")
    write()
    write("sets/OTHER", "OTHER")
    with pytest.raises(GXError, match="one of: OTHER, TOY"):
        graphs_of(TUDataModule("sets"))
    monkeypatch.setattr(tu_files, "MAX_BYTES", 5)
    with pytest.raises(GXError, match="Use fewer graphs"):
        graphs_of(TUDataModule("sets", "TOY"))


def test_new_graphs_get_the_training_columns():
    write()
    write("new", "NEW", node_labels="5\n" * 6, graph_labels=None)
    (batch,) = TUDataModule("sets", "TOY", predict_path="new").predict_dataloader()
    assert batch.x.tolist() == [[0, 0, 1]] * 6
    write("new", "NEW", node_labels="9\n" * 6)
    with pytest.raises(GXError, match=r"training did not see: \['9'\]"):
        TUDataModule("sets", "TOY", predict_path="new").predict_dataloader()


def test_a_missing_set_is_downloaded_to_the_cache(monkeypatch):
    write()
    shutil.make_archive("served/TOY", "zip", "sets")
    Path("served/PAGE.zip").write_text("<html>Please sign in</html>")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory="served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(TUDataset, "url", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        try:
            check_toy(TUDataModule("mine", "TOY", cache_dir="cache"))
            for name, message in [
                ("PAGE", "did not give a zip"),
                ("TYPO", "not in `root`.*TYPO.zip yourself"),
            ]:
                with pytest.raises(GXError, match=message):
                    graphs_of(TUDataModule("mine", name, cache_dir="cache"))
        finally:
            server.shutdown()
    check_toy(TUDataModule("mine", "TOY", cache_dir="cache"))
    assert [path.name for path in Path("cache/tu").iterdir()] == ["TOY.zip"]
    assert not Path("mine").exists()


def test_mutag_equals_pyg(shared):
    graphs = TUDataModule(shared / "tu", "MUTAG").graphs()
    expected, slices, _ = read_tu_data(str(shared / "tu" / "MUTAG"), "MUTAG")
    assert all(torch.equal(graphs[key], expected[key]) for key in ("x", "edge_attr", "y"))
    assert torch.equal(graphs.ptr, slices["x"])
    assert torch.equal(graphs.edge_index - graphs.ptr[graphs.batch[graphs.edge_index]], expected.edge_index)


def test_mutagenicity_names_its_classes_and_marks_only_mutagens(shared):
    data = TUDataModule(shared / "tu", "Mutagenicity")
    graphs = data.graphs()
    assert dict(zip(data.class_names, graphs.y.bincount().tolist())) == {"mutagen": 2401, "nonmutagen": 1936}
    assert graphs.y[graphs.batch[graphs.node_truth].unique()].tolist() == [0] * 1015
    elements = [label for own in graphs.node_label for label in own]
    assert {elements[node] for node in graphs.node_truth.nonzero()} == {"N", "O", "H"}
