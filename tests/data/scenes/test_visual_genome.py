import codecs
import io
import json
import runpy
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from lightning_gx.data import embedding
from lightning_gx.data.scenes import parsing, photographs, records, visual_genome
from lightning_gx.data.scenes.visual_genome import VisualGenomeDataModule
from lightning_gx.errors import GXError, GXWarning

pytestmark = pytest.mark.filterwarnings("ignore:Left out")
write_scenes = runpy.run_path(str(Path(__file__).parents[3] / "scripts" / "make_scenes.py"))["write_scenes"]


def thing(number, name, **more):
    return {"object_id": number, "names": [name], "x": 10, "y": 20, "w": 30, "h": 40, **more}


def scene(image_id, things, pairs=()):
    links = [{"predicate": "on", "subject_id": a, "object_id": b} for a, b in pairs]
    return {"image_id": image_id, "objects": things, "relationships": links}


def write(root="vg", **files):
    Path(root).mkdir(exist_ok=True)
    for kind, content in files.items():
        Path(root, f"{kind}.json").write_text(json.dumps(content))


def module(root="vg", **kwargs):
    return VisualGenomeDataModule(root, **{"features": "words", "cache_dir": "cache", **kwargs})


def graphs_of(data):
    """As stored and widened; these sets are too small to split."""
    return data.widen(data.source.graphs.clone())


def pairs_of(graph):
    return sorted(map(tuple, graph.node_id[graph.edge_index].T.tolist()))


def words_of(data):
    vocabulary = [*data.schema["vocabulary"], "?"]
    return [{vocabulary[column] for column in row.nonzero()} for row in graphs_of(data).x]


def test_keywords_match_whole_words_of_names_and_attributes_in_any_case():
    names = ["Brown COW", "cowboy", "electricity", "wall", "cow", "city-bus"]
    scenes = [scene(i, [thing(1, name)]) for i, name in enumerate(names)] + [scene(6, [])]
    attributes = [{"image_id": i, "attributes": [thing(1, "x", attributes=["Urban "])]} for i in (4, 3)]
    write(scene_graphs=[*scenes, scenes[0]], attributes=attributes)
    data = module()
    with pytest.warns(GXWarning, match="no keyword: 2"):
        graphs = graphs_of(data)
    assert dict(zip(graphs.graph_id, graphs.y.tolist())) == {"0": 0, "3": 1, "5": 1}
    assert data.class_names == ["country", "urban"]
    assert {entry["graph_id"]: entry["reason"] for entry in data.skipped} == {
        "1": "no keyword",
        "2": "no keyword",
        "4": "keywords of several classes",
        "6": "no objects",
        "0": "repeated image id",
    }


def test_class_0_is_outdoor_and_own_keywords_may_be_phrases():
    rooms = [scene(1, [thing(1, "Living Room")]), scene(2, [thing(1, "living", attributes=["room", "c++"])])]
    write(scene_graphs=[*rooms, scene(3, [thing(1, "nature")])])
    assert graphs_of(module(task="indoor_vs_outdoor")).y.tolist() == [1, 1, 0]
    data = module(keywords={"wild": ["NATURE"], "home": ["living room"]})
    assert (graphs_of(data).graph_id, graphs_of(data).y.tolist()) == (["1", "3"], [1, 0])


def test_an_accent_matches_however_it_is_encoded():
    write(scene_graphs=[scene(1, [thing(1, "CAFE\u0301")])])
    assert graphs_of(module(keywords={"a": ["cafe"], "b": ["caf\u00e9"]})).y.tolist() == [1]


def test_edges_are_undirected_with_no_repeats_loops_or_missing_ends():
    things = [thing(5, "cow"), thing(6, "grass"), thing(7, "tree", merged_object_ids=[70]), thing(8, "sky")]
    write(scene_graphs=[scene(1, [*things, things[1]], [(5, 6), (6, 5), (5, 6), (8, 8), (5, 99), (70, 6)])])
    graph = graphs_of(module())[0]
    assert pairs_of(graph) == [(5, 6), (6, 5), (6, 7), (7, 6)]
    assert graph.node_label == ["cow", "grass", "tree", "sky"]
    assert graph.boxes.tolist() == [[10, 20, 30, 40]] * 4


