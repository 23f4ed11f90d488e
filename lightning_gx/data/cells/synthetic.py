"""Drawn tissue with known telling nuclei: a stand-in for trying the pathology path, not for any finding."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from lightning_gx.data.base import BaseDataModule
from lightning_gx.data.cache import cache_root
from lightning_gx.data.source import Source
from lightning_gx.errors import GXError
from lightning_gx.files import atomic

DRAWING = 1  # Raise it when the drawing changes, so that no cached picture is stale.
MAX_GRAPHS = 20_000
PITCH, REACH, TELLING_SHARE = 30, 15, 0.12
# A nucleus's long and short half-axes in pixels, and the grain of its chromatin in grey levels.
ORDINARY = (7.5, 6.0, 8.0)
TELLING = {"benign": (4.2, 4.0, 2.0), "atypical": (12.0, 3.8, 8.0), "malignant": (11.5, 10.0, 22.0)}
EOSIN, HEMATOXYLIN = (236, 196, 216), (104, 72, 150)


class SyntheticTissueDataModule(BaseDataModule):
    """Synthetic three-class tissue, drawn from `seed` and then measured like real images.

    Most nuclei are alike in all classes. About one in eight tells the class, and is marked in `node_truth`:
    small and smooth in "benign", elongated in "atypical", large and coarse in "malignant". The features are
    the 14 nuclear attributes. The pictures to draw on are kept in the cache folder.

    Args:
        num_graphs: Images, of about 80 nuclei each.
    """

    synthetic = True

    def __init__(self, num_graphs: int = 300, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 9 <= num_graphs <= MAX_GRAPHS:
            raise GXError(f"`num_graphs` must be 9 to {MAX_GRAPHS:,}; got {num_graphs}.")
        self.num_graphs = num_graphs

    def read(self, predict_path: str | None) -> Source:
        from lightning_gx.data.cells import attributes, regions

        if predict_path is not None:
            raise GXError("A model of synthetic tissue says nothing about real data. Train on real images first.")
        folder = cache_root(self.cache_dir).absolute() / f"synthetic-tissue-{DRAWING}-{self.seed}"
        ids = [f"synthetic-{number:04}" for number in range(self.num_graphs)]
        labels = [list(TELLING)[number % len(TELLING)] for number in range(self.num_graphs)]
        nuclei, paths = [], []
        for number, (name, label) in enumerate(zip(ids, labels)):
            image, mask, telling = draw_tissue(label, np.random.default_rng([self.seed, number]))
            fields = regions.featurise(image, mask, resnet=False)
            nuclei.append(fields | {"node_truth": torch.from_numpy(telling)[fields["node_id"] - 1]})
            paths.append(_saved(image, folder / f"{name}.jpg"))
        return Source(
            regions.join_regions(nuclei, 5, 50, {"graph_id": ids, "image_path": paths}),
            labels,
            schema={"attribute_names": attributes.ATTRIBUTE_NAMES, "concepts": attributes.CONCEPTS},
            classes=list(TELLING),
            scale=True,
        )


def draw_tissue(label: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An image, its instance mask, and which nuclei (by id, from 1) tell the class `label`."""
    side = int(rng.integers(9, 13))
    sites = np.argwhere(rng.random((side, side)) < 0.75)
    centres = (sites + 1) * PITCH + rng.integers(-5, 6, sites.shape)
    centres[:, 1] += sites[:, 0] % 2 * PITCH // 2 - PITCH // 4  # staggered rows
    count = len(centres)
    telling = rng.permutation(count) < round(TELLING_SHARE * count)
    traits = np.where(telling[:, None], TELLING[label], ORDINARY) * rng.uniform(0.88, 1.12, (count, 3))
    long, short, grain = traits.T
    angle = rng.uniform(0, np.pi, (count, 1, 1))
    dy, dx = np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1]
    along = (dx * np.cos(angle) + dy * np.sin(angle)) / long[:, None, None]
    across = (dy * np.cos(angle) - dx * np.sin(angle)) / short[:, None, None]
    nucleus, row, column = np.nonzero(along**2 + across**2 <= rng.uniform(0.85, 1.15, along.shape))
    y, x = centres[nucleus, 0] + row - REACH, centres[nucleus, 1] + column - REACH
    mask = np.zeros(((side + 1) * PITCH,) * 2, dtype=np.uint8)
    np.maximum.at(mask, (y, x), (nucleus + 1).astype(np.uint8))  # Where two overlap, the later lies on top.
    image = np.full((*mask.shape, 3), EOSIN, dtype=np.uint8)
    inside = np.nonzero(mask)
    shade = grain[mask[inside] - 1] * rng.standard_normal(len(inside[0]))
    image[inside] = (shade[:, None] + HEMATOXYLIN).clip(0, 255)
    return image, mask, telling


def _saved(image: np.ndarray, path: Path) -> str:
    """The picture's path; "" if it cannot be written, and heat maps are then drawn on the positions alone."""
    from PIL import Image

    try:
        if not path.is_file():
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic(path) as temporary:
                Image.fromarray(image).save(temporary, "JPEG", quality=90)
    except OSError:
        return ""
    return str(path)
