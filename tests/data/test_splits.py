import numpy as np
import pytest

from lightning_gx.data import splits
from lightning_gx.data.splits import FRACTIONS, TEST, TRAIN, VAL
from lightning_gx.errors import GXError, GXWarning


def assert_sound(part, y, groups):
    assert len(set(zip(groups, part))) == len(set(groups))
    for side in (TRAIN, VAL, TEST):
        assert set(y[part == side]) == set(y)


def test_stratified_is_70_10_20_in_every_class():
    y = np.repeat([0, 1], [900, 100])
    part = splits.random_split(y)
    assert [np.bincount(y[part == side]).tolist() for side in range(3)] == [[630, 70], [90, 10], [180, 20]]


def test_random_follows_its_seed_alone():
    y = np.arange(1000) % 2
    before = np.random.get_state()[1].copy()
    first, again, other = (splits.random_split(y, seed=seed, stratify=False) for seed in (0, 0, 1))
    assert np.bincount(first).tolist() == [700, 100, 200]
    assert (first == again).all() and (first != other).any()
    assert (np.random.get_state()[1] == before).all()


@pytest.mark.parametrize("stratify", [True, False])
@pytest.mark.parametrize("seed", range(5))
def test_twelve_donors_in_three_classes(seed, stratify):
    donors = np.repeat(np.arange(12), 10)
    y = donors // 4
    part = splits.random_split(y, donors.tolist(), seed=seed, stratify=stratify)
    assert_sound(part, y, donors)
    assert np.bincount(part).tolist() == [60, 30, 30]


@pytest.mark.parametrize("method", ["random", "stratified", "scaffold"])
@pytest.mark.parametrize("seed", range(25))
def test_groups_stay_whole_and_classes_reach_every_part(method, seed):
    rng = np.random.default_rng(seed)
    classes, count = rng.integers(2, 5), rng.integers(20, 200)
    groups = rng.permutation(np.repeat(np.arange(count), rng.geometric(0.2, count)))
    y = np.where(rng.random(len(groups)) < 0.1 * (seed % 2), 0, groups % classes)
    names = [str(index) for index in range(classes)]
    part = splits.make_split(method, y, names, groups.tolist(), None, FRACTIONS, seed)
    assert_sound(part, y, groups)
    assert np.abs(np.bincount(part) / len(y) - FRACTIONS).max() < 0.12


def test_scaffold_order_worked_on_paper():
    # Room for 16 of 20. A (8) and B (6) fit, C (3) does not, and of the single ones the later rows go first.
    scaffolds = list("DAAAAAAAABBBBBBCCCEF")
    y = np.arange(20) % 2
    for seed in range(3):
        part = splits.scaffold_split(y, scaffolds, seed=seed)
        assert {scaffolds[index] for index in np.flatnonzero(part == TEST)} == {"C", "D"}
        assert_sound(part, y, scaffolds)


def test_too_few_groups_shows_the_rare_class():
    y = np.array([0] * 20 + [1] * 20 + [2])
    with pytest.raises(GXError, match=r"1 graph\(s\) in 1 group.*'actve' 1"):
        splits.make_split("stratified", y, ["inactive", "active", "actve"], None, None, FRACTIONS, 0)


def test_a_share_of_zero_leaves_that_part_empty():
    part = splits.random_split(np.arange(10) % 2, fractions=(0.8, 0, 0.2))
    assert np.bincount(part).tolist() == [8, 0, 2]


def test_given_split_is_followed():
    names = ["Train", " valid", "TEST", "training"]
    assert splits.given_split(np.array([0, 1, 0, 1]), names).tolist() == [TRAIN, VAL, TEST, TRAIN]
    with pytest.raises(GXError, match="it holds \\['fold 1', ''\\]"):
        splits.given_split(np.array([0, 1, 0]), ["train", "fold 1", ""])
    with pytest.warns(GXWarning, match="holds out 1 graphs whose group"):
        splits.given_split(np.array([0, 1, 0, 1]), names, ["a", "b", "a", "c"])


def test_given_split_without_validation_draws_it_from_training():
    y, groups = np.arange(200) // 2 % 2, (np.arange(200) // 2).tolist()
    part = splits.given_split(y, ["train"] * 160 + ["test"] * 40, groups)
    assert (part[160:] == TEST).all() and np.bincount(part).tolist() == [140, 20, 40]
    assert_sound(part, y, groups)


def test_one_class_in_training_is_refused():
    y = np.array([0, 0, 1, 1])
    with pytest.raises(GXError, match="training split has only one class, 'no'"):
        splits.make_split("given", y, ["no", "yes"], None, ["train", "train", "val", "test"], FRACTIONS, 0)


@pytest.mark.parametrize("fractions", [(70, 10, 20), (0.8, 0.2), (0, 0.5, 0.5), (1.1, -0.1, 0)])
def test_bad_fractions(fractions):
    with pytest.raises(GXError, match="sum to 1"):
        splits.check_fractions(fractions)
