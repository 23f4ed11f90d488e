import numpy as np
import pytest
from nuclei_reference import skimage_nuclei
from scipy.spatial.distance import cdist

from lightning_gx.data.cells.attributes import ATTRIBUTE_NAMES, measure_nuclei
from lightning_gx.data.cells.detector import detect_nuclei
from lightning_gx.data.cells.images import read_image, read_mask, to_grey
from lightning_gx.data.cells.neighbours import nearest_edges, spacing


def assert_equals_skimage(grey, mask):
    for found, expected in zip(measure_nuclei(grey, mask), skimage_nuclei(grey, mask), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize("seed", range(8))
def test_ragged_broken_and_touching_shapes_equal_skimage(seed):
    rng = np.random.default_rng(seed)
    mask = np.zeros((40, 50), dtype=np.int32)
    for label in rng.choice(100_000, 14, replace=False) + 1:
        y, x, height, width = *rng.integers(0, 40, 2), *rng.integers(1, 16, 2)
        window = mask[y : y + height, x : x + width]
        window[rng.random(window.shape) < rng.choice([0.1, 0.6, 1])] = label
    assert_equals_skimage(rng.choice([0, 3, 200, 255], mask.shape).astype(np.uint8), mask)


def test_a_real_image_equals_skimage(shared):
    image = read_image(shared / "monuseg/original/TCGA-A7-A13E-01Z-00-DX1.tif")  # LZW
    mask = read_mask(shared / "monuseg/masks/TCGA-A7-A13E-01Z-00-DX1.png", image.shape)
    assert_equals_skimage(to_grey(image), mask)


def test_a_bar_of_three_pixels_worked_on_paper():
    # Lines enter it once across, three times down, and three times along each diagonal.
    perimeter = np.pi / 4 * (1 + 3 + 6 / np.sqrt(2))
    round_ = 4 * np.pi * 3 / perimeter**2
    # The pairs of grey levels are (10, 12) and (12, 12).
    expected = [3, perimeter, 1, 1, round_, round_, 0, 0, 1, 2, 0.6, 0.5, np.log(2), 1]
    nuclei = measure_nuclei(np.array([[10, 12, 12]], dtype=np.uint8), np.full((1, 3), 7))
    assert dict(zip(ATTRIBUTE_NAMES, nuclei.attributes[0])) == pytest.approx(dict(zip(ATTRIBUTE_NAMES, expected)))
    assert nuclei.ids.tolist() == [7] and nuclei.positions.tolist() == [[1, 0]]


def test_single_pixels_are_finite():
    assert np.isfinite(measure_nuclei(np.ones((2, 2), np.uint8), np.array([[1, 2], [0, 3]])).attributes).all()


@pytest.mark.parametrize(("count", "radius"), [(1, 50), (3, None), (6, None), (200, 9), (200, None)])
def test_edges_equal_brute_force(count, radius):
    points = np.random.default_rng(count).uniform(0, 100, (count, 2))
    distances = cdist(points, points)
    expected = {
        (i, j) for i in range(count) for j in distances[i].argsort()[1:6] if distances[i, j] <= (radius or np.inf)
    }
    assert set(zip(*nearest_edges(points, 5, radius))) == expected


def test_cells_at_one_place_get_no_loops_and_the_radius_is_inclusive():
    source, target = nearest_edges(np.zeros((9, 2)), 5, 1)
    assert (source != target).all() and np.bincount(source).tolist() == [5] * 9
    assert nearest_edges(np.array([[0, 0], [30, 40]]), 5, 50).tolist() == [[0, 1], [1, 0]]
    assert spacing(np.array([[0, 0], [0, 3], [4, 0]]))[0].tolist() == [3.5, 0.5]


def test_the_detector_splits_touching_nuclei_and_finds_none_on_an_empty_slide():
    centres = np.array([[20, 20], [41, 22], [90, 30], [60, 70]])
    pixels = np.stack(np.meshgrid(np.arange(120), np.arange(100)), axis=-1).reshape(-1, 2)
    inside = (cdist(pixels, centres).min(1) <= 12).reshape(100, 120, 1)
    image = np.where(inside, (104, 72, 150), (236, 196, 216)).astype(np.uint8)
    found = measure_nuclei(to_grey(image), detect_nuclei(image, 12)).positions
    np.testing.assert_allclose(found, centres, atol=1)
    assert not detect_nuclei(np.random.default_rng(0).integers(240, 250, (99, 99, 3), np.uint8), 12).any()
