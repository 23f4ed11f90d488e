import os
import random
import tracemalloc

import numpy as np
import pytest
import torch
from PIL import Image
from rdkit import Chem
from scipy import ndimage
from scipy.spatial.distance import pdist
from torch_geometric.data import Batch, Data
from torch_geometric.utils import from_smiles

from lightning_gx.errors import GXError
from lightning_gx.plots import backdrop
from lightning_gx.plots.canvas import font, shorten
from lightning_gx.plots.colours import colours
from lightning_gx.plots.curves import fidelity_curves
from lightning_gx.plots.heatmap import draw, painter
from lightning_gx.plots.layout import layout

RED, BLUE, HALF = (tuple(colour) for colour in colours(np.array([1, -1, 0.5])).tolist())


def graph(nodes, edges=(), **fields):
    edge_index = torch.tensor(np.array(edges), dtype=torch.long).reshape(-1, 2).T
    return Data(x=torch.zeros(nodes, 1), edge_index=edge_index, **fields)


def where(image, colour):
    return (np.asarray(image) == colour).all(2)


def centre(image, colour=RED):
    return np.array(ndimage.center_of_mass(where(image, colour))[::-1])


def kind(graph):
    return painter(graph).__module__.rsplit(".")[-1]


@pytest.fixture
def photograph(tmp_path):
    Image.new("RGB", (880, 440), (90, 150, 90)).save(tmp_path / "photo.png")
    return str(tmp_path / "photo.png")


def test_the_coloured_atom_is_the_scored_one():
    # Hexanol's only letters are its OH, so the disc that holds most ink must be the oxygen's.
    for smiles, oxygen in ("OCCCCCC", 0), ("CCCCCCO", 6), ("C(CO)CCCC", 2):
        paint = painter(from_smiles(smiles))
        panels = [paint(np.eye(7)[atom]) for atom in range(7)]
        centres = np.array([centre(panel) for panel in panels])
        bonds = [np.linalg.norm(centres[a] - centres[b]) for a, b in from_smiles(smiles).edge_index.T]
        assert np.ptp(bonds) < 5
        assert np.argmin([where(panel, RED).sum() for panel in panels]) == oxygen


@pytest.mark.parametrize("smiles", ["CCCC", "C1CC1", "C(C)C", "not a molecule", "", "C.CC"])
def test_a_string_that_does_not_fit_is_never_drawn(smiles, capfd):
    chain, scores = [(0, 1), (1, 2)], np.array([[0.2], [1], [0]])
    assert draw(graph(3, chain, smiles=smiles), scores, ["a"]) == draw(graph(3, chain), scores, ["a"])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("smiles", ["C", "[Na+].[Cl-]", "c1ccc[nH]1", "C[C@H]1CC[C@@H]2CCCC[C@H]2C1", "[2H]C"])
@pytest.mark.parametrize("hydrogens", [False, True])
def test_molecules_with_and_without_hydrogens(smiles, hydrogens):
    molecule = from_smiles(smiles, with_hydrogen=hydrogens)
    assert kind(molecule) == kind(Batch.from_data_list([molecule])) == "molecule"
    assert where(painter(molecule)(np.ones(molecule.num_nodes)), RED).sum() > 100


def test_renumbered_atoms_do_not_fit():
    molecule = Chem.RenumberAtoms(Chem.MolFromSmiles("CC(=O)NC"), [4, 2, 0, 1, 3])
    bonds = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in molecule.GetBonds()]
    assert kind(graph(5, bonds, smiles="CC(=O)NC")) == "network"


def test_maps_share_one_scale():
    image = draw(graph(2, [(0, 1)]), np.array([[8.0, 4], [0, 0]]), ["a", "b"])
    maps = image.crop((0, 0, image.width, image.height - 40))
    assert centre(maps, RED)[0] < image.width / 2 < centre(maps, HALF)[0]
    assert not where(image, BLUE).any()


