"""Every explainer on every model: finite, independent of the batch and harmless, or refused as documented."""

import copy
import random

import numpy as np
import pytest
import torch
import zoo
from torch_geometric import explain

import lightning_gx as gx

RELEVANCE = {"eb", "contrastive_eb", "graph_lrp"}
FITS_CAM = {
    "our_gcn",
    "plain",
    "shuffled_arguments",
    "one_probability",
    "with_edges",
    "embedded",
    "sequential",
    "transformer",
}
NO_RULE = {"attentive_fp": "gru_cell|GATConv|GRU", "transformer": r"convs\.2 \(TransformerConv\)"}


def state(model, graphs):
    """All that an explainer could leave changed."""
    modules = [
        {key: copy.copy(value) if isinstance(value, dict) else value for key, value in vars(module).items()}
        for module in model.modules()
    ]
    return (
        [
            [
                (key, {k: id(v) for k, v in value.items()} if isinstance(value, dict) else id(value))
                for key, value in m.items()
            ]
            for m in modules
        ],
        [(weight.requires_grad, weight.grad) for weight in model.parameters()],
        {key: value.tolist() for key, value in model.state_dict().items()},
        {key: value.tolist() if torch.is_tensor(value) else value for key, value in graphs.to_dict().items()},
        (
            torch.get_rng_state().tolist(),
            random.getstate(),
            np.random.get_state()[1].tolist(),
            torch.is_grad_enabled(),
        ),
    )


@pytest.mark.parametrize("kind", zoo.MODELS)
@pytest.mark.parametrize(
    "explainer", [*zoo.explainers(), gx.PyGExplainer(explain.GNNExplainer(epochs=2))], ids=lambda e: e.name
)
def test_contract(explainer, kind):
    model = zoo.seeded(zoo.MODELS[kind]).double().train()
    settings = {"count": 4, "integer": kind == "embedded", "classes": 2, "dtype": torch.float64}
    graphs = zoo.batch(**settings)
    before = state(model, graphs)
    refusal = NO_RULE.get(kind) if explainer.name in RELEVANCE else None
    if explainer.name == "cam" and kind not in FITS_CAM:
        refusal = "Use GradCAM"
    if refusal:
        with pytest.raises(gx.GXError, match=refusal):
            explainer.explain(model, graphs, "all")
    else:
        with torch.inference_mode():
            found = explainer.explain(model, graphs.clone(), "all")
        assert found.scores.shape == (graphs.num_nodes, found.logits.shape[1])
        assert found.scores.isfinite().all() and found.scores.abs().max() > 0
        for row, graph in enumerate(zoo.graphs(**settings)):
            alone = explainer.explain(model, graph, "label")
            torch.testing.assert_close(alone.scores, found[row].scores[:, graph.y], rtol=1e-6, atol=1e-9)
        explainer.explain(model, graphs, 0)
    assert state(model, graphs) == before


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("kind", ["our_gcn", "our_gin", "plain", "embedded"])
def test_cuda_equals_the_cpu(kind):
    results = []
    for accelerator in ("cpu", "cuda"):
        model = zoo.seeded(zoo.MODELS[kind]).double()
        model = model if kind.startswith("our") else zoo.Module(model)
        callbacks = [*(one for one in zoo.explainers() if one.name != "cam"), *zoo.measures()]
        trainer = zoo.quiet(callbacks=callbacks, accelerator=accelerator, devices=1, precision="64-true")
        results += trainer.test(model, zoo.loader(integer=kind == "embedded", dtype=torch.float64), verbose=False)
    assert results[1] == pytest.approx(results[0], abs=1e-3)