def test_separate_files_need_not_share_order_or_images():
    cow, bus = {"object_id": 1, "name": "cow"}, thing(2, "bus")
    objects = [{"image_id": i, "objects": [cow, bus]} for i in (1, 2, 3)]
    links = [{"image_id": i, "relationships": [{"subject": cow, "object": bus}]} for i in (9, 3, 1)]
    write(objects=objects, relationships=links)
    graphs = graphs_of(module())
    assert [graphs[i].num_edges for i in range(3)] == [2, 0, 2]


def test_keywords_are_hidden_from_the_features_by_default():
    write(scene_graphs=[scene(1, [thing(1, "Cow"), thing(2, "farm house", attributes=["red", "rural"])])])
    assert words_of(module()) == [{"?"}, {"house", "red"}]
    assert words_of(module(hide_keywords=False)) == [{"cow"}, {"farm", "house", "red", "rural"}]


def test_zipped_and_resaved_files_give_the_same_graphs():
    write_scenes(Path("vg"), 12)
    Path("zipped").mkdir()
    for kind, ending in [("objects", ".json"), ("relationships", "_v1_2.json"), ("attributes", ".json")]:
        text = json.dumps(json.loads(Path("vg", f"{kind}.json").read_text()), indent=1).replace("\n", "\r\n")
        with zipfile.ZipFile(f"zipped/{kind}{ending}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"{kind}.json", codecs.BOM_UTF8 + text.encode())
            archive.writestr(f"__MACOSX/._{kind}.json", b"\0")
    plain, zipped = graphs_of(module()), graphs_of(module("zipped"))
    assert all(torch.equal(plain[key], zipped[key]) for key in ("x", "edge_index", "y", "boxes"))
    assert module().synthetic
    assert not module("zipped").synthetic


def test_the_cache_is_used_but_never_stale(monkeypatch):
    write(scene_graphs=[scene(1, [thing(1, "cow")])])
    assert graphs_of(module()).y.tolist() == [0]
    with monkeypatch.context() as patch:
        patch.delattr(visual_genome, "parse_scenes")
        assert graphs_of(module()).node_label == [["cow"]]
    assert graphs_of(module(keywords={"a": ["x"], "b": ["cow"]})).y.tolist() == [1]
    write(scene_graphs=[scene(1, [thing(1, "city")])])
    assert graphs_of(module()).y.tolist() == [1]


def test_a_checkpoint_featurises_new_scenes_without_the_training_files():
    write_scenes(Path("vg"), 40)
    trained = module()
    buffer = io.BytesIO()
    torch.save(trained.state_dict(), buffer)
    shutil.rmtree("vg")
    write("new", scene_graphs=[scene(7, [thing(1, "zebra"), thing(2, "barn")]), scene(3, [thing(1, "city")])])
    data = module(predict_path="new/scene_graphs.json")
    data.load_state_dict(torch.load(io.BytesIO(buffer.getvalue()), weights_only=True))
    (batch,) = data.predict_dataloader()
    vocabulary = trained.schema["vocabulary"]
    assert batch.graph_id == ["7", "3"]
    assert batch.x.argmax(1).tolist() == [len(vocabulary), vocabulary.index("barn"), len(vocabulary)]
    other = module(predict_path="new", task="indoor_vs_outdoor")
    other.load_state_dict(trained.state_dict())
    with pytest.raises(GXError, match="does not match .*: its keywords"):
        other.predict_dataloader()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "download it again"),
        (b'[{"image_id": 1, "objects": [{"object_id": 1, "na', "download it again"),
        ("[]".encode("utf-16"), "UTF-8"),
        (b'{"1": {}}', "one JSON list"),
        (b'[{"image_id": 1}]', "Record 1 of .* lacks the field 'objects'"),
        (b"[3]", "Record 1 of .* not in Visual Genome's schema"),
        (json.dumps([scene(1, [thing(1, "dog")])]).encode(), r"no keyword: 1\).*set `task` or `keywords`"),
    ],
)
def test_bad_files_are_explained(content, message):
    Path("scene_graphs.json").write_bytes(content)
    with pytest.raises(GXError, match=message):
        graphs_of(module("."))


