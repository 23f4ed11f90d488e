"""Models with habits that could make an explanation quietly wrong, or let it leak into the model."""

import pytest
import torch
import torch.nn.functional as F
import zoo
from torch import nn
from torch_geometric import nn as gnn

import lightning_gx as gx

EXPLAINERS = [one for one in zoo.explainers() if one.name != "cam"]


def assert_same(model, twin, explainers=EXPLAINERS):
    for explainer in explainers:
        found, wanted = (explainer.explain(zoo.seeded(make), zoo.batch(), "all").scores for make in (model, twin))
        torch.testing.assert_close(found, wanted)


def test_dropout_that_ignores_eval_mode_and_a_frozen_layer():
    class Careless(zoo.Plain):
        def forward(self, data):
            with torch.no_grad():
                x = self.convs[0](data.x, data.edge_index).relu()
            for conv in self.convs[1:]:
                x = conv(F.dropout(x, 0.5), data.edge_index).relu()
            return self.head(gnn.global_mean_pool(x, data.batch))

    assert_same(Careless, zoo.Plain)


def test_other_randomness_is_refused():
    class Sampling(zoo.Plain):
        def forward(self, data):
            return super().forward(data) + torch.randn(data.num_graphs, zoo.CLASSES)

    with pytest.raises(gx.GXError, match="different results"):
        gx.Occlusion().explain(Sampling(), zoo.batch())


def test_a_model_that_mixes_graphs_is_explained_graph_by_graph():
    class Mixing(zoo.Plain):
        norm = gnn.LayerNorm(zoo.FEATURES, affine=False)

        def forward(self, x, edge_index, batch):
            return self.logits(self.norm(x), edge_index, batch)

    class Careful(Mixing):
        def forward(self, x, edge_index, batch):
            return self.logits(self.norm(x, batch), edge_index, batch)

    with pytest.warns(gx.GXWarning, match="rest of its batch"):
        for explainer in (gx.Occlusion(), gx.Saliency()):
            found, wanted = (explainer.explain(zoo.seeded(make), zoo.graphs()[2:]).scores for make in (Mixing, Careful))
            torch.testing.assert_close(found, wanted, rtol=1e-3, atol=1e-5)


def test_in_place_changes_to_other_fields_do_not_add_up():
    class InPlace(zoo.WithEdges):
        def forward(self, x, edge_index, edge_attr, batch):
            return super().forward(x, edge_index, edge_attr.div_(3), batch)

    class Copying(zoo.WithEdges):
        def forward(self, x, edge_index, edge_attr, batch):
            return super().forward(x, edge_index, edge_attr / 3, batch)

    assert_same(InPlace, Copying)


@pytest.mark.parametrize(
    "mix",
    [
        lambda z: (z.softmax(1) + (2 * z).softmax(1)) / 2,
        lambda z: torch.stack([z.softmax(1), (2 * z).softmax(1)]).mean(0),
        lambda z: torch.cat([1 - z[:, :1].sigmoid(), z[:, :1].sigmoid()], 1),
    ],
)
def test_mixed_probabilities_are_probabilities(mix):
    class Ensemble(zoo.Plain):
        def forward(self, data):
            return mix(super().forward(data))

    model, graphs = zoo.seeded(Ensemble), zoo.batch(classes=2)
    torch.testing.assert_close(gx.Saliency().explain(model, graphs).logits.softmax(1), model(graphs))


def test_a_poolings_scorer_is_no_graph_layer_and_its_reordering_is_noticed():
    class Pooled(zoo.Plain):
        def __init__(self):
            super().__init__()
            self.pool = gnn.SAGPooling(zoo.WIDTH, ratio=0.99)

        def forward(self, x, edge_index, batch):
            x, _, _, batch, *_ = self.pool(self.convs[0](x, edge_index).relu(), edge_index, batch=batch)
            return self.head(gnn.global_mean_pool(x, batch))

    model, graphs = zoo.seeded(Pooled), zoo.batch()
    assert gx.GradCAM().explain(model, graphs).scores.equal(gx.GradCAM("convs.0").explain(model, graphs).scores)
    with pytest.raises(gx.GXError, match="Use GradCAM"):
        gx.CAM().explain(model, graphs)
    with pytest.raises(gx.GXError, match="not the graphs' nodes"):
        gx.GradCAM("pool").explain(model, graphs)


def test_gradient_checkpointing():
    def deep(checkpointing):
        return lambda: zoo.Plain(
            lambda *sizes: gnn.DeepGCNLayer(gnn.SAGEConv(*sizes), act=nn.ReLU(), block="plain", ckpt_grad=checkpointing)
        )

    assert_same(deep(True), deep(False))


def test_what_forward_logs_and_keeps_is_untouched_and_hparams_work():
    class Chatty(zoo.Module):
        def __init__(self):
            super().__init__(zoo.seeded(zoo.Plain))
            self.hparams.scale, self.seen = 2, []

        def forward(self, data):
            self.seen.append(data.num_graphs)
            self.log("mean", data.x.mean(), batch_size=1)
            return self.hparams.scale * self.net(data)

    def run(callbacks):
        model = Chatty()
        return zoo.quiet(callbacks=callbacks).test(model, zoo.loader(), verbose=False)[0]["mean"], model.seen

    assert run([gx.Occlusion(), gx.FidelityCurve()]) == run([])


def test_negative_labels_matter_only_where_labels_are_used():
    model, graphs = zoo.seeded(zoo.Plain), zoo.batch()
    graphs.y[0] = -100
    found = gx.Saliency().explain(model, graphs, "label")
    assert found.targets[:, 0].tolist() == [found.predicted[0], 1, 2, 0, 1, 2]
    graphs.y[0] = -1
    assert gx.Saliency().explain(model, graphs)[0].scores.equal(found[0].scores)
    with pytest.raises(gx.GXError, match="could be a class or a missing label"):
        gx.Saliency().explain(model, graphs, "label")
