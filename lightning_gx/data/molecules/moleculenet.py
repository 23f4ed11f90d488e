"""The three MoleculeNet sets of Pope et al. (2019); Wu et al. (2018) collected them."""

from pathlib import Path
from typing import Any

from lightning_gx.data.download import fetch
from lightning_gx.data.molecules.layout import Layout
from lightning_gx.data.molecules.module import MoleculeBase

BASE_URL = "https://deepchemdata.s3-us-west-1.amazonaws.com/datasets"


class MoleculeNetBase(MoleculeBase):
    """One official file, with its checksum.

    Args:
        root: The folder that holds the official file. If it is not there, it is downloaded.
    """

    file_name: str
    sha256: str

    def __init__(self, root: str = "data", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.root = root

    def labelled_path(self) -> Path:
        return fetch(f"{BASE_URL}/{self.file_name}", self.root, self.sha256)


class BBBPDataModule(MoleculeNetBase):
    """2,039 molecules that cross the blood-brain barrier (1) or not (0); Martins et al. (2012)."""

    file_name = "BBBP.csv"
    sha256 = "d07a38487aeac5cee5508413e468043ef3097451d2a112701c2d60be9ec6b662"
    layout = Layout(label="p_np", smiles="smiles", id="name")
    default_split = "scaffold"


class BACEDataModule(MoleculeNetBase):
    """1,513 molecules that inhibit beta-secretase 1 (1) or not (0); Subramanian et al. (2016)."""

    file_name = "bace.csv"
    sha256 = "f3fb9ce90bada3e2bd6148b0df13f8f8145a357bf87df0dd5b391ede974fc737"
    layout = Layout(label="Class", smiles="mol", id="CID")
    default_split = "scaffold"


class Tox21DataModule(MoleculeNetBase):
    """Molecules that are active (1) or not (0) in one assay of the Tox21 Challenge (2014).

    Args:
        root: The folder that holds tox21.csv.gz. If it is not there, it is downloaded.
        task: The assay, such as NR-ER or SR-MMP. Molecules that it did not measure are left out.
    """

    file_name = "tox21.csv.gz"
    sha256 = "7d7e7facd853a63e79ddce4e9c3fcb7a0d83a1c300b603031c0f2c64fbe77761"
    default_split = "random"

    def __init__(self, root: str = "data", task: str = "NR-ER", **kwargs: Any) -> None:
        super().__init__(root, **kwargs)
        self.task = task
        self.layout = Layout(label=task, smiles="smiles", id="mol_id")
