"""Choosing the report's examples as graphs stream by, in bounded memory and whatever the batches."""

import weakref
from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data

from lightning_gx.callbacks.base import Part
from lightning_gx.callbacks.epoch import Epoch
from lightning_gx.plots import DRAWN_FIELDS


class Outcome(NamedTuple):
    """A graph's class and whether it was predicted. With no label: the predicted class, and None."""

    label: int
    right: bool | None


class Example(NamedTuple):
    """A graph with only the fields that are drawn, and each explainer's scores for the predicted class."""

    order: int
    name: str
    outcome: Outcome
    predicted: int
    probability: float
    graph: Data
    scores: dict[str, np.ndarray]


def outcomes(part: Part) -> list[Outcome]:
    predicted = part.predicted.tolist()
    if "y" not in part.graphs:
        return [Outcome(guess, None) for guess in predicted]
    pairs = zip(part.labels.tolist(), predicted, strict=True)
    return [Outcome(guess, None) if label < 0 else Outcome(label, label == guess) for label, guess in pairs]


class Shortlist:
    """For each outcome, the `size` graphs seen so far that come first in the seeded order."""

    _open: dict[tuple[int, int], "Shortlist"] = {}

    def __init__(self, size: int) -> None:
        self.size = size
        self.groups: dict[Outcome, list[Example]] = defaultdict(list)

    @classmethod
    def of(cls, epoch: Epoch, size: int) -> "Shortlist":
        """This process's shortlist, which lives as long as the epoch.

        All of its records share it. With one shortlist a part, they would hold nearly every graph.
        """
        key = id(epoch), size
        if key not in cls._open:
            cls._open[key] = cls(size)
            weakref.finalize(epoch, cls._open.pop, key)
        return cls._open[key]

    def consider(self, part: Part) -> None:
        found = outcomes(part)
        for order, place in sorted((order, place) for place, order in enumerate(part.order.tolist())):
            group = self.groups[found[place]]
            if len(group) < self.size or (group and order < group[-1].order):
                self._add(_example(part, place, found[place]))

    @classmethod
    def merge(cls, shortlists: Iterable["Shortlist"]) -> list[Example]:
        """The examples of all processes: every outcome's first, then every outcome's second, and so on."""
        merged = cls(0)
        for shortlist in shortlists:
            merged.size = shortlist.size
            for group in shortlist.groups.values():
                for example in group:
                    merged._add(example)
        groups = [merged.groups[key] for key in sorted(merged.groups, key=lambda key: (not key.right, -key.label))]
        return [group[turn] for turn in range(merged.size) for group in groups if turn < len(group)]

    def _add(self, example: Example) -> None:
        group = self.groups[example.outcome]
        if all(example.order != other.order for other in group):
            group[:] = sorted([*group, example], key=lambda other: other.order)[: self.size]


def _example(part: Part, place: int, outcome: Outcome) -> Example:
    graph = part.graphs.get_example(place)
    start, end = part.graphs.ptr[place : place + 2].tolist()
    # Copies, since a view would keep its whole batch alive.
    fields = {
        key: graph[key].to("cpu", copy=True) if torch.is_tensor(graph[key]) else deepcopy(graph[key])
        for key in DRAWN_FIELDS
        if key in graph
    }
    scores = {
        name: explanation.scores_for(part.predicted)[start:end].float().cpu().numpy().copy()
        for name, explanation in part.explanations.items()
    }
    name = graph.graph_id if "graph_id" in graph else f"graph {int(part.index[place])}"
    return Example(
        order=int(part.order[place]),
        name=str(name.item() if torch.is_tensor(name) else name),
        outcome=outcome,
        predicted=int(part.predicted[place]),
        probability=float(part.logits[place].float().softmax(0).max()),
        graph=Data(num_nodes=end - start, **fields),
        scores=scores,
    )
