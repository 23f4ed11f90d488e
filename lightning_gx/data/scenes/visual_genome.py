"""Visual Genome's scene graphs, labelled by keywords as in Pope et al. 2019, section 4.1."""

from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch_geometric.data import Batch

from lightning_gx.batches import assemble, offsets, take, with_fields
from lightning_gx.data.base import BaseDataModule
from lightning_gx.data.cache import Entry, cached_tensors, file_digest
from lightning_gx.data.scenes import photographs, words
from lightning_gx.data.scenes.keywords import TASKS, KeywordMatcher, check_keywords
from lightning_gx.data.scenes.parsing import parse_scenes
from lightning_gx.data.scenes.records import find_files
from lightning_gx.data.source import Source
from lightning_gx.errors import GXError

PARSER_VERSION = 1
GENERATED_NOTE = "GENERATED.txt"


class VisualGenomeDataModule(BaseDataModule):
    """A graph per image: its objects are the nodes, and its relationships undirected edges of one type.

    An image's class is the one whose keywords occur, as whole words in any case, among its objects' names
    and attributes. An image that matches several classes, or none, is left out.

    Args:
        root: The folder with `scene_graphs.json`, or with `objects.json` and `relationships.json`, and with
            `attributes.json` if you have it. They may be zipped as downloaded.
        task: One of the paper's tasks. Class 0 is country, or outdoor.
        features: "inception" is InceptionV3's 2,048 features of each object's zero-padded crop. "words"
            marks the words of its names and attributes, and needs no photographs.
        keywords: Your own task, in place of `task`: a list of keywords for each class name.
        hide_keywords: Leave the keywords out of "words" features, where they would give the label away.
        image_dir: Where the photographs, `<image id>.jpg`, are if not under `root`.
    """

    def __init__(
        self,
        root: str = "data/visual_genome",
        task: Literal["country_vs_urban", "indoor_vs_outdoor"] = "country_vs_urban",
        features: Literal["inception", "words"] = "inception",
        keywords: dict[str, list[str]] | None = None,
        hide_keywords: bool = True,
        image_dir: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if task not in TASKS:
            raise GXError(f"`task` must be {' or '.join(TASKS)}; got {task!r}. For another, give `keywords`.")
        if features not in ("inception", "words"):
            raise GXError(f"`features` must be inception or words; got {features!r}.")
        self.root = Path(root).expanduser()
        self.features = features
        self.keywords = check_keywords(TASKS[task] if keywords is None else keywords)
        self.hide_keywords = hide_keywords
        self.image_dir = image_dir

    @cached_property
    def synthetic(self) -> bool:  # type: ignore[override]
        """Whether `root` holds a set from scripts/make_scenes.py."""
        return (self.root / GENERATED_NOTE).is_file()

    def read(self, predict_path: str | None) -> Source:
        root = self.root if predict_path is None else Path(predict_path).expanduser()
        arrays, lists = self._parsed(root, labelled=predict_path is None)
        folders = [Path(self.image_dir).expanduser()] if self.image_dir else []
        if folders and predict_path is None and not folders[0].is_dir():
            raise GXError(f"`image_dir` {folders[0].absolute()} is not a folder. Correct it, or leave it out.")
        # New images may reuse the ids of the training set, so their own folder comes first.
        folders.insert(0 if predict_path else 1, root if root.is_dir() else root.parent)

        ptr = offsets(arrays["node_counts"]).tolist()
        names = np.array(lists["names"], dtype=object)[arrays["name"].numpy()]
        nodes: dict[str, Any] = {key: arrays[key] for key in ("node_id", "boxes")}
        nodes["node_label"] = [names[start:end].tolist() for start, end in zip(ptr, ptr[1:], strict=False)]
        schema: dict[str, Any] = {"features": self.features, "keywords": self.keywords}
        if self.features == "words":
            known = self.schema if predict_path else self.trained_schema
            vocabulary = (known or {}).get("vocabulary") or words.commonest(lists["words"], arrays["words"])
            nodes["x"] = words.word_columns(lists["words"], arrays["words"], arrays["word_counts"], vocabulary)
            schema |= {"hide_keywords": self.hide_keywords, "vocabulary": vocabulary}
        paths = photographs.find_photographs(lists["image_ids"], folders, self.cache_dir)
        edges, each = (
            {"edge_index": arrays["edge_index"]},
            {"graph_id": lists["image_ids"], "image_path": paths},
        )
        graphs = assemble(arrays["node_counts"], arrays["edge_counts"], nodes, edges, each)
        source = Source(graphs, lists["labels"], skipped=lists["skipped"], schema=schema, classes=[*self.keywords])
        if self.features == "inception":
            self._add_inception_features(source, folders)
        return source

    def widen(self, batch: Batch) -> Batch:
        if self.features == "words":
            batch.x = words.multi_hot(batch.x, len(self.schema["vocabulary"]))
        return batch

    def _parsed(self, root: Path, labelled: bool) -> Entry:
        files = find_files(root)
        digests = {kind: file_digest(path) for kind, path in files.items()}
        key = [PARSER_VERSION, digests, self.keywords, self.hide_keywords, labelled]
        matcher = KeywordMatcher(self.keywords, self.hide_keywords)
        arrays, lists = cached_tensors("scenes", key, lambda: parse_scenes(files, matcher, labelled), self.cache_dir)
        if not lists["image_ids"]:
            reasons = Counter(entry["reason"] for entry in lists["skipped"])
            raise GXError(
                f"No image in {root} is left ({', '.join(f'{why}: {n}' for why, n in reasons.items())}). "
                f"The keywords are {self.keywords}; set `task` or `keywords` to suit these images."
            )
        return arrays, lists

    def _add_inception_features(self, source: Source, folders: list[Path]) -> None:
        """Give the graphs `x`, leaving out the images that have nothing to crop."""
        graphs = source.graphs
        boxes = graphs.boxes.split(graphs.ptr.diff().tolist())
        reasons = list(map(photographs.why_no_features, graphs.image_path, boxes))
        keep = [i for i, reason in enumerate(reasons) if not reason]
        if not keep:
            raise GXError(
                f"No image can be cropped ({reasons[0]}, for image {graphs.graph_id[0]}). Put the "
                f"photographs (VG_100K and VG_100K_2, or their zips) in {folders[0].absolute()} or set "
                "`image_dir`; or use features='words', which needs none."
            )
        source.skipped += [
            {"row": None, "graph_id": image, "reason": reason}
            for image, reason in zip(graphs.graph_id, reasons, strict=True)
            if reason
        ]
        source.labels = [(source.labels or [])[i] for i in keep]
        graphs = take(graphs, torch.tensor(keep))
        x = photographs.inception_features(graphs.image_path, [boxes[i] for i in keep], self.cache_dir)
        fields = {key: (graphs[key], slices) for key, slices in graphs._slice_dict.items()}
        source.graphs = with_fields(Batch(), graphs.ptr, fields | {"x": (x, graphs.ptr)})
