"""The 14 nuclear attributes of Jaume et al. (2021, Table 2), for all nuclei of an image at once."""

from typing import NamedTuple

import numpy as np

from lightning_gx.data.cells.neighbours import spacing
from lightning_gx.data.cells.perimeters import crofton, hull_perimeters

CONCEPTS = {
    "size": ["area"],
    "shape": ["perimeter", "roughness", "eccentricity", "circularity"],
    "shape_variation": ["shape_factor"],
    "spacing": ["mean_spacing", "std_spacing"],
    "chromatin": [
        "glcm_dissimilarity",
        "glcm_contrast",
        "glcm_homogeneity",
        "glcm_asm",
        "glcm_entropy",
        "glcm_variance",
    ],
}
ATTRIBUTE_NAMES = [name for names in CONCEPTS.values() for name in names]


class Nuclei(NamedTuple):
    """An image's nuclei: their ids in the mask, centroids (x, y) and attributes ``[nuclei, 14]``."""

    ids: np.ndarray
    positions: np.ndarray
    attributes: np.ndarray


def measure_nuclei(grey: np.ndarray, mask: np.ndarray) -> Nuclei:
    """Measure every nucleus, in pixels and in the order of ``ATTRIBUTE_NAMES``.

    With area A, perimeter P and the convex hull's perimeter H: roughness is H / P, circularity 4πA / P²,
    shape factor 4πA / H², and eccentricity √(1 − (b/a)²) for the ellipse with the same second moments.

    Args:
        grey: The uint8 image, ``[height, width]``.
        mask: Integers of the same shape: 0 for background, else the nucleus's id. It holds at least one.
    """
    # A border of background lets every pixel look at its neighbours by a fixed offset.
    stride = mask.shape[1] + 2
    flat = np.pad(mask, 1).ravel()
    pixel = np.flatnonzero(flat != 0)
    value = flat[pixel]
    continues = flat[pixel + 1] == value
    ends = np.flatnonzero(~continues)
    lengths = np.diff(ends, prepend=-1)
    starts = ends - lengths + 1
    # From here on, most of the work is per horizontal run of pixels.
    ids, nucleus = np.unique(value[ends], return_inverse=True)
    y, last = np.divmod(pixel[ends] - stride - 1, stride)
    first = last - lengths + 1

    def entries(offset: int) -> np.ndarray:
        return np.bincount(nucleus, np.add.reduceat(flat[pixel - offset] != value, starts, dtype=np.int64))

    area = np.bincount(nucleus, lengths)
    perimeter = crofton(np.bincount(nucleus), entries(stride), entries(stride - 1) + entries(stride + 1))
    hull = hull_perimeters(nucleus, y, first, last)
    positions, eccentricity = _ellipses(nucleus, (first + last) / 2, y, lengths)
    levels = np.pad(grey, 1).ravel()
    pair = pixel[continues]
    texture = _texture(np.repeat(nucleus, lengths - 1), levels[pair], levels[pair + 1], len(ids))
    disc = 4 * np.pi * area
    shape = [area, perimeter, hull / perimeter, eccentricity, disc / perimeter**2, disc / hull**2]
    return Nuclei(ids.astype(np.int64), positions, np.column_stack([*shape, spacing(positions), *texture]))


def _ellipses(nucleus: np.ndarray, x: np.ndarray, y: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return centroids and eccentricities from runs of pixels centred at (x, y)."""
    area = np.bincount(nucleus, lengths)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(nucleus, values * lengths) / area

    centre_x, centre_y = mean(x), mean(y)
    dx, dy = x - centre_x[nucleus], y - centre_y[nucleus]
    xx, yy, xy = mean(dx**2 + (lengths**2 - 1) / 12), mean(dy**2), mean(dx * dy)
    gap = np.hypot(xx - yy, 2 * xy)  # between the two eigenvalues
    major = (xx + yy + gap) / 2
    return np.column_stack([centre_x, centre_y]), np.sqrt(gap / np.where(major > 0, major, 1))


def _texture(nucleus: np.ndarray, left: np.ndarray, right: np.ndarray, count: int) -> list[np.ndarray]:
    """Return the six co-occurrence measures from pairs of grey levels; zeros for a nucleus with no pair."""
    # Only the non-zero cells of each nucleus's 256 x 256 matrix are ever formed. Narrow keys sort faster.
    key_type = np.min_scalar_type(count << 16)
    keys = nucleus.astype(key_type) << 16 | left.astype(key_type) << 8 | right
    cells, pairs = np.unique(keys, return_counts=True)
    owner = (cells >> 16).astype(np.intp)
    i = (cells >> 8 & 255).astype(np.float64)
    difference = np.abs(i - (cells & 255))
    p = pairs / np.bincount(owner, pairs)[owner]

    def expected(values: np.ndarray) -> np.ndarray:
        return np.bincount(owner, p * values, minlength=count)

    squared = difference**2
    variance = expected((i - expected(i)[owner]) ** 2)
    return [*map(expected, (difference, squared, 1 / (1 + squared), p, -np.log(p))), variance]
