"""Train, validation and test splits. Each is TRAIN, VAL or TEST per graph, as int8.

`y` holds each graph's class. `groups` holds a key per graph (a patient, a molecule's structure), or is
None; a group always stays on one side. Every class is put in every part whose fraction is not 0.
"""

import warnings
from collections.abc import Hashable, Sequence

import numpy as np

from lightning_gx.data.labels import check_trainable
from lightning_gx.errors import GXError, GXWarning

TRAIN, VAL, TEST = 0, 1, 2
PARTS = ("train", "val", "test")
FRACTIONS = (0.7, 0.1, 0.2)
_SPELLINGS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
}
Groups = Sequence[Hashable] | None


def make_split(
    method: str,
    y: np.ndarray,
    classes: Sequence[str],
    groups: Groups,
    given: Sequence[str] | None,
    fractions: Sequence[float],
    seed: int,
) -> np.ndarray:
    """The split that `method` names, checked to be one that a classifier can be trained on."""
    check_trainable(y, classes)
    if method == "given":
        if given is None:
            raise GXError("split='given' needs a split column; name one, or set split='stratified'.")
        part = given_split(y, given, groups, fractions, seed)
    else:
        try:
            if method == "scaffold":
                part = scaffold_split(y, groups, fractions, seed)
            else:
                part = random_split(y, groups, fractions, seed, stratify=method == "stratified")
        except GXError as error:  # a misspelt label is the usual cause, so show the rarest
            rarest = sorted(zip(np.bincount(y).tolist(), classes))[:5]
            raise GXError(f"{error} Graphs per class: {', '.join(f'{c!r} {n}' for n, c in rarest)}.") from None
    check_trainable(y[part == TRAIN], classes)
    return part


def check_fractions(fractions: Sequence[float]) -> tuple[float, ...]:
    """Refuse anything but three shares (train, validation, test) that sum to 1."""
    if len(fractions) != 3 or min(fractions) < 0 or fractions[0] <= 0 or not abs(sum(fractions) - 1) < 1e-6:
        raise GXError(
            "`fractions` must be the shares of training (above 0), validation and test, and sum to 1, "
            f"such as [0.7, 0.1, 0.2]; got {list(fractions)}."
        )
    return tuple(float(share) for share in fractions)


def random_split(
    y: np.ndarray,
    groups: Groups = None,
    fractions: Sequence[float] = FRACTIONS,
    seed: int = 0,
    stratify: bool = True,
) -> np.ndarray:
    """Draw whole groups at random; with `stratify`, every part gets the classes in the same proportions."""
    group, counts = _count(y, groups)
    return _fill(_draw(counts, fractions, seed, stratify), counts, fractions)[group]


def scaffold_split(
    y: np.ndarray, scaffolds: Groups, fractions: Sequence[float] = FRACTIONS, seed: int = 0
) -> np.ndarray:
    """Common scaffolds train, rare ones test.

    Groups go by (size, first row), both descending; each joins training while it fits in the share of
    training plus validation, else the test set. Validation is then drawn from training as whole groups,
    seeded and class-balanced. The test set does not depend on the seed.
    """
    group, counts = _count(y, scaffolds)
    sizes = counts.sum(1)
    part = np.full(len(sizes), TEST, dtype=np.int8)
    room = (1 - fractions[TEST]) * len(y) + 1e-9
    for index in np.argsort(sizes, kind="stable")[::-1].tolist():  # groups are numbered by first row
        if sizes[index] <= room:
            part[index] = TRAIN
            room -= sizes[index]
    part = _fill(part, counts, (1, 0, fractions[TEST]))
    train = part == TRAIN
    part[train] = _draw(counts[train], _without_test(fractions), seed, stratify=True)
    return _fill(part, counts, fractions)[group]


