import random
import runpy
from pathlib import Path

import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from PIL.Image import Image
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import global_add_pool
from torch_geometric.utils import from_smiles, to_undirected

import lightning_gx as gx
from lightning_gx.plots import fragments

ROOT = Path(__file__).parents[3]


class Marked(pl.LightningModule):
    """Predicts class 1 when the sum of x's first column is positive; input x gradient is that column."""

    def forward(self, x, batch):
        total = global_add_pool(x[:, :1], batch)
        return torch.cat([-total, total], dim=1)

    def test_step(self, batch, index):
        pass

    validation_step = test_step


class Tables(gx.Reader):
    last = True

    def read(self, part):
        return True

    def finish(self, records, epoch):
        self.tables = epoch.tables


def trainer_with(*callbacks, **kwargs):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return pl.Trainer(callbacks=list(callbacks), accelerator="cpu", enable_checkpointing=False, **quiet, **kwargs)


def mined(graphs, batch_size=3, **settings):
    tables = Tables()
    trainer = trainer_with(gx.InputXGradient(), gx.Substructures(**{"min_count": 0, **settings}), tables)
    trainer.test(Marked(), DataLoader(graphs, batch_size), verbose=False)
    return tables.tables["substructures"]


def counts(table):
    return [tuple(row) for row in table[["class", "substructure", "n_e", "n_p", "n_n"]].values]


def chain(labels, scores, y):
    edges = to_undirected(torch.tensor([range(len(labels) - 1), range(1, len(labels))]))
    return Data(torch.tensor(scores).float()[:, None], edges, y=torch.tensor([y]), node_label=list(labels))


def molecule(smiles, scores, y):
    edges = from_smiles(smiles).edge_index
    return Data(torch.tensor(scores).float()[:, None], edges, y=torch.tensor([y]), smiles=smiles)


CHAINS = [
    chain("abcab", [1, 1, 0, 1, 1], 1),
    chain("abab", [2, 2, 0, 1], 1),  # the last node is alone
    chain("ab", [1, 1], 0),  # misclassified, so searched but not mined
    chain("abc", [0, -1, -3], 0),
]


@pytest.mark.parametrize("batch_size", [1, 3])
def test_a_case_worked_on_paper(batch_size):
    table = mined(CHAINS, batch_size, class_names=["no", "yes"])
    assert counts(table) == [("no", "b -- c", 1, 1, 1), ("yes", "a -- b", 3, 5, 2)]
    assert all(isinstance(picture, Image) for picture in table.picture)
    written = pd.read_csv(next(Path().rglob("substructures.csv")))
    assert ",".join(written.columns) == "explainer,class,substructure,n_e,n_p,n_n,r_e,r_p,r_n"
    assert written.iloc[1, 6:].tolist() == pytest.approx([3 / 7, 5 / 7, 2 / 7])


def test_the_count_must_exceed_min_count_and_scores_the_threshold():
    assert counts(mined(CHAINS, min_count=2)) == counts(mined(CHAINS, threshold=0.5))
    assert counts(mined(CHAINS, min_count=2)) == [("class 1", "a -- b", 3, 5, 2)]
    with pytest.warns(gx.GXWarning, match="found no fragment of 2 to 8 nodes"):
        assert mined(CHAINS, min_count=7).empty
    headers = {path.read_text().splitlines()[0] for path in Path().rglob("substructures.csv")}
    assert headers == {"explainer,class,substructure,n_e,n_p,n_n,r_e,r_p,r_n"}


def test_molecules_are_searched_by_their_smiles_unless_it_does_not_fit():
    graphs = [
        molecule("ClC(Cl)(Cl)CO", [1, 1, 1, 1, 0, 0], 1),
        molecule("ClC(Cl)(Cl)Cl", [-1, 0, 0, 0, 0], 0),
    ]
    graphs.append(molecule("ClC(Cl)Cl", [1] * 4, 1).update({"smiles": "CCCC"}))
    with pytest.warns(gx.GXWarning, match="left out 1 graphs whose `smiles` does not fit"):
        assert counts(mined(graphs)) == [("class 1", "ClC(Cl)Cl", 1, 1, 4)]
    with pytest.warns(gx.GXWarning, match="left out 1 graphs"):
        assert mined(graphs[2:]).empty


def test_one_hot_features_stand_in_for_labels():
    graph = Data(torch.eye(2)[[0, 0, 1]], chain("aab", [0] * 3, 1).edge_index, y=torch.tensor([1]))
    assert counts(mined([graph])) == [("class 1", "0#1 -- 0#2", 1, 1, 0)]
    graph.x = graph.x / 2
    with pytest.raises(gx.GXError, match="Give the graphs `node_label`"):
        mined([graph])


def test_a_label_is_no_formula_and_a_failed_picture_keeps_the_table(monkeypatch):
    monkeypatch.delattr(fragments, "layout")
    with pytest.warns(gx.GXWarning, match="could not be drawn"):
        mined([chain(["=1+1", "x"], [1, 1], 1)])
    assert pd.read_csv(next(Path().rglob("substructures.csv"))).substructure.tolist() == ["'=1+1 -- x"]


@pytest.mark.parametrize("on_validation", [False, True])
def test_validation_is_mined_only_on_request(on_validation):
    trainer = trainer_with(gx.InputXGradient(), gx.Substructures(min_count=0, on_validation=on_validation))
    trainer.validate(Marked(), DataLoader(CHAINS), verbose=False)
    assert any(Path().rglob("substructures.csv")) == on_validation


@pytest.mark.parametrize("settings", [{"max_nodes": 1}, {"max_nodes": 33}, {"threshold": 1}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(gx.GXError, match=next(iter(settings))):
        gx.Substructures(**settings)


def top_five(data, **settings):
    pl.seed_everything(0, verbose=False)
    model, tables = gx.GCNClassifier(data.num_features, data.num_classes), Tables()
    trainer_with(max_epochs=6, limit_val_batches=0).fit(model, data)
    trainer_with(gx.GradCAM(), gx.Substructures(**settings), tables).test(model, data, verbose=False)
    return tables.tables["substructures"].groupby("class").head(5).groupby("class").substructure.agg(list)


def test_a_trained_model_gives_up_the_motif_planted_in_scenes():
    runpy.run_path(str(ROOT / "scripts" / "make_scenes.py"))["write_scenes"](Path("scenes"), 400)
    found = top_five(gx.VisualGenomeDataModule("scenes", features="words", test_on="all"), threshold=0.5)
    assert "barn -- field, barn -- tractor" in found["country"]
    assert "light -- street, light -- taxi" in found["urban"]


def test_a_trained_model_gives_up_the_motif_planted_in_molecules():
    rng = random.Random(0)
    links = ["C", "CC", "C(C)", "C(O)", "COC", "CN(C)C", "c1ccc(cc1)", "C(=O)C", "C(Cl)"]
    rows = [("C" + "".join(rng.choices(links, k=4)) + ["", "C(Cl)(Cl)Cl"][n % 2], n % 2) for n in range(400)]
    pd.DataFrame(rows, columns=["smiles", "label"]).to_csv("planted.csv", index=False)
    found = top_five(gx.MoleculeDataModule("planted.csv", "label", test_on="all"))
    assert "CC(Cl)(Cl)Cl" in found["1"]
