"""Every explainer against its equations."""

import math

import numpy as np
import pytest
import torch
import zoo
from dense import Network, relu
from torch_geometric import nn as gnn
from torch_geometric.data import Batch

import lightning_gx as gx

DOUBLE = {"dtype": torch.float64}


def reference(kind, model, graph):
    if kind == "our_gcn":
        return Network.gcn(model.network.layers, model.network.head, graph)
    if kind == "our_gin":
        return Network.gin([(one.first, one.second) for one in model.network.layers], model.network.head[::2], graph)
    if kind == "gin_conv":
        return Network.gin([conv.nn[::2] for conv in model.convs], [model.head], graph)
    return Network.gcn(model.convs, model.head, graph)


def model_of(kind, seed=0):
    return zoo.seeded((lambda: zoo.Plain(zoo.gin_conv)) if kind == "gin_conv" else zoo.MODELS[kind], seed).double()


def expected(kind, model, graphs, method):
    networks = [reference(kind, model, graph) for graph in graphs]
    return np.concatenate([np.stack([method(net, c) for c in range(zoo.CLASSES)], 1) for net in networks])


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("kind", ["our_gcn", "our_gin", "plain", "gin_conv"])
@pytest.mark.parametrize("explainer", [e for e in zoo.explainers() if hasattr(Network, e.name)], ids=lambda e: e.name)
def test_equals_the_dense_equations(explainer, kind, signed):
    model, graphs = model_of(kind), zoo.graphs(signed=signed, **DOUBLE)
    if (explainer.name, kind) == ("cam", "our_gin"):
        with pytest.raises(gx.GXError, match="GradCAM"):
            explainer.explain(model, graphs)
        return
    wanted = expected(kind, model, graphs, getattr(Network, explainer.name))
    assert np.abs(wanted).max() > 1e-4
    np.testing.assert_allclose(explainer.explain(model, graphs, "all").scores, wanted, rtol=1e-7, atol=1e-11)


@pytest.mark.parametrize("kind", ["our_gcn", "our_gin", "plain", "gin_conv"])
@pytest.mark.parametrize(("rule", "epsilon", "start"), [("abs", 0, abs), ("epsilon", 0.01, float)])
def test_other_lrp_rules(kind, rule, epsilon, start):
    model, graphs = model_of(kind), zoo.graphs(**DOUBLE)
    wanted = expected(kind, model, graphs, lambda net, c: start(net.logits[c]) * net.relevance(c, False, rule, epsilon))
    np.testing.assert_allclose(gx.GraphLRP(rule, epsilon).explain(model, graphs, "all").scores, wanted, atol=1e-11)


def test_rescaled_layers_and_a_chosen_layer():
    model, graphs = model_of("plain"), zoo.graphs(**DOUBLE)
    wanted = expected(
        "plain", model, graphs, lambda net, c: np.mean([m / (m.max() or 1) for m in net.layer_maps(c)], 0)
    )
    np.testing.assert_allclose(gx.GradCAMAvg(rescale=True).explain(model, graphs, "all").scores, wanted, atol=1e-10)
    wanted = expected("plain", model, graphs, lambda net, c: net.layer_maps(c)[1])
    for layer in (1, -2, "convs.1"):
        np.testing.assert_allclose(gx.GradCAM(layer).explain(model, graphs, "all").scores, wanted, atol=1e-12)


@pytest.mark.parametrize("kind", ["our_gcn", "our_gin", "plain"])
def test_occlusion_with_the_mean_baseline(kind):
    model, graphs = model_of(kind), zoo.graphs(**DOUBLE)
    wanted = expected(kind, model, graphs, lambda net, c: net.occlusion(c, net.x.mean(0)))
    found = gx.Occlusion().explain(model, graphs, "all", gx.ModelAdapter(baseline="mean"))
    np.testing.assert_allclose(found.scores, wanted, atol=1e-11)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("conv", [gnn.GCNConv, gnn.SAGEConv, gnn.GraphConv, gnn.GATConv, gnn.GATv2Conv, zoo.gin_conv])
def test_relevance_is_conserved_on_signed_features(conv, seed):
    model = zoo.seeded(lambda: zoo.Plain(conv), seed).double()
    for (
        name,
        weight,
    ) in model.named_parameters():  # Only a bias keeps a unit alive with no input to pass it on to.
        weight.data = weight.data * 0 if name.endswith("bias") else weight.data
    model.head.weight.data.abs_()
    found = gx.ExcitationBackprop().explain(model, zoo.batch(seed=seed, **DOUBLE), "all")
    assert found.scores.min() >= 0
    totals = gnn.global_add_pool(found.scores, found.graphs.batch)
    torch.testing.assert_close(totals, (found.logits > 0).double())


def test_attention_is_held_fixed():
    class OneLayer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.head = gnn.GATConv(zoo.FEATURES, 4), torch.nn.Linear(4, zoo.CLASSES)

        def forward(self, data):
            return self.head(gnn.global_mean_pool(self.conv(data.x, data.edge_index).relu(), data.batch))

    model, graph = zoo.seeded(OneLayer).double(), zoo.graphs(**DOUBLE)[0]
    _, (edges, alpha) = model.conv(graph.x, graph.edge_index, return_attention_weights=True)
    attention = torch.zeros(graph.num_nodes, graph.num_nodes, **DOUBLE).index_put((edges[1], edges[0]), alpha[:, 0])
    network = Network.gcn([model.conv], model.head, graph)
    network = Network([("linear", attention.detach().numpy(), *network.steps[0][2:]), *network.steps[1:]], graph.x)
    np.testing.assert_allclose(gx.ExcitationBackprop().explain(model, graph, 0).scores[:, 0], network.eb(0), atol=1e-12)


