import pytest
import torch
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset

from lightning_gx.data.generic import GraphDataModule
from lightning_gx.data.structure import duplicate_groups
from lightning_gx.errors import GXError, GXWarning


def make(count=40):
    generator = torch.Generator().manual_seed(0)
    return [
        Data(
            x=torch.rand(5, 3, generator=generator, dtype=torch.float64),
            edge_index=torch.randint(5, (2, 6), generator=generator),
            y=torch.tensor([number % 2]),
        )
        for number in range(count)
    ]


def shuffled(graph):
    order = torch.tensor([3, 0, 4, 1, 2])
    return Data(x=graph.x[order], edge_index=order.argsort()[graph.edge_index].flip(1), y=graph.y)


def test_the_users_graphs_are_served_and_never_changed():
    graphs = make()
    data = GraphDataModule(graphs, classes=["off", "on"])
    served = data.graphs()
    assert (data.num_features, data.class_names, served.y.tolist()) == (3, ["off", "on"], [0, 1] * 20)
    assert torch.equal(served.x, torch.cat([graph.x for graph in graphs]).float())
    for batch in data.train_dataloader():
        batch.x.zero_()
        batch.edge_index.zero_()
    for graph, original in zip(graphs, make()):
        assert sorted(graph.keys()) == ["edge_index", "x", "y"]
        assert all(torch.equal(value, original[key]) for key, value in graph)


def test_a_pyg_dataset_with_no_features_gets_degrees():
    dataset = InMemoryDataset()
    graphs = [Data(edge_index=graph.edge_index, y=graph.y * 2 - 1, num_nodes=5) for graph in make()]
    dataset.data, dataset.slices = dataset.collate(graphs)
    data = GraphDataModule(dataset)
    assert data.class_names == ["-1", "1"]
    assert data.graphs()[3].x.argmax(1).tolist() == graphs[3].edge_index[1].bincount(minlength=5).tolist()
    assert dataset[3].x is None


def test_copies_in_another_node_order_stay_on_one_side():
    graphs = make()
    data = GraphDataModule(graphs + [shuffled(graph) for graph in graphs])
    assert torch.equal(data.parts[:40], data.parts[40:])
    assert len(set(data.source.groups)) == 40


def test_graphs_that_differ_only_in_edges_or_positions_are_not_copies():
    edges, x = torch.tensor([[0, 1], [1, 2]]), torch.ones(3, 1)
    plain = {"x": x, "edge_index": edges, "edge_attr": torch.ones(2), "pos": x}
    changes = [{}, {"edge_index": edges.clamp(max=1)}, {"edge_attr": torch.zeros(2)}, {"pos": 2 * x}]
    assert len(set(duplicate_groups(Batch.from_data_list([Data(**plain | each) for each in changes])))) == 4


def test_own_groups_split_and_text_labels():
    graphs = make()
    for number, graph in enumerate(graphs):
        graph.patient, graph.fold, graph.y = (
            number // 4,
            ["train", "val", "test"][number % 3],
            "ab"[number % 2],
        )
    parts = GraphDataModule(graphs, group_field="patient").parts.view(10, 4)
    assert (parts == parts[:, :1]).all()
    assert GraphDataModule(graphs, split_field="fold").parts.tolist() == [number % 3 for number in range(40)]


def test_empty_and_unlabelled_graphs_are_reported():
    graphs = make()
    graphs[3].y = torch.tensor([float("nan")])
    graphs[5] = Data(x=torch.zeros(0, 3), edge_index=torch.zeros(2, 0), y=torch.tensor([1]))
    data = GraphDataModule(graphs)
    with pytest.warns(GXWarning, match="Left out 2"):
        assert data.graphs().num_graphs == 38
    assert {entry["graph_id"]: entry["reason"] for entry in data.skipped} == {
        "3": "blank label",
        "5": "no nodes",
    }


def test_a_checkpoint_restores_the_split_and_predicts_without_the_training_graphs():
    trained = GraphDataModule(make(), seed=1, classes=["off", "on"])
    again = GraphDataModule(make(), seed=2)
    again.load_state_dict(trained.state_dict())
    assert again.graphs("test").graph_id == trained.graphs("test").graph_id
    new = [Data(x=graph.x, edge_index=graph.edge_index) for graph in make(3)]
    data = GraphDataModule([], predict_dataset=new)
    data.load_state_dict(trained.state_dict())
    assert [batch.graph_id for batch in data.predict_dataloader()] == [["0", "1", "2"]]


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("y", None, "has no `y`"),
        ("y", torch.zeros(5), "one value for the whole graph"),
        ("y", torch.tensor([0.37]), "not classification"),
        ("x", torch.ones(5, 4), "graph 7 has"),
        ("x", torch.full((5, 3), torch.nan), "Graph 7 has NaN"),
        ("pos", torch.ones(5, 2), "same fields"),
        ("edge_index", torch.tensor([[0], [5]]), "graph 7 must be integers from 0 to 4"),
        ("edge_index", torch.zeros(6, 2, dtype=torch.long), r"shape \[6, 2\]"),
    ],
)
def test_bad_graphs_are_explained(field, value, message):
    graphs = make()
    graphs[7][field] = value
    with pytest.raises(GXError, match=message):
        GraphDataModule(graphs).graphs()


@pytest.mark.parametrize(
    ("dataset", "message"),
    [([HeteroData()], "to_homogeneous"), (make(1)[0], "list of Data"), ([], "no graph")],
)
def test_other_containers_are_explained(dataset, message):
    with pytest.raises(GXError, match=message):
        GraphDataModule(dataset).graphs()