def test_negative_scores_make_the_scale_diverge():
    image = draw(graph(2, [(0, 1)]), np.array([[-8.0], [4]]), ["a"])
    bar = image.crop((0, image.height - 40, image.width, image.height))
    assert where(image, BLUE).sum() > 200 and where(image, HALF).sum() > 200
    assert centre(bar, BLUE)[0] < centre(bar, RED)[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("nodes", [0, 1, 2, 7])
@pytest.mark.parametrize("score", [0, np.nan, np.inf])
def test_maps_with_nothing_to_show_have_no_colour(nodes, score):
    pixels = np.asarray(draw(graph(nodes), np.full((nodes, 5), score), "abcde"), int)
    assert (pixels[..., 0] - pixels[..., 2]).max() < 10


def test_scores_of_the_wrong_shape_are_refused():
    with pytest.raises(GXError, match="3 nodes and 2 titles"):
        draw(graph(3), np.zeros((3, 1)), ["a", "b"])


def test_lightness_falls_steadily_away_from_zero():
    for sign in 1, -1:
        luma = colours(sign * np.linspace(0, 1, 20)) @ [0.299, 0.587, 0.114]
        assert (np.diff(luma) < 0).all()


def test_text_beyond_ascii_has_glyphs_and_long_text_is_cut():
    missing = bytes(font(14).getmask("\U0010fffd"))
    assert all(bytes(font(14).getmask(letter)) != missing for letter in "µßéαЖ−")
    cut = shorten("long\nname " * 1000, 14, 100)
    assert cut.startswith("long name") and cut.endswith("…") and font(14).getlength(cut) <= 100


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "I;16", "F", "CMYK"])
def test_nuclei_sit_on_their_pixels(mode, tmp_path):
    pixels = np.full((300, 600), 200, np.uint8)
    pixels[:, :100] = 20
    deep = {"I;16": pixels.astype(np.uint16) * 16, "F": pixels.astype(np.float32) / 255}
    image = Image.fromarray(deep[mode]) if mode in deep else Image.fromarray(pixels).convert(mode)
    image.save(tmp_path / "tissue.tif")
    cells = graph(2, pos=torch.tensor([[450.0, 100], [200, 200]]), image_path=str(tmp_path / "tissue.tif"))
    panel = painter(cells)(np.array([1.0, 0]))
    assert panel.size == (480, 240)
    assert centre(panel) == pytest.approx([360, 80], abs=1)
    assert panel.getpixel((20, 20))[0] < 110 and panel.getpixel((240, 20))[0] > 200


def test_transparent_pixels_are_white_and_a_changed_file_is_read_again(tmp_path):
    path = tmp_path / "tissue.png"
    Image.new("RGBA", (40, 40), (0, 0, 0, 0)).save(path)
    assert backdrop.backdrop(str(path), 20)[0].getpixel((5, 5)) == (255, 255, 255)
    Image.new("RGBA", (40, 40), (200, 0, 0, 255)).save(path)
    os.utime(path, (1, 1))
    assert backdrop.backdrop(str(path), 20)[0].getpixel((5, 5)) == (200, 0, 0)


