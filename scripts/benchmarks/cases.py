"""What is timed. Each function yields the cases of one section."""

import copy
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.datasets import MoleculeNet
from torch_geometric.loader import DataLoader

import lightning_gx as gx
from benchmarks import peers
from benchmarks.timing import Case, Work
from lightning_gx import batches
from lightning_gx.cli import DEFAULT_CALLBACKS
from lightning_gx.data.cells.attributes import measure_nuclei
from lightning_gx.data.cells.neighbours import nearest_edges
from lightning_gx.data.cells.synthetic import draw_tissue


class Bench:
    """The inputs. Molecules are BBBP if `data` has it, and else the NCI set that RDKit ships."""

    def __init__(self, data: Path | None, device: torch.device, folder: Path) -> None:
        self.data, self.device, self.folder = data, device, folder

    def molecule_module(self, **kwargs: Any) -> Any:
        make = partial(gx.BBBPDataModule, str(self.data)) if self.data else gx.MotifDataModule
        return make(test_on="all", **kwargs)

    @cached_property
    def molecules(self) -> Batch:
        return self.molecule_module().graphs().to(self.device)

    @cached_property
    def gcn(self) -> gx.GCNClassifier:
        """Trained, since what Fidelity costs depends on the maps."""
        pl.seed_everything(0, verbose=False)
        self.trainer(max_epochs=10).fit(model := gx.GCNClassifier(75, 2), self.molecule_module())
        return model.to(self.device).eval()

    def cells(self, graphs: int, nodes: int = 1500, features: int = 514) -> Batch:
        """Random cell graphs with the density of BRACS's."""
        rng, made = np.random.default_rng(0), []
        for number in range(graphs):
            edges = nearest_edges(rng.uniform(0, 35 * nodes**0.5, (nodes, 2)), 5, 50)
            x = torch.from_numpy(rng.standard_normal((nodes, features), dtype=np.float32))
            made.append(Data(x, torch.from_numpy(edges), y=torch.tensor([number % 2])))
        return Batch.from_data_list(made).to(self.device)

    def gin(self, features: int = 514) -> gx.GINClassifier:
        torch.manual_seed(0)
        return gx.GINClassifier(features, 2).to(self.device).eval()

    def trainer(self, callbacks: Sequence[Any] = (), max_epochs: int = 1, validate: bool = False) -> pl.Trainer:
        quiet: dict[str, Any] = dict.fromkeys(
            ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
        )
        return pl.Trainer(
            accelerator=self.device.type,
            devices=1,
            callbacks=list(callbacks),
            max_epochs=max_epochs,
            limit_val_batches=None if validate else 0,
            default_root_dir=self.folder,
            **quiet,
        )

    def tested(self, callbacks: Sequence[Any], data: Any) -> Work:
        def work() -> None:
            self.trainer(callbacks).test(self.gcn, data, verbose=False)
            self.gcn.to(self.device)

        return work


def cut(graphs: Batch, size: int) -> list[Batch]:
    return [batches.take(graphs, rows) for rows in torch.arange(graphs.num_graphs).split(size)]


def spaced(graphs: Batch, count: int) -> Batch:
    return batches.take(graphs, torch.linspace(0, graphs.num_graphs - 1, count).long())


def by_size(
    work: Callable[[list[Batch]], Any], graphs: Batch, sizes: Sequence[int] = (32, 128, 512)
) -> dict[str, Work]:
    sizes = sorted({min(size, graphs.num_graphs) for size in (*sizes, graphs.num_graphs)})
    return {f"batches of {size}": partial(work, cut(graphs, size)) for size in sizes}


def scores(explainer: gx.Explainer, model: Any, graphs: Batch, target: Any = "predicted") -> Work:
    return lambda: explainer.explain(model, graphs, target).scores


def gradients(bench: Bench) -> Iterator[Case]:
    model, graphs = bench.gcn, bench.molecules
    net, few = peers.twin(model), spaced(graphs, 200)
    for name, data in ((f"{graphs.num_graphs:,}", graphs), ("32", spaced(graphs, 32))):
        ours, ways = scores(gx.Saliency(), model, data, "all"), by_size(partial(peers.saliency, net), data)
        yield Case(f"Saliency, both classes, {name} molecules", ours, "autograd on PyG layers", ways, equal=True)
    ways = {"whole set": partial(peers.saliency, net, [graphs])}
    name = f"Saliency, both classes, {graphs.num_graphs:,} molecules"
    yield Case(name, scores(gx.Saliency(), model, graphs, "all"), "autograd on PyG layers", ways, equal=True)
    ways = {"graph by graph": partial(peers.captum_saliency, net, cut(few, 1))}
    yield Case(
        "Saliency, both classes, 200 molecules",
        scores(gx.Saliency(), model, few, "all"),
        "PyG + Captum",
        ways,
        equal=True,
    )
    ways = by_size(partial(peers.integrated_gradients, net), few)
    yield Case(
        "Integrated Gradients, 200 molecules",
        scores(gx.IntegratedGradients(), model, few, 1),
        "Captum",
        ways,
        equal=True,
    )
    ways = {f"{n} copies a pass": partial(peers.occlusion, net, cut(few, 1), n) for n in (32, 256)}
    yield Case("Occlusion, 200 molecules", scores(gx.Occlusion(), model, few, 1), "Captum", ways, equal=True)
    gin, cells = bench.gin(), bench.cells(4)
    ways = by_size(partial(peers.integrated_gradients, peers.twin(gin)), cells, [1])
    yield Case(
        "Integrated Gradients, 4 cell graphs",
        scores(gx.IntegratedGradients(), gin, cells, 1),
        "Captum",
        ways,
        equal=True,
    )
    one = bench.cells(1, 500)
    ways = {f"{n} copies a pass": partial(peers.occlusion, peers.twin(gin), [one], n) for n in (2, 8)}
    yield Case("Occlusion, a cell graph of 500 nodes", scores(gx.Occlusion(), gin, one, 1), "Captum", ways)


