import pytest
import torch
import zoo
from torch_geometric.data import Batch, Data

from lightning_gx import batches, files, seeds


class Paired(Data):
    """With its own rule for batching."""

    def __inc__(self, key, value, *args, **kwargs):
        return self.num_nodes if key == "partner" else super().__inc__(key, value, *args, **kwargs)


def plain(batch):
    return {key: value.tolist() if torch.is_tensor(value) else value for key, value in batch.to_dict().items()}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [Data, Paired])
def test_take_and_concat_equal_pygs_collation(kind, seed):
    graphs = [
        kind(**g.to_dict(), partner=torch.arange(g.num_nodes), root_index=torch.tensor([0]))
        for g in zoo.graphs(seed=seed)
    ]
    index = torch.randint(6, (9,), generator=torch.Generator().manual_seed(seed))
    whole = Batch.from_data_list(graphs)
    joined = batches.concat([batches.take(whole, index), whole])
    wanted = [graphs[row] for row in index] + graphs
    assert plain(joined) == plain(Batch.from_data_list(wanted))
    assert [plain(graph) for graph in joined.to_data_list()] == [plain(graph) for graph in wanted]


def test_random_numbers_are_uniform_and_independent():
    from scipy import stats

    graphs = zoo.batch(count=300)
    numbers = torch.cat([seeds.uniform(graphs, 2, seed) for seed in (0, 1)], 1)
    assert stats.kstest(numbers.flatten(), "uniform").pvalue > 0.01
    assert (torch.corrcoef(torch.cat([numbers, numbers.roll(1, 0)], 1).T) - torch.eye(8)).abs().max() < 0.08


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "result").write_text("old")
    with pytest.raises(KeyboardInterrupt), files.atomic(tmp_path / "result") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("result", "old")]


def test_text_never_becomes_a_formula_or_a_path(tmp_path):
    import pandas as pd

    files.write_csv(pd.DataFrame({"=id": ["=1+1", "@x", "ok"], "score": [-1.5, 0, 2]}), tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text().split() == ["'=id,score", "'=1+1,-1.5", "'@x,0.0", "ok,2.0"]
    assert files.safe_name("../../a b") == "_.._a_b"
