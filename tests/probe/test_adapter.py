"""Other ways to call a model, other outputs and other batches; and what is refused."""

from collections import namedtuple

import pytest
import pytorch_lightning as pl
import torch
import torch.nn.functional as F
import zoo
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.utils import add_self_loops

import lightning_gx as gx

EXPLAINERS = [gx.Saliency(), gx.GradCAM(), gx.ContrastiveExcitationBackprop(), gx.Occlusion()]


class Wrapped(nn.Module):
    def __init__(self, finish, net=zoo.Plain):
        super().__init__()
        self.net, self.finish = zoo.seeded(net), finish

    def forward(self, data):
        return self.finish(self.net(data))


def assert_same(model, batch, adapter=None, plain=None, plain_batch=None, explainers=EXPLAINERS):
    for explainer in explainers:
        found = explainer.explain(model, batch, "label", adapter)
        wanted = explainer.explain(plain or zoo.seeded(zoo.Plain), plain_batch or zoo.batch(), "label")
        torch.testing.assert_close(found.scores, wanted.scores)
        torch.testing.assert_close(found.logits, wanted.logits)


@pytest.mark.parametrize(
    ("finish", "settings"),
    [
        (lambda z: z.softmax(-1), {}),
        (nn.LogSoftmax(1), {}),
        (lambda z: (F.softmax(z, 1) + 1e-9).log().float(), {}),
        (lambda z: {"embedding": z * 2, "out": z.softmax(1)}, {"select": "out"}),
        (lambda z: (z * 2, z), {"select": 1}),
        (lambda z: namedtuple("Result", "logits")(z), {"select": "logits"}),
        (lambda z: [[z]], {"call": lambda model, batch: model(batch)[0][0]}),
        (lambda z: None, {"call": "net"}),
        (lambda z: None, {"call": "net.logits"}),
    ],
)
def test_outputs(finish, settings):
    assert_same(Wrapped(finish), zoo.batch(), gx.ModelAdapter(**settings))


def test_logits_are_never_guessed_from_their_range_and_the_user_can_override():
    by_hand = Wrapped(lambda z: z.exp() / z.exp().sum(1, keepdim=True))
    probabilities = by_hand(zoo.batch()).detach()
    torch.testing.assert_close(gx.Random().explain(by_hand, zoo.batch()).logits, probabilities)
    told = gx.Random().explain(by_hand, zoo.batch(), adapter=gx.ModelAdapter(output="probs"))
    torch.testing.assert_close(told.logits.softmax(1), probabilities)
    as_logits = gx.Random().explain(Wrapped(nn.Softmax(1)), zoo.batch(), adapter=gx.ModelAdapter(output="logits"))
    torch.testing.assert_close(as_logits.logits, probabilities)


@pytest.mark.parametrize("finish", [nn.Identity(), torch.sigmoid])
def test_one_task_of_several_with_missing_labels(finish):
    graphs, single = zoo.batch(classes=2), zoo.batch(classes=2)
    graphs.y = torch.stack([1 - graphs.y, graphs.y, graphs.y * torch.nan], 1)
    assert_same(Wrapped(finish), graphs, gx.ModelAdapter(task=1), Wrapped(lambda z: z[:, 1]), single)
    unlabelled = gx.Saliency().explain(Wrapped(finish), graphs, "label", gx.ModelAdapter(task=2))
    assert unlabelled.targets[:, 0].equal(unlabelled.predicted)
    with pytest.raises(gx.GXError, match="task="):
        gx.Saliency().explain(Wrapped(finish), graphs)


def test_batches_that_are_tuples_or_dicts():
    graphs, extra = zoo.batch(), torch.linspace(0, 1, 18).view(6, 3)
    labels, graphs.y = graphs.y, None
    model = zoo.seeded(zoo.Plain)
    assert_same(model, (graphs, labels))
    assert_same(model, {"id": list("abcdef"), "graph": graphs, "target": labels}, gx.ModelAdapter(label="target"))
    with_field = zoo.batch()
    with_field.extra = extra
    adapter = gx.ModelAdapter(call=lambda model, batch: model(batch[1]) + batch[0], label=2)
    found = gx.Occlusion().explain(model, [extra, graphs, labels], "label", adapter)
    wanted = gx.Occlusion().explain(
        model, with_field, "label", gx.ModelAdapter(lambda model, data: model(data) + data.extra)
    )
    torch.testing.assert_close(found.scores, wanted.scores)
    assert not torch.allclose(found.scores, gx.Occlusion().explain(model, zoo.batch(), "label").scores)


