"""What a checkpoint remembers of the training data, and the refusal of data that does not match."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch_geometric.data import Batch

from lightning_gx.errors import GXError

FORMAT = 1


@dataclass
class TrainedState:
    """All that is needed to test on the same split, and to featurise, scale and name new data.

    Args:
        classes: The class names, in order.
        num_features: Columns of `x`.
        schema: The training `Source.schema`.
        scaling: `[2, features]`, mean and spread; or None.
        parts: `[graphs]`, the split.
        fingerprint: Of the graphs that were split.
    """

    classes: list[str]
    num_features: int
    schema: dict[str, Any]
    scaling: Tensor | None
    parts: Tensor
    fingerprint: str

    def to_dict(self) -> dict[str, Any]:
        """Primitives and tensors only, so that `torch.load(weights_only=True)` reads it."""
        return vars(self) | {"format": FORMAT, "schema": json.dumps(self.schema)}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "TrainedState":
        values: dict[str, Any] = {k: v.cpu() if isinstance(v, Tensor) else v for k, v in saved.items()}
        if (version := values.pop("format", None)) != FORMAT:
            raise GXError(
                f"The checkpoint's data state has format {version}, and this version reads format "
                f"{FORMAT}. Upgrade lightning_gx."
            )
        return cls(**values | {"schema": json.loads(values["schema"])})

    def check_graphs(self, graphs: Batch) -> None:
        """Refuse graphs other than those that were split."""
        if fingerprint(graphs) != self.fingerprint:
            raise GXError(
                f"These {graphs.num_graphs} graphs, their order or their labels differ from the "
                f"{len(self.parts)} that the checkpoint was trained with, so its split does not apply. "
                "Restore the original data, or set test_on='all' to score all of this data."
            )


def check_features(found: dict[str, Any], trained: dict[str, Any]) -> None:
    """Refuse data whose schema is not that of the training data."""
    found, trained = json.loads(json.dumps([found, trained]))  # as a checkpoint would store them
    for key in trained | found:
        if found.get(key) != trained.get(key):
            raise GXError(
                f"The data does not match the training data: its {key} is {found.get(key)!s:.300}, and was "
                f"{trained.get(key)!s:.300} in training. Use the data settings of the training run."
            )


def fingerprint(graphs: Batch) -> str:
    """Identifies the graphs' order, edges and labels, which is what a saved split depends on.

    Floating-point features differ between machines in their last bits, so names stand in for them.
    """
    digest, exact = hashlib.sha256(), [graphs.ptr, graphs.edge_index, graphs.y]
    if not graphs.x.is_floating_point():
        exact.append(graphs.x)
    elif "graph_id" in graphs:
        digest.update(json.dumps(list(map(str, graphs.graph_id))).encode())
    for tensor in exact:
        digest.update(tensor.contiguous().numpy().tobytes())
    return digest.hexdigest()
