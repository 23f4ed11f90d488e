"""A disk cache of featurised data, safe for several runs at once.

An entry is one safetensors file (tensors and a JSON record; no pickles), named by a hash of its key and
renamed into place when complete. The key must hold all that the result depends on: `file_digest` of every
input, the settings, a version number of the featuriser, and the versions of the libraries it uses.
"""

import hashlib
import json
import os
import warnings
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch

from lightning_gx.batches import with_fields
from lightning_gx.data.source import Source
from lightning_gx.errors import GXWarning
from lightning_gx.files import atomic
from lightning_gx.version import __version__

FORMAT = 1
Entry = tuple[dict[str, Tensor], Any]  # tensors by name, and any JSON data


def cache_root(cache_dir: str | Path | None = None) -> Path:
    """`cache_dir`, else $LIGHTNING_GX_CACHE, else the user's cache folder."""
    from platformdirs import user_cache_dir

    return Path(cache_dir or os.environ.get("LIGHTNING_GX_CACHE") or user_cache_dir("lightning_gx")).expanduser()


def file_digest(path: str | Path) -> str:
    """SHA-256 of a file's bytes."""
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def cached_tensors(name: str, key: Any, build: Callable[[], Entry], cache_dir: str | Path | None = None) -> Entry:
    """`build()`, which returns `(tensors, json_data)`, or its stored result for the same `name` and `key`.

    Args:
        name: The kind of entry; the start of its file's name.
        key: JSON data that determines the result.
        build: Called when there is no entry, or a damaged one.
        cache_dir: See `cache_root`.
    """
    from safetensors import SafetensorError
    from safetensors.torch import load_file, save_file

    digest = hashlib.sha256(json.dumps([FORMAT, __version__, key], sort_keys=True).encode()).hexdigest()
    path = cache_root(cache_dir) / f"{name}-{digest[:32]}.safetensors"
    try:
        stored = load_file(path)
        return stored, json.loads(stored.pop("/json").numpy().tobytes())
    except (OSError, SafetensorError, KeyError, ValueError):
        pass
    tensors, record = build()
    text = json.dumps(record).encode()
    # Copies, because safetensors refuses tensors that share memory.
    stored = {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()}
    try:
        with atomic(path) as temporary:
            save_file(stored | {"/json": torch.frombuffer(bytearray(text), dtype=torch.uint8)}, temporary)
    except (OSError, SafetensorError) as error:
        message = f"Could not write the cache in {path.parent} ({error}). Set `cache_dir` to another folder."
        warnings.warn(message, GXWarning, stacklevel=2)
    return stored, json.loads(text)  # as a later run will see it


def cached_source(name: str, key: Any, build: Callable[[], Source], cache_dir: str | Path | None = None) -> Source:
    """`cached_tensors` for a whole `Source`."""
    return _unpack(*cached_tensors(name, key, lambda: _pack(build()), cache_dir))


def _pack(source: Source) -> Entry:
    graphs = source.graphs
    tensors, slices = {"/ptr": graphs.ptr}, {}
    lists: dict[str, Any] = {}
    stored_as: dict[int, str] = {}  # fields share their slices, and `take` is faster if they still do
    for name, bounds in graphs._slice_dict.items():
        (tensors if isinstance(graphs[name], Tensor) else lists)[name] = graphs[name]
        slices[name] = stored_as.setdefault(id(bounds), f"/slices/{name}")
        tensors[slices[name]] = bounds
    rest = {field.name: getattr(source, field.name) for field in fields(source) if field.name != "graphs"}
    return tensors, {"lists": lists, "slices": slices, "source": rest}


def _unpack(tensors: dict[str, Tensor], record: Any) -> Source:
    values = tensors | record["lists"]
    parts = {name: (values[name], tensors[bounds]) for name, bounds in record["slices"].items()}
    return Source(with_fields(Batch(), tensors["/ptr"], parts), **record["source"])
