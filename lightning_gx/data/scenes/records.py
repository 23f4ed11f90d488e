"""Find Visual Genome's JSON files and stream their records, one image at a time."""

import io
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from lightning_gx.errors import GXError

URL = "https://homes.cs.washington.edu/~ranjay/visualgenome/data/dataset"
ENDINGS = (".json", ".json.zip", "_v1_2.json", "_v1_2.json.zip")
MAX_IMAGES = 1_000_000


def find_files(root: Path) -> dict[str, Path]:
    """Return the files to read by kind: `scene_graphs`, or `objects` and `relationships`; and `attributes`.

    A `root` that is itself a file is taken as the scene graphs.
    """
    if root.is_file():
        return {"scene_graphs": root}
    found = {
        kind: path
        for kind in ("scene_graphs", "objects", "relationships", "attributes")
        for ending in reversed(ENDINGS)
        if (path := root / f"{kind}{ending}").is_file()
    }
    needed = ["scene_graphs"] if "scene_graphs" in found else ["objects", "relationships"]
    if not all(kind in found for kind in needed):
        raise GXError(
            f"{root.absolute()} must hold scene_graphs.json, or both objects.json and relationships.json, "
            f"zipped or not; it has {', '.join(path.name for path in found.values()) or 'none of them'}. "
            f"Set `root`, or download {URL}/scene_graphs.json.zip and attributes.json.zip into that folder."
        )
    return {kind: path for kind, path in found.items() if kind in (*needed, "attributes")}


def read_records(path: Path, use: Callable[[dict[str, Any]], object]) -> None:
    """Call `use` on each record of the file's list, naming the record in any failure."""
    import ijson

    number = 0
    try:
        with ExitStack() as stack:
            text = io.TextIOWrapper(_open(path, stack), encoding="utf-8-sig")
            file = SimpleNamespace(read=lambda size: text.read(size).encode())  # ijson wants bytes.
            for number, record in enumerate(ijson.items(file, "item", use_float=True), 1):
                if number > MAX_IMAGES:
                    raise GXError(f"{path} has over {MAX_IMAGES:,} images. Split it into smaller files.")
                _use(use, record, f"Record {number} of {path}")
    except (ijson.JSONError, UnicodeError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = (str(error) or "it ends early").splitlines()[0].rstrip(".")
        raise GXError(
            f"Cannot read {path} after {number} records: {cause}. It must be whole UTF-8 JSON; if it was "
            "downloaded, download it again."
        ) from error
    if not number:
        raise GXError(f"{path} has no records. It must be one JSON list, with a record for each image.")


def _use(use: Callable[[dict[str, Any]], object], record: dict[str, Any], place: str) -> None:
    try:
        use(record)
    except GXError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"it lacks the field {error}" if isinstance(error, KeyError) else error
        raise GXError(f"{place} is not in Visual Genome's schema: {cause}. Mend or remove it.") from error


def _open(path: Path, stack: ExitStack) -> Any:
    if path.suffix != ".zip":
        return stack.enter_context(path.open("rb"))
    archive = stack.enter_context(zipfile.ZipFile(path))
    names = [name for name in archive.namelist() if name.endswith(".json") and "__MACOSX" not in name]
    if len(names) != 1:
        raise GXError(f"{path} must hold one JSON file, but has {len(names)}. Unpack it.")
    return stack.enter_context(archive.open(names[0]))