def masks(bench: Bench) -> Iterator[Case]:
    explainer, on_cpu = gx.GNNExplainer(steps=100, progress=False), bench.device.type == "cpu"
    graphs = spaced(bench.molecules, 256) if on_cpu else bench.molecules
    ways = {"whole batch": partial(peers.gnn_explainer, peers.twin(bench.gcn), [graphs], 100)}
    yield Case(
        f"GNNExplainer, 100 steps, {graphs.num_graphs} molecules",
        scores(explainer, bench.gcn, graphs),
        "PyG",
        ways,
    )
    gin, cells = bench.gin(), bench.cells(6 if on_cpu else 128)
    ways = {
        "graph by graph" if on_cpu else "whole batch": partial(
            peers.gnn_explainer, peers.twin(gin), cut(cells, 1) if on_cpu else [cells], 100
        )
    }
    yield Case(f"GNNExplainer, 100 steps, {cells.num_graphs} cell graphs", scores(explainer, gin, cells), "PyG", ways)


def own_model(bench: Bench) -> Iterator[Case]:
    torch.manual_seed(0)
    for layer, net in (
        ("GCNConv", peers.twin(bench.gcn)),
        ("GATConv", peers.attention_net(75).to(bench.device)),
    ):
        for graphs in (spaced(bench.molecules, 32), spaced(bench.molecules, 1000)):
            for explainer, target, peer in (
                (gx.Saliency(), "all", peers.saliency),
                (gx.GradCAM(), "predicted", peers.grad_cam),
            ):
                name = f"{type(explainer).__name__} on a user's {layer} model, {graphs.num_graphs} molecules"
                yield Case(
                    name,
                    scores(explainer, net, graphs, target),
                    "by hand",
                    by_size(partial(peer, net), graphs),
                    equal=True,
                )


def callbacks(bench: Bench) -> Iterator[Case]:
    data, graphs = bench.molecule_module(batch_size=128), bench.molecules
    five = [gx.Saliency, gx.GradCAM, gx.GradCAMAvg, gx.ExcitationBackprop, gx.ContrastiveExcitationBackprop]
    work = bench.tested([*(kind() for kind in five), gx.Fidelity(), gx.Contrastivity(), gx.Sparsity()], data)
    name, forward = (
        f"Test epoch with 5 explainers and 3 measures, {graphs.num_graphs:,} molecules",
        partial(peers.forward, peers.twin(bench.gcn)),
    )
    yield Case(name, work, "one forward pass on PyG layers", {"whole set": partial(forward, [graphs])})
    yield Case(name, work, "one forward pass on PyG layers", by_size(forward, graphs))
    for kind in [*five, gx.CAM, gx.GradCAMPlusPlus, gx.GraphLRP, gx.InputXGradient, gx.Random]:
        ways = {"": scores(kind(), bench.gcn, graphs, "all")}
        yield Case(
            f"Test epoch with {kind.__name__} and Sparsity",
            bench.tested([kind(), gx.Sparsity()], data),
            "`explain` alone",
            ways,
        )
    for measure in (gx.FidelityCurve, gx.RandomizationCheck, gx.Stability, gx.Substructures, gx.Report):
        ways = {"": bench.tested([gx.GradCAM(), gx.Sparsity()], data)}
        yield Case(
            f"Test epoch with GradCAM and {measure.__name__}",
            bench.tested([gx.GradCAM(), measure()], data),
            "with Sparsity",
            ways,
        )