@pytest.mark.parametrize("explainer", zoo.explainers(), ids=lambda e: e.name)
def test_one_probability_is_two_opposite_logits(explainer):
    one, two = zoo.seeded(zoo.OneProbability).double(), zoo.Plain(outputs=2).double()
    weights = one.state_dict()
    two.load_state_dict(
        weights | {key: torch.cat([-weights[key], weights[key]]) / 2 for key in ("head.weight", "head.bias")}
    )
    graphs = zoo.batch(classes=2, **DOUBLE)
    for target in ("all", "label"):
        torch.testing.assert_close(
            explainer.explain(one, graphs, target).scores, explainer.explain(two, graphs, target).scores
        )


@pytest.mark.parametrize(
    "explainer",
    [e for e in zoo.explainers() if e.name not in ("random", "gnn_explainer")],
    ids=lambda e: e.name,
)
def test_integer_features_are_explained_at_the_summed_embedding(explainer):
    model, plain, graphs = zoo.seeded(zoo.Embedded).double(), zoo.Plain().double(), zoo.batch(integer=True)
    plain.load_state_dict(model.state_dict(), strict=False)
    embedded = graphs.clone()
    embedded.x = model.embed(graphs.x).detach()
    torch.testing.assert_close(
        explainer.explain(model, graphs, "all").scores, explainer.explain(plain, embedded, "all").scores
    )


@pytest.mark.parametrize("kind", ["our_gin", "plain"])
@pytest.mark.parametrize("baseline", ["zeros", "mean"])
def test_integrated_gradients_is_complete_and_equals_captum(kind, baseline):
    captum = pytest.importorskip("captum.attr", reason="needs the captum extra")
    model, graphs = model_of(kind), zoo.batch(**DOUBLE)
    start = gnn.global_mean_pool(graphs.x, graphs.batch)[graphs.batch] * (baseline == "mean")

    def logit(x):
        changed = graphs.clone()
        changed.x = x[0]
        return model(changed)[:, 1]

    adapter = gx.ModelAdapter(baseline=baseline)
    theirs = captum.IntegratedGradients(lambda x: logit(x).sum()[None]).attribute(
        graphs.x[None], start[None], internal_batch_size=1
    )
    ours = gx.IntegratedGradients().explain(model, graphs, 1, adapter).scores[:, 0]
    torch.testing.assert_close(ours, theirs[0].sum(1), rtol=1e-5, atol=1e-8)  # Captum's points are float32.
    fine = gx.IntegratedGradients(steps=600).explain(model, graphs, 1, adapter).scores
    change = (logit(graphs.x[None]) - logit(start[None])).detach()
    torch.testing.assert_close(
        gnn.global_add_pool(fine, graphs.batch)[:, 0], change, rtol=0, atol=0.01 * change.abs().max()
    )


def paper_mask(model, graph, target, steps, lr):
    """One graph, with the loss as written and torch's own Adam. Also whether it stopped."""
    graph = Batch.from_data_list([graph])
    original, x = model(graph).detach().softmax(1)[0], graph.x
    predicted = int(original.argmax()) == target
    theta = torch.ones(len(x), requires_grad=True, **DOUBLE)
    optimiser, kept = torch.optim.Adam([theta], lr), torch.sigmoid(10 * theta).detach()
    for _ in range(steps):
        mask = torch.sigmoid(10 * theta)
        graph.x = x * mask[:, None]
        p = model(graph).softmax(1)[0]
        if predicted and int(p.argmax()) != target:
            return kept, True
        kept = mask.detach()
        share = -(p * p.log()).sum().detach() / math.log(len(p)) if predicted else 1
        entropy = -(mask * mask.log() + (1 - mask) * (1 - mask).log())
        loss = (
            -share * p[target].log()
            - (1 - share) * (original * p.log()).sum()
            + 0.005 * mask.sum()
            + 0.1 * entropy.mean()
        )
        (theta.grad,) = torch.autograd.grad(loss, theta)
        optimiser.step()
    return kept, False


def test_the_papers_gnn_explainer_equals_one_graph_at_a_time():
    model = model_of("our_gcn")
    generator = torch.Generator().manual_seed(0)
    graphs = zoo.graphs(8, **DOUBLE)
    for graph in graphs:  # The size term wins over the entropy only on large graphs.
        graph.x = torch.cat([graph.x, torch.randn(300, zoo.FEATURES, generator=generator, **DOUBLE) + graph.x[0]])
    model.network.head.bias.data -= model(Batch.from_data_list(graphs)).detach().mean(0)
    found = gx.GNNExplainer(steps=60, lr=0.03, objective="paper").explain(model, graphs, "all")
    stops = []
    for row, graph in enumerate(graphs):
        for target in range(zoo.CLASSES):
            mask, stopped = paper_mask(model, graph, target, 60, 0.03)
            torch.testing.assert_close(found[row].scores[:, target], mask, rtol=1e-5, atol=1e-7)
            stops.append(stopped)
    assert any(stops) and not all(stops)
    assert (found.scores[:, 0] - found.scores[:, 1]).abs().max() > 0.1


def test_grad_cam_is_cam_over_the_node_count():
    model, graphs = model_of("our_gcn"), zoo.batch(**DOUBLE)
    cam, grad_cam = (kind().explain(model, graphs, "all").scores for kind in (gx.CAM, gx.GradCAM))
    torch.testing.assert_close(grad_cam * graphs.ptr.diff()[graphs.batch, None], cam)
    assert relu(cam.numpy()).max() > 0
