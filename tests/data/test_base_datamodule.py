import pickle

import numpy as np
import pytest
import torch
from pytorch_lightning import LightningModule, Trainer, seed_everything

from lightning_gx.batches import assemble
from lightning_gx.data.base import BaseDataModule
from lightning_gx.data.scaling import fit_scaling
from lightning_gx.data.source import Source
from lightning_gx.errors import GXError, GXWarning

COUNT = 60
X = torch.randn(2 * COUNT, 3, generator=torch.Generator().manual_seed(0)) * 5 + 100
X[::7, 1] = torch.nan


class Pairs(BaseDataModule):
    """Graphs of two nodes, three to a patient. Data to predict is the first ten."""

    def __init__(self, labels=("yes", "no") * (COUNT // 2), names="abc", **kwargs):
        super().__init__(**kwargs)
        self.labels, self.names, self.reads = list(labels), list(names), []

    def read(self, predict_path):
        self.reads.append(predict_path)
        count = 10 if predict_path else len(self.labels)
        edges = {"edge_index": torch.tensor([[0], [1]]).repeat(1, count)}
        ids = {"graph_id": [f"g{index}" for index in range(count)]}
        graphs = assemble([2] * count, [1] * count, {"x": X[: 2 * count, : len(self.names)]}, edges, ids)
        groups = [f"p{index // 3}" for index in range(count)]
        labels = None if predict_path else self.labels
        return Source(graphs, labels, groups, schema={"names": self.names}, scale=[True, True, False])


class Spy(LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

    def training_step(self, batch, index):
        self.seen += batch.graph_id
        return self.weight.sum()

    def test_step(self, batch, index):
        self.seen += batch.graph_id

    def predict_step(self, batch, index):
        return batch.x

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def trainer():
    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_checkpointing", "enable_model_summary"], False)
    return Trainer(max_epochs=1, accelerator="cpu", **quiet)


def restored(**kwargs):
    data = Pairs(**kwargs)
    data.load_state_dict(Pairs().state_dict())
    return data


def test_a_checkpoint_carries_the_split_the_classes_and_the_scaling():
    data, run = Pairs(seed=1, classes=["yes", "no"]), trainer()
    run.fit(Spy(), data)
    run.save_checkpoint("model.ckpt")
    assert torch.load("model.ckpt", weights_only=True)["Pairs"]["format"] == 1

    model, other = Spy(), Pairs(seed=2, fractions=(0.4, 0.1, 0.5))
    trainer().test(model, other, ckpt_path="model.ckpt")
    assert model.seen == data.graphs("test").graph_id != Pairs(seed=2).graphs("test").graph_id
    assert other.class_names == ["yes", "no"] and other.graphs().y[:2].tolist() == [0, 1]

    new = Pairs(predict_path="new", batch_size=4)
    x = torch.cat(trainer().predict(Spy(), new, ckpt_path="model.ckpt"))
    assert torch.equal(x, data.graphs().x[:20])
    assert (new.num_features, new.num_classes, new.reads) == (3, 2, ["new"])


def test_scaling_is_fitted_on_the_training_split_only():
    data = Pairs(batch_size=5)
    raw = X.double().numpy()
    train = raw[np.repeat(data.parts.numpy() == 0, 2)]
    expected = np.nan_to_num((raw - np.nanmean(train, 0)) / np.nanstd(train, 0))
    expected[:, 2] = raw[:, 2]
    np.testing.assert_allclose(data.graphs().x, expected, atol=1e-5)


def test_scaling_of_constant_empty_and_infinite_columns():
    x = torch.tensor([[0.1, torch.nan, 0.0]]).repeat(7, 1)
    torch.testing.assert_close(fit_scaling([x, x[:3]], True), torch.tensor([[0.1, 0, 0], [1, 1, 1]]))
    with pytest.raises(GXError, match=r"features \[1\] \(from 0\) hold infinite"):
        fit_scaling([torch.tensor([[1, torch.inf]])], True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": ["no", "yes"] * 30}, "its split does not apply"),
        ({"labels": ["yes", "no"] * 20}, "These 40 graphs"),
        ({"labels": ["yes", "maybe"] * 30}, "'maybe' are not among the classes"),
        ({"names": "cba"}, r"its names is \['c', 'b', 'a'\]"),
        ({"classes": ["yes", "no"]}, "trained with the classes"),
    ],
)
def test_data_that_does_not_match_the_checkpoint_is_refused(change, message):
    with pytest.raises(GXError, match=message):
        restored(**change).test_dataloader()


def test_data_read_before_the_checkpoint_is_checked_too():
    data = Pairs(labels=["no", "yes"] * 30)
    data.setup("fit")
    data.load_state_dict(Pairs().state_dict())
    with pytest.raises(GXError, match="its split does not apply"):
        data.test_dataloader()


def test_test_on_all_scores_other_data_with_the_trained_classes():
    (batch,) = restored(labels=["yes"] * 4, test_on="all").test_dataloader()
    assert batch.y.tolist() == [1] * 4


def test_a_later_format_is_refused():
    with pytest.raises(GXError, match="format 2"):
        Pairs().load_state_dict(Pairs().state_dict() | {"format": 2})


def test_blank_labels_are_left_out_and_groups_stay_aligned():
    data = Pairs(labels=["", "NA"] + ["yes", "no"] * 29)
    with pytest.warns(GXWarning, match=r"blank label: 2 \('g0', 'g1'\)"):
        data.setup("fit")
    assert [entry["graph_id"] for entry in data.skipped] == ["g0", "g1"]
    sides = [{int(name[1:]) // 3 for name in data.graphs(part).graph_id} for part in ("train", "val", "test")]
    assert sum(map(len, sides)) == len(set.union(*sides)) == 20


def test_shuffling_follows_lightnings_seed_and_nothing_else_touches_it(monkeypatch):
    monkeypatch.setenv("PL_GLOBAL_SEED", "0")  # so that it is put back

    def order(seed):
        seed_everything(seed)
        trainer().fit(model := Spy(), Pairs())
        return model.seen

    assert order(0) == order(0) != order(1)
    assert sorted(order(1)) == sorted(Pairs().graphs("train").graph_id)
    before = torch.get_rng_state()
    list(Pairs().val_dataloader())
    assert torch.equal(before, torch.get_rng_state())


def test_a_loaders_dataset_gives_single_graphs_and_can_be_sent_to_another_process():
    data = Pairs()
    graphs = pickle.loads(pickle.dumps(data.test_dataloader().dataset))
    assert [graph.graph_id for graph in graphs] == data.graphs("test").graph_id
    assert graphs[1].edge_index.tolist() == [[0], [1]] and graphs[1].y.shape == (1,)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split": "scafold"}, "must be stratified, random"),
        ({"split": "scaffold"}, "is for molecules"),
        ({"split": "given"}, "needs a split column"),
        ({"test_on": "tst"}, "must be test, val"),
        ({"batch_size": 0}, "1 or more"),
        ({"fractions": (0.9, 0.1, 0)}, "no test graphs"),
        ({"labels": ["yes"] * 9}, "only one class, 'yes'"),
        ({"classes": ["no", "yes", "maybe"]}, "no graph of the classes 'maybe'"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(GXError, match=message):
        Pairs(**settings).test_dataloader()


def test_predicting_needs_a_path():
    with pytest.raises(GXError, match="set `predict_path`"):
        Pairs().predict_dataloader()
