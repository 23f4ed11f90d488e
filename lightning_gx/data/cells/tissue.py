"""Cell graphs from H&E images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pytorch_lightning.utilities import rank_zero_info
from tqdm.auto import tqdm

from lightning_gx.data.cells.base import CellDataModule
from lightning_gx.data.cells.folders import Place, graph_ids
from lightning_gx.data.source import Source
from lightning_gx.errors import GXError


class TissueImageDataModule(CellDataModule):
    """H&E images with nuclei instance masks from any segmenter: a graph per image, a node per nucleus.

    `attributes` holds the 14 nuclear attributes of Jaume et al. (2021), in pixels, so all images must share
    one magnification. `node_id` is the nucleus's id in the mask. An image without nuclei is skipped.

    Args:
        root: The images (PNG, TIFF, JPEG), or a folder that holds `images` and `masks`.
        mask_dir: Masks (PNG, TIFF, npy) named like their images: 0 for background, an id for each nucleus.
            By default a folder `masks`, or NAME_mask files beside the images. With no masks, a baseline
            detector finds the nuclei.
        features: "attributes" for the 14 attributes, standardised by the training split. "resnet" for the
            paper's 514: ResNet-34 on the 72-pixel patch, then the relative position (needs timm).
        neighbours: Each nucleus gets an edge to this many nearest others.
        radius: The longest edge, in pixels; null for no limit.
        nucleus_radius: For the detector, a typical nucleus's radius in pixels: about 12 at 40x, 6 at 20x.
        predict_mask_dir: The masks of the images in `predict_path`, found by default as for `root`.
    """

    def __init__(
        self,
        root: str,
        mask_dir: str | None = None,
        features: Literal["attributes", "resnet"] = "attributes",
        neighbours: int = 5,
        radius: float | None = 50.0,
        nucleus_radius: float = 12.0,
        predict_mask_dir: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if features not in ("attributes", "resnet"):
            raise GXError(f"`features` must be attributes or resnet; got {features!r}.")
        if not 1 <= nucleus_radius <= 200:
            raise GXError(f"`nucleus_radius` must be 1 to 200 pixels; got {nucleus_radius}.")
        self.root, self.mask_dir, self.predict_mask_dir = root, mask_dir, predict_mask_dir
        self.features, self.nucleus_radius = features, nucleus_radius
        self.neighbours, self.radius = neighbours, radius

    def read(self, predict_path: str | None) -> Source:
        from lightning_gx.data.cells import attributes, regions

        places = self.find_images(predict_path or self.root)
        if not places:
            raise GXError(f"There is no image (PNG, TIFF, JPEG) in {predict_path or self.root}.")
        masks = self._masks(places, predict_path)
        ids = graph_ids([place.name for place in places], [place.relative for place in places])
        if predict_path is None:  # Now, rather than after hours of embedding.
            facts = self.describe(ids, places)
        resnet = self.features == "resnet"
        read = [
            regions.read_nuclei(place.path, masks[n] if masks else None, self.nucleus_radius, resnet, self.cache_dir)
            for n, place in enumerate(tqdm(places, desc="Measuring nuclei", unit="image", delay=2))
        ]
        kept = [n for n, (nuclei, _) in enumerate(read) if nuclei]
        if not kept:
            raise GXError(f"No image in {predict_path or self.root} has any nuclei. Check the images and masks.")
        graphs = {"graph_id": [ids[n] for n in kept], "image_path": [str(places[n].path) for n in kept]}
        source = Source(
            regions.join_regions([read[n][0] for n in kept], self.neighbours, self.radius, graphs),
            skipped=[
                {"row": n + 1, "graph_id": ids[n], "reason": "no nuclei"}
                for n, (nuclei, _) in enumerate(read)
                if not nuclei
            ],
            schema={
                "features": self.features,
                "nuclei": "masks" if masks else f"detector of radius {self.nucleus_radius:g}",
                "neighbours": self.neighbours,
                "radius": self.radius,
                "attribute_names": attributes.ATTRIBUTE_NAMES,
                "concepts": attributes.CONCEPTS,
            },
            scale=not resnet,
        )
        # Copies of one image belong together even if their patient is unknown.
        return source if predict_path else facts.apply(source, kept, alone=[digest for _, digest in read])

    def find_images(self, root: str) -> list[Place]:
        from lightning_gx.data.cells.regions import find_images

        folders = [Path(folder).expanduser().absolute() for folder in (self.mask_dir, self.predict_mask_dir) if folder]
        inside = [folder for folder in folders if Path(root).expanduser().absolute() in folder.parents]
        return [place for place in find_images(root) if not any(map(place.path.is_relative_to, inside))]

    def _masks(self, places: Sequence[Place], predict_path: str | None) -> list[Path] | None:
        """Each image's mask, or None to use the detector."""
        from lightning_gx.data.cells.regions import find_masks

        if predict_path is None:
            masks = find_masks(places, self.root, self.mask_dir)
            if masks is None:
                rank_zero_info("No masks found: a baseline detector finds the nuclei. A segmenter's are better.")
            return masks
        if self.schema["nuclei"] != "masks" and self.predict_mask_dir is None:
            return None
        masks = find_masks(places, predict_path, self.predict_mask_dir)
        if masks is None:
            raise GXError("The model was trained on masks, so new images need them too: set `predict_mask_dir`.")
        return masks
