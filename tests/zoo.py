"""Graphs, and models written in many different ways, as users would."""

import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader

import lightning_gx as gx

FEATURES, WIDTH, CLASSES = 5, 8, 3


def graphs(count=6, seed=0, signed=True, classes=CLASSES, integer=False, dtype=torch.float32):
    """Directed graphs with no repeated edges or loops. The second is one node; the third has no edges."""
    generator = torch.Generator().manual_seed(seed)
    made = []
    for number in range(count):
        nodes = 1 if number == 1 else int(torch.randint(4, 10, (), generator=generator))
        linked = (torch.rand(nodes, nodes, generator=generator) < 0.35 * (number != 2)).fill_diagonal_(False)
        x = torch.randn(nodes, FEATURES, generator=generator, dtype=dtype)
        edge_index = linked.nonzero().T.contiguous()
        made.append(
            Data(
                x=torch.randint(6, (nodes, 2), generator=generator) if integer else x if signed else x.abs(),
                edge_index=edge_index,
                edge_attr=torch.randn(edge_index.shape[1], 2, generator=generator, dtype=dtype),
                y=torch.tensor([number % classes]),
                node_truth=x[:, 0] > 0,
                graph_id=f"g{number}",
            )
        )
    return made


def batch(**kwargs):
    return Batch.from_data_list(graphs(**kwargs))


def loader(count=20, batch_size=4, shuffle=False, **kwargs):
    return DataLoader(graphs(count, **kwargs), batch_size, shuffle)


def seeded(make, seed=0):
    """The model with seeded weights, biases that are not zero, and statistics that are not the defaults."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = make()
        for name, tensor in model.state_dict().items():
            if name.endswith(("bias", "running_mean")):
                tensor.normal_(0.05, 0.1)
    return model


def quiet(trainer=pl.Trainer, **kwargs):
    defaults = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "accelerator": "cpu",
    }
    return trainer(**{**defaults, "enable_model_summary": False, "max_epochs": 1, **kwargs})


class Steps:
    """Training code for either of Lightning's packages. `net` takes the whole batch."""

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, data):
        return self.net(data)

    def training_step(self, data, batch_idx):
        return F.cross_entropy(self(data), data.y)

    def validation_step(self, data, batch_idx, dataloader_idx=0):
        self(data)

    test_step = validation_step

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.01)


class Module(Steps, pl.LightningModule):
    pass


class Plain(nn.Module):
    def __init__(self, conv=gnn.GCNConv, outputs=CLASSES, inputs=FEATURES):
        super().__init__()
        self.convs = nn.ModuleList([conv(inputs, WIDTH), conv(WIDTH, WIDTH), conv(WIDTH, WIDTH)])
        self.head = nn.Linear(WIDTH, outputs)

    def forward(self, data):
        return self.logits(data.x, data.edge_index, data.batch)

    def logits(self, x, edge_index, batch):
        for conv in self.convs:
            x = F.relu(conv(x, edge_index))
        return self.head(gnn.global_mean_pool(x, batch))


def gin_conv(inputs, outputs):
    return gnn.GINConv(nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Linear(outputs, outputs)), aggr="mean")


class Shuffled(Plain):
    def forward(self, batch, edge_index, x):
        return F.log_softmax(self.logits(x, edge_index, batch), dim=-1)


class OneProbability(Plain):
    def __init__(self):
        super().__init__(outputs=1)

    def forward(self, data):
        return torch.sigmoid(super().forward(data)).squeeze()


class Backbone(nn.Module):
    def __init__(self, kind, **kwargs):
        super().__init__()
        self.body = kind(FEATURES, WIDTH, 2, **kwargs)
        self.head = gnn.MLP([WIDTH, WIDTH, CLASSES], dropout=0.3)

    def forward(self, x, edge_index, batch):
        return self.head(gnn.global_add_pool(self.body(x, edge_index, batch=batch), batch))


