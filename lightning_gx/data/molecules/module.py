"""The DataModule for the user's own molecules, and what all molecule DataModules share."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from torch_geometric.data import Batch

from lightning_gx.data.base import BaseDataModule
from lightning_gx.data.cache import cached_source, cached_tensors, file_digest
from lightning_gx.data.molecules import features
from lightning_gx.data.molecules.layout import Layout
from lightning_gx.data.source import Source
from lightning_gx.errors import GXError


class MoleculeBase(BaseDataModule):
    """Molecules from one file. A subclass sets `layout` and says where the file is."""

    layout: Layout

    def labelled_path(self) -> str | Path:
        raise NotImplementedError

    def read(self, predict_path: str | None) -> Source:
        if predict_path is None:
            return self._featurise(self.labelled_path(), self.layout)
        return self._featurise(predict_path, self.layout.for_prediction())

    def widen(self, batch: Batch) -> Batch:
        batch.x = features.widen(batch.x)
        return batch

    def groups(self, split: str) -> Sequence[Hashable] | None:
        if split != "scaffold":
            return self.source.groups
        from lightning_gx.data.molecules.graphs import scaffolds

        smiles = self.source.graphs.smiles
        return cached_tensors("scaffolds", self.cache_key(smiles), lambda: ({}, scaffolds(smiles)), self.cache_dir)[1]

    def cache_key(self, *inputs: Any) -> list[Any]:
        import rdkit

        return [features.VERSION, rdkit.__version__, *inputs]

    def _featurise(self, location: str | Path, layout: Layout) -> Source:
        from lightning_gx.data.tables import check_file

        path = check_file(location)
        digest = file_digest(path)

        def build() -> Source:
            from lightning_gx.data.molecules.graphs import featurise_file

            source = featurise_file(path, layout)
            if file_digest(path) != digest:  # else the new graphs would be stored as the old file's
                raise GXError(f"{path.name} changed while it was being read. Run again once it is saved.")
            return source

        return cached_source("molecules", self.cache_key(digest, path.suffixes, vars(layout)), build, self.cache_dir)


class MoleculeDataModule(MoleculeBase):
    """Your own molecules and their classes. Duplicates and stereoisomers stay on one side of the split.

    Args:
        path: A table with a column of SMILES (CSV, TSV, xlsx) or an SDF file; text files may be gzipped.
        label_column: The column, or SDF field, with the classes. Rows where it is blank are left out.
        smiles_column: The column with the structures; by default "smiles" or a name like it.
        id_column: The column that identifies molecules in results; by default a usual one ("id", "name"),
            an SDF record's title, or the row number.
        split_column: A column of train, val and test, to use instead of a drawn split.
        encoding: Of text files, such as cp1252.
    """

    def __init__(
        self,
        path: str,
        label_column: str,
        smiles_column: str | None = None,
        id_column: str | None = None,
        split_column: str | None = None,
        encoding: str = "utf-8",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.path = path
        self.layout = Layout(label_column, smiles_column, id_column, split_column, encoding)

    def labelled_path(self) -> str | Path:
        return self.path
