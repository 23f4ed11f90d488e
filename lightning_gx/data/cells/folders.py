"""Find the files under a folder, and read what their places say: `[train|val|test/]class/[patient/]file`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lightning_gx.errors import GXError

SPLIT_FOLDERS = ("train", "training", "val", "valid", "validation", "test", "testing")


class Place(NamedTuple):
    """A file, and what its folders name; "" where they name nothing."""

    path: Path
    relative: str  # to the root, without the suffix or folders named "images" and "masks"
    split: str
    label: str
    patient: str
    in_masks: bool

    @property
    def name(self) -> str:
        return self.relative.rpartition("/")[2]


def find_files(root: str | Path, suffixes: Sequence[str]) -> list[Place]:
    """The files with these suffixes at any depth, hidden ones aside, by path. `root` may be one file."""
    root = Path(root).expanduser().absolute()
    if root.is_file():
        return [_place(root, ())]
    if not root.is_dir():
        raise GXError(f"There is no file or folder {root}. Check the path.")
    wanted = (path for path in _walk(root) if path.name.lower().removesuffix(".gz").endswith(tuple(suffixes)))
    return [_place(path, path.relative_to(root).parts[:-1]) for path in sorted(wanted)]


def without_suffix(name: str) -> str:
    """Drops the suffix of an image or a table. Other dots stay: slide names often hold some."""
    return re.sub(r"\.(png|tiff?|jpe?g|bmp|npy|bin|[ct]sv|txt|xlsx)(\.gz)?$", "", name, flags=re.IGNORECASE)


def graph_ids(names: Sequence[str], longer_names: Sequence[str]) -> list[str]:
    """The short names if they tell all graphs apart, else the longer ones."""
    for candidates in (names, longer_names):
        if len(set(candidates)) == len(candidates):
            return list(candidates)
    ordered = sorted(longer_names)
    twice = next(first for first, second in zip(ordered, ordered[1:]) if first == second)
    raise GXError(f"Two files are named {twice}, with different suffixes. Remove or rename one.")


def _place(path: Path, parents: Sequence[str]) -> Place:
    folders = [name for name in parents if name.lower() not in ("images", "masks")]
    split = next((name for name in folders if name.lower() in SPLIT_FOLDERS), "")
    label, patient, *_ = [name for name in folders if name != split] + ["", ""]
    relative = "/".join([*folders, without_suffix(path.name)])
    return Place(path, relative, split, label, patient, "masks" in map(str.lower, parents))


def _walk(folder: Path) -> list[Path]:
    """Unlike `rglob`, follows linked folders, and passes over hidden files and Excel's lock files."""
    entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "~$", "__MACOSX"))]
    return [path for entry in entries for path in (_walk(entry) if entry.is_dir() else [entry])]
