"""Find a TU data set's text files in a folder or a zip, and read them as arrays."""

import io
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lightning_gx.errors import GXError

MARK = "_graph_indicator.txt"
MAX_BYTES = 2 * 2**30


class TUFiles:
    """The files `<name>_<kind>.txt` in one folder, which may lie inside a zip."""

    def __init__(self, folder: Path | zipfile.Path, name: str) -> None:
        self.folder, self.name = folder, name

    def path(self, kind: str) -> Path | zipfile.Path:
        return self.folder / f"{self.name}_{kind}.txt"

    def has(self, kind: str) -> bool:
        return self.path(kind).is_file()

    def read(self, kind: str, rows: int | None = None, whole: bool = True) -> np.ndarray:
        """Return a file's numbers as `[lines, columns]`.

        Args:
            kind: The end of the file's name, such as "A".
            rows: The number of lines that it must have.
            whole: Whether its numbers must be integers.
        """
        path = self.path(kind)
        if not self.has(kind):
            raise GXError(f"{path} is missing. Add it: a TU data set for classification needs this file.")
        size = path.stat().st_size if isinstance(path, Path) else path.root.getinfo(path.at).file_size  # type: ignore[attr-defined]
        if size > MAX_BYTES:
            raise GXError(f"{path} is over {MAX_BYTES / 2**30:g} GB. Use fewer graphs.")
        try:
            with path.open("rb") as file, warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # An empty file is right for a set with no edges.
                lines = filter(str.strip, io.TextIOWrapper(file, encoding="utf-8-sig"))
                values = np.loadtxt(lines, delimiter=",", comments=None, ndmin=2)
        except (ValueError, OSError, zipfile.BadZipFile, zlib.error) as error:
            raise GXError(f"Cannot read {path}: {error} It must be UTF-8 lines of numbers and commas.") from error
        if rows is not None and len(values) != rows:
            raise GXError(f"{path} has {len(values)} lines where the other files call for {rows}. Restore it.")
        if whole and (odd := np.flatnonzero(~((abs(values) < 2**53) & (values == values.round())).all(1))).size:
            raise GXError(f"{path} must hold whole numbers, but line {odd[0] + 1} has {values[odd[0]]}.")
        return values.astype(np.int64 if whole else np.float32)


def find_set(root: Path, name: str | None) -> TUFiles | None:
    """Return the set of that name in a folder or zip, or with no name the only set there; else None."""
    found: dict[str, TUFiles] = {}
    for files in _sets(root, name):
        found.setdefault(files.name, files)
    if name is None and len(found) > 1:
        raise GXError(f"{root} holds several TU data sets. Set `name` to one of: {', '.join(sorted(found))}.")
    return next((files for files in found.values() if name in (None, files.name)), None)


def _sets(root: Path, name: str | None) -> Iterator[TUFiles]:
    if root.is_dir():
        for depth in ("", "*/", "*/raw/"):  # The last is where PyG unpacks its downloads.
            for path in sorted(root.glob(f"{depth}[!.]*{MARK}")):
                yield TUFiles(path.parent, path.name.removesuffix(MARK))
    for path in [root] if root.is_file() else sorted(root.glob(f"{name or '*'}.zip")):
        try:
            archive = zipfile.ZipFile(path)
        except (OSError, zipfile.BadZipFile) as error:
            raise GXError(f"Cannot read {path} as a zip ({error}). Replace it, or give its folder.") from error
        for member in archive.namelist():
            inside = zipfile.Path(archive, member)
            if member.endswith(MARK) and not inside.name.startswith("."):
                yield TUFiles(zipfile.Path(archive, member.removesuffix(inside.name)), inside.name.removesuffix(MARK))
