import gzip
import random
from pathlib import Path

import openpyxl
import pytest
import rdkit
import torch
from rdkit import Chem

from lightning_gx.data.molecules import features, graphs
from lightning_gx.data.molecules.module import MoleculeDataModule
from lightning_gx.errors import GXError, GXWarning

ROWS = [(f"{n:03}", "C" * n + ("N" if n % 2 else "O"), n % 2) for n in range(1, 21)]


def table(rows=ROWS, header="id,smiles,active", words=("0", "1")):
    return "\n".join([header, *(f"{name},{smiles},{words[label]}" for name, smiles, label in rows)]) + "\n"


def module(text, name="mols.csv", label="active", **kwargs):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return MoleculeDataModule(name, label, cache_dir="cache", **kwargs)


def record(mol, title, **fields):
    data = "".join(f">  <{name}>  (1)\n{value}\n\n" for name, value in fields.items())
    return title + Chem.MolToMolBlock(mol) + data + "$$$$\n"


def sdf():
    return "".join(record(Chem.MolFromSmiles(smiles), name, active=label) for name, smiles, label in ROWS)


def assert_clean(data):
    found, clean = data.graphs(), module(table(), "clean.csv").graphs()
    assert found.graph_id == [name for name, _, _ in ROWS]
    assert found.y.tolist() == [label for _, _, label in ROWS]
    assert torch.equal(found.x, clean.x) and torch.equal(found.edge_index, clean.edge_index)
    assert data.skipped == []


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", table(words=("0,0", "1,0")).replace(",C", ";C").replace("N,", "N;").replace("O,", "O;")
         .replace("id,smiles,", "id;smiles;")),
        ("a.tsv", table().replace(",", "\t")),
        ("a.csv", "\ufeff" + table().replace("\n", "\r\n\r\n")),
        ("a.csv", "Screen 7, final, checked\n" + table(header=" ID ,SMILES, Active").replace(",C", ", C")),
        ("a.csv", table(header="Name,Ligand SMILES,active")),
        ("a.csv.gz", gzip.compress(table().encode())),
        ("a.csv", table(words=("0.0", "1.0"))),
        ("a.csv", table(words=("-1", "1"))),
        ("a.csv", table(words=("False", "True"))),
        ("a.csv", table(words=("inactive", "active"))),
        ("a.sdf", sdf()),
        ("a.SDF", "\ufeff" + sdf().replace("\n", "\r\n").removesuffix("\r\n$$$$\r\n")),
        ("a.sdf.gz", gzip.compress(sdf().encode())),
    ],
    ids=lambda value: value if len(value) < 10 else "",
)  # fmt: skip
def test_every_form_gives_the_clean_files_graphs(name, content):
    assert_clean(module(content, name))


def test_xlsx():
    book = openpyxl.Workbook()
    for row in [["Title"], ["id", "smiles", "active"], *((n, s, bool(y)) for n, s, y in ROWS)]:
        book.active.append(row)
    book.save("a.xlsx")
    assert_clean(MoleculeDataModule("a.xlsx", "active"))


def test_bad_rows_are_reported_by_row_and_the_rest_keep_their_identity():
    lines = [
        "CCO,1",
        "C1CC,0",
        "",
        "CN,",
        ",1",
        "CN(C)(C)(C)C,1",
        "CC O,1",
        "CCé,1",
        "C" * 2001 + ",0",
        "[Na+],0",
    ]
    data = module("\n".join(["smiles,active", *lines]))
    with pytest.warns(GXWarning, match=r"Left out 7 .*unparsable SMILES: 4 \(row 3, row 7, row 8, row 9\)"):
        found = data.graphs()
    assert (found.graph_id, found.row.tolist(), found.y.tolist()) == (["row 2", "row 11"], [2, 11], [1, 0])
    reasons = {entry["row"]: entry["reason"] for entry in data.skipped}
    assert (reasons[5], reasons[6], reasons[10]) == ("blank label", "blank SMILES", "over 2000 atoms")
    assert "valence" in reasons[7]


