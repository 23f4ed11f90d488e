"""Join Visual Genome's objects, attributes and relationships into labelled graphs, held as flat arrays."""

from array import array
from collections import defaultdict
from collections.abc import Callable
from itertools import count
from math import nan
from pathlib import Path
from sys import intern
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_gx.data.scenes.keywords import KeywordMatcher
from lightning_gx.data.scenes.records import read_records
from lightning_gx.errors import GXError

Record = dict[str, Any]
MAX_OBJECTS = 20_000_000
COLUMNS = {"node_counts": "q", "node_id": "q", "boxes": "f", "name": "i", "word_counts": "q", "words": "i"}


def parse_scenes(files: dict[str, Path], matcher: KeywordMatcher, labelled: bool) -> tuple[dict[str, Tensor], Record]:
    """Read each file once, keeping only a few numbers per object.

    Args:
        files: From `find_files`.
        matcher: Gives the classes, and the words of each object.
        labelled: Whether to leave out images that do not match exactly one class.

    Returns:
        Tensors: `node_counts` and `edge_counts` per image; `node_id`, `boxes`, `name` and `word_counts` per
        object; all objects' `words`; and `edge_index`, numbered within each image. Then lists: `image_ids`,
        `labels`, `skipped`, and the `names` and `words` that the tensors' codes stand for.
    """
    scenes = _Scenes(matcher, labelled)
    steps: dict[str, Callable[[Record], object]] = {
        "attributes": scenes.add_attributes,
        "scene_graphs": scenes.add_scene_graph,
        "objects": scenes.add_objects,
        "relationships": scenes.add_relationships,
    }
    for kind, add in steps.items():
        if kind in files:
            read_records(files[kind], add)
    return scenes.result()


class _Scenes:
    """Collects the records. The files need not list the same images, nor in the same order."""

    def __init__(self, matcher: KeywordMatcher, labelled: bool) -> None:
        self.matcher, self.labelled = matcher, labelled
        self.columns: dict[str, array] = {name: array(kind) for name, kind in COLUMNS.items()}
        self.name_codes: defaultdict[str, int] = defaultdict(count().__next__)
        self.word_codes: defaultdict[str, int] = defaultdict(count().__next__)
        self.labels: list[str] = []
        self.skipped: list[Record] = []
        self.rows = 0
        self.seen: set[str] = set()
        # By image id:
        self.attributes: dict[str, tuple[array, list[str]]] = {}  # object ids, and an attribute of each
        self.nodes: dict[str, tuple[array, array]] = {}  # object ids, and the node of each
        self.edges: dict[str, array] = {}  # pairs of nodes, end to end

    def add_attributes(self, record: Record) -> None:
        owners, texts = self.attributes.setdefault(_id(record["image_id"]), (array("q"), []))
        for thing in record["attributes"]:
            for text in _texts(thing.get("attributes")):
                owners.append(int(thing["object_id"]))
                texts.append(intern(text))

    def add_scene_graph(self, record: Record) -> None:
        record.setdefault("image_id", f"record {self.rows + 1}")
        if self.add_objects(record):
            self.add_relationships(record)

    def add_objects(self, record: Record) -> bool:
        """Label the image and store its objects. Return whether it is kept."""
        self.rows += 1
        image = _id(record["image_id"])
        things, node_of = _objects(record["objects"])
        names = [_texts(thing.get("names", thing.get("name"))) for thing in things]
        texts = [own + _texts(thing.get("attributes")) for own, thing in zip(names, things, strict=True)]
        # The attributes are of an older release. One whose object is gone still speaks of the image.
        orphans: list[str] = []
        for owner, text in zip(*self.attributes.pop(image, ((), ())), strict=True):
            (texts[node_of[owner]] if owner in node_of else orphans).append(text)
        read = self.matcher.read
        classes = {name for group in (*texts, orphans) for text in group for name in read(text)[0]}

        reason = "repeated image id" if image in self.seen else "" if things else "no objects"
        if self.labelled and not reason and len(classes) != 1:
            reason = "keywords of several classes" if classes else "no keyword"
        self.seen.add(image)
        if reason:
            self.skipped.append({"row": self.rows, "graph_id": image, "reason": reason})
            return False
        self.labels.append(min(classes, default=""))
        self.nodes[image] = (array("q", node_of), array("i", node_of.values()))
        self.edges[image] = array("i")
        self._store(things, names, texts)
        return True

    def add_relationships(self, record: Record) -> None:
        image, relationships = _id(record["image_id"]), record["relationships"]
        if image not in self.nodes:
            return
        node_of = dict(zip(*self.nodes[image], strict=True))
        earlier = self.edges[image]
        pairs = set(zip(earlier[::2], earlier[1::2], strict=True))
        for link in relationships:
            a, b = node_of.get(_end(link, "subject")), node_of.get(_end(link, "object"))
            if a is not None and b is not None and a != b:
                pairs.update([(a, b), (b, a)])
        self.edges[image] = array("i", [node for pair in sorted(pairs) for node in pair])

    def result(self) -> tuple[dict[str, Tensor], Record]:
        tensors = {name: torch.from_numpy(np.asarray(values)) for name, values in self.columns.items()}
        tensors["boxes"] = tensors["boxes"].view(-1, 4)
        tensors["edge_counts"] = torch.tensor([len(ends) // 2 for ends in self.edges.values()], dtype=torch.long)
        ends = np.concatenate([array("i"), *self.edges.values()])
        tensors["edge_index"] = torch.from_numpy(ends).view(-1, 2).T
        lists = {"image_ids": list(self.nodes), "labels": self.labels, "skipped": self.skipped}
        return tensors, {**lists, "names": list(self.name_codes), "words": list(self.word_codes)}

    def _store(self, things: list[Record], names: list[list[str]], texts: list[list[str]]) -> None:
        columns, read = self.columns, self.matcher.read
        if len(columns["node_id"]) + len(things) > MAX_OBJECTS:
            raise GXError(f"The images hold over {MAX_OBJECTS:,} objects. Use fewer images or keywords.")
        columns["node_counts"].append(len(things))
        for thing, own, group in zip(things, names, texts, strict=True):
            words = {self.word_codes[word]: None for text in group for word in read(text)[1]}
            columns["node_id"].append(int(thing["object_id"]))
            columns["boxes"].extend([float(thing.get(side, nan)) for side in "xywh"])
            columns["name"].append(self.name_codes[" ".join(own[0].lower().split()) if own else "unnamed"])
            columns["word_counts"].append(len(words))
            columns["words"].extend(words)


def _objects(listed: list[Record]) -> tuple[list[Record], dict[int, int]]:
    """Return each object once, and the node of every id, including ids that v1.4 merged into another."""
    things: dict[int, Record] = {}
    for thing in listed:
        things.setdefault(int(thing["object_id"]), thing)
    merged = {
        int(old): node for node, thing in enumerate(things.values()) for old in thing.get("merged_object_ids") or ()
    }
    return list(things.values()), merged | {object_id: node for node, object_id in enumerate(things)}


def _end(link: Record, role: str) -> int:
    """`relationships.json` holds the whole object at each end, `scene_graphs.json` only its id."""
    return int(link[role]["object_id"] if role in link else link[f"{role}_id"])


def _texts(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else [str(text) for text in value or ()]


def _id(value: float | str) -> str:
    return str(value).strip().removesuffix(".0")
