"""The one seeded order from which all explainers draw their graphs."""

import math
from collections.abc import Sized
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch

from lightning_gx import runs, seeds


class Order:
    """Follows one loader through its epochs. An explainer with `max_graphs=n` gets the places under n."""

    def __init__(self) -> None:
        self._remembered: dict[int, int] = {}

    def restart(self, loader: Any, num_batches: float, trainer: Any) -> None:
        self._seen, self._rank, self._world = 0, trainer.global_rank, trainer.world_size
        self._real, self._shuffled = runs.unpadded_count(loader), runs.is_shuffled(loader)
        dataset = getattr(loader, "dataset", None)
        size = len(dataset) if isinstance(dataset, Sized) else 0
        if getattr(loader, "batch_size", None) and math.isfinite(num_batches):  # As with `limit_val_batches`.
            size = min(size, int(num_batches) * loader.batch_size * self._world)
        self._places = torch.randperm(size, generator=torch.Generator().manual_seed(0))

    def next(self, graphs: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """For the next batch: the rows that are not DDP's padding, their data set positions, and their places."""
        count = graphs.num_graphs if self._real is None else max(0, min(graphs.num_graphs, self._real - self._seen))
        rows = torch.arange(count)
        index = self._rank + self._world * (self._seen + rows)
        self._seen += graphs.num_graphs
        places, known = index.clone(), index < len(self._places)
        places[known] = self._places[index[known]]
        if self._shuffled:  # A graph keeps the place that it had when it was first seen.
            pairs = zip(seeds.fingerprints(graphs).tolist(), places.tolist())
            places = torch.tensor([self._recall(*pair) for pair in pairs], dtype=torch.long)
        return rows, index, places

    def _recall(self, fingerprint: int, place: int) -> int:
        if len(self._remembered) < len(self._places):  # Randomly transformed graphs are new every time.
            return self._remembered.setdefault(fingerprint, place)
        return self._remembered.get(fingerprint, place)
