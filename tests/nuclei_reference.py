"""The 14 attributes from scikit-image, one nucleus at a time."""

import numpy as np
from scipy.spatial.distance import cdist
from skimage.feature import graycomatrix, graycoprops
from skimage.measure import perimeter_crofton, regionprops

TEXTURE = ["dissimilarity", "contrast", "homogeneity", "ASM", "entropy", "variance"]


def skimage_nuclei(grey, mask):
    regions = regionprops(mask)
    positions = np.array([region.centroid[::-1] for region in regions])
    rows = []
    for region, distances in zip(regions, np.sort(cdist(positions, positions))[:, 1:11], strict=True):
        area, perimeter, hull = region.area, region.perimeter_crofton, perimeter_crofton(region.image_convex)
        # Level 256 stands for "outside the nucleus", and is cut off the matrix.
        levels = np.where(region.image, grey[region.slice].astype(np.uint16), 256)
        matrix = graycomatrix(levels, [1], [0], levels=257)[:256, :256]
        disc = 4 * np.pi * area
        shape = [area, perimeter, hull / perimeter, region.eccentricity, disc / perimeter**2, disc / hull**2]
        texture = [graycoprops(matrix, name).item() for name in TEXTURE]
        rows.append([*shape, distances.mean(), distances.std(), *texture])
    return np.array([region.label for region in regions]), positions, np.array(rows)
