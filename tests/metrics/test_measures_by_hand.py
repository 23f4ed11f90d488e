"""The measures' pure functions, on cases worked out on paper and against scipy and scikit-learn."""

import math

import numpy as np
import pytest
import torch
import zoo
from scipy import stats
from sklearn import metrics as sklearn

from lightning_gx import batches
from lightning_gx.metrics import agreement, curve, pope
from lightning_gx.metrics.bootstrap import interval
from lightning_gx.metrics.classification import classification_scores


def sized(*counts):
    edges = {"edge_index": torch.zeros(2, 0, dtype=torch.long)}
    return batches.assemble(counts, [0] * len(counts), {"x": torch.zeros(sum(counts), 1)}, edges)


def assert_values(found, wanted):
    np.testing.assert_allclose(np.asarray(found, dtype=float), wanted, atol=1e-6)


# Graph 0: class 0 has nodes {0, 1} on and class 1 {1, 2}. Graph 1 is all zeros. Graph 2 is one node, on in both.
GRAPHS = sized(4, 2, 1)
SCORES = torch.tensor([[100, 0.9], [2, 1.1], [-50, 30], [0.5, 0], [0, 0], [0, 0], [1e-9, 1e-9]])


def test_contrastivity_and_sparsity():
    on = pope.binarise(SCORES, GRAPHS)
    assert_values(pope.contrastivity(on, GRAPHS), [2 / 3, math.nan, 0])
    assert_values(pope.sparsity(on, GRAPHS), [1 / 4, 1, 0])
    # The maps sum to 134.5, so 1.1 falls under a hundredth.
    assert_values(pope.contrastivity(pope.binarise(SCORES, GRAPHS, normalise="sum"), GRAPHS), [1, math.nan, 0])


def test_three_classes_average_over_the_defined_pairs():
    on = torch.tensor([[1, 1, 0], [1, 0, 0], [1, 0, 0], [0, 0, 0]]).bool()
    assert_values(pope.contrastivity(on, sized(2, 2)), [(1 / 2 + 1 + 1) / 3, 1])


def test_the_metric_class_leaves_undefined_graphs_out_in_any_batching():
    metric, on = pope.Contrastivity(), pope.binarise(SCORES, GRAPHS)
    metric.update(on[:4], sized(4))
    metric.update(on[4:], sized(2, 1))
    assert {key: float(value) for key, value in metric.compute().items()} == pytest.approx(
        {"mean": 1 / 3, "std": 1 / 3, "undefined": 1}
    )


def test_fidelity():
    zero, one = [1.0, 0], [0, 1.0]
    before, after = (
        torch.tensor([zero, zero, one, one]),
        torch.tensor([[one, zero], [one, one], [one, one], [one, one]]),
    )
    assert_values(pope.fidelity(before, after, torch.tensor([0, 1, 1, -1])), [0.5, -1, 0, math.nan])


def test_top_nodes_round_up_and_follow_the_tie_breaker():
    graphs, scores = sized(10, 3), torch.cat([torch.arange(10.0), torch.ones(3)])
    top = curve.top_nodes(scores, graphs, [0.1, 0.3, 0.7], torch.tensor([0.0] * 10 + [0.9, 0.1, 0.5]))
    assert [column.nonzero().flatten().tolist() for column in top.T] == [
        [9, 11],
        [7, 8, 9, 11],
        [*range(3, 13)],
    ]


def test_characterization_is_the_harmonic_mean_with_a_usable_interval():
    assert curve.characterization(np.array([0.1, 0.3]), np.array([0.5, 0.3])).mean() == pytest.approx(0.3)
    assert curve.characterization(np.array([0.5, 0.5]), np.array([-0.2, 0.0])).mean() == pytest.approx(2 / 3)
    assert curve.characterization(np.array([-0.1]), np.array([1.0])).mean() == 0
    plus, minus = np.random.default_rng(0).uniform(0, 0.6, (2, 400))
    exact = stats.bootstrap(
        (plus, minus),
        lambda a, b: stats.hmean([a.mean(), 1 - b.mean()]),
        paired=True,
        n_resamples=2000,
        method="percentile",
        rng=1,
    )
    assert interval(curve.characterization(plus, minus)) == pytest.approx(tuple(exact.confidence_interval), abs=0.003)


def test_attribution_takes_the_best_valid_truth():
    scores = torch.tensor([1.0, 0.5, 0.05, 0.5, 1, 0, 3])
    truth = torch.tensor([[1, 0, 0], [0, 1, 0], [1, 0, 0], [0, 1, 0], [0, 0, 0], [0, 0, 0], [1, 0, 0]]).bool()
    assert_values(agreement.attribution_auroc(scores, truth, GRAPHS), [0.5, math.nan, math.nan])
    assert_values(agreement.attribution_jaccard(scores, truth, GRAPHS), [2 / 3, math.nan, math.nan])


@pytest.mark.filterwarnings("ignore:.*(constant|one class|Only one)")
@pytest.mark.parametrize("seed", range(4))
def test_auroc_and_spearman_with_ties(seed):
    graphs = zoo.batch(count=12, seed=seed)
    first, second = graphs.x[:, 1].round(), graphs.x[:, 2].round()
    each = [slice(*ends) for ends in zip(graphs.ptr, graphs.ptr[1:])]
    assert_values(
        agreement.rank_correlation(first, second, graphs),
        [stats.spearmanr(first[s], second[s])[0] for s in each],
    )
    wanted = [sklearn.roc_auc_score(graphs.node_truth[s], first[s]) for s in each]
    assert_values(agreement.attribution_auroc(first, graphs.node_truth[:, None], graphs), wanted)


@pytest.mark.parametrize("classes", [2, 3])
def test_classification_scores(classes):
    generator = torch.Generator().manual_seed(0)
    labels = torch.randint(classes, (60,), generator=generator)
    logits = torch.randn(60, classes, generator=generator).double() + torch.eye(classes)[labels]
    p, hot = logits.softmax(1), torch.eye(classes)[labels]
    columns = 1 if classes == 2 else slice(None)
    assert classification_scores(logits, labels, torch.ones(classes)) == pytest.approx(
        {
            "loss": sklearn.log_loss(labels, p),
            "accuracy": sklearn.accuracy_score(labels, p.argmax(1)),
            "f1": sklearn.f1_score(labels, p.argmax(1), average="weighted"),
            "auroc": sklearn.roc_auc_score(hot[:, columns], p[:, columns]),
            "average_precision": sklearn.average_precision_score(hot[:, columns], p[:, columns]),
        }
    )
