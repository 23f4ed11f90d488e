"""Fetching a data set's official file, unless it is already in the user's folder."""

import gzip
import hashlib
import warnings
import zlib
from pathlib import Path

from lightning_gx.errors import GXError, GXWarning
from lightning_gx.files import atomic


def fetch(url: str, root: str | Path, sha256: str | None = None, name: str | None = None) -> Path:
    """The file `root/name`, downloaded first if it is not there. It appears only once it is whole.

    Args:
        url: Where the file is published.
        root: The folder to look in and download to.
        sha256: Of the content; for a `.gz` file, of the decompressed content, since mirrors compress
            differently. A download that differs is refused. A file that the user put in `root` is used,
            with a warning. None skips the check.
        name: The file's name; by default the end of `url`.
    """
    path = Path(root).expanduser() / (name or url.rsplit("/", 1)[-1])
    zipped = path.suffix == ".gz"
    if path.is_file():
        if sha256 and _checksum(path, zipped) != sha256:
            message = f"{path} is not the official file (its SHA-256 differs). Delete it to download {url}."
            warnings.warn(message, GXWarning, stacklevel=2)
        return path

    import pooch

    remedy = f"Download {url} yourself and save it as {path.absolute()}."
    try:
        with atomic(path) as temporary:
            pooch.HTTPDownloader(timeout=30)(url, str(temporary), None)
            if sha256 and _checksum(temporary, zipped) != sha256:
                raise GXError(f"The download of {path.name} has the wrong checksum, and was dropped. {remedy}")
    except OSError as error:  # the errors of `requests` are OSErrors too
        raise GXError(f"Could not download {path.name} ({type(error).__name__}). {remedy}") from error
    return path


def _checksum(path: Path, zipped: bool) -> str | None:
    digest = hashlib.sha256()
    try:
        with gzip.open(path) if zipped else path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return None
    return digest.hexdigest()
