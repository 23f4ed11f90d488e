import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from lightning_gx.data.cells import images, regions
from lightning_gx.data.cells.bracs import BRACSDataModule
from lightning_gx.data.cells.neighbours import nearest_edges
from lightning_gx.data.cells.synthetic import SyntheticTissueDataModule, draw_tissue
from lightning_gx.data.cells.tissue import TissueImageDataModule
from lightning_gx.errors import GXError, GXWarning


def tissue(seed=0):
    image, mask, _ = draw_tissue("atypical", np.random.default_rng(seed))
    return image[:110, :140], mask[:110, :140]


def save(path, pixels):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, pixels)
    elif path.suffix == ".tif":
        tifffile.imwrite(path, pixels)
    else:
        Image.fromarray(pixels).save(path)
    return path


def write(names, image="set/images/{}.png", mask="set/masks/{}.png"):
    for seed, name in enumerate(names):
        for pattern, pixels in zip((image, mask), tissue(seed)):
            if pattern:
                save(pattern.format(name), pixels)


COHORT = [f"{label}/patient{n + 4 * c}_{roi}" for c, label in enumerate("ab") for n in range(4) for roi in "xy"]


def ids_by_part(data):
    return {part: set(data.graphs(part).graph_id) for part in ("train", "val", "test")}


@pytest.mark.parametrize(
    ("name", "convert"),
    [
        ("rgba.png", lambda image: np.dstack([image, np.full(image.shape[:2], 255, np.uint8)])),
        ("deep.tif", lambda image: image.astype(np.uint16) * 257),
    ],
)
def test_rgba_and_16_bit_images_give_the_plain_pixels(name, convert):
    image, _ = tissue()
    np.testing.assert_array_equal(images.read_image(save(name, convert(image))), image)


def test_16_bit_grey_is_scaled_and_a_part_filled_range_is_refused():
    grey = tissue()[0][..., 0]
    np.testing.assert_array_equal(images.read_image(save("g.png", grey.astype(np.uint16) * 257))[..., 1], grey)
    with pytest.raises(GXError, match="12-bit"):
        images.read_image(save("dim.tif", tissue()[0].astype(np.uint16) * 16))


@pytest.mark.parametrize(
    ("name", "dtype"), [("m.png", "u2"), ("m.tif", "i4"), ("m.tif", "i8"), ("m.tif", "f4"), ("m.npy", "i8")]
)
def test_masks_with_gaps_in_their_ids_give_the_same_nuclei(name, dtype):
    image, mask = tissue()
    spread = images.read_mask(save(name, mask.astype(dtype) * 300), image.shape)
    plain, found = regions.featurise(image, mask, False), regions.featurise(image, spread, False)
    assert torch.equal(found["x"], plain["x"]) and torch.equal(found["node_id"], plain["node_id"] * 300)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda mask: mask.T, "is 110 x 140 pixels, but its image is 140 x 110"),
        (lambda mask: mask > 0, "not an instance mask"),
        (lambda mask: np.dstack([mask] * 3), "one channel"),
        (lambda mask: mask + 1, "background would count as a nucleus"),
        (lambda mask: mask / 7, "whole numbers"),
        (lambda mask: mask.astype(int) - 1, "whole numbers"),
        (lambda mask: {"masks": mask}, "Cannot read"),
    ],
)
def test_bad_masks_are_refused(change, message):
    image, mask = tissue()
    with pytest.raises(GXError, match=message):
        images.read_mask(save("mask.npy", change(mask)), image.shape)


def test_tiff_stacks_and_16_bit_planes_are_refused_but_previews_and_8_bit_planes_are_read():
    image, mask = tissue()
    planes = image.transpose(2, 0, 1)
    tifffile.imwrite("channels.tif", planes, photometric="minisblack")
    with pytest.raises(GXError, match="stack of 3 pages"):
        images.read_image(Path("channels.tif"))
    tifffile.imwrite("kinds.tif", np.stack([mask * (mask % 2), mask * (1 - mask % 2)]).astype(np.uint16))
    with pytest.raises(GXError, match="stack of 2 pages"):
        images.read_mask(Path("kinds.tif"), image.shape)
    tifffile.imwrite("deep.tif", planes.astype(np.uint16) * 257, photometric="rgb", planarconfig="separate")
    with pytest.raises(GXError, match="16-bit colours in separate planes"):
        images.read_image(Path("deep.tif"))
    tifffile.imwrite("pyramid.tif", planes, photometric="rgb", planarconfig="separate")
    tifffile.imwrite("pyramid.tif", image[::2, ::2], append=True)
    np.testing.assert_array_equal(images.read_image(Path("pyramid.tif")), image)


