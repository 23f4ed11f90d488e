"""The measure callbacks against plain loops over graphs, and the verdict."""

import math

import numpy as np
import pytest
import torch
import zoo
from scipy import stats
from torch import nn
from torch_geometric import explain
from torch_geometric import nn as gnn
from torch_geometric.data import Batch
from torch_geometric.loader import DataLoader

import lightning_gx as gx


class Keeper(gx.Reader):
    last = True

    def read(self, part):
        return None

    def finish(self, records, epoch):
        self.epoch = epoch


def run(model, callbacks, graphs):
    keeper = Keeper()
    logged = zoo.quiet(callbacks=[*callbacks, keeper]).test(zoo.Module(model), DataLoader(graphs, 7), verbose=False)
    return logged[0], keeper.epoch


def responsive(make=zoo.Plain):
    """A model whose predictions vary from graph to graph."""
    model = zoo.seeded(make).double()
    model.head.weight.data *= 30
    model.head.bias.data -= model(zoo.batch(count=30, dtype=torch.float64)).detach().mean(0)
    return model


def probabilities(model, graph, removed, baseline="zeros", delete=False):
    graph = graph.subgraph(~removed) if delete else graph.clone()
    if not delete:
        graph.x[removed] = graph.x.mean(0) if baseline == "mean" else 0
    return (
        model(Batch.from_data_list([graph])).detach().softmax(1)[0] if graph.num_nodes else torch.full((3,), math.nan)
    )


@pytest.mark.parametrize("baseline", ["zeros", "mean"])
def test_fidelity_equals_a_loop(baseline):
    model, graphs = responsive(), zoo.graphs(30, dtype=torch.float64)
    for graph in graphs[::2]:
        graph.y = model(Batch.from_data_list([graph])).argmax(1)
    explainers = [gx.Saliency(), gx.GradCAM(), gx.CAM(), gx.InputXGradient()]
    logged, _ = run(model, [gx.Fidelity(), gx.ModelAdapter(baseline=baseline), *explainers], graphs)
    for explainer in explainers:
        drops = []
        for graph in graphs:
            found = explainer.explain(model, graph, "all")
            on = found.scores > 0.01 * found.scores.max().clamp(min=0)
            after = [float(probabilities(model, graph, column, baseline).argmax() == graph.y) for column in on.T]
            drops.append(float(found.predicted == graph.y) - np.mean(after))
        assert np.std(drops) > 0
        assert logged[f"test/fidelity/{explainer.name}"] == pytest.approx(np.mean(drops), abs=1e-6)
        assert logged[f"test/fidelity_std/{explainer.name}"] == pytest.approx(np.std(drops), abs=1e-6)


