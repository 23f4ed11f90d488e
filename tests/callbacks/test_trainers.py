"""The callbacks under real Trainers."""

import csv
import gc
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
import zoo
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger, TensorBoardLogger
from torch_geometric import nn as gnn
from torch_geometric.loader import DataLoader

import lightning_gx as gx


def module(net=zoo.Plain):
    return zoo.Module(zoo.seeded(net))


def run_test(model, callbacks, loaders=None, **kwargs):
    return zoo.quiet(callbacks=callbacks, **kwargs).test(model, loaders or zoo.loader(), verbose=False)[0]


def test_callbacks_give_what_explain_gives_in_every_stage():
    model, explainers, collector = module(), zoo.explainers(), zoo.Collector()
    trainer = zoo.quiet(callbacks=[collector, gx.Contrastivity(), *explainers])
    trainer.validate(model, zoo.loader(), verbose=False)  # Inference mode first, then training.
    trainer.fit(model, zoo.loader(), zoo.loader())
    trainer.test(model, zoo.loader(), verbose=False)
    assert len(collector.epochs) == 3  # Nothing from the sanity check.
    for explainer in explainers:
        wanted = explainer.explain(model, zoo.graphs(20), "all")
        for epoch in collector.epochs[1:]:
            found = torch.cat([epoch[explainer.name, index].scores for index in range(20)])
            torch.testing.assert_close(found, wanted.scores, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("sanity_steps", [0, 2])
def test_training_is_bit_identical(sanity_steps):
    def weights(callbacks):
        pl.seed_everything(1)
        model = zoo.Module(zoo.Residual())
        model.net.frozen = torch.nn.BatchNorm1d(2).eval()
        settings = {
            "accumulate_grad_batches": 3,
            "val_check_interval": 2,
            "num_sanity_val_steps": sanity_steps,
        }
        zoo.quiet(callbacks=callbacks, max_epochs=2, **settings).fit(model, zoo.loader(shuffle=True), zoo.loader(8))
        assert not model.net.frozen.training
        return {key: value.tolist() for key, value in model.state_dict().items()}, torch.rand(1).item()

    from torch_geometric.explain import GNNExplainer

    explainers = [one for one in zoo.explainers(num_pictures=0) if one.name != "cam"]
    assert weights(
        [*explainers, gx.PyGExplainer(GNNExplainer(1), max_graphs=2, num_pictures=0), *zoo.measures()]
    ) == weights([])


def test_max_graphs_draws_from_one_order_every_epoch():
    collector = zoo.Collector()
    callbacks = [gx.Saliency(max_graphs=7), gx.GradCAM(max_graphs=3), gx.Random(every_n_epochs=2), collector]
    trainer, model = zoo.quiet(callbacks=callbacks, max_epochs=3), module()
    trainer.fit(model, zoo.loader(), zoo.loader())
    trainer.test(model, zoo.loader(), verbose=False)
    seen = [
        {n: {i for name, i in epoch if name == n} for n in ("saliency", "grad_cam", "random")}
        for epoch in collector.epochs
    ]
    assert [[len(graphs) for graphs in epoch.values()] for epoch in seen] == [
        [7, 3, 20],
        [7, 3, 0],
        [7, 3, 20],
        [20] * 3,
    ]
    assert seen[0]["grad_cam"] < seen[0]["saliency"] == seen[1]["saliency"] != set(range(7))


def test_a_shuffled_loader_still_gives_the_same_graphs():
    collector = zoo.Collector()
    zoo.quiet(callbacks=[gx.Saliency(max_graphs=5), collector], max_epochs=3).fit(
        module(), zoo.loader(), zoo.loader(shuffle=True)
    )
    first, *later = [{one.graph_ids[0] for one in epoch.values()} for epoch in collector.epochs]
    assert len(first) == 5 and later == [first, first]


def test_explainers_share_one_forward_and_one_backward_pass():
    model, calls = module(), []

    def count(layer, inputs, output):
        if output.requires_grad:
            calls.append("forward")
            output.register_hook(lambda gradient: calls.append("backward"))

    model.net.convs[1].register_forward_hook(count)
    explainers = [
        gx.GradCAMAvg(),
        gx.CAM(),
        gx.Saliency(),
        gx.InputXGradient(),
        gx.GradCAMPlusPlus(),
        gx.GradCAM(),
    ]
    run_test(model, [*explainers, gx.Contrastivity(), gx.Sparsity()])
    assert calls == ["forward"] + ["backward"] * zoo.CLASSES


def test_a_shallow_pass_is_run_again_where_a_gradient_must_cross_a_layer():
    model, graphs = zoo.seeded(zoo.Plain), zoo.batch()
    for deep in (gx.GradCAM(0), gx.GradCAMAvg(), gx.Saliency()):
        wanted = deep.explain(model, graphs, "all").scores
        deep.reach = gx.GradCAM().reach
        assert deep.explain(model, graphs, "all").scores.equal(wanted)


def test_an_explainer_alone_draws_fixed_graphs_and_runs_never_overwrite(tmp_path):
    for _ in range(2):
        trainer = zoo.quiet(callbacks=[gx.GradCAM(num_pictures=2)], max_epochs=2, default_root_dir=tmp_path / "root")
        trainer.fit(model := module(), zoo.loader(), zoo.loader())
        trainer.test(model, zoo.loader())
        trainer.test(model, zoo.loader())
    pictures = [path.parts[-4:] for path in (tmp_path / "root" / "runs").glob("**/*.png")]
    assert len(pictures) == 2 * 4 * 2
    assert {parts[1] for parts in pictures} == {"epoch_000", "epoch_001", "test", "test_2"}


@pytest.mark.parametrize("sanity_steps", [0, 2])
@pytest.mark.parametrize(
    ("callbacks", "message"),
    [
        ([gx.CAM()], "Use GradCAM"),
        ([gx.Fidelity()], "no explainer"),
        ([gx.GradCAM(), gx.GradCAM(0)], "name="),
        ([gx.GradCAM(), gx.ModelAdapter(layers=["nope"])], "net.first"),
    ],
)
def test_a_hopeless_set_up_fails_at_once(callbacks, message, sanity_steps):
    trainer = zoo.quiet(callbacks=callbacks, num_sanity_val_steps=sanity_steps)
    with pytest.raises(gx.GXError, match=message):
        trainer.fit(module(zoo.Residual), zoo.loader(), zoo.loader())
    assert trainer.global_step <= 1


def test_the_other_lightning_package():
    other = pytest.importorskip("lightning.pytorch")

    class Module(zoo.Steps, other.LightningModule):
        pass

    callbacks = [gx.GradCAM(), gx.ExcitationBackprop(), gx.Fidelity(), gx.Sparsity()]
    trainer = zoo.quiet(other.Trainer, callbacks=callbacks)
    assert trainer.test(Module(zoo.seeded(zoo.Plain)), zoo.loader(), verbose=False)[0] == run_test(module(), callbacks)


@pytest.mark.parametrize("package", ["pytorch_lightning", "lightning.pytorch"])
def test_callbacks_and_adapter_from_yaml_in_either_cli(package, monkeypatch):
    lightning, cli = pytest.importorskip(package), pytest.importorskip(f"{package}.cli")

    class NoForward(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.body = zoo.seeded(zoo.Plain)

        def test_step(self, data, batch_idx):
            pass

    Path("run.yaml").write_text(
        "trainer:\n  logger: false\n  accelerator: cpu\n"
        "  callbacks:\n  - lightning_gx.GradCAM\n  - lightning_gx.Sparsity\n"
        "  - class_path: lightning_gx.ModelAdapter\n    init_args: {call: body, layers: [body.convs.0]}\n"
    )
    monkeypatch.setattr(sys, "argv", ["run", "--config", "run.yaml"])
    made = cli.LightningCLI(NoForward, run=False, save_config_callback=None, seed_everything_default=0)
    assert made.trainer.test(made.model, zoo.loader(), verbose=False)[0] == run_test(
        module(), [gx.GradCAM(0), gx.Sparsity()]
    )


def test_several_loaders_are_scored_apart():
    callbacks, loaders = [gx.GradCAM(), gx.Sparsity()], [zoo.loader(7, seed=1), zoo.loader(9, seed=2)]
    trainer = zoo.quiet(callbacks=callbacks)
    trainer.test(module(), loaders, verbose=False)
    for number, loader in enumerate(loaders):
        found = trainer.callback_metrics[f"test/sparsity/grad_cam/dataloader_idx_{number}"]
        assert found == run_test(module(), callbacks, loader)["test/sparsity/grad_cam"]


@pytest.mark.parametrize("kind", ["plain", "our_gin"])
@pytest.mark.parametrize(("precision", "tolerance"), [("bf16-mixed", 1e-6), ("64-true", 1e-5), ("bf16-true", 0.15)])
def test_precisions(kind, precision, tolerance):
    class Casting(zoo.Module):
        def test_step(self, data, batch_idx):
            data.x = data.x.to(self.dtype)
            self(data)

    def scores(**kwargs):
        collector, model = zoo.Collector(), zoo.seeded(zoo.MODELS[kind])
        callbacks = [
            *(one for one in zoo.explainers(num_pictures=1) if one.name != "cam"),
            *zoo.measures(),
            collector,
        ]
        run_test(Casting(model) if kind == "plain" else model, callbacks, zoo.loader(6), **kwargs)
        return torch.cat([collector.epochs[0]["eb", index].scores.double() for index in range(6)])

    torch.testing.assert_close(scores(precision=precision), scores(), atol=tolerance, rtol=0)


@pytest.mark.parametrize("where", ["module", "part", "in_place"])
def test_compiled_models(where):
    callbacks = [gx.GradCAM(), gx.ExcitationBackprop(), gx.Contrastivity()]
    model = module(lambda: zoo.Plain(gnn.GraphConv))
    wanted = run_test(model, callbacks, zoo.loader(4))
    if where == "module":
        model = torch.compile(model, backend="eager")
    elif where == "part":
        model.net = torch.compile(model.net, backend="eager")
    else:
        model.net.compile(backend="eager")
    assert run_test(model, callbacks, zoo.loader(4)) == wanted


def test_lazy_and_cached_layers_first_called_in_inference_mode():
    torch.manual_seed(0)
    lazy = zoo.Module(zoo.Plain(lambda _, width: gnn.GCNConv(-1, width, cached=True)))
    with pytest.raises(gx.GXError, match="lazy"):
        gx.Saliency().explain(lazy, zoo.batch())
    callbacks = [gx.Saliency(), gx.ExcitationBackprop(), gx.FidelityCurve()]
    found = run_test(lazy, callbacks, zoo.loader(6, batch_size=6))
    plain = module()
    plain.load_state_dict(lazy.state_dict())
    assert found == run_test(plain, callbacks, zoo.loader(6))


def test_a_step_that_changes_the_batch_does_not_change_the_explanation():
    class Spoiling(zoo.Module):
        def test_step(self, data, batch_idx):
            data.x.zero_()
            data.x = None

    callbacks = [gx.Saliency(), gx.FidelityCurve()]
    assert run_test(Spoiling(zoo.seeded(zoo.Plain)), callbacks) == run_test(module(), callbacks)


def test_checkpoint_early_stopping_and_resuming_on_a_measure(tmp_path):
    key = "val/fidelity_plus/grad_cam"

    def fit(epochs, resume=None):
        saver = ModelCheckpoint(tmp_path, monitor=key, mode="max", save_last=True)
        callbacks = [
            EarlyStopping(key, mode="max", patience=9),
            saver,
            gx.FidelityCurve(),
            gx.GradCAM(every_n_epochs=2),
        ]
        trainer = zoo.quiet(callbacks=callbacks, max_epochs=epochs, enable_checkpointing=True)
        trainer.fit(module(), zoo.loader(), zoo.loader(), ckpt_path=resume)
        return trainer, saver

    trainer, saver = fit(4, fit(1)[1].last_model_path)  # Resumes in an epoch that would not be explained.
    assert trainer.current_epoch == 4
    best = module()
    best.load_state_dict(torch.load(saver.best_model_path, weights_only=True)["state_dict"])
    assert run_test(best, [gx.GradCAM(), gx.FidelityCurve()])["test/fidelity_plus/grad_cam"] == saver.best_model_score


def test_csv_and_tensorboard_get_the_scalars(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    loggers = [CSVLogger(tmp_path / "csv"), TensorBoardLogger(tmp_path / "board")]
    value = run_test(module(), [gx.GradCAM(), gx.Sparsity()], logger=loggers)["test/sparsity/grad_cam"]
    (row,) = csv.DictReader(Path(loggers[0].log_dir, "metrics.csv").read_text().splitlines())
    (event,) = events.EventAccumulator(loggers[1].log_dir).Reload().Scalars("test/sparsity/grad_cam")
    assert float(row["test/sparsity/grad_cam"]) == event.value == value
    assert len(list(tmp_path.glob("runs/*/test/heatmaps/*.png"))) == 4


def test_nan_and_failed_pictures_are_reported_and_training_goes_on(tmp_path):
    graphs = zoo.graphs(8)
    graphs[3].x[0, 0] = math.nan
    (tmp_path / "broken.png").write_text("no picture")
    for graph in graphs:
        graph.pos, graph.image_path = graph.x[:, :2].nan_to_num().abs(), str(tmp_path / "broken.png")
    callbacks, model = [gx.GradCAM(), gx.Sparsity()], module()
    trainer = zoo.quiet(callbacks=callbacks, max_epochs=2)
    with pytest.warns(gx.GXWarning) as caught:
        trainer.fit(model, zoo.loader(), DataLoader(graphs, 4))
    messages = " ".join(str(warning.message) for warning in caught)
    assert "1 graphs were left out: the model gave NaN" in messages and "could not be drawn" in messages
    rest = run_test(model, [gx.GradCAM(num_pictures=0), gx.Sparsity()], DataLoader(graphs[:3] + graphs[4:], 4))
    assert (
        trainer.current_epoch == 2
        and trainer.callback_metrics["val/sparsity/grad_cam"] == rest["test/sparsity/grad_cam"]
    )


def test_nothing_piles_up_over_epochs():
    counts = []

    class Census(pl.Callback):
        def on_train_epoch_start(self, trainer, pl_module):
            if trainer.current_epoch in (3, 12):
                gc.collect()
                counts.append(sum(type(item) is torch.Tensor for item in gc.get_objects()))

    callbacks = [gx.GradCAM(num_pictures=1), gx.ExcitationBackprop(num_pictures=0), *zoo.measures(), Census()]
    zoo.quiet(callbacks=callbacks, max_epochs=13).fit(module(), zoo.loader(4), zoo.loader(4))
    assert counts[1] <= counts[0]


def test_two_processes_on_an_odd_split_equal_one(tmp_path):
    import pandas as pd

    environment = os.environ | {"PYTHONPATH": str(Path(zoo.__file__).parent), "OMP_NUM_THREADS": "1"}
    for devices in "12":
        subprocess.run(
            [sys.executable, Path(__file__).with_name("distributed_run.py"), devices],
            check=True,
            env=environment,
        )
    (one,), (two,) = (list((tmp_path / devices / "runs").iterdir()) for devices in "12")
    files = sorted(path.relative_to(one) for path in one.rglob("*") if path.is_file())
    assert files == sorted(path.relative_to(two) for path in two.rglob("*") if path.is_file())
    tables = [file for file in files if file.suffix == ".csv"]
    assert {"metrics.csv", "verdict.csv", "explanations.csv"} <= {file.name for file in tables}
    for file in tables:
        first, second = (pd.read_csv(run / file).drop(columns="ms_per_graph", errors="ignore") for run in (one, two))
        pd.testing.assert_frame_equal(first, second, rtol=1e-6, atol=1e-7, obj=str(file))
    for file in files:
        if file.parent.name == "heatmaps":
            assert (one / file).read_bytes() == (two / file).read_bytes()
