"""What every DataModule shares: classes, splits, scaling, loaders and checkpoint state."""

from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from pytorch_lightning.utilities import rank_zero_info
from torch import Tensor
from torch.utils.data import DataLoader
from torch_geometric.data import Batch

from lightning_gx.batches import take
from lightning_gx.data import labels, splits
from lightning_gx.data.loading import GraphSubset, loader
from lightning_gx.data.scaling import apply_scaling, fit_scaling
from lightning_gx.data.source import Source, report_skipped, with_classes
from lightning_gx.data.state import TrainedState, check_features, fingerprint
from lightning_gx.errors import GXError


class BaseDataModule(LightningDataModule):
    """A subclass implements `read`, and passes these arguments on as `**kwargs`.

    Only `fit` reads in `setup`: elsewhere Lightning has yet to restore the checkpoint's state.

    Args:
        batch_size: Graphs per batch.
        split: "stratified" keeps the class proportions in every part, "random" does not, "scaffold" tests
            on unseen molecular scaffolds, and "given" follows the data's own split. Drawn splits keep each
            group (a patient, a molecule's duplicates) on one side. By default the data's own split if it
            has one, else the data set's usual one.
        fractions: Shares of training, validation and test.
        seed: Seed of the split. Shuffling follows Lightning's seed.
        classes: The labels in class order. By default numbers ascend and usual pairs (inactive, active)
            take their natural order.
        test_on: The graphs that `test` scores and explains. "all" also accepts other labelled data than
            the checkpoint was trained on.
        cache_dir: Folder for featurised graphs; by default $LIGHTNING_GX_CACHE or the user's cache folder.
        predict_path: Unlabelled data for `predict`, in the form of the training data.
    """

    default_split: str = "stratified"
    synthetic: bool = False

    def __init__(
        self,
        batch_size: int = 32,
        split: Literal["stratified", "random", "scaffold", "given"] | None = None,
        fractions: Sequence[float] = splits.FRACTIONS,
        seed: int = 0,
        classes: Sequence[str | int | float | bool] | None = None,
        test_on: Literal["test", "val", "train", "all"] = "test",
        cache_dir: str | None = None,
        predict_path: str | None = None,
    ) -> None:
        super().__init__()
        if split not in (None, "stratified", "random", "scaffold", "given"):
            raise GXError(f"`split` must be stratified, random, scaffold or given; got {split!r}.")
        if test_on not in (*splits.PARTS, "all"):
            raise GXError(f"`test_on` must be test, val, train or all; got {test_on!r}.")
        if batch_size < 1 or seed < 0:
            raise GXError(f"`batch_size` must be 1 or more and `seed` 0 or more; got {batch_size} and {seed}.")
        self.batch_size = batch_size
        self.split = split
        self.fractions = splits.check_fractions(fractions)
        self.seed = seed
        self.classes = None if classes is None else labels.check_classes(classes)
        self.test_on = test_on
        self.cache_dir = cache_dir
        self.predict_path = predict_path
        self.skipped: list[dict[str, Any]] = []
        self._trained: TrainedState | None = None

    # What a subclass provides.

    def read(self, predict_path: str | None) -> Source:
        """Read the labelled data (`predict_path` is None), or the unlabelled data at `predict_path`.

        When reading data to predict, `self.schema` is that of the training data, and the training files
        may be gone. When reading labelled data, `self.trained_schema` is the checkpoint's, or None.
        """
        raise NotImplementedError

    def widen(self, batch: Batch) -> Batch:
        """Turn a fresh batch from its stored form into what the model sees, e.g. codes into one-hot `x`."""
        return batch

    def groups(self, split: str) -> Sequence[Hashable] | None:
        """The key per graph of `source` that `split` must keep together."""
        if split == "scaffold":
            raise GXError("A scaffold split is for molecules; set split='stratified'.")
        return self.source.groups

    @property
    def attribute_names(self) -> list[str] | None:
        """Names of the columns of `attributes`: the schema's "attribute_names"."""
        return self.schema.get("attribute_names")

    @property
    def concepts(self) -> dict[str, list[str]] | None:
        """Attribute names by concept: the schema's "concepts"."""
        return self.schema.get("concepts")

    # Facts about the data: from the checkpoint if one was loaded, else from the files.

    @property
    def trained_schema(self) -> dict[str, Any] | None:
        return self._trained.schema if self._trained else None

    @property
    def schema(self) -> dict[str, Any]:
        return self.source.schema if (trained := self.trained_schema) is None else trained

    @property
    def class_names(self) -> list[str]:
        return list(self._trained.classes if self._trained else self.source.classes or ())

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    @property
    def num_features(self) -> int:
        return self._trained.num_features if self._trained else self._width(self.source)

    @cached_property
    def source(self) -> Source:
        """The labelled graphs in their stored form, with `y`."""
        source = self.read(None)
        chosen = self._trained.classes if self._trained else self.classes or source.classes
        source = self._accept(with_classes(source, chosen))
        if chosen is None:
            rank_zero_info(f"Classes, in order: {source.classes}")
        return source

    @cached_property
    def parts(self) -> Tensor:
        """`[graphs]`: 0 for training, 1 for validation, 2 for test."""
        source = self.source
        if self._trained:
            self._trained.check_graphs(source.graphs)
            return self._trained.parts
        method = self.split or ("given" if source.split is not None else self.default_split)
        y, groups = source.graphs.y.numpy(), self.groups(method)
        parts = splits.make_split(method, y, self.class_names, groups, source.split, self.fractions, self.seed)
        return torch.from_numpy(parts)

    @cached_property
    def scaling(self) -> Tensor | None:
        """`[2, features]`: mean and spread over the training nodes; None where features are not scaled."""
        if self._trained:
            return self._trained.scaling
        if not np.any(self.source.scale):
            return None
        chunks = self.indices("train").split(self.batch_size)
        return fit_scaling((self.widen(take(self.source.graphs, i)).x for i in chunks), self.source.scale)

    def indices(self, part: str) -> Tensor:
        """Positions in `source` of the graphs of "train", "val", "test" or "all"."""
        if part == "all":
            return torch.arange(self.source.graphs.num_graphs)
        if part not in splits.PARTS:
            raise GXError(f"The part must be train, val, test or all; got {part!r}.")
        return (self.parts == splits.PARTS.index(part)).nonzero().flatten()

    def graphs(self, part: str = "all") -> Batch:
        """The graphs of "train", "val", "test" or "all" as one Batch, as the model sees them."""
        return self._fetch(self.source.graphs, self.indices(part))

    # Lightning's hooks.

    def prepare_data(self) -> None:
        """Download and fill the cache, once for all processes."""
        if not self._trained and (self.trainer is None or self.trainer.state.fn == "fit"):
            _ = self.source

    def setup(self, stage: str | None = None) -> None:
        if stage in ("fit", None):
            _ = self.parts

    def train_dataloader(self) -> DataLoader:
        return self._loader(self.source, self.indices("train"), shuffle=True)

    def val_dataloader(self) -> DataLoader:
        return self._loader(self.source, self.indices("val"))

    def test_dataloader(self) -> DataLoader:
        index = self.indices(self.test_on)
        if not len(index):
            raise GXError(f"The split has no {self.test_on} graphs. Set `test_on` to another part, or to 'all'.")
        return self._loader(self.source, index)

    def predict_dataloader(self) -> DataLoader:
        if self.predict_path is None:
            raise GXError("Nothing to predict: set `predict_path` (--input FILE).")
        _ = self.schema  # read any training data first, so that `skipped` ends up as the new data's
        source = self._accept(self.read(str(self.predict_path)))
        return self._loader(source, torch.arange(source.graphs.num_graphs))

    def state_dict(self) -> dict[str, Any]:
        return (self._trained or self._state).to_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        trained = TrainedState.from_dict(state_dict)
        if self.classes not in (None, trained.classes):
            raise GXError(
                f"The checkpoint was trained with the classes {trained.classes}, not {self.classes}. "
                "Leave `classes` out, or train again."
            )
        self._trained = trained
        # Data that was read already is kept only if the checkpoint would have it read the same way.
        source = self.__dict__.get("source")
        expected = trained.classes, trained.schema, trained.num_features
        if source and (source.classes, source.schema, self._width(source)) != expected:
            del self.source
        for name in ("parts", "scaling"):
            self.__dict__.pop(name, None)

    # Internals.

    @cached_property
    def _state(self) -> TrainedState:
        graphs = fingerprint(self.source.graphs)
        return TrainedState(self.class_names, self.num_features, self.schema, self.scaling, self.parts, graphs)

    def _width(self, source: Source) -> int:
        return self.widen(take(source.graphs, torch.tensor([0]))).x.shape[1]

    def _accept(self, source: Source) -> Source:
        """Report the skipped rows, and refuse data that is empty or unlike the training data."""
        self.skipped = source.skipped
        report_skipped(source)
        if self._trained or "source" in self.__dict__:
            width = "number of features"
            check_features(source.schema | {width: self._width(source)}, self.schema | {width: self.num_features})
        return source

    def _fetch(self, graphs: Batch, index: Tensor) -> Batch:
        batch = self.widen(take(graphs, index))
        if self.scaling is not None:
            batch.x = apply_scaling(batch.x, self.scaling)
        return batch

    def _loader(self, source: Source, index: Tensor, shuffle: bool = False) -> DataLoader:
        return loader(GraphSubset(partial(self._fetch, source.graphs), index), self.batch_size, shuffle)
