import pytest
import torch
import zoo
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

import lightning_gx as gx
from lightning_gx import kernels
from lightning_gx.probe import perturb


def test_gcn_equals_pyg_with_loops_and_repeated_edges_forward_and_backward():
    ours = zoo.seeded(lambda: gx.GCNClassifier(12, zoo.CLASSES, widths=(zoo.WIDTH,) * 3)).double()
    theirs, graphs = zoo.Plain(inputs=12).double(), zoo.batch(dtype=torch.float64)
    graphs.x = graphs.x.repeat(1, 3)[:, :12]
    graphs.edge_index = torch.cat([graphs.edge_index, graphs.edge_index[:, :3], torch.zeros(2, 1, dtype=torch.long)], 1)
    for layer, conv in zip(ours.network.layers, theirs.convs):
        conv.lin.weight, conv.bias = layer.weight, layer.bias
    theirs.head = ours.network.head
    torch.testing.assert_close(ours(graphs), theirs(graphs))
    torch.testing.assert_close(
        *(torch.autograd.grad(m(graphs).square().sum(), list(ours.parameters())) for m in (ours, theirs))
    )


def test_the_onednn_product_equals_the_default(monkeypatch):
    model, graphs = zoo.seeded(zoo.MODELS["our_gin"]), zoo.batch()
    explainers = [one for one in zoo.explainers() if one.name != "cam"]

    def results():
        gradients = torch.autograd.grad(model(graphs).square().sum(), list(model.parameters()))
        return gradients, [explainer.explain(model, graphs, "all").scores for explainer in explainers]

    wanted = results()
    monkeypatch.setattr(kernels, "prefers_onednn", lambda: True)
    monkeypatch.setattr(kernels, "ONEDNN_MIN_WORK", 1)
    torch.testing.assert_close(results(), wanted)


@pytest.mark.parametrize("kind", [gx.GCNClassifier, gx.GINClassifier])
def test_it_can_overfit_and_reloads(kind, tmp_path):
    torch.manual_seed(0)
    model, trainer = kind(zoo.FEATURES, zoo.CLASSES, lr=0.01), zoo.quiet(max_epochs=40, gradient_clip_val=5)
    trainer.fit(model, zoo.loader(12, 12))
    trainer.save_checkpoint(tmp_path / "model.ckpt")
    loaded = kind.load_from_checkpoint(tmp_path / "model.ckpt", weights_only=True)
    scores = trainer.test(loaded, [zoo.loader(12), zoo.loader(12, seed=1)], verbose=False)[0]
    assert scores["test/accuracy/dataloader_idx_0"] == scores["test/auroc/dataloader_idx_0"] == 1
    assert scores["test/accuracy/dataloader_idx_1"] < 1


def test_balanced_class_weights():
    graphs = zoo.graphs(8)
    for graph, label in zip(graphs, [0, 0, 0, 0, 0, 0, 1, 1]):
        graph.y = torch.tensor([label])
    model = gx.GCNClassifier(zoo.FEATURES, 2, widths=(4,), class_weights="balanced")
    zoo.quiet().fit(model, DataLoader(graphs, 3, shuffle=True))
    assert model.class_weights.tolist() == pytest.approx([2 / 3, 2])
    with pytest.raises(gx.GXError, match="one per class"):
        gx.GCNClassifier(3, 2, class_weights=[1.0])


def test_a_graph_of_100000_nodes():
    generator, nodes = torch.Generator().manual_seed(0), 100_000
    source = torch.arange(nodes).repeat(2)
    target = (source + torch.randint(1, 4, source.shape, generator=generator)) % nodes
    x = torch.randn(nodes, zoo.FEATURES, generator=generator, dtype=torch.float64)
    graph, model = (
        Data(x, torch.stack([source, target])),
        zoo.seeded(lambda: gx.GCNClassifier(zoo.FEATURES, 2, (8, 8))).double(),
    )
    drops = gx.Occlusion().explain(model, graph, 1).scores[:, 0]
    for node in (0, 77_777):
        blanked = Data(x.index_fill(0, torch.tensor(node), 0), graph.edge_index)
        assert float(drops[node]) == pytest.approx((model(graph) - model(blanked)).diff().item(), rel=1e-5)
    assert gx.ExcitationBackprop().explain(model, graph).scores.sum() == pytest.approx(1, abs=0.05)
    with pytest.raises(gx.GXError, match=f"limit is {perturb.MAX_OCCLUDED_NODES:,}"):
        gx.Occlusion().explain(zoo.Plain().double(), graph)
