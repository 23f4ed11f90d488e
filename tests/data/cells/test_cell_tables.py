from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from lightning_gx.data.cells.table import CellTableDataModule
from lightning_gx.errors import GXError, GXWarning


@pytest.fixture
def cells():
    """16 images of 8 cells from 8 patients, with columns that would give the label away."""
    rng = np.random.default_rng(0)
    image = np.repeat(np.arange(16), 8)
    return pd.DataFrame(
        {
            "Image": [f"im{n}" for n in image],
            "Patient ID": image // 2,
            "Diagnosis": np.where(image < 8, "normal", "tumour"),
            "Grade": image // 8,
            "ObjectNumber": rng.permutation(128),
            "Centroid X µm": rng.uniform(0, 99, 128).round(3),
            "Centroid Y µm": rng.uniform(0, 99, 128).round(3),
            "Area": rng.uniform(10, 50, 128).round(2),
            "CD8 mean": rng.normal(size=128).round(2),
            "Kind": rng.choice(["T", "B", "stroma"], 128),
        }
    )


def load(frame=None, path="cells.csv", **options):
    if frame is not None:
        frame.to_csv(path, index=False)
    return CellTableDataModule(path, **{"graph_column": "Image", "label_column": "Diagnosis", **options})


def assert_same_graphs(found, expected):
    assert found.graph_id == expected.graph_id
    for field in ("x", "edge_index", "pos", "y"):
        assert torch.equal(found[field], expected[field]), field


def test_only_measurements_are_features_and_training_alone_scales_them(cells):
    data = load(cells, type_column="Kind")
    assert data.attribute_names[:5] == ["Area", "CD8 mean", "type: B", "type: T", "type: stroma"]
    graphs, train = (
        data.graphs(),
        cells[cells.Image.isin(data.graphs("train").graph_id)][["Area", "CD8 mean"]],
    )
    np.testing.assert_allclose(graphs.x[:, :2], (cells[train.columns] - train.mean()) / train.std(ddof=0), atol=1e-5)
    np.testing.assert_array_equal(graphs.x[:, 2:], pd.get_dummies(cells.Kind))
    np.testing.assert_allclose(graphs.attributes[:, 0], cells.Area, rtol=1e-6)
    assert graphs[1].node_label == cells.Kind[8:16].tolist() and graphs[1].node_id.tolist() == [*range(10, 18)]


@pytest.mark.parametrize("seed", range(4))
def test_a_patient_is_on_one_side_by_default(cells, seed):
    data = load(cells, seed=seed)
    patients = [{int(name[2:]) // 2 for name in data.graphs(part).graph_id} for part in ("train", "val", "test")]
    assert sum(map(len, patients)) == 8


def test_a_column_that_might_hold_patients_must_be_settled(cells):
    cells = cells.rename(columns={"Patient ID": "Block"})
    with pytest.raises(GXError, match="'Block'. Set `group_column`"):
        load(cells).graphs()
    assert len(set(load(group_column="Block").source.groups)) == 8
    assert len(set(load(group_column="Image").source.groups)) == 16


def test_a_row_counter_of_any_name_is_no_feature(cells):
    assert load(cells.assign(n=range(128))).num_features == 2


@pytest.mark.parametrize(
    ("path", "write"),
    [
        (
            "eu.csv",
            lambda frame, path: frame.to_csv(path, sep=";", decimal=",", index=False, encoding="utf-8-sig"),
        ),
        ("tabs.txt.gz", lambda frame, path: frame.to_csv(path, sep="\t", lineterminator="\r\n")),
        ("book.xlsx", lambda frame, path: frame.to_excel(path, index=False, startrow=2)),
        ("loud.csv", lambda frame, path: frame.rename(columns=lambda name: f" {name.upper()} ").to_csv(path)),
        ("mixed.csv", lambda frame, path: frame.iloc[np.arange(128).reshape(16, 8).T.ravel()].to_csv(path)),
    ],
)
def test_tables_as_people_save_them_give_the_clean_graphs(cells, path, write):
    write(cells, path)
    assert_same_graphs(load(path=path).graphs(), load(cells).graphs())


def test_a_file_per_image_with_class_folders_or_a_table_by_patient(cells):
    cells["Image"] = cells.Image.str[2:].str.zfill(2)
    expected = load(cells).graphs()
    for (label, name), rows in cells.groupby(["Diagnosis", "Image"]):
        Path("set", label).mkdir(parents=True, exist_ok=True)
        rows.drop(columns=["Image", "Diagnosis"]).to_csv(f"set/{label}/{name}.csv", index=False)
    assert_same_graphs(CellTableDataModule("set").graphs(), expected)
    cells[["Diagnosis", "Patient ID"]].drop_duplicates().to_csv("set/labels.csv", index=False)
    by_patient = CellTableDataModule("set", labels_path="set/labels.csv", label_column="Diagnosis")
    assert_same_graphs(by_patient.graphs(), expected)


def test_a_fold_comes_from_a_table_by_patient(cells):
    folds = pd.DataFrame({"who": range(8), "one": ["train", "train", "val", "test"] * 2})
    folds.assign(two=folds.one[::-1].tolist()).to_csv("folds.csv", index=False)
    assert load(cells, split_path="folds.csv", split_column="one").graphs("test").graph_id[:2] == [
        "im6",
        "im7",
    ]
    assert load(split_path="folds.csv", split_column="two").graphs("test").graph_id[:2] == ["im0", "im1"]
    folds[1:].to_csv("folds.csv", index=False)
    with pytest.raises(GXError, match="'im0' has no part of the split"):
        load(split_path="folds.csv", split_column="one").graphs()
    pd.concat([folds, folds.assign(one="test")]).to_csv("folds.csv", index=False)
    with pytest.raises(GXError, match="lists '0' twice"):
        load(split_path="folds.csv", split_column="one").graphs()


def test_a_missing_measurement_is_the_training_mean_and_stays_missing_as_an_attribute(cells):
    cells.loc[[3, 70], "Area"] = np.nan, np.inf
    with pytest.warns(GXWarning, match="'Area': 2"):
        graphs = load(cells).graphs()
    assert graphs.x.isfinite().all() and graphs.x[[3, 70], 0].tolist() == [0, 0]
    assert graphs.attributes.isnan().nonzero().tolist() == [[3, 0], [70, 0]]


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("Area", "12..5", "row 7, column 'Area'"),
        ("Centroid X µm", "", "row 7 has no position"),
        ("Image", "", "row 7, has no 'Image'"),
        ("Diagnosis", "tumour", "'im0' has both"),
        ("Patient ID", "5", "'im0' has both"),
    ],
)
def test_a_bad_cell_is_named(cells, column, value, message):
    cells = cells.astype(str)
    cells.loc[5, column] = value
    with pytest.raises(GXError, match=message):
        load(cells).graphs()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_column": "Stage"}, "no column 'Stage'.*'Diagnosis'"),
        ({"label_column": None}, "set `label_column`"),
        ({"graph_column": None}, "Set `graph_column`"),
        ({"feature_columns": []}, "no features"),
        ({"concepts": {"size": ["Volume"]}}, "no column 'Volume'"),
        ({"neighbours": 0}, "`neighbours` must be"),
        ({"radius": 0.001}, "data's units"),
    ],
)
def test_a_bad_setting_is_named(cells, options, message):
    with pytest.raises(GXError, match=message):
        load(cells, **options).graphs()


