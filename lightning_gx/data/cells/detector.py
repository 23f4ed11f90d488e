"""A classical nuclei detector: a baseline for images without masks, well below a trained segmenter."""

import numpy as np
from scipy import ndimage

# Hematoxylin above what an empty slide's noise reaches, in scikit-image's units.
LEAST_STAIN = 0.02


def detect_nuclei(image: np.ndarray, radius: float) -> np.ndarray:
    """Return an instance mask: Otsu's threshold on the hematoxylin stain, split by a watershed.

    Args:
        image: An H&E image, uint8 ``[height, width, 3]``.
        radius: A typical nucleus's radius in pixels.
    """
    from skimage.color import rgb2hed
    from skimage.filters import threshold_otsu
    from skimage.segmentation import watershed

    # In strips, because the colour separation holds several float64 copies of what it is given.
    strips = [rgb2hed(image[top : top + 256])[..., 0].astype(np.float32) for top in range(0, len(image), 256)]
    stain = ndimage.gaussian_filter(np.concatenate(strips), radius / 5)
    tissue = stain[stain > LEAST_STAIN / 4]
    if not tissue.size:
        return np.zeros(stain.shape, dtype=np.int32)
    inside = ndimage.binary_fill_holes(stain > max(threshold_otsu(tissue), LEAST_STAIN))
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(inside).astype(np.float32), radius / 5)
    centres = (depth == ndimage.maximum_filter(depth, size=int(1.5 * radius) | 1)) & (depth > radius / 3)
    return watershed(-depth, ndimage.label(centres, np.ones((3, 3)))[0], mask=inside)
