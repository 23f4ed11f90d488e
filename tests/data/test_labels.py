import pytest

from lightning_gx.data.labels import check_classes, encode, find_classes
from lightning_gx.errors import GXError


@pytest.mark.parametrize(
    ("labels", "classes", "y"),
    [
        (["1", "0", "1.0", "0,0", " 1 ", "", "NA"], ["0", "1"], [1, 0, 1, 0, 1, -1, -1]),
        (["+1", "-1", "1", "\N{MINUS SIGN}1"], ["-1", "1"], [1, 0, 1, 0]),
        (["10", "2", "1"], ["1", "2", "10"], [2, 1, 0]),
        (["True", "False", "TRUE"], ["False", "True"], [1, 0, 1]),
        (["active", "Inactive", "Active."], ["Inactive", "active"], [1, 0, 1]),
        (["yes", "no"], ["no", "yes"], [1, 0]),
        (["BBB+", "BBB-"], ["BBB-", "BBB+"], [1, 0]),
        (["abnormal", "normal"], ["normal", "abnormal"], [1, 0]),
        (["cancer", "Normal"], ["Normal", "cancer"], [1, 0]),
        (["case", "control"], ["control", "case"], [1, 0]),
        (["mutagen", "non-mutagen"], ["non-mutagen", "mutagen"], [1, 0]),
        (["grade 10", "grade 2", "None"], ["grade 2", "grade 10", "None"], [1, 0, 2]),
    ],
)
def test_classes_take_their_natural_order(labels, classes, y):
    assert find_classes(labels) == classes
    assert encode(labels, classes).tolist() == y


@pytest.mark.parametrize("labels", [["0.5", "1", "-2.25"], [f"id{n}" for n in range(50)]])
def test_measurements_and_identifiers_are_not_classes(labels):
    with pytest.raises(GXError, match="not classification"):
        find_classes(labels)


def test_given_classes_fix_the_order_and_refuse_other_labels():
    classes = check_classes([1.0, False, "0.5"])
    assert encode(["false", "0,5", "1"], classes).tolist() == [1, 2, 0]
    with pytest.raises(GXError, match="'maybe' are not among the classes"):
        encode(["1", "maybe"], classes)
    with pytest.raises(GXError, match="each class once"):
        check_classes(["a", "A"])


def test_yaml_turns_no_and_yes_into_booleans_which_still_name_those_classes():
    assert encode(["No", "yes"], check_classes([True, False])).tolist() == [1, 0]


def test_long_numeric_names_keep_every_digit():
    assert find_classes(["12345678901234567891", "12345678901234567890"]) == [
        "12345678901234567890",
        "12345678901234567891",
    ]
