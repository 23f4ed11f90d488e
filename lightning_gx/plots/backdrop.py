"""A photograph or tissue image, reduced to the size of a panel."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from lightning_gx.errors import GXError

MAX_PIXELS = 2**30  # 32,768 px square; decoding one takes 4 GB


def backdrop(path: str, longest: int) -> tuple[Image.Image, float] | None:
    """The image as 8-bit RGB with its longer side `longest`, and the factor from its pixels to those.

    None when there is no such file. The result is cached, because the same graphs are drawn on every epoch
    and for every explainer: copy it before drawing on it.
    """
    if not path or not Path(path).is_file():
        return None
    stat = Path(path).stat()
    return _read(path, longest, (stat.st_mtime_ns, stat.st_size))


@lru_cache(maxsize=16)
def _read(path: str, longest: int, version: tuple[int, int]) -> tuple[Image.Image, float]:
    # Pillow's own limit is below the size of a large tissue region.
    default, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError(f"it has more than {MAX_PIXELS:,} pixels")
            scale = longest / max(image.size)
            size = max(2, round(image.width * scale)), max(2, round(image.height * scale))
            return _as_rgb(image, size), scale
    except (OSError, Image.DecompressionBombError) as error:
        raise GXError(
            f"Cannot draw on {path}: {error}. Give a PNG, JPEG or TIFF region, or leave `image_path` empty."
        ) from error
    finally:
        Image.MAX_IMAGE_PIXELS = default


def _as_rgb(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Resizes before it converts, where the mode allows, so that a large image is in memory once."""
    image.draft(None, size)  # a JPEG can be decoded at a fraction of its size
    deep = image.mode.startswith(("I", "F"))
    if image.mode not in ("RGB", "L"):
        image = image.convert("F" if deep else "RGBA")
    small = image.resize(size, Image.Resampling.HAMMING, reducing_gap=2)
    if not deep:
        small = Image.alpha_composite(Image.new("RGBA", size, "white"), small.convert("RGBA")).convert("RGB")
    # Scanners store 12 bits in 16, which shows as near-black unless it is stretched.
    values = np.nan_to_num(np.asarray(small, np.float32)).clip(0)
    if deep or values.max() < 64:
        values *= 255 / max(values.max(), 1e-12)
    return Image.fromarray(values.round().astype(np.uint8)).convert("RGB")
