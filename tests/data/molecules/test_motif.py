import random
from itertools import chain, combinations, product
from pathlib import Path

import numpy as np
import pytest

from lightning_gx.data.molecules.motif import MAX_TRUTHS, MotifDataModule, alternatives
from lightning_gx.errors import GXError


def motif(smarts, *smiles):
    Path("mols.smi").write_text("\n".join(smiles))
    return MotifDataModule(smarts, "mols.smi").graphs()


def truths(graph):
    return {tuple(column.nonzero().flatten().tolist()) for column in graph.node_truth.T if column.any()}


def test_a_conjunction_worked_on_paper():
    graphs = motif(["[FX1]", "[CX3]=O"], "FC(F)C=O", "CC=O", "CF", "O=CF")
    assert graphs.y.tolist() == [1, 0, 0, 1] and graphs.node_truth.shape == (13, 3)
    assert [truths(graph) for graph in graphs.to_data_list()] == [
        {(0, 3, 4), (2, 3, 4), (0, 2, 3, 4)},
        set(),
        set(),
        {(0, 1, 2)},
    ]


@pytest.mark.parametrize("seed", range(20))
def test_alternatives_equal_brute_force(seed):
    rng = random.Random(seed)
    matches = [[rng.sample(range(9), 2) for _ in range(rng.randint(1, 3))] for _ in range(rng.randint(1, 2))]
    subsets = [[s for size in range(1, 4) for s in combinations(found, size)] for found in matches]
    expected = {frozenset(chain(*chain(*choice))) for choice in product(*subsets)}
    found = alternatives(matches)
    assert len(found) == len(expected) and set(found) == expected


def test_past_the_bound_the_single_matches_and_their_whole_union_stay():
    found = truths(motif("F", "F" + "C(F)(F)" * 20 + "F")[0])
    assert len(found) == MAX_TRUTHS
    assert [sum(len(truth) == size for truth in found) for size in (1, 42)] == [42, 1]


def test_another_pattern_is_not_served_from_the_cache():
    assert [motif(smarts, "CO", "CN").y.tolist() for smarts in ("O", "N")] == [[1, 0], [0, 1]]


@pytest.mark.parametrize("smarts", ["c1cc[", "", [], "C O"])
def test_a_bad_pattern_is_named(smarts):
    with pytest.raises(GXError, match="not a SMARTS pattern"):
        motif(smarts, "CO")


@pytest.mark.filterwarnings("ignore:Left out")
def test_the_default_is_balanced_and_marks_carbonyls():
    data = MotifDataModule()
    graphs = data.graphs()
    assert data.class_names == ["absent", "present"] and graphs.num_graphs + len(data.skipped) == 4999
    assert 0.4 < graphs.y.float().mean() < 0.6
    marked = graphs.node_truth.any(1)
    assert graphs.batch[marked].unique().tolist() == graphs.y.nonzero().flatten().tolist()
    carbons, _, oxygens = graphs.x[marked].sum(0)[:3].tolist()
    assert carbons == oxygens == marked.sum() / 2


def test_labels_equal_the_graph_attribution_benchmarks(shared):
    folder = shared / "graph_attribution"
    graphs = MotifDataModule(["[FX1]", "[CX3]=O"], str(folder / "logic7_smiles.csv")).graphs()
    (expected,) = np.load(folder / "logic7_y_true.npz").values()
    assert graphs.y.tolist() == expected.ravel().tolist()