def test_batches_built_by_hand_or_changed_after_collation():
    whole = zoo.batch()
    order = torch.randperm(whole.num_edges, generator=torch.Generator().manual_seed(0))
    by_hand = Data(
        x=whole.x,
        edge_index=whole.edge_index[:, order],
        edge_attr=whole.edge_attr[order],
        batch=whole.batch,
        y=whole.y,
    )
    model = zoo.seeded(zoo.WithEdges)
    assert_same(model, by_hand, plain=model)
    whole.edge_index, whole.edge_attr = add_self_loops(whole.edge_index, num_nodes=whole.num_nodes)[0], None
    assert_same(zoo.seeded(zoo.Plain), whole)
    assert_same(zoo.seeded(zoo.Plain), Batch.from_data_list(zoo.graphs(), follow_batch=["edge_attr"]))


@pytest.mark.parametrize(
    "embed",
    [
        lambda tables, x: x.float(),
        lambda tables, x: F.one_hot(x[:, 0], 6).float()[:, :2],
        lambda tables, x: tables[0](x).sum(1),
        lambda tables, x: torch.stack([table(column) for table, column in zip(tables, x.unbind(1))]).sum(0),
        lambda tables, x: torch.cat([tables[0](x[:, 0].long())[:, :1], tables[1](x[:, 1])[:, :1]], -1),
    ],
)
def test_ways_to_embed_integers(embed):
    class Embedding(zoo.Plain):
        def __init__(self):
            super().__init__(inputs=2)
            self.tables = nn.ModuleList(nn.Embedding(6, 2) for _ in range(2))

        def forward(self, data):
            return self.logits(embed(self.tables, data.x), data.edge_index, data.batch)

    model, plain, graphs = zoo.seeded(Embedding), zoo.Plain(inputs=2), zoo.batch(integer=True)
    plain.load_state_dict(model.state_dict(), strict=False)
    embedded = graphs.clone()
    embedded.x = embed(model.tables, graphs.x).detach()
    assert_same(model, graphs, plain=plain, plain_batch=embedded)


class PerNode(zoo.Plain):
    def forward(self, x, edge_index):
        return self.head(self.convs[0](x, edge_index)).squeeze()


class Unknown(zoo.Plain):
    def forward(self, x, edge_index, descriptors):
        raise AssertionError


def changed(**fields):
    graphs = zoo.batch()
    graphs.update(fields)
    return graphs


@pytest.mark.parametrize(
    ("model", "batch", "message"),
    [
        (PerNode(), zoo.batch(), "one row per node"),
        (PerNode(outputs=1), zoo.graphs(classes=2)[0], "one row per node"),
        (Unknown(), zoo.batch(), "'descriptors' is no field"),
        (pl.LightningModule(), zoo.batch(), "no forward method"),
        (Wrapped(lambda z: {"a": z}), zoo.batch(), r"keys \['a'\].*select="),
        (Wrapped(lambda z: z.argmax(1)), zoo.batch(), "int64"),
        (Wrapped(lambda z: z.mean(0, keepdim=True)), zoo.batch(), r"shape \[1, 3\] for 2 graphs"),
        (Wrapped(lambda z: z.softmax(1)[:, 1]), zoo.batch(), "only some columns"),
        (Wrapped(torch.Tensor.detach), zoo.batch(), "no gradient"),
        (Wrapped(lambda z: z / 0), zoo.batch(), "NaN or infinity"),
        (zoo.Plain(), HeteroData(), "to_homogeneous"),
        (zoo.Plain(), Data(z=torch.ones(2), num_nodes=2), "no tensor 'x'"),
        (zoo.Plain(), (zoo.batch(), zoo.batch()), "holds 2"),
        (zoo.Plain(outputs=1), changed(y=torch.full((6,), 0.37)), "0.37.*not regression"),
        (zoo.Plain(), changed(y=torch.zeros(41)), "one label per graph"),
        (
            zoo.Plain(),
            [*zoo.graphs(1), zoo.graphs(1)[0].subgraph(torch.tensor([], dtype=torch.long))],
            "Graph 1.*no nodes",
        ),
    ],
)
def test_refusals_say_what_to_do(model, batch, message):
    with pytest.raises(gx.GXError, match=message):
        gx.Saliency().explain(model, batch)