def test_cut_and_oversized_images_are_refused(monkeypatch):
    path = save("image.png", tissue()[0])
    Path("cut.png").write_bytes(path.read_bytes()[:500])
    with pytest.raises(GXError, match="Cannot read cut.png"):
        images.read_image(Path("cut.png"))
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(GXError, match="over 1,000 pixels"):
        images.read_image(path)


def test_patches_are_centred_on_x_and_y_and_white_outside():
    image = np.arange(20 * 30 * 3, dtype=np.uint8).reshape(20, 30, 3)
    inner, corner = images.patches(image, np.array([[21.2, 6.8], [0, 0]]), 8)
    np.testing.assert_array_equal(inner, image[3:11, 17:25])
    assert (corner[:4] == 255).all() and (corner[4:, 4:] == image[:4, :4]).all()


def test_class_folders_split_by_the_patient_in_the_name_and_scale_by_training():
    write(COHORT)
    data = TissueImageDataModule("set")
    assert (data.class_names, data.num_features) == (["a", "b"], 14)
    patients = [{name.split("_")[0] for name in names} for names in ids_by_part(data).values()]
    assert sum(map(len, patients)) == 8
    train, test = data.graphs("train"), data.graphs("test")
    mean, spread = train.attributes.mean(0), train.attributes.std(0, correction=0)
    torch.testing.assert_close(test.x, (test.attributes - mean) / spread, atol=1e-3, rtol=1e-3)
    first = data.graphs()[0]
    x, y = first.pos.round().long().T
    assert (tissue(0)[1][y, x] == first.node_id.numpy()).all() and Path(first.image_path).is_file()


@pytest.mark.parametrize(
    ("mask", "mask_dir"),
    [("set/{}_mask.tif", None), ("elsewhere/{}.npy", "elsewhere"), ("set/m/{}.png", "set/m")],
)
def test_masks_are_found_beside_the_images_or_in_their_folder(mask, mask_dir):
    write(COHORT, "set/{}.png", mask)
    data = TissueImageDataModule("set", mask_dir)
    assert data.schema["nuclei"] == "masks" and data.source.graphs.num_graphs == 16
    Path(mask.format(COHORT[3])).unlink()
    with pytest.raises(GXError, match="patient1_y.png has 0 masks"):
        TissueImageDataModule("set", mask_dir).graphs()


@pytest.mark.parametrize(
    "names",
    [
        ("slide{}_p1", "slide{}_p2"),
        ("P{}_slide1", "P{}_slide2"),
        ("p53_case{}", "p63_case{}"),
        ("P0{}_x", "p{}_y"),
        ("S21-123{}_p1", "S21-123{}_p2"),
    ],
)
def test_patches_stains_and_leading_zeros_do_not_divide_a_patient(names):
    write([f"{'ab'[n % 2]}/{name.format(n)}" for n in (1, 2, 10) for name in names])
    source = TissueImageDataModule("set").source
    assert sorted(map(source.groups.count, set(source.groups))) == [2, 2, 2]
    assert len(set(zip(source.groups, source.graphs.y.tolist()))) == 3


def test_masks_are_found_when_root_is_the_images_folder():
    write(COHORT)
    assert TissueImageDataModule("set/images").schema["nuclei"] == "masks"


def test_images_and_masks_folders_may_lie_inside_each_class():
    for label in "ab":
        write(["1", "2"], f"set/{label}/images/{{}}.png", f"set/{label}/masks/{{}}.png")
    data = TissueImageDataModule("set")
    assert data.source.graphs.graph_id == ["a/1", "a/2", "b/1", "b/2"] and data.schema["nuclei"] == "masks"


def test_a_table_gives_labels_patients_and_reports_unlisted_images():
    write([f"{n:02}" for n in range(13)])
    rows = [f"{n:02}.png;{n % 2};M{n % 6}" for n in reversed(range(12))]
    Path("labels.csv").write_text("\n".join(["File;Grade;Origin", *rows]))
    options = {"labels_path": "labels.csv", "label_column": "grade"}
    with pytest.raises(GXError, match="'Origin'. Set `group_column`"):
        TissueImageDataModule("set", **options).graphs()
    data = TissueImageDataModule("set", group_column="origin", **options)
    with pytest.warns(GXWarning):
        assert data.graphs().y.tolist() == [0, 1] * 6
    assert [row["graph_id"] for row in data.skipped] == ["12"]
    assert sum(len({int(name) % 6 for name in names}) for names in ids_by_part(data).values()) == 6


