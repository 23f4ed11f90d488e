"""Validates, tests and predicts on 23 graphs with as many processes as the argument says."""

import sys

import pandas as pd
import torch
import zoo
from torch_geometric.loader import DataLoader

import lightning_gx as gx
from lightning_gx.runs import run_folder

if __name__ == "__main__":
    graphs = zoo.graphs(23, dtype=torch.float64)
    for graph in graphs:
        graph.attributes, graph.node_label = graph.x[:, :2], ["ab"[int(value > 0)] for value in graph.x[:, 1]]
    model = zoo.seeded(zoo.MODELS["our_gcn"]).double()
    model.network.head.bias.data -= model(zoo.batch(count=23)).detach().mean(0)
    callbacks = [
        *(
            gx.GradCAM(max_graphs=9),
            gx.ExcitationBackprop(max_graphs=1),
            gx.GNNExplainer(steps=3),
            gx.Random(),
        ),
        *(*zoo.measures(), gx.Separability(concepts={"first": [0], "second": [1]}), gx.Substructures()),
        gx.ExplanationWriter(format="csv"),
    ]
    devices = int(sys.argv[1])
    strategy = "ddp" if devices > 1 else "auto"
    trainer = zoo.quiet(
        callbacks=callbacks,
        devices=devices,
        strategy=strategy,
        default_root_dir=sys.argv[1],
        precision="64-true",
    )
    metrics = trainer.validate(model, DataLoader(graphs, 4), verbose=False)[0]
    metrics |= trainer.test(model, DataLoader(graphs, 4), verbose=False)[0]
    trainer.predict(model, DataLoader(graphs, 4), return_predictions=False)
    if trainer.is_global_zero:
        pd.Series(metrics).sort_index().to_csv(run_folder(trainer) / "metrics.csv")