def test_bad_targets_and_settings():
    for target in (3, -1, "best"):
        with pytest.raises(gx.GXError, match="class from 0 to 2"):
            gx.Saliency().explain(zoo.Plain(), zoo.batch(), target)
    for make in (
        lambda: gx.ModelAdapter(output="odds"),
        lambda: gx.Random(name="../x"),
        lambda: gx.CAM(max_graphs=0),
    ):
        with pytest.raises(gx.GXError):
            make()


def test_a_layer_after_node_pooling_is_refused_and_an_earlier_one_works():
    class Coarsened(zoo.Plain):
        def __init__(self):
            super().__init__()
            self.pool = gnn.TopKPooling(zoo.WIDTH)

        def forward(self, x, edge_index, batch):
            x, edge_index, _, batch, *_ = self.pool(self.convs[0](x, edge_index).relu(), edge_index, batch=batch)
            return self.head(gnn.global_mean_pool(self.convs[1](x, edge_index).relu(), batch))

    model = zoo.seeded(Coarsened)
    with pytest.raises(gx.GXError, match="convs.1.*before any pooling"):
        gx.GradCAM().explain(model, zoo.batch())
    assert gx.GradCAM("convs.0").explain(model, zoo.batch(), "all").scores.max() > 0


class MyConv(gnn.MessagePassing):
    """GraphConv, as a user would write it."""

    def __init__(self, inputs, outputs):
        super().__init__("add")
        self.lin_rel, self.lin_root = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs, bias=False)

    def forward(self, x, edge_index):
        return self.lin_rel(self.propagate(edge_index, x=x)) + self.lin_root(x)


