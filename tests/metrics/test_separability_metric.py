import pickle

import numpy as np
import pytest
import torch
from scipy.stats import pearsonr
from separability_reference import scipy_separability
from torch_geometric.data import Batch, Data

from lightning_gx.metrics.separability import ClassSeparability, pair_statistics, top_nodes, totals


def graph(attributes, label, scores):
    x = torch.tensor(scores)[:, None]
    edges = torch.empty(2, 0, dtype=torch.long)
    return Data(x=x, edge_index=edges, attributes=torch.tensor(attributes), y=torch.tensor([label]))


def measure(graphs, predicted, concepts, classes, batch_size=100):
    metric = ClassSeparability(classes, concepts)
    for start in range(0, len(graphs), batch_size):
        batch = Batch.from_data_list(graphs[start : start + batch_size])
        metric.update(batch.x[:, 0], batch, torch.tensor(predicted[start : start + batch_size]))
    return pickle.loads(pickle.dumps(metric)).compute().numpy()


@pytest.mark.parametrize(("classes", "batch_size"), [(2, 1), (3, 7), (5, 100)])
def test_equals_scipy_with_small_graphs_mistakes_repeats_and_missing_values(classes, batch_size):
    rng = np.random.default_rng(classes)
    graphs = []
    for n in range(30):
        size = rng.choice([1, 4, 30, 120])
        attributes = rng.normal(n % classes, 1 + n, (size, 4))
        attributes[:, 1], attributes[:, 3] = attributes[:, 1].round(), 7
        attributes[rng.random(size) < 0.2, 2] = np.nan
        graphs.append(graph(attributes, n % classes, rng.normal(size=size)))
    predicted = [(n + (n % 7 == 0)) % classes for n in range(30)]
    concepts = [[0], [1, 2], [3, 0]]
    expected = scipy_separability(graphs, [g.x[:, 0] for g in graphs], predicted, concepts, classes)
    np.testing.assert_allclose(measure(graphs, predicted, concepts, classes, batch_size), expected, atol=1e-12)


def test_two_disjoint_uniform_samples_are_their_shift_apart():
    values = np.linspace(0, 1, 5)[:, None]
    graphs = [graph(values, 0, np.arange(5.0)), graph(values + 3, 1, np.arange(5.0))]
    assert measure(graphs, [0, 1], [[0]], 2).item() == pytest.approx(3 / 4)


def test_a_class_without_a_correct_prediction_is_undefined_not_zero():
    graphs = [graph([[float(label)]], label, [1.0]) for label in range(3)]
    scores = measure(graphs, [0, 1, 1], [[0]], 3)
    np.testing.assert_array_equal(scores, [[1], [np.nan], [np.nan]])
    assert np.isnan(list(totals(pair_statistics(scores)).values())).all()
    assert np.isnan(measure(graphs, [1, 2, 0], [[0]], 3)).all()


def test_ties_do_not_favour_node_order_and_the_record_does_not_grow_with_nodes():
    batch = Batch.from_data_list([graph(np.linspace(0, 1, 5000)[:, None], 0, np.zeros(5000))])
    top = top_nodes(batch.x[:, 0], batch.attributes, batch, batch.y, batch.y, 50)
    assert top.values.shape == (1, 50, 1) and 0.35 < top.values.mean() < 0.65
    assert top.bounds.flatten().tolist() == [0, 1]


def test_totals_sum_the_pairs_with_their_risk():
    scores, prior = np.random.default_rng(0).random((2, 3, 5))
    r, risk = pearsonr(scores, prior, axis=1).statistic, np.array([1, 2, 1])
    parts = {"max": scores.max(1), "avg": scores.mean(1), "corr": r}
    expected = {f"separability_{name}": values.sum() for name, values in parts.items()}
    expected |= {f"separability_{name}_risk": values @ risk for name, values in parts.items()}
    assert totals(pair_statistics(scores, prior), risk) == pytest.approx(expected)
    assert set(totals(pair_statistics(scores))) == {"separability_max", "separability_avg"}
    assert np.isnan(pair_statistics(np.full((3, 5), 0.1), prior)["corr"]).all()
