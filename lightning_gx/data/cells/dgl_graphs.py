"""Read the cell graphs that Jaume, Pati et al. published for BRACS, through DGL."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm

from lightning_gx.batches import assemble
from lightning_gx.data.source import Source
from lightning_gx.errors import GXError, require

# The columns of their `concepts` field.
ATTRIBUTE_NAMES = [
    "area",
    "convex_area",
    "eccentricity",
    "equivalent_diameter",
    "euler_number",
    "extent",
    "filled_area",
    "major_axis_length",
    "minor_axis_length",
    "orientation",
    "perimeter",
    "solidity",
    "roughness",
    "shape_factor",
    "ellipticity",
    "roundness",
    "glcm_contrast",
    "glcm_dissimilarity",
    "glcm_homogeneity",
    "glcm_energy",
    "glcm_ASM",
    "glcm_dispersion",
    "mean_crowdedness",
    "std_crowdedness",
]
CONCEPTS = {
    "size": ["area"],
    "shape": ["perimeter", "roughness", "eccentricity", "roundness"],
    "shape_variation": ["shape_factor"],
    "spacing": ["mean_crowdedness", "std_crowdedness"],
    "chromatin": [name for name in ATTRIBUTE_NAMES if name.startswith("glcm_")],
}
_FIELDS = {"feat": "x", "centroid": "pos", "concepts": "attributes"}


def read_dgl_graphs(paths: Sequence[Path], graphs: dict[str, Any]) -> Source:
    """The files' graphs with their own features and edges, and `attributes` if they hold `concepts`."""
    nodes, edges = zip(*(_read(path) for path in tqdm(paths, desc="Reading graphs", unit="graph", delay=2)))
    widths = [{name: values.shape[1] for name, values in fields.items()} for fields in nodes]
    for path, found in zip(paths, widths):
        if found != widths[0]:
            raise GXError(
                f"{path.name} has the columns {found}, but {paths[0].name} has {widths[0]}. "
                "Keep graphs from different releases in different folders."
            )
    batch = assemble(
        [len(fields["x"]) for fields in nodes],
        [pairs.shape[1] for pairs in edges],
        {name: torch.cat([fields[name] for fields in nodes]) for name in widths[0]},
        {"edge_index": torch.cat(edges, dim=1)},
        graphs,
    )
    named = widths[0].get("attributes") == len(ATTRIBUTE_NAMES)
    names = {"attribute_names": ATTRIBUTE_NAMES, "concepts": CONCEPTS} if named else {}
    return Source(batch, schema={"features": "stored", **names})


def _read(path: Path) -> tuple[dict[str, Tensor], Tensor]:
    os.environ.setdefault("DGLBACKEND", "pytorch")  # Else DGL writes a settings file in the home folder.
    dgl = require("dgl", "dgl")
    try:
        graphs, _ = dgl.load_graphs(str(path))
    except dgl.DGLError as error:
        raise GXError(f"DGL cannot read {path}. Download it again.") from error
    if len(graphs) != 1 or not {"feat", "centroid"} <= set(graphs[0].ndata) or not graphs[0].num_nodes():
        raise GXError(f"{path} must hold one graph, whose nodes have the fields `feat` and `centroid`.")
    data = graphs[0].ndata
    fields = {ours: data[theirs].float() for theirs, ours in _FIELDS.items() if theirs in data}
    return fields, torch.stack(graphs[0].edges()).long()