def given_split(
    y: np.ndarray,
    names: Sequence[str],
    groups: Groups = None,
    fractions: Sequence[float] = FRACTIONS,
    seed: int = 0,
) -> np.ndarray:
    """Follow a column of train/val/test. Where it has no validation set, draw one from its training set."""
    codes = {name: _SPELLINGS.get(str(name).strip().casefold()) for name in dict.fromkeys(names)}
    if unknown := [name for name, code in codes.items() if code is None]:
        raise GXError(f"The split column must say train, val or test in every row, but it holds {unknown[:5]}.")
    part = np.array([codes[name] for name in names], dtype=np.int8)
    group, _ = _count(y, groups)
    train = part == TRAIN
    if train.any() and not (part == VAL).any() and fractions[VAL] > 0:
        part[train] = random_split(y[train], group[train].tolist(), _without_test(fractions), seed)
    if shared := int(np.isin(group[part != TRAIN], group[part == TRAIN]).sum()):
        warnings.warn(
            f"The given split holds out {shared} graphs whose group (patient, or molecule) is also in "
            "training, so scores will be too good. Set split='stratified' to keep each group on one side.",
            GXWarning,
            stacklevel=2,
        )
    return part


def _count(y: np.ndarray, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """Each graph's group, numbered by first appearance, and the counts `[groups, classes]`."""
    numbers: dict[Hashable, int] = {}
    keys = range(len(y)) if groups is None else groups
    group = np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)
    present, y = np.unique(y, return_inverse=True)
    shape = len(numbers), len(present)
    return group, np.bincount(group * shape[1] + y, minlength=shape[0] * shape[1]).reshape(shape)


def _without_test(fractions: Sequence[float]) -> tuple[float, float, float]:
    share = fractions[VAL] / (fractions[TRAIN] + fractions[VAL])
    return 1 - share, share, 0


def _draw(counts: np.ndarray, fractions: Sequence[float], seed: int, stratify: bool) -> np.ndarray:
    """Shuffle each stratum's groups and cut at the fractions; of several draws keep the best balanced."""
    rng = np.random.default_rng(seed)
    if not stratify:
        counts = counts.sum(1, keepdims=True)
    sizes, totals, strata = counts.sum(1), np.maximum(counts.sum(0), 1), counts.argmax(1)
    members = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    cuts = np.cumsum(fractions)[:2]

    def draw() -> np.ndarray:
        part = np.empty(len(counts), dtype=np.int8)
        for groups in members:
            order = rng.permutation(groups)
            middles = (np.cumsum(sizes[order]) - sizes[order] / 2) / sizes[order].sum()
            part[order] = np.searchsorted(cuts, middles)
        return part

    def imbalance(part: np.ndarray) -> float:
        return float(np.abs(_totals(part, counts) / totals - np.asarray(fractions)[:, None]).sum())

    # Among many small groups one draw is balanced already; a few large ones need luck.
    draws = 1 if sizes.max() * 200 < sizes.sum() else 30
    return min((draw() for _ in range(draws)), key=imbalance)


def _totals(part: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.stack([counts[part == index].sum(0) for index in range(len(PARTS))])


def _fill(part: np.ndarray, counts: np.ndarray, fractions: Sequence[float]) -> np.ndarray:
    """Give each part the classes it lacks, by moving the smallest group that another part can spare."""
    wanted = np.flatnonzero(np.asarray(fractions) > 0)
    for column in np.argsort((counts > 0).sum(0), kind="stable"):  # the rarest class has the least choice
        for target in wanted:
            totals = _totals(part, counts)
            if totals[target, column]:
                continue
            spare = (counts[:, column] > 0) & ((counts == 0) | (counts < totals[part])).all(1)
            if not spare.any():
                raise GXError(
                    "Cannot put every class in every part of the split: one class has "
                    f"{counts[:, column].sum()} graph(s) in {(counts[:, column] > 0).sum()} group(s) "
                    "(patients, scaffolds or distinct molecules), and a group is never divided. Add data, "
                    "merge rare classes, give your own split, or set a share in `fractions` to 0."
                )
            # Training gives first, so that a test set does not change for the sake of validation.
            cost = counts.sum(1) + (part != TRAIN) * counts.sum()
            part[np.flatnonzero(spare)[cost[spare].argmin()]] = target
    return part