def test_a_split_in_folders_that_shares_a_patient_must_be_asked_for():
    write([f"{part}/{label}/P{n}_{part}" for part in ("train", "val", "test") for n, label in enumerate("ab")])
    with pytest.raises(GXError, match="2 patient.* on both sides"):
        TissueImageDataModule("set").graphs()
    with pytest.warns(GXWarning):
        assert ids_by_part(TissueImageDataModule("set", split="given"))["val"] == {"P0_val", "P1_val"}


def test_copies_of_an_image_stay_on_one_side():
    write([f"{label}/{label}{n}" for label in "ab" for n in range(4)])
    for path in list(Path("set").rglob("*.png")):
        shutil.copy(path, path.with_stem(path.stem + "copy"))
    assert sum(len({name[:2] for name in names}) for names in ids_by_part(TissueImageDataModule("set")).values()) == 8


def test_no_nuclei_is_reported_and_a_changed_mask_is_never_stale():
    write(COHORT)
    before = TissueImageDataModule("set").graphs()
    mask = np.zeros((110, 140), np.uint8)
    save(f"set/masks/{COHORT[0]}.png", mask)
    mask[5:9, 5:9], mask[5:9, 20:22] = 4, 9
    save(f"set/masks/{COHORT[1]}.png", mask)
    data = TissueImageDataModule("set")
    with pytest.warns(GXWarning, match="no nuclei"):
        after = data.graphs()
    assert data.skipped == [{"row": 1, "graph_id": "patient0_x", "reason": "no nuclei"}]
    assert after[0].attributes[:, 0].tolist() == [16, 8] and after[0].edge_index.tolist() == [[0, 1], [1, 0]]
    assert torch.equal(after[1].attributes, before[2].attributes)


def test_new_images_are_featurised_as_in_training_without_the_training_files():
    write(COHORT)
    trained = TissueImageDataModule("set")
    expected, state = trained.graphs()[0], trained.state_dict()
    shutil.rmtree("set")
    write(["new"], "fresh/{}.tif", "fresh_masks/{}.npy")
    data = TissueImageDataModule("set", predict_path="fresh")
    data.load_state_dict(state)
    with pytest.raises(GXError, match="predict_mask_dir"):
        data.predict_dataloader()
    data.predict_mask_dir = "fresh_masks"
    (batch,) = data.predict_dataloader()
    assert batch.graph_id == ["new"] and torch.equal(batch.x, expected.x)
    save("fresh/new_mask.png", tissue(0)[1])
    data.predict_path, data.predict_mask_dir = "fresh/new.tif", None
    assert torch.equal(next(iter(data.predict_dataloader())).x, expected.x)
    data.radius = 20
    with pytest.raises(GXError, match="radius"):
        data.predict_dataloader()


def test_resnet_features_end_with_the_relative_position_and_are_cached(monkeypatch, tmp_path):
    calls = []

    def centre_pixels(crops, *settings):
        calls.append(settings[:2])
        return torch.tensor(np.array([crop[36, 36] for crop in crops])).float()

    monkeypatch.setattr(regions, "embed_crops", centre_pixels)
    write(COHORT)
    for _ in range(2):
        graph = TissueImageDataModule("set", features="resnet", cache_dir=str(tmp_path / "cache")).graphs()[0]
    assert calls == [("resnet34.tv_in1k", 224)] * 16
    x, y = graph.pos.round().long().T
    np.testing.assert_array_equal(graph.x[:, :3], tissue(0)[0][y, x])
    torch.testing.assert_close(graph.x[:, 3:], graph.pos / torch.tensor([140, 110]))


