"""Read tissue images and instance masks, and cut patches round nuclei."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, TiffImagePlugin, UnidentifiedImageError

from lightning_gx.errors import GXError

IMAGE_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp")
MASK_SUFFIXES = (".png", ".tif", ".tiff", ".npy")
MAX_PIXELS = 400_000_000


def read_image(path: Path) -> np.ndarray:
    """Return the image as uint8 ``[height, width, 3]``. Alpha is dropped; 16 bits keep their upper 8."""
    with _reading(path), Image.open(path) as image:
        _check_size(path, image.size)
        _check_tiff(path, image)
        if image.mode in ("I", "F"):
            raise GXError(f"{path} has 32-bit pixels, whose range is unknown. Save it with 8 or 16 bits.")
        # Pillow scales 16-bit colour by itself, but would clip 16-bit grey.
        wide = image.mode.startswith("I;16")
        narrow = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if wide else image
        pixels = np.asarray(narrow.convert("RGB"))
    if pixels.max() < 64:
        raise GXError(
            f"{path} is nearly black, as when a 16-bit file holds 8-bit or 12-bit values. "
            "Rescale it to the full range of its type."
        )
    return pixels


def read_mask(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """Return the instance mask of an image of this ``shape``: 0 for background, else the nucleus's id."""
    from skimage.measure import label

    with _reading(path):
        mask = _mask_values(path)
    if mask.ndim == 3 and 1 in mask.shape:
        mask = mask.squeeze()
    if mask.ndim != 2:
        raise GXError(f"The mask {path} has shape {mask.shape}. Save it as one channel of nucleus ids.")
    if mask.shape != shape[:2]:
        raise GXError(
            f"The mask {path} is {mask.shape[1]} x {mask.shape[0]} pixels, but its image is "
            f"{shape[1]} x {shape[0]}. Export the mask at the image's size."
        )
    if mask.dtype.kind not in "biuf" or mask.min() < 0 or (mask.dtype.kind == "f" and (mask % 1 != 0).any()):
        raise GXError(f"The mask {path} must hold whole numbers: 0 for background, and an id for each nucleus.")
    mask = np.array(mask, dtype=np.min_scalar_type(int(mask.max())))
    if mask.all():
        raise GXError(f"The mask {path} has no 0, so its background would count as a nucleus. Set the background to 0.")
    # A nucleus may be cut in two by a neighbour, but an id in many pieces is a class, not a nucleus.
    ids, pieces = len(np.unique(mask[mask != 0])), label(mask, return_num=True)[1]
    if pieces > 2 * ids:
        raise GXError(
            f"The mask {path} has {pieces} separate regions but {ids} id(s), so it is not an instance mask. "
            "Give each nucleus an id of its own, for example with skimage.measure.label."
        )
    return mask


def to_grey(image: np.ndarray) -> np.ndarray:
    """Return the uint8 luma, 0.299 R + 0.587 G + 0.114 B."""
    return np.asarray(Image.fromarray(image).convert("L"))


def patches(image: np.ndarray, positions: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Yield the square patch round each (x, y). What lies outside the image is white, like an empty slide."""
    half = size // 2
    padded = np.pad(image, ((half, half), (half, half), (0, 0)), constant_values=255)
    for x, y in np.rint(positions).astype(int):
        yield padded[y : y + size, x : x + size]


def _mask_values(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        return np.load(path, mmap_mode="r")  # Nothing is read until its shape has been checked.
    try:
        with Image.open(path) as image:
            _check_size(path, image.size)
            _check_tiff(path, image)
            return np.asarray(image)
    except UnidentifiedImageError:
        import tifffile  # Pillow cannot read 64-bit ids, and tifffile alone cannot read LZW.

        return tifffile.imread(path)


def _check_size(path: Path, size: tuple[int, int]) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise GXError(f"{path} has over {MAX_PIXELS:,} pixels. Cut the slide into regions of interest.")


def _check_tiff(path: Path, image: Image.Image) -> None:
    """Refuse the layouts that Pillow misreads without an error. Further pages of other sizes are previews."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return
    bits = image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, ())
    if image.tag_v2.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2 and len(bits) > 1 and bits[0] > 8:
        raise GXError(f"{path} holds its {bits[0]}-bit colours in separate planes. Save it as 8-bit RGB.")
    if image.is_animated:
        import tifffile

        with tifffile.TiffFile(path) as file:
            if len(file.pages) > 1 and file.pages[1].shape == file.pages[0].shape:
                raise GXError(
                    f"{path} is a stack of {len(file.pages)} pages. Save an image as one page of RGB, and a mask "
                    "as one page of nucleus ids."
                )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Name the file in any failure, and lift Pillow's size limit, which is below real regions, for ours."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        yield
    except GXError:
        raise
    except (OSError, ValueError, EOFError) as error:
        raise GXError(f"Cannot read {path}: {error}. Save it again as a plain array of pixels.") from error
    finally:
        Image.MAX_IMAGE_PIXELS = limit