def test_bad_settings_and_sizes_are_explained(monkeypatch):
    write(objects=[])
    with pytest.raises(GXError, match=r"it has objects\.json.*scene_graphs\.json\.zip"):
        graphs_of(module())
    for keywords in [
        {"a": ["x"]},
        {"a": "cow", "b": "bus"},
        {"a": ["Cow"], "b": ["cow"]},
        {"a": ["?"], "b": ["x"]},
    ]:
        with pytest.raises(GXError, match="keyword"):
            module(keywords=keywords)
    write(scene_graphs=[scene(i, [thing(1, "cow")]) for i in range(3)])
    with pytest.raises(GXError, match="no photograph.*features='words'"):
        graphs_of(module(features="inception"))
    for owner, limit in [(records, "MAX_IMAGES"), (parsing, "MAX_OBJECTS")]:
        with monkeypatch.context() as patch, pytest.raises(GXError, match="over 2"):
            patch.setattr(owner, limit, 2)
            graphs_of(module(cache_dir=limit))


def test_a_crop_is_zero_padded_and_only_ever_shrunk():
    pixels = np.random.default_rng(0).integers(1, 256, (400, 700, 3), dtype=np.uint8)
    photograph = Image.fromarray(pixels)
    expected = np.zeros((299, 299, 3), np.uint8)
    expected[129:169, 134:164] = pixels[20:60, 10:40]
    assert np.array_equal(photographs.padded_crop(photograph, (10, 20, 30, 40)), expected)
    wide = photographs.padded_crop(photograph, (102, -50, 900, 250)).any(2)  # 598 x 200 lies inside
    assert (wide.any(0).sum(), wide.any(1).sum()) == (299, 100)
    assert not photographs.padded_crop(photograph, (800, 0, 10, 10)).any()


def test_photographs_are_found_in_folders_and_zips_and_keep_their_own_features(monkeypatch):
    def centre_pixels(crops, *_):
        return torch.tensor(np.array([crop[149, 149] for crop in crops])).float()

    monkeypatch.setattr(embedding, "embed_crops", centre_pixels)
    monkeypatch.setattr(photographs, "IMAGES_PER_ENTRY", 1)
    write(scene_graphs=[scene(i, [thing(1, name)]) for i, name in enumerate(["cow", "cow", "city", "city"])])
    Path("vg/VG_100K").mkdir()
    Image.new("L", (80, 80), 50).save("vg/VG_100K/0.jpg")
    Path("vg/VG_100K/2.jpg").touch()
    with zipfile.ZipFile("vg/images2.zip", "w") as archive, archive.open("VG_100K_2/3.jpg", "w") as file:
        Image.new("L", (80, 80), 200).save(file, "JPEG")
    data = module(features="inception")
    graphs = graphs_of(data)
    assert (graphs.graph_id, graphs.y.tolist(), graphs.x[:, 0].tolist()) == (["0", "3"], [0, 1], [50, 200])
    assert [entry["reason"] for entry in data.skipped] == ["no photograph", "unreadable photograph"]
    Image.new("L", (80, 80), 90).save("vg/VG_100K/0.jpg")
    assert graphs_of(module(features="inception")).x[:, 0].tolist() == [90, 200]


@pytest.mark.parametrize(("release", "images"), [("v1.2", 5), ("v1.4", 14)])
def test_real_excerpts_equal_a_plain_reading(shared, release, images):
    root = shared / "visual_genome" / release
    graphs = graphs_of(module(root, keywords={"street": ["sidewalk"], "room": ["desk", "carpet"]}))
    objects, links = (
        {str(record["image_id"]): record[kind] for record in json.loads((root / f"{kind}.json").read_text())}
        for kind in ("objects", "relationships")
    )
    assert graphs.y.tolist() == [0, 0] + [1] * (images - 2)
    for graph in graphs.to_data_list():
        things = objects[graph.graph_id]
        ids = [each["object_id"] for each in things]
        ends = [(link["subject"]["object_id"], link["object"]["object_id"]) for link in links[graph.graph_id]]
        ends = {(a, b) for a, b in ends if a != b and a in ids and b in ids}
        assert graph.node_id.tolist() == ids
        assert graph.boxes.tolist() == [[each[side] for side in "xywh"] for each in things]
        assert pairs_of(graph) == sorted(ends | {(b, a) for a, b in ends})
