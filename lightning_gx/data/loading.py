"""Data loaders that slice batches out of one collated Batch, with no work per graph."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torch_geometric.data import Batch, Data


class GraphSubset(Dataset):
    """Some of a data set's graphs. `fetch` turns positions in the whole set into a Batch."""

    def __init__(self, fetch: Callable[[Tensor], Batch], index: Tensor) -> None:
        self.fetch = fetch
        self.index = index

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, position: int) -> Data:
        return self.__getitems__([position])[0]

    def __getitems__(self, positions: list[int]) -> Batch:
        """DataLoader calls this with a whole batch's positions."""
        return self.fetch(self.index[positions])


def _collated(batch: Batch) -> Batch:
    return batch


def loader(graphs: GraphSubset, batch_size: int, shuffle: bool = False) -> DataLoader:
    """An ordinary DataLoader, so that Lightning can give it a distributed sampler.

    Shuffling follows `seed_everything`. Any DataLoader draws a seed when it starts; one that does not
    shuffle gets a generator of its own, so that looking at the data does not change a training run.
    """
    generator = None if shuffle else torch.Generator()
    # By keyword, because Lightning rebuilds a loader from the arguments that it was given.
    collate: Callable = _collated
    return DataLoader(graphs, batch_size=batch_size, shuffle=shuffle, collate_fn=collate, generator=generator)
