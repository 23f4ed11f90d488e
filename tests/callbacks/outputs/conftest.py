import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GraphConv, global_mean_pool


class Model(pl.LightningModule):
    def __init__(self, classes):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(0)
            self.conv, self.head = GraphConv(classes, 8), torch.nn.Linear(8, classes)

    def forward(self, data):
        """Predicts the class whose feature is largest, so that a test decides what is right and wrong."""
        hidden = self.conv(data.x, data.edge_index).relu()
        pooled = global_mean_pool(torch.cat([hidden, data.x], 1), data.batch, data.num_graphs)
        return 0.1 * self.head(pooled[:, :8]) + 3 * pooled[:, 8:]

    def test_step(self, batch, index):
        pass


class Graphs(pl.LightningDataModule):
    def __init__(self, graphs, batch_size, **about):
        super().__init__()
        self.graphs, self.batch_size = graphs, batch_size
        vars(self).update(about)

    def test_dataloader(self):
        return DataLoader(self.graphs, batch_size=self.batch_size)

    predict_dataloader = test_dataloader


@pytest.fixture
def model():
    return Model


@pytest.fixture
def features():
    def make(nodes, predicted, classes, seed):
        x = 0.3 * np.random.default_rng(seed).random((nodes, classes))
        return torch.tensor(x + np.eye(classes)[predicted], dtype=torch.float32)

    return make


@pytest.fixture
def run(tmp_path_factory):
    """Runs a stage with a real Trainer, and returns the folder that holds its files."""

    def run(graphs, callbacks, stage="test", batch_size=8, devices=1, **about):
        root = tmp_path_factory.mktemp("run")
        trainer = pl.Trainer(
            default_root_dir=root,
            callbacks=callbacks,
            logger=False,
            accelerator="cpu",
            devices=devices,
            strategy="ddp_fork" if devices > 1 else "auto",
            enable_progress_bar=False,
        )
        options = {"verbose": False} if stage == "test" else {"return_predictions": False}
        getattr(trainer, stage)(Model(graphs[0].x.shape[1]), Graphs(graphs, batch_size, **about), **options)
        return root

    return run