def training(bench: Bench) -> Iterator[Case]:
    molecules, cells = bench.molecule_module().graphs("train"), bench.cells(48).cpu()
    for name, model, graphs, size in (
        ("GCN, molecules", gx.GCNClassifier(75, 2), molecules, 32),
        ("GIN, molecules", gx.GINClassifier(75, 2), molecules, 32),
        ("GIN, cell graphs", gx.GINClassifier(514, 2), cells, 16),
    ):
        listed = graphs.to_data_list()
        ours = gx.GraphDataModule(listed, batch_size=size, fractions=(1, 0, 0)).train_dataloader()
        net, theirs = peers.twin(copy.deepcopy(model)).train(), DataLoader(listed, size, shuffle=True)
        fit = partial(lambda *args: bench.trainer(max_epochs=3).fit(*args))
        yield Case(
            f"3 training epochs, {name}",
            partial(fit, model, ours),
            "PyG layers and loader",
            {"": partial(fit, net, theirs)},
        )
    data = bench.molecule_module()

    def run(names: Sequence[str]) -> None:
        pl.seed_everything(0, verbose=False)
        bench.trainer([getattr(gx, name)() for name in names], 5, validate=True).fit(gx.GCNClassifier(75, 2), data)

    yield Case(
        "5 epochs with the default callbacks",
        partial(run, DEFAULT_CALLBACKS),
        "with none",
        {"": partial(run, [])},
        floor=False,
    )


def reading(bench: Bench) -> Iterator[Case]:
    tiles = [draw_tissue("malignant", np.random.default_rng(seed))[:2] for seed in range(5)]
    grey, mask = (np.tile(layer, (3, 3)) for layer in (tiles[0][0][..., 0], tiles[0][1].astype(np.int32)))
    mask += (mask > 0) * np.kron(1000 * np.arange(9).reshape(3, 3), np.ones_like(tiles[0][1])).astype(np.int32)
    ways = {"": lambda: torch.from_numpy(peers.nuclear_attributes(grey, mask))}
    name = f"14 attributes of {len(np.unique(mask)) - 1} nuclei"
    yield Case(
        name,
        lambda: torch.from_numpy(measure_nuclei(grey, mask).attributes),
        "scikit-image loop",
        ways,
        equal=True,
        floor=False,
    )
    if not bench.data:
        return
    file = bench.data / "HIV.csv"

    def ours(folder: Path | None = None) -> None:
        data = gx.MoleculeDataModule(
            str(file), "HIV_active", cache_dir=str(folder or tempfile.mkdtemp(dir=bench.folder))
        )
        next(iter(data.train_dataloader()))

    def theirs(folder: Path | None = None) -> None:
        raw = Path(folder or tempfile.mkdtemp(dir=bench.folder), "hiv", "raw")
        if not raw.exists():
            raw.mkdir(parents=True)
            shutil.copy(file, raw)  # So that it downloads nothing.
        MoleculeNet(str(raw.parents[1]), "HIV")

    yield Case("Featurising HIV.csv", ours, "PyG's MoleculeNet", {"": theirs}, floor=False)
    yield Case(
        "Reopening it",
        partial(ours, bench.folder),
        "PyG's MoleculeNet",
        {"": partial(theirs, bench.folder)},
        floor=False,
    )


def scale(bench: Bench) -> Iterator[Case]:
    gin = bench.gin(14)
    explainers = [
        gx.Saliency(),
        gx.GradCAMPlusPlus(),
        gx.GraphLRP(),
        gx.GNNExplainer(steps=20, progress=False),
        gx.Occlusion(),
    ]
    for nodes in (1500, 15_000, 150_000):
        works = [scores(explainer, gin, bench.cells(1, nodes, 14)) for explainer in explainers]
        yield Case(
            f"5 explainers, one graph of {nodes:,} nodes",
            partial(lambda works: [work() for work in works], works),
        )
    for count in (4000, 40_000):
        yield Case(f"Saliency, {count:,} molecules", scores(gx.Saliency(), bench.gcn, spaced(bench.molecules, count)))
    data = gx.GraphDataModule(spaced(bench.molecules, 100).to_data_list())

    def fit(epochs: int) -> None:
        attached = [gx.GradCAM(), gx.ExcitationBackprop(), gx.Fidelity(), gx.FidelityCurve(), gx.Sparsity()]
        bench.trainer(attached, epochs, validate=True).fit(gx.GCNClassifier(75, 2), data)

    yield Case(
        "100 epochs with callbacks, 100 molecules", partial(fit, 100), "10 epochs", {"": partial(fit, 10)}, floor=False
    )


def command(bench: Bench) -> Iterator[Case]:
    def python(*args: Any) -> Work:
        return partial(subprocess.run, [sys.executable, *args], check=True, capture_output=True, cwd=bench.folder)

    imports = {"": python("-c", "import pytorch_lightning, torch_geometric")}
    data = [
        f"--data={type(bench.molecule_module()).__name__}",
        *([f"--data.root={bench.data}"] if bench.data else []),
    ]
    fit = python("-m", "lightning_gx", "fit", *data, "--trainer.max_epochs=1")
    fit()
    test = python("-m", "lightning_gx", "test", "--ckpt_path", next(bench.folder.glob("runs/*/checkpoints/best.ckpt")))
    for name, work in (
        ("`import lightning_gx`", python("-c", "import lightning_gx")),
        ("`lightning-gx --help`", python("-m", "lightning_gx", "--help")),
        ("`lightning-gx fit`, 1 epoch", fit),
        ("`lightning-gx test`", test),
    ):
        yield Case(name, work, "importing Lightning and PyG", imports, floor=False)


SECTIONS = {
    section.__name__: section for section in (gradients, masks, own_model, callbacks, training, reading, scale, command)
}
