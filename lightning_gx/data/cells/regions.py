"""Tissue images to cell graphs: pair them with masks, measure their nuclei, and cache the result."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch

from lightning_gx.data.cache import Entry, cached_tensors, file_digest
from lightning_gx.data.cells import images
from lightning_gx.data.cells.attributes import measure_nuclei
from lightning_gx.data.cells.base import cell_graphs
from lightning_gx.data.cells.detector import detect_nuclei
from lightning_gx.data.cells.folders import Place, find_files
from lightning_gx.data.embedding import embed_crops
from lightning_gx.errors import GXError

FEATURISER = 2  # Raise it when the measurements change, so that no cache is stale.
RESNET, PATCH, RESIZED = "resnet34.tv_in1k", 72, 224
_MASK_ENDING = re.compile(r"[-_.](cp_)?(masks?|labels?|seg)$", re.IGNORECASE)


def find_images(root: str | Path) -> list[Place]:
    """The images in `root`, or in its `images` folder, without any masks among them."""
    root = Path(root).expanduser()
    found = find_files(root / "images" if (root / "images").is_dir() else root, images.IMAGE_SUFFIXES)
    return [place for place in found if not _is_mask(place)]


def find_masks(places: Sequence[Place], root: str | Path, mask_dir: str | None) -> list[Path] | None:
    """Each image's mask, or None if there are no masks at all.

    A mask has its image's name, perhaps with an ending such as `_mask`. It lies in `mask_dir`, else in a
    folder named `masks` under `root`, or beside the image.
    """
    root = Path(root).expanduser()
    if mask_dir is None and root.name.lower() == "images" and (root.parent / "masks").is_dir():
        mask_dir = str(root.parent / "masks")
    if mask_dir is None and root.is_file():
        beside = (path for path in root.parent.iterdir() if path.suffix.lower() in images.MASK_SUFFIXES)
        found = [mask for path in beside for mask in find_files(path, images.MASK_SUFFIXES)]
    else:
        found = find_files(mask_dir or root, images.MASK_SUFFIXES)
    own = {place.path for place in places}
    found = [mask for mask in found if mask.path not in own and (mask_dir or _is_mask(mask))]
    if not found and not mask_dir:
        return None
    by_path: dict[str, list[Path]] = {}
    by_name: dict[str, list[Path]] = {}
    for mask in found:
        by_path.setdefault(_MASK_ENDING.sub("", mask.relative), []).append(mask.path)
        by_name.setdefault(_MASK_ENDING.sub("", mask.name), []).append(mask.path)
    # A name alone will do only if no two images share one.
    if len({place.name for place in places}) < len(places):
        by_name = {}
    masks = [by_path.get(place.relative) or by_name.get(place.name, []) for place in places]
    for place, candidates in zip(places, masks):
        if len(candidates) != 1:
            raise GXError(
                f"The image {place.path} has {len(candidates)} masks in {mask_dir or root}. It needs one: "
                f"{place.relative} or {place.relative}_mask, as PNG, TIFF or npy."
            )
    return [candidates[0] for candidates in masks]


def read_nuclei(
    image_path: Path, mask_path: Path | None, nucleus_radius: float, resnet: bool, cache_dir: str | None
) -> tuple[dict[str, Tensor], str]:
    """`featurise` for an image's file (empty if it has no nuclei), and the file's digest."""

    def build() -> Entry:
        image = images.read_image(image_path)
        mask = images.read_mask(mask_path, image.shape) if mask_path else detect_nuclei(image, nucleus_radius)
        return (featurise(image, mask, resnet) if mask.any() else {}), None

    digest = file_digest(image_path)
    nuclei = file_digest(mask_path) if mask_path else [nucleus_radius, version("scikit-image")]
    key = [FEATURISER, version("pillow"), digest, nuclei, resnet and [RESNET, PATCH, RESIZED]]
    return cached_tensors("nuclei", key, build, cache_dir)[0], digest


def featurise(image: np.ndarray, mask: np.ndarray, resnet: bool) -> dict[str, Tensor]:
    """The nuclei's fields. `x` is the 14 attributes, or ResNet-34's 512 and the relative position."""
    nuclei = measure_nuclei(images.to_grey(image), mask)
    x = attributes = torch.from_numpy(nuclei.attributes).float()
    if resnet:
        embedded = embed_crops(images.patches(image, nuclei.positions, PATCH), RESNET, RESIZED, len(attributes))
        x = torch.cat([embedded, torch.from_numpy(nuclei.positions / image.shape[1::-1]).float()], dim=1)
    ids, positions = torch.from_numpy(nuclei.ids), torch.from_numpy(nuclei.positions)
    return {"x": x, "attributes": attributes, "node_id": ids, "pos": positions}


def join_regions(
    regions: Sequence[dict[str, Tensor]], neighbours: int, radius: float | None, graphs: dict[str, Any]
) -> Batch:
    """One graph for each result of `featurise`."""
    nodes = {name: torch.cat([region[name] for region in regions]) for name in regions[0] if name != "pos"}
    return cell_graphs([region["pos"].numpy() for region in regions], neighbours, radius, nodes, graphs)


def _is_mask(place: Place) -> bool:
    return place.in_masks or bool(_MASK_ENDING.search(place.name))