@pytest.mark.parametrize("split", [None, "random", "scaffold"])
@pytest.mark.parametrize("seed", range(3))
def test_duplicates_and_stereoisomers_stay_on_one_side(split, seed):
    forms = ["C1{}C1C(F)Cl", "ClC(F)C1{}C1", "C1{}C1[C@H](F)Cl", "C1{}C1[C@@H](F)Cl"]
    rows = [(size, form.format("C" * size), size % 2) for form in forms for size in range(1, 21)]
    data = module(table(rows), split=split, seed=seed)
    sides = [set(data.graphs(part).graph_id) for part in ("train", "val", "test")]
    assert list(map(len, sides)) == [14, 2, 4]


def test_a_split_column():
    text = table(header="id,smiles,active,set").splitlines()
    text[1:] = [f"{line},{'test' if index < 4 else 'train'}" for index, line in enumerate(text[1:])]
    data = module("\n".join(text), split_column="Set")
    assert data.graphs("test").graph_id == ["001", "002", "003", "004"]
    assert sorted(data.graphs("val").y.tolist()) == [0, 1]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (table(), {"label": "actve"}, "no column 'actve'. Its columns are: 'id', 'smiles', 'active'"),
        (table(), {"id_column": "key"}, "no column 'key'"),
        (table(header="id,thing,active"), {}, "Name it with `smiles_column`"),
        (table(), {"smiles_column": "id"}, "gave no graphs.*unparsable SMILES: 20"),
        (table(words=("0.3", "1.7")), {}, "not classification"),
        (table(words=("", "")), {}, "gave no graphs.*blank label: 20"),
        (table(words=("1", "1")), {}, "only one class"),
        (table(words=("non", "sì")).encode("cp1252"), {}, "option `encoding`"),
        (sdf(), {"name": "a.sdf", "label": "y"}, "no column 'y'. Its columns are: 'active'"),
        (("é" + sdf()).encode("cp1252"), {"name": "a.sdf"}, "option `encoding`"),
        (sdf().encode("utf-16-le"), {"name": "a.sdf"}, "option `encoding`"),
        ("", {"name": "a.sdf"}, "holds no molecules"),
        ("CCO\n", {"name": "a.smi"}, "plain list of SMILES"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_mistakes_are_named(content, settings, message):
    with pytest.raises(GXError, match=message):
        module(content, **settings).setup("fit")


def test_too_many_molecules_are_refused_before_featurising(monkeypatch):
    monkeypatch.setattr("lightning_gx.data.molecules.records.MAX_MOLECULES", 10)
    for name, content in (("a.csv", table()), ("a.sdf", sdf())):
        with pytest.raises(GXError, match="limit of 10 molecules"):
            module(content, name).setup("fit")


def test_the_cache_is_used_until_the_file_a_setting_or_a_version_changes(monkeypatch):
    builds, featurise = [], graphs.featurise_file
    monkeypatch.setattr(graphs, "featurise_file", lambda *args: builds.append(1) or featurise(*args))
    assert module(table()).graphs().y[0] == module(table(), "copy.csv").graphs().y[0] == 1
    assert len(builds) == 1
    assert module(table(words=("1", "0"))).graphs().y[0] == 0
    assert module(table(), id_column="smiles").graphs().graph_id[0] == "CN"
    for owner, name in ((features, "VERSION"), (rdkit, "__version__")):
        monkeypatch.setattr(owner, name, "next")
        module(table()).graphs()
    assert len(builds) == 5


def test_a_file_saved_while_it_is_read_is_not_cached(monkeypatch):
    data, featurise = module(table()), graphs.featurise_file
    monkeypatch.setattr(
        graphs,
        "featurise_file",
        lambda path, layout: path.write_text(table(ROWS[:9])) and featurise(path, layout),
    )
    with pytest.raises(GXError, match="changed while it was being read"):
        data.graphs()
    assert not Path("cache").exists()


@pytest.mark.parametrize(
    ("name", "content", "ids", "bad_row"),
    [
        ("new.csv", "SMILES\nCCN\nnot one\nCO\n", ["row 2", "row 4"], 3),
        ("new.csv", "key,structure\n007,CCN\n008,?\n009,CO\n", ["007", "009"], 3),
        ("new.smi", "CCN ethyl amine\n?\nCO\n", ["ethyl amine", "row 3"], 2),
        ("new.txt", "CCN\n?\nCO\n", ["row 1", "row 3"], 2),
    ],
)
def test_predicting_needs_only_the_state_and_keeps_input_order(name, content, ids, bad_row):
    columns = {"smiles_column": "drawn", "id_column": "key"}
    state = module(table(header="key,drawn,active", words=("no", "yes")), **columns).state_dict()
    Path(name).write_text(content)
    data = MoleculeDataModule("gone.csv", "active", predict_path=name, **columns)
    data.load_state_dict(state)
    with pytest.warns(GXWarning):
        (batch,) = data.predict_dataloader()
    assert (batch.smiles, batch.graph_id, batch.y, batch.x.shape) == (["CCN", "CO"], ids, None, (5, 75))
    assert ([entry["row"] for entry in data.skipped], data.class_names) == ([bad_row], ["no", "yes"])


def test_a_changed_molecule_is_refused_at_test_time():
    state = module(table()).state_dict()
    data = module(table().replace("CCO,", "CCS,", 1))
    data.load_state_dict(state)
    with pytest.raises(GXError, match="its split does not apply"):
        data.test_dataloader()


@pytest.mark.parametrize("seed", range(3))
def test_sdf_nodes_follow_the_smiles_and_keep_the_files_numbers(seed):
    rng, mols = random.Random(seed), []
    for smiles in ["CC(=O)Nc1ccc(O)cc1", "[Na+].[O-]C(=O)CBr", "N[C@@H](CS)C(=O)O", "[2H]OC", "[H]/N=C(/C)N"]:
        mol = Chem.AddHs(Chem.MolFromSmiles(smiles))
        mols.append(Chem.RenumberAtoms(mol, rng.sample(range(mol.GetNumAtoms()), mol.GetNumAtoms())))
    found = module("".join(record(mol, "", active=1) for mol in mols), "a.sdf").graphs()
    assert found.num_graphs == len(mols)
    for mol, graph in zip(mols, found.to_data_list()):
        in_file = (graph.node_id - 1).tolist()
        symbols = [atom.GetSymbol() for atom in Chem.MolFromSmiles(graph.smiles).GetAtoms()]
        assert [mol.GetAtomWithIdx(index).GetSymbol() for index in in_file] == symbols
        assert [features.ELEMENTS[column] for column in graph.x[:, :44].argmax(1)] == symbols
        assert all(mol.GetBondBetweenAtoms(in_file[a], in_file[b]) for a, b in graph.edge_index.T.tolist())


def test_a_damaged_sdf_record_costs_only_itself():
    good = record(Chem.MolFromSmiles("CCO"), "good", active=1)
    cut = "cut\n" + "".join(good.splitlines(keepends=True)[1:5]) + "$$$$\n"
    data = module(
        good + cut + good + record(Chem.Mol(), "empty", active=0) + record(Chem.MolFromSmiles("C"), "x"),
        "a.sdf",
    )
    with pytest.warns(GXWarning):
        assert data.graphs().row.tolist() == [1, 3]
    assert [tuple(entry.values()) for entry in data.skipped] == [
        (2, "cut", "unreadable SDF record"),
        (4, "empty", "no atoms"),
        (5, "x", "blank label"),
    ]


def test_blank_lines_between_sdf_records_lose_nothing():
    records = [record(Chem.MolFromSmiles("CCO"), title, active=1) for title in ("a", "", "c")]
    assert module("\n".join(records), "a.sdf").graphs().graph_id == ["a", "row 2", "c"]


def test_an_id_field_stands_in_for_a_title_that_all_records_share():
    records = [record(Chem.MolFromSmiles("CCO"), "Untitled", active=1, ID=name) for name in ("C1", "C2")]
    assert module("".join(records), "a.sdf").graphs().graph_id == ["C1", "C2"]


def test_real_files(shared):
    new = str(shared / "sdf/logBB_test_.sdf")
    data = MoleculeDataModule(str(shared / "sdf/logBB.sdf"), "logBB_class", predict_path=new)
    assert sorted(data.graphs().y.bincount().tolist()) == [122, 176]
    expected = [mol.GetProp("_Name") for mol in Chem.SDMolSupplier(new)]
    assert [name for batch in data.predict_dataloader() for name in batch.graph_id] == expected
    esol = str(shared / "moleculenet/delaney-processed.csv")
    with pytest.raises(GXError, match="not classification"):
        MoleculeDataModule(esol, "measured log solubility in mols per litre").setup("fit")
