"""Attribution AUROC of our GNNExplainer and PyG's, both with their defaults, on plain PyG models of motifs.

The motifs are not those on which our defaults were chosen. It takes about five minutes on two cores.
"""

import warnings

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric import explain
from torch_geometric import nn as gnn

import lightning_gx as gx
from lightning_gx import batches
from lightning_gx.metrics.agreement import attribution_auroc

TASKS = [
    ("C#N", gnn.GCN),
    ("S(=O)=O", gnn.GIN),
    ("[NX3;H2]", gnn.GraphSAGE),
    ("c1ccncc1", gnn.GCN),
    ("C(=O)[OX2H]", gnn.GIN),
    ("[OD2]([#6])[#6]", gnn.GAT),
]
EXPLAINED = 60


class Net(nn.Module):
    def __init__(self, kind: type[nn.Module]) -> None:
        super().__init__()
        self.body, self.head = kind(75, 64, 3), nn.Linear(64, 2)

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        return self.head(gnn.global_mean_pool(self.body(x, edge_index).relu(), batch))


def main() -> None:
    warnings.simplefilter("ignore")
    theirs = explain.GNNExplainer()
    explainers = [
        gx.GNNExplainer(progress=False),
        gx.GNNExplainer(objective="paper", name="paper", progress=False),
        gx.PyGExplainer(theirs, name="pyg_nodes"),
        gx.PyGExplainer(theirs, edge_mask_type="object", name="pyg_edges"),
        gx.Random(),
    ]
    rows = {}
    for smarts, kind in TASKS:
        torch.manual_seed(0)
        data, model = gx.MotifDataModule(smarts, batch_size=64), Net(kind)
        optimiser = torch.optim.Adam(model.parameters(), 3e-3)
        for _ in range(15):
            for batch in data.train_dataloader():
                optimiser.zero_grad()
                F.cross_entropy(model(batch.x, batch.edge_index, batch.batch), batch.y).backward()
                optimiser.step()
        test = data.graphs("test")
        graphs = batches.take(test, test.y.nonzero().flatten()[:EXPLAINED])
        maps = {one.name: one.explain(model, graphs, "label").scores[:, 0] for one in explainers}
        rows[f"{smarts}, {kind.__name__}"] = {
            name: float(attribution_auroc(scores, graphs.node_truth, graphs).nanmean()) for name, scores in maps.items()
        }
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