@pytest.mark.parametrize("delete", [False, True])
def test_the_curve_equals_a_loop(delete):
    model, graphs = responsive(), zoo.graphs(12, dtype=torch.float64)
    logged, epoch = run(model, [gx.InputXGradient(), gx.FidelityCurve(delete_nodes=delete)], graphs)
    plus, minus = [], []
    for graph in graphs:
        found = gx.InputXGradient().explain(model, graph)
        best, target = found.logits[0].softmax(0).max(0)
        ranks = found.scores[:, 0].argsort(descending=True).argsort()
        tops = [ranks < -(-graph.num_nodes * tenths // 10) for tenths in range(1, 6)]
        plus.append(np.mean([best - probabilities(model, graph, top, delete=delete)[target] for top in tops]))
        minus.append(np.mean([best - probabilities(model, graph, ~top, delete=delete)[target] for top in tops]))
    assert logged["test/fidelity_plus/input_x_gradient"] == pytest.approx(np.nanmean(plus), abs=1e-6)
    assert logged["test/fidelity_minus/input_x_gradient"] == pytest.approx(np.mean(minus), abs=1e-6)
    assert logged.get("test/fidelity_plus_undefined/input_x_gradient") == (1 if delete else None)
    if not delete:
        wanted = stats.hmean(np.clip([np.mean(plus), 1 - np.mean(minus)], 0, 1))
        assert logged["test/characterization/input_x_gradient"] == pytest.approx(wanted, abs=1e-6)
    assert (epoch.folder / "fidelity_curve.png").exists()


class FirstFeature(gx.Explainer):
    """Ignores the model."""

    def score(self, probe, target):
        return probe.features[:, 0]


def test_sanity_checks_tell_explainers_apart():
    callbacks = [
        FirstFeature(),
        gx.InputXGradient(),
        gx.Random(),
        gx.RandomizationCheck(),
        gx.Stability(),
        gx.AttributionAccuracy(),
    ]
    logged, _ = run(responsive(), callbacks, zoo.graphs(120, dtype=torch.float64))
    assert logged["test/randomization/first_feature"] == logged["test/attribution_auroc/first_feature"] == 1
    assert abs(logged["test/randomization/input_x_gradient"]) < 0.5
    assert 0.9 < logged["test/stability/first_feature"] < 1 and logged["test/stability/input_x_gradient"] > 0.8
    assert abs(logged["test/stability/random"]) < 0.1 and abs(logged["test/attribution_auroc/random"] - 0.5) < 0.08


def test_noise_is_five_percent_of_each_graphs_spread():
    seen = []

    class Watching(gx.Explainer):
        def score(self, probe, target):
            seen.append(probe.features)
            return probe.features[:, 0]

    graph = zoo.graphs(1)[0]
    graph.x = 7 * torch.randn(2000, zoo.FEATURES, generator=torch.Generator().manual_seed(0)) + 3
    run(zoo.Plain(), [Watching(num_pictures=0), gx.Stability(copies=1)], [graph])
    assert (seen[1] - seen[0]).std() == pytest.approx(0.35, rel=0.04)


def test_dead_maps_single_atoms_and_no_bonds_give_no_nan():
    model = zoo.seeded(zoo.Plain)
    model.convs[-1].bias.data.fill_(-100)
    logged, _ = run(model, [*zoo.explainers(num_pictures=3), *zoo.measures()], zoo.graphs(3))
    assert all(map(math.isfinite, logged.values()))
    assert logged["test/sparsity/grad_cam"] == 1 and logged["test/contrastivity_undefined/grad_cam"] == 3
    assert "test/contrastivity/grad_cam" not in logged


def test_graphs_with_no_label_count_for_nothing_that_needs_one():
    import pandas as pd

    model, graphs = responsive(), zoo.graphs(12, dtype=torch.float64)
    for graph in graphs:
        graph.y, graph.node_label = model(Batch.from_data_list([graph])).argmax(1), ["a"] * graph.num_nodes
    graphs[0].y = torch.tensor([-100])
    callbacks = [gx.GradCAM(), gx.Fidelity(), gx.Substructures(min_count=0), gx.Report(), gx.ExplanationWriter()]
    (logged, epoch), (without, other) = (run(model, callbacks, some) for some in (graphs, graphs[1:]))
    assert logged == pytest.approx(without | {"test/fidelity_undefined/grad_cam": 1})
    assert epoch.tables["substructures"].n_n.tolist() == other.tables["substructures"].n_n.tolist()
    assert "right on <b>100.0%" in (epoch.folder / "report.html").read_text(encoding="utf-8")
    assert set(pd.read_parquet(epoch.folder / "explanations.parquet").query("label.isna()").graph_id) == {"g0"}


def test_the_verdict_names_the_best_and_the_useless(capsys):
    class Backwards(gx.Explainer):
        def score(self, probe, target):
            return -probe.features[:, 0]

    explainers = [gx.Random(), Backwards(), FirstFeature(), gx.Saliency(max_test_graphs=5)]
    _, epoch = run(
        responsive(),
        [*explainers, gx.AttributionAccuracy(), gx.Sparsity()],
        zoo.graphs(40, dtype=torch.float64),
    )
    printed = capsys.readouterr().out
    assert "Best on this model: first_feature (1.00" in printed
    assert "do not rely on: backwards." in printed and "to judge: saliency." in printed
    table = epoch.verdict.table().set_index("explainer")
    chance = epoch.scores["attribution_auroc", "random"].values
    chance = chance[np.isfinite(chance)]
    margin = 1.96 * chance.std() / len(chance) ** 0.5
    assert table.loc["random", ["attribution_auroc_low", "attribution_auroc_high"]].tolist() == pytest.approx(
        [chance.mean() - margin, chance.mean() + margin], abs=0.01
    )
    assert table.loc["backwards", "attribution_auroc_vs_random"] == "worse" and (table.ms_per_graph > 0).all()


def test_a_second_random_is_rarely_called_better_than_chance():
    from lightning_gx.callbacks.verdict import compare

    pairs = 200
    explainers = [gx.Random(seed, name=f"r{seed}", num_pictures=0) for seed in range(2 * pairs)]
    keeper = Keeper()
    keeper.stages = ("val",)
    zoo.quiet(callbacks=[*explainers, gx.AttributionAccuracy(), keeper]).validate(
        zoo.Module(zoo.Plain()), zoo.loader(100, 100), verbose=False
    )
    scores = [keeper.epoch.scores["attribution_auroc", one.name] for one in explainers]
    better = sum(compare(second, first) == "better" for first, second in zip(scores[::2], scores[1::2]))
    assert stats.binom.ppf(0.005, pairs, 0.025) <= better <= stats.binom.ppf(0.995, pairs, 0.025)


def test_gnn_explainer_finds_the_telling_nodes_when_blank_features_predict_the_target_too():
    class Detector(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = gnn.GraphConv(2, 1)
            self.conv.lin_rel.weight.data.zero_(), self.conv.lin_rel.bias.data.zero_()
            self.conv.lin_root.weight.data = torch.tensor([[20.0, 0.5]])

        def forward(self, x, edge_index, batch):
            return gnn.global_mean_pool(self.conv(x, edge_index).relu(), batch) + 5

    for nodes in (10, 3000):
        truth = torch.arange(nodes) % 10 == 3
        graph = zoo.graphs(1, classes=2)[0]
        graph.x = torch.stack([truth.float(), torch.rand(nodes, generator=torch.Generator().manual_seed(0))], 1)
        graph.edge_index, graph.edge_attr = (
            torch.stack([torch.arange(nodes - 1), torch.arange(1, nodes)]),
            None,
        )
        mask = gx.GNNExplainer().explain(Detector(), graph, "all").scores
        assert mask[truth, 1].min() > 0.9 and mask[~truth, 1].max() < 0.1 and mask[truth, 0].max() < 0.1


def test_pygs_algorithms_run_as_ours():
    pytest.importorskip("captum", reason="needs the captum extra")
    model, graphs = zoo.seeded(lambda: zoo.Shuffled(gnn.GATConv)), zoo.batch()
    captum = gx.PyGExplainer(explain.CaptumExplainer("InputXGradient"))
    assert captum.name == "pyg_input_x_gradient"
    torch.testing.assert_close(
        captum.explain(model, graphs, "all").scores, gx.InputXGradient().explain(model, graphs, "all").scores
    )
    for algorithm, settings in [
        (explain.AttentionExplainer(), {}),
        (explain.GNNExplainer(epochs=3), {"edge_mask_type": "object"}),
    ]:
        found = gx.PyGExplainer(algorithm, **settings).explain(model, graphs)
        touching = [
            found.edge_scores[(graphs.edge_index == node).any(0), 0].tolist() for node in range(graphs.num_nodes)
        ]
        assert found.scores[:, 0].tolist() == [max(values, default=0) for values in touching]
        assert found.edge_scores.max() > 0 and found[3].to_pyg().validate()


def test_explanation_objects():
    model, graphs = zoo.seeded(zoo.Plain), zoo.batch()
    every, predicted = (gx.Saliency().explain(model, graphs, target) for target in ("all", "predicted"))
    assert len(every) == 6 and every.targets.tolist() == [[0, 1, 2]] * 6 and every[-1].graph_ids == ["g5"]
    torch.testing.assert_close(every.to_pyg().node_mask, predicted.scores)
    torch.testing.assert_close(every[3].to_pyg(2).node_mask, gx.Saliency().explain(model, graphs[3], 2).scores)
    assert isinstance(every.to_pyg(), explain.Explanation) and every._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(gx.GXError, match='target="all"'):
        predicted.scores_for((predicted.predicted + 1) % 3)