def test_the_size_limit_is_ours_and_not_pillows(photograph, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert backdrop.backdrop(photograph, 88)[0].size == (88, 44)
    monkeypatch.setattr(backdrop, "MAX_PIXELS", 1000)
    with pytest.raises(GXError, match="more than 1,000 pixels"):
        backdrop.backdrop(photograph, 44)
    assert Image.MAX_IMAGE_PIXELS == 100


def test_a_broken_image_is_named(tmp_path):
    (tmp_path / "broken.png").write_text("no picture")
    with pytest.raises(GXError, match=r"broken\.png"):
        painter(graph(1, pos=torch.zeros(1, 2), image_path=str(tmp_path / "broken.png")))


def test_positions_outside_the_image_are_drawn_without_it(photograph):
    assert kind(graph(1, pos=torch.tensor([[800.0, 400]]), image_path=photograph)) == "tissue"
    assert kind(graph(1, pos=torch.tensor([[400.0, 800]]), image_path=photograph)) == "network"


def test_only_the_top_five_boxes_are_drawn(photograph):
    boxes = torch.tensor([[20 + 120 * n, 100, 80, 200] for n in range(7)])
    scene = graph(7, boxes=boxes, node_label=list("abcdefg"), image_path=photograph)

    def outlined(values):
        panel = painter(scene)(np.array(values))
        return [n for n in range(7) if panel.getpixel((12 + 60 * n, 120)) != (90, 150, 90)]

    assert outlined([0.9, 0.1, 0.5, 1, 0.2, 0.6, 0.7]) == [0, 2, 3, 5, 6]
    assert outlined([0, 0, 0.5, 1, 0, 0, 0]) == [2, 3]
    assert painter(scene)(np.eye(7)[3]).getpixel((192, 120)) == RED


def test_boxes_that_are_empty_or_off_the_photograph(photograph):
    boxes = torch.tensor([[0, 0, 0, 0], [870, 430, 500, 500], [-50, -50, 60, 60], [2000, 2000, 5, 5]])
    panel = painter(graph(4, boxes=boxes, image_path=photograph))(np.ones(4))
    assert where(panel, RED).sum() > 1000


@pytest.mark.parametrize("fields", [{}, {"image_path": ""}, {"image_path": "gone.jpg"}])
def test_a_scene_with_no_photograph_names_every_object_on_its_own_tag(fields):
    labels = [f"object {n}" for n in range(60)]
    scene = graph(60, [(0, n) for n in range(30)], boxes=torch.ones(60, 4), node_label=labels, **fields)
    tags = ndimage.binary_fill_holes(where(painter(scene)(np.ones(60)), RED))
    assert ndimage.label(tags)[1] == 60


@pytest.mark.parametrize("side", [6, 30])
def test_the_layout_of_a_grid_keeps_its_distances(side):
    at = np.arange(side**2).reshape(side, side)
    edges = np.concatenate([np.stack([a[:-1].ravel(), a[1:].ravel()], 1) for a in (at, at.T)])
    true = np.stack(np.divmod(at.ravel(), side), 1)
    assert np.corrcoef(pdist(layout(side**2, edges)), pdist(true))[0, 1] > 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_any_graph_is_drawn_the_same_twice_and_no_global_generator_moves(seed):
    rng = np.random.default_rng(seed)
    nodes = int(rng.choice([1, 2, 3, 20, 90, 400]))
    edges = rng.integers(nodes, size=(rng.integers(2 * nodes), 2))
    some = graph(nodes, edges, node_label=torch.tensor(rng.integers(5, size=nodes)))
    scores = rng.normal(size=(nodes, 2))
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    assert draw(some, scores, "ab") == draw(some, scores, "ab")
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
    assert where(painter(some)(np.eye(nodes)[0]), RED).any()


@pytest.mark.parametrize("placed", [True, False])
def test_150000_nodes_take_little_memory_and_the_top_one_shows(placed):
    rng, nodes = np.random.default_rng(0), 150_000
    edges = np.stack([np.arange(nodes - 1), np.arange(1, nodes)], 1)[rng.random(nodes - 1) < 0.9]
    large = graph(nodes, edges, pos=torch.tensor(rng.random((nodes, 2))) if placed else None)
    tracemalloc.start()
    panel = painter(large)((np.arange(nodes) == 7).astype(float))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6 and where(panel, RED).any()


def test_curves_show_each_explainer_with_random_as_the_reference(tmp_path):
    shares = [0.1, 0.2, 0.3]
    plus = {"$odd^$": np.array([0.2, 0.4, 0.5]), "random": np.array([0, 0.1, 0.2]), "_mine": np.ones(3)}
    minus = {name: 1 - values for name, values in plus.items()}
    figure = fidelity_curves(shares, plus, minus)
    figure.savefig(tmp_path / "curves.png")
    for axes, curves in zip(figure.axes, (plus, minus)):
        assert np.array_equal([line.get_ydata() for line in axes.lines], list(curves.values()))
        assert [line.get_linestyle() for line in axes.lines] == ["-", "--", "-"]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["$odd^$", "Random", "_mine"]