class Residual(nn.Module):
    """BatchNorm, dropout, in-place operations, a residual sum, concatenation, and two poolings."""

    def __init__(self):
        super().__init__()
        self.first, self.second = gnn.GraphConv(FEATURES, WIDTH), gnn.GATv2Conv(WIDTH, WIDTH // 2, heads=2)
        self.norm, self.graph_norm = nn.BatchNorm1d(WIDTH), gnn.GraphNorm(WIDTH)
        self.head = gnn.Linear(4 * WIDTH, CLASSES)

    def forward(self, data):
        first = F.dropout(self.norm(self.first(data.x, data.edge_index)).relu_(), 0.3, self.training)
        second = self.graph_norm(self.second(first, data.edge_index), data.batch)
        second += first
        data.x = torch.cat([first, F.relu(second, inplace=True)], dim=-1)
        return self.head(
            torch.cat([gnn.global_mean_pool(data.x, data.batch), gnn.global_max_pool(data.x, data.batch)], 1)
        )


class WithEdges(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = gnn.GINEConv(gnn.MLP([FEATURES, WIDTH, WIDTH]), edge_dim=2, train_eps=True)
        self.attend = gnn.GATConv(WIDTH, WIDTH, heads=2, concat=False, edge_dim=2, residual=True)
        self.pool, self.head = gnn.SumAggregation(), nn.Linear(WIDTH, CLASSES)

    def forward(self, x, edge_index, edge_attr, batch):
        x = self.attend(self.conv(x, edge_index, edge_attr).relu(), edge_index, edge_attr).relu()
        return self.head(self.pool(x, batch)).softmax(1)


class Embedded(Plain):
    def __init__(self):
        super().__init__(inputs=FEATURES)
        self.tables = nn.ModuleList(nn.Embedding(6, FEATURES) for _ in range(2))

    def embed(self, x):
        total = 0
        for column, table in enumerate(self.tables):
            total += table(x[:, column])
        return total

    def forward(self, data):
        return self.logits(self.embed(data.x), data.edge_index, data.batch)


def sequential():
    return gnn.Sequential(
        "x, edge_index, batch",
        [
            (gnn.SAGEConv(FEATURES, WIDTH, aggr="max", normalize=True), "x, edge_index -> x"),
            nn.ReLU(inplace=True),
            (gnn.global_mean_pool, "x, batch -> x"),
            nn.Linear(WIDTH, CLASSES),
        ],
    )


MODELS = {
    "our_gcn": lambda: gx.GCNClassifier(FEATURES, CLASSES, widths=(4, 8, 16)),
    "our_gin": lambda: gx.GINClassifier(FEATURES, CLASSES, widths=(4, 8, 8), head_width=8),
    "plain": Plain,
    "shuffled_arguments": lambda: Shuffled(gnn.SAGEConv),
    "one_probability": OneProbability,
    "pyg_gcn": lambda: Backbone(gnn.GCN, norm="batch_norm"),
    "pyg_sage": lambda: Backbone(gnn.GraphSAGE, jk="cat"),
    "pyg_gat": lambda: Backbone(gnn.GAT, heads=2),
    "pyg_gin": lambda: Backbone(gnn.GIN, jk="max"),
    "attentive_fp": lambda: gnn.AttentiveFP(FEATURES, WIDTH, CLASSES, edge_dim=2, num_layers=2, num_timesteps=2),
    "residual": Residual,
    "with_edges": WithEdges,
    "embedded": Embedded,
    "sequential": sequential,
    "transformer": lambda: Plain(gnn.TransformerConv),
}


def explainers(**kwargs):
    return [
        *(gx.Saliency(**kwargs), gx.CAM(**kwargs), gx.GradCAM(**kwargs), gx.GradCAMAvg(**kwargs)),
        *(
            gx.GradCAMPlusPlus(**kwargs),
            gx.ExcitationBackprop(**kwargs),
            gx.ContrastiveExcitationBackprop(**kwargs),
        ),
        *(gx.GraphLRP(**kwargs), gx.GNNExplainer(steps=5, **kwargs), gx.Random(**kwargs)),
        *(gx.InputXGradient(**kwargs), gx.IntegratedGradients(steps=5, **kwargs), gx.Occlusion(**kwargs)),
    ]


def measures():
    return [
        *(gx.Fidelity(), gx.Contrastivity(), gx.Sparsity(), gx.FidelityCurve()),
        *(gx.AttributionAccuracy(), gx.RandomizationCheck(), gx.Stability(copies=1)),
    ]


class Collector(gx.Reader):
    """Keeps what the callbacks computed."""

    def __init__(self, target="all"):
        self.target, self.epochs = target, []

    def read(self, part):
        return [
            (int(index), name, e[row]) for name, e in part.explanations.items() for row, index in enumerate(part.index)
        ]

    def finish(self, records, epoch):
        self.epochs.append({(name, index): one for record in records for index, name, one in record})
