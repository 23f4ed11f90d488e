"""Find each image's photograph, and turn its objects' boxes into InceptionV3 features."""

import hashlib
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from lightning_gx.data import embedding
from lightning_gx.data.cache import Entry, cache_root, cached_tensors, file_digest
from lightning_gx.errors import GXError
from lightning_gx.files import atomic

MODEL, SIZE = "inception_v3.tv_in1k", 299
FOLDERS = (".", "images", "VG_100K", "VG_100K_2", "images/VG_100K", "images2/VG_100K_2")
ARCHIVES = ("images.zip", "images2.zip")
IMAGES_PER_ENTRY = 100  # Features are cached in pieces, so that a stopped run loses minutes, not hours.
MAX_CROPS = 1_000_000  # 8 GB of features
UNREADABLE = (OSError, Image.DecompressionBombError)


def find_photographs(image_ids: Sequence[str], folders: Sequence[Path], cache_dir: str | None) -> list[str]:
    """Return the path of each image's `<id>.jpg`, or "". One that is only in a zip is copied to the cache."""
    found = {
        path.stem: str(path.absolute())
        for folder in reversed(folders)
        for name in FOLDERS
        for path in (folder / name).glob("*.jpg")
    }
    for path in (folder / name for folder in folders for name in ARCHIVES):
        if path.is_file():
            found |= _unpacked(path, set(image_ids) - found.keys(), cache_root(cache_dir) / "photographs")
    return [found.get(image, "") for image in image_ids]


def why_no_features(path: str, boxes: Tensor) -> str:
    """Return the reason why an image's objects cannot be cropped, or ""."""
    if not path:
        return "no photograph"
    if not boxes.isfinite().all():
        return "an object has no box"
    try:
        with Image.open(path):
            return ""
    except UNREADABLE:
        return "unreadable photograph"


def inception_features(paths: Sequence[str], boxes: Sequence[Tensor], cache_dir: str | None) -> Tensor:
    """Return `[objects, 2048]` for photographs and their `[objects, 4]` boxes."""
    if (total := sum(map(len, boxes))) > MAX_CROPS:
        raise GXError(
            f"InceptionV3 features are limited to {MAX_CROPS:,} objects, and these images have {total:,}. "
            "Use fewer images or keywords, or features='words'."
        )
    pieces = [slice(start, start + IMAGES_PER_ENTRY) for start in range(0, len(paths), IMAGES_PER_ENTRY)]
    return torch.cat([_cached_features(paths[piece], boxes[piece], cache_dir) for piece in pieces])


def padded_crop(photograph: Image.Image, box: Sequence[float]) -> np.ndarray:
    """Return a box (x, y, width, height) centred on black, `[SIZE, SIZE, 3]`; shrunk only if it is larger."""
    x, y, width, height = box
    corners = np.clip(np.rint([x, y, x + max(width, 0), y + max(height, 0)]), 0, photograph.size * 2)
    crop = photograph.crop(tuple(corners.tolist()))
    canvas = Image.new("RGB", (SIZE, SIZE))
    if crop.width and crop.height:
        crop.thumbnail((SIZE, SIZE), Image.Resampling.BILINEAR, reducing_gap=None)
        canvas.paste(crop, ((SIZE - crop.width) // 2, (SIZE - crop.height) // 2))
    return np.asarray(canvas)


def _cached_features(paths: Sequence[str], boxes: Sequence[Tensor], cache_dir: str | None) -> Tensor:
    def build() -> Entry:
        return {"x": embedding.embed_crops(_crops(paths, boxes), MODEL, SIZE, sum(map(len, boxes)))}, None

    places = [hashlib.sha256(box.numpy().tobytes()).hexdigest() for box in boxes]
    key = [1, MODEL, version("pillow"), [file_digest(path) for path in paths], places]
    return cached_tensors("inception", key, build, cache_dir)[0]["x"]


def _crops(paths: Sequence[str], boxes: Sequence[Tensor]) -> Iterator[np.ndarray]:
    for path, own in zip(paths, boxes, strict=True):
        try:
            with Image.open(path) as file:
                photograph = file.convert("RGB")
        except UNREADABLE as error:
            raise GXError(f"Cannot read the photograph {path}: {error}. Replace or delete it.") from error
        yield from (padded_crop(photograph, box) for box in own.tolist())


def _unpacked(path: Path, wanted: set[str], folder: Path) -> dict[str, str]:
    found = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                name = Path(member.filename)
                if name.suffix == ".jpg" and name.stem in wanted:
                    # Named by its content too, so that another archive's photograph is never taken for it.
                    copy = folder / f"{member.CRC:08x}-{name.name}"
                    if not copy.is_file():
                        with atomic(copy) as temporary:
                            temporary.write_bytes(archive.read(member))
                    found[name.stem] = str(copy.absolute())
    except (OSError, zipfile.BadZipFile, zlib.error) as error:
        raise GXError(f"Cannot unpack {path} to {folder}: {error}. Unpack it in place, or replace it.") from error
    return found