class ByHand(nn.Module):
    """GINConv with no MessagePassing."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.nn = nn.Linear(inputs, outputs)

    def forward(self, x, edge_index):
        return self.nn(x.index_add(0, edge_index[1], x[edge_index[0]]))


def twins(ours, theirs):
    model, twin = zoo.Plain(ours), zoo.seeded(lambda: zoo.Plain(theirs))
    model.load_state_dict(twin.state_dict(), strict=False)
    return model, twin


def test_an_unknown_layer_is_named_until_it_has_a_rule():
    class Mine(MyConv):
        pass

    model, twin = twins(Mine, gnn.GraphConv)
    with pytest.raises(gx.GXError, match=r"convs.2 \(Mine\).*register_rule"):
        gx.ExcitationBackprop().explain(model, zoo.batch())
    gx.register_rule(Mine, gx.rules.weighted)
    assert_same(model, zoo.batch(), plain=twin)


def test_layers_of_known_operations_are_followed_inside():
    class Summing(gnn.MessagePassing):
        def __init__(self, inputs, outputs):
            super().__init__("add")
            self.nn = nn.Linear(inputs, outputs)

        def forward(self, x, edge_index):
            return self.nn(self.propagate(add_self_loops(edge_index, num_nodes=len(x))[0], x=x))

    gx.register_rule(Summing, gx.rules.inside)
    for layer, adapter in ((Summing, None), (ByHand, gx.ModelAdapter(layers=["convs.0", "convs.2"]))):
        model, twin = twins(layer, lambda *sizes: gnn.GINConv(nn.Linear(*sizes)))
        assert_same(model, zoo.batch(), adapter, twin)
    with pytest.raises(gx.GXError, match="layers="):
        gx.GradCAM().explain(model, zoo.batch())


def test_code_that_the_tape_cannot_see_is_refused_not_skipped():
    class Doubling(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)
        backward = staticmethod(lambda ctx, gradient: 2 * gradient)

    with pytest.raises(gx.GXError, match="DoublingBackward"):
        gx.ExcitationBackprop().explain(Wrapped(lambda z: z + Doubling.apply(z)), zoo.batch())
    with pytest.raises(gx.GXError, match="'sin'"):
        gx.ExcitationBackprop().explain(Wrapped(torch.sin), zoo.batch())


def test_gine_with_silent_edges_is_gin():
    class Silent(gnn.GINEConv):
        pass

    class Net(zoo.Plain):
        def forward(self, data):
            x = data.x
            for conv in self.convs:
                x = conv(x, data.edge_index, x.new_zeros(data.num_edges, x.shape[1])).relu()
            return self.head(gnn.global_mean_pool(x, data.batch))

    twin = zoo.seeded(lambda: zoo.Plain(lambda *sizes: gnn.GINConv(nn.Linear(*sizes), eps=0.3)))
    model = Net(lambda *sizes: Silent(nn.Linear(*sizes)))
    model.load_state_dict(twin.state_dict())
    graphs = zoo.batch(signed=False)
    assert_same(model, graphs, plain=twin, plain_batch=graphs, explainers=[gx.ExcitationBackprop(), gx.GraphLRP()])


def test_activations_are_found_after_norm_residual_and_relu():
    model, graphs = zoo.seeded(zoo.Residual).eval(), zoo.batch()
    first = model.norm(model.first(graphs.x, graphs.edge_index)).relu()
    second = (model.graph_norm(model.second(first, graphs.edge_index), graphs.batch) + first).relu()
    both = torch.cat([first, second], 1)
    logits = model.head(
        torch.cat([gnn.global_mean_pool(both, graphs.batch), gnn.global_max_pool(both, graphs.batch)], 1)
    )
    for layer, (h, g) in enumerate(zip((first, second), torch.autograd.grad(logits[:, 1].sum(), (first, second)))):
        wanted = (gnn.global_mean_pool(g, graphs.batch)[graphs.batch] * h).sum(1).relu()
        torch.testing.assert_close(gx.GradCAM(layer).explain(model, graphs, 1).scores[:, 0], wanted)


@pytest.mark.parametrize(
    "conv",
    [
        lambda *sizes: gnn.GCNConv(*sizes, improved=True, bias=False),
        lambda *sizes: gnn.GCNConv(*sizes, normalize=False),
        lambda *sizes: gnn.GCNConv(*sizes, flow="target_to_source"),
        lambda *sizes: gnn.GraphConv(*sizes, aggr="mean"),
        gnn.GCNConv,
        gnn.GraphConv,
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_sparse_shortcut_is_the_same_function(conv, weighted):
    class Net(zoo.Plain):
        def forward(self, x, edge_index, batch, edge_weight=None):
            for layer in self.convs:
                x = layer(x, edge_index, edge_weight).relu()
            return self.head(gnn.global_mean_pool(x, batch))

    graphs = zoo.graphs(dtype=torch.float64)
    for graph in graphs:  # With a loop and a repeated edge.
        graph.edge_index = torch.cat(
            [graph.edge_index, graph.edge_index[:, :1], torch.zeros(2, 1, dtype=torch.long)], 1
        )
        graph.edge_weight = torch.linspace(0.5, 2, graph.num_edges).double() if weighted else None
    model, graphs = zoo.seeded(lambda: Net(conv)).double(), Batch.from_data_list(graphs)
    x = graphs.x.clone().requires_grad_()
    logits = model(x, graphs.edge_index, graphs.batch, graphs.edge_weight)
    found = gx.InputXGradient().explain(model, graphs, 0)
    torch.testing.assert_close(found.logits, logits)
    torch.testing.assert_close(found.scores[:, 0], (x * torch.autograd.grad(logits[:, 0].sum(), x)[0]).sum(1))


def test_a_subclass_that_changes_forward_does_not_use_the_stale_stack():
    class Doubled(gx.GCNClassifier):
        def forward(self, batch):
            return 2 * super().forward(batch)

    plain, doubled = (
        zoo.seeded(lambda kind=kind: kind(zoo.FEATURES, 2, (4, 4))) for kind in (gx.GCNClassifier, Doubled)
    )
    graphs = zoo.batch(classes=2)
    torch.testing.assert_close(
        gx.Occlusion().explain(doubled, graphs).scores, 2 * gx.Occlusion().explain(plain, graphs).scores
    )
