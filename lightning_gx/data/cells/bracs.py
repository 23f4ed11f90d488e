"""BRACS, the breast cancer subtyping set of Brancati et al. (2022)."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning_gx.data.cells.base import Columns, Facts
from lightning_gx.data.cells.folders import Place, find_files, graph_ids
from lightning_gx.data.cells.tissue import TissueImageDataModule
from lightning_gx.data.source import Source
from lightning_gx.errors import GXError

# The seven lesion types, with the spellings of the earliest file names.
TYPES = {
    "benign": ("n", "pb", "udh", "benign", "pathologicalbenign"),
    "atypical": ("adh", "fea"),
    "malignant": ("dcis", "ic", "malignant"),
}
_CLASS_OF = {kind: name for name, kinds in TYPES.items() for kind in kinds}
_FILE_NAME = re.compile(r"(?:bracs_)?(\d+)_([a-z]+)_\d+")


class BRACSDataModule(TissueImageDataModule):
    """BRACS's regions of interest as benign, atypical or malignant, from images or the authors' cell graphs.

    Get it from https://www.bracs.icar.cnr.it/ (registration needed). Folders named train, val and test give
    the split; without them it is drawn by slide. Lesion types are read by name, since the releases number
    them differently.

    Args:
        root: One release's folder. Of `BRACS_RoI` itself, `latest_version` is read.
        graph_dir: The authors' `.bin` cell graphs (needs DGL), used as they are, with any images in `root` to
            draw on. A `root` that holds only such graphs does the same.
    """

    def __init__(self, root: str = "data/BRACS_RoI", graph_dir: str | None = None, **kwargs: Any) -> None:
        super().__init__(root, **kwargs)
        self.graph_dir = graph_dir

    def read(self, predict_path: str | None) -> Source:
        from lightning_gx.data.cells.dgl_graphs import read_dgl_graphs

        root = predict_path or self.root
        if predict_path is None and self.graph_dir is None and not Path(root).expanduser().exists():
            raise GXError(f"There is no folder {root}. Get BRACS from https://www.bracs.icar.cnr.it/; set `root`.")
        images = self.find_images(root) if Path(root).expanduser().exists() else []
        images = [image for image in images if image.path.suffix != ".bin"]
        stored = self.schema["features"] == "stored" if predict_path else self.graph_dir or not images
        if not stored:
            return super().read(predict_path)
        folder = predict_path or self.graph_dir or root
        if not (places := find_files(folder, [".bin"])):
            raise GXError(f"There are no BRACS images or .bin cell graphs in {folder}.")
        ids = graph_ids([place.name for place in places], [place.relative for place in places])
        pictures = {image.name: str(image.path) for image in images}
        graphs = {"graph_id": ids, "image_path": [pictures.get(place.name, "") for place in places]}
        source = read_dgl_graphs([place.path for place in places], graphs)
        return source if predict_path else self.describe(ids, places).apply(source, range(len(ids)), alone=ids)

    def find_images(self, root: str) -> list[Place]:
        releases = (Path(root).expanduser() / name for name in ("latest_version", "BRACS_RoI/latest_version"))
        return super().find_images(next((str(folder) for folder in releases if folder.is_dir()), root))

    def describe(self, ids: Sequence[str], places: Sequence[Place], own: Columns | None = None) -> Facts:
        facts = super().describe(ids, [_by_name(place) for place in places], own)
        return replace(facts, classes=None if self.label_column else list(TYPES))


def _by_name(place: Place) -> Place:
    """Take the class from a folder such as 4_ADH, else from the file's name; and the slide as the patient."""
    name = _FILE_NAME.match(place.name.lower())
    folder = re.fullmatch(r"\d_([a-z]+)", place.path.parent.name.lower())
    kind = folder[1] if folder and folder[1] in _CLASS_OF else name and name[2]
    if name is None or kind not in _CLASS_OF:
        raise GXError(
            f"{place.path} is not named like a BRACS region, BRACS_<slide>_<TYPE>_<n>. Move it away, or use "
            "TissueImageDataModule for your own images."
        )
    return place._replace(label=_CLASS_OF[kind], patient=f"bracs_{name[1]}")