@pytest.mark.parametrize(
    ("release", "folders"),
    [
        ("latest_version", "0_N 1_PB 2_UDH 3_FEA 4_ADH 5_DCIS 6_IC"),
        ("old", "0_N 1_PB 2_UDH 3_ADH 4_FEA 5_DCIS 6_IC"),
    ],
)
def test_both_bracs_releases_give_three_classes_and_their_split(release, folders):
    parts = enumerate(("train", "val", "test"))
    names = [f"{part}/{folder}/BRACS_{n}_{folder[2:]}_1" for n, part in parts for folder in folders.split()]
    write(names, f"BRACS_RoI/{release}/{{}}.png", None)
    data = BRACSDataModule("BRACS_RoI", nucleus_radius=7)
    assert data.class_names == ["benign", "atypical", "malignant"]
    test = data.graphs("test")
    assert test.y.tolist() == [0, 0, 0, 1, 1, 2, 2] and all(name.startswith("BRACS_2_") for name in test.graph_id)


def test_dgl_graphs_keep_their_edges_and_concepts(monkeypatch):
    monkeypatch.setenv("DGLBACKEND", "pytorch")
    dgl = pytest.importorskip("dgl")
    for n, kind in enumerate(("N", "ADH", "IC")):
        graph = dgl.graph(([0, 0], [1, 2]))
        graph.ndata.update(feat=torch.full((3, 514), n), centroid=torch.eye(3, 2), concepts=torch.eye(3, 24))
        dgl.save_graphs(f"graphs/BRACS_{n}_{kind}_1.bin", graph, {"label": torch.tensor([6])})
    data = BRACSDataModule("absent", graph_dir="graphs")
    graphs = data.source.graphs
    assert graphs.y.tolist() == [0, 1, 2] and graphs[2].edge_index.tolist() == [[0, 0], [1, 2]]
    assert (graphs[2].x == 2).all() and data.attribute_names[10] == "perimeter" and len(data.concepts) == 5
    Path("graphs/BRACS_9_IC_1.bin").write_text("<html>not found</html>")
    with pytest.raises(GXError, match="cannot read .*BRACS_9_IC_1.bin"):
        BRACSDataModule("graphs").graphs()


@pytest.mark.parametrize(("name", "shape"), [("283_dcis_4.bin", (331, 512)), ("283_dcis_4.2020.bin", (295, 514))])
def test_the_authors_graphs_load_and_our_rule_gives_their_edges(shared, monkeypatch, name, shape):
    monkeypatch.setenv("DGLBACKEND", "pytorch")
    pytest.importorskip("dgl")
    graph = BRACSDataModule(str(shared / "bracs/cell_graphs" / name)).source.graphs
    assert graph.x.shape == shape and graph.y.tolist() == [2]
    assert set(zip(*nearest_edges(graph.pos.numpy(), 5, 50))) == set(zip(*graph.edge_index.tolist()))


def test_real_bracs_images_load(shared):
    graphs = BRACSDataModule(str(shared / "bracs")).source.graphs
    labels = {name.split("_")[1]: label for name, label in zip(graphs.graph_id, graphs.y.tolist())}
    assert labels == {"benign": 0, "pathologicalbenign": 0, "udh": 0, "adh": 1, "fea": 1, "dcis": 2}
    assert graphs.x.isfinite().all() and graphs.ptr.diff().min() > 50


def test_monuseg_has_all_its_nuclei(shared):
    root = shared / "monuseg"
    data = TissueImageDataModule(str(root), labels_path=str(root / "labels.csv"), label_column="organ")
    assert data.source.graphs.x.shape == (4586, 14)
    assert data.source.graphs.y.bincount().tolist() == [4, 3, 3, 2]


def test_synthetic_tissue_is_seeded_labelled_and_told_apart_by_its_true_nuclei_alone():
    data = SyntheticTissueDataModule(12)
    graphs = data.graphs()
    assert data.synthetic and graphs.graph_id[0] == "synthetic-0000" and Path(graphs.image_path[0]).is_file()
    assert torch.equal(graphs.x, SyntheticTissueDataModule(12).graphs().x)
    assert not torch.equal(graphs.x, SyntheticTissueDataModule(12, seed=1).graphs().x)
    area, label = graphs.attributes[:, 0], graphs.y[graphs.batch]
    telling = [area[graphs.node_truth & (label == n)].mean().item() for n in range(3)]
    others = [area[~graphs.node_truth & (label == n)].mean().item() for n in range(3)]
    assert telling == pytest.approx([np.pi * 4.2 * 4, np.pi * 12 * 3.8, np.pi * 11.5 * 10], rel=0.06)
    assert others == pytest.approx([np.pi * 7.5 * 6] * 3, rel=0.03)