def test_concepts_may_name_other_columns_the_types_and_spacing(cells):
    concepts = {"size": ["area"], "mix": ["Kind"], "spacing": ["mean_spacing"]}
    data = load(cells, feature_columns=["CD8 mean"], type_column="Kind", concepts=concepts, radius=30)
    assert data.concepts == concepts | {"mix": ["type: B", "type: T", "type: stroma"]} and data.num_features == 4
    graphs = data.graphs()
    np.testing.assert_allclose(graphs.attributes[:, data.attribute_names.index("area")], cells.Area, rtol=1e-6)
    assert 25 < graphs.pos[graphs.edge_index].diff(dim=0).norm(dim=2).max() <= 30


def test_a_new_table_is_featurised_as_in_training_without_the_training_file(cells):
    trained = load(cells, type_column="Kind")
    expected, state = trained.graphs(), trained.state_dict()
    Path("cells.csv").unlink()
    rows = cells.index[(cells.Image == "im3") & (cells.Kind != "B")]
    new = cells.loc[rows, ["Kind", "CD8 mean", "Area", "Centroid Y µm", "Centroid X µm"]].assign(extra=rows**2)

    def predict(frame):
        frame.to_csv("new.csv", index=False)
        data = load(type_column="Kind", predict_path="new.csv")
        data.load_state_dict(state)
        return next(iter(data.predict_dataloader()))

    batch = predict(new)
    assert batch.graph_id == ["new"] and torch.equal(batch.x, expected.x[rows])
    for frame, message in [
        (new.drop(columns="Area"), "no column 'Area'"),
        (new.assign(Area=np.nan), "hold no values"),
        (new.assign(Kind="NK"), "not trained on the cell types"),
        (new.rename(columns={"Centroid X µm": "Centroid X px"}), "no column 'Centroid X µm'"),
    ]:
        with pytest.raises(GXError, match=message):
            predict(frame)


def test_pt1_has_its_33_measurements_and_official_folds(shared):
    root = shared / "pt1_glands"
    options = {"split_path": str(root / "dataset_split.csv"), "split_column": "N2"}
    data = CellTableDataModule(str(root / "cells.csv.gz"), "gland", label_column="label", **options)
    assert data.source.graphs.x.shape == (48590, 33) and data.class_names == ["normal", "abnormal"]
    assert data.parts.bincount().tolist() == [260, 130, 130]
    assert {name.split("_")[0] for name in data.graphs("test").graph_id} == {f"img{n}" for n in (0, 12, 16, 3, 19)}


def test_a_real_cellprofiler_export_gives_no_identifier_or_position_as_a_feature(shared):
    data = CellTableDataModule(str(shared / "pancreas_imc/isletCells.txt.gz"), label_column="ImageNumber")
    features = data.schema["feature_columns"]
    assert data.source.graphs.num_nodes == 4650 and "Neighbors_NumberOfNeighbors_3" in features
    assert not [name for name in features if any(word in name for word in ("Object", "Center", "Parent"))]
