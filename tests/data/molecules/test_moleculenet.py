from collections import defaultdict

import pytest
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

from lightning_gx.data.molecules import moleculenet
from lightning_gx.errors import GXError

pytestmark = pytest.mark.filterwarnings("ignore:Left out", "error:.*not the official file")


@pytest.fixture
def root(shared, monkeypatch):
    monkeypatch.setattr(moleculenet, "BASE_URL", "")  # never download
    return str(shared / "moleculenet")


@pytest.mark.parametrize(
    ("kind", "count", "skipped"),
    [(moleculenet.BBBPDataModule, 2039, 11), (moleculenet.BACEDataModule, 1513, 0)],
)
def test_scaffold_split_equals_a_plain_loop(root, kind, count, skipped):
    data = kind(root)
    groups = defaultdict(list)
    for index, smiles in enumerate(data.graphs().smiles):
        groups[MurckoScaffoldSmiles(smiles)].append(index)
    train, test = [], []
    for group in sorted(groups.values(), key=lambda group: (len(group), group[0]), reverse=True):
        (train if len(train) + len(group) <= 0.8 * count else test).extend(group)
    assert (len(train + test), len(data.skipped)) == (count, skipped)
    assert data.indices("test").tolist() == sorted(test)
    assert all(len(data.parts[group].unique()) == 1 for group in groups.values())
    assert len(data.indices("val")) / count == pytest.approx(0.1, abs=0.005)
    positive = [data.graphs(part).y.float().mean().item() for part in ("train", "val")]
    assert positive[1] == pytest.approx(positive[0], abs=0.02)


def test_tox21_leaves_out_what_was_not_measured(root):
    data = moleculenet.Tox21DataModule(root)
    assert data.graphs().y.bincount().tolist() == [5395, 791]
    assert len(data.skipped) == 7831 - 6186
    assert (data.parts.bincount() / 6186).tolist() == pytest.approx([0.7, 0.1, 0.2], abs=0.002)
    with pytest.raises(GXError, match=r"no column 'NR-XX'.*'SR-MMP'"):
        moleculenet.Tox21DataModule(root, "NR-XX").setup("fit")
