"""Labels as people write them (0/1, 1.0, -1/1, True/False, words) become named, ordered classes."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np

from lightning_gx.errors import GXError

MAX_CLASSES = 1000
BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "<na>"})
# Usual sets of words, each from negative to positive, so that class 1 is the one a user looks for.
NATURAL_ORDERS = (
    ("false", "true"),
    ("no", "yes"),
    ("n", "y"),
    ("-", "+"),
    ("neg", "pos"),
    ("negative", "positive"),
    ("inactive", "active"),
    ("absent", "present"),
    ("bbb-", "bbb+"),
    ("low", "medium", "high"),
    ("benign", "atypical", "malignant"),
)
_BASELINES = ("normal", "healthy", "control")  # the negative class, whatever the other one is called
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,2})?", re.IGNORECASE)


def _number(text: str) -> float | None:
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def spell(label: object) -> str:
    """A label's class name: trimmed text, with 1.0 and 1,0 as "1", and "" for a blank."""
    text = "" if label is None else unicodedata.normalize("NFKC", str(label))
    text = " ".join(text.replace("\N{MINUS SIGN}", "-").split()).rstrip(".")
    number = _number(text) if len(text) < 100 else None
    if number is not None:
        exact = Decimal(text.replace(",", "."))  # a float would round a long code
        return str(int(exact)) if exact == int(exact) else str(number)
    return "" if text.casefold() in BLANKS else text


def find_classes(labels: Sequence[str]) -> list[str]:
    """The classes among `labels`: numbers ascending, usual words in their natural order, others A to Z.

    Labels that differ only in case, spacing or a final full stop are one class, named as first written.
    Blanks are no class.
    """
    names: dict[str, str] = {}
    for name in filter(None, map(spell, dict.fromkeys(labels))):
        names.setdefault(name.casefold(), name)
    numbers = {key: number for key in names if (number := _number(key)) is not None}
    fractional = any(not number.is_integer() for number in numbers.values())
    if fractional or len(names) > min(MAX_CLASSES, max(20, len(labels) // 5)):
        raise GXError(
            f"The labels look like a continuous measurement or an identifier, not classes: {len(names)} "
            f"different values ({_some(names.values())}). This is not classification: choose a column "
            f"of classes (at most {MAX_CLASSES}), or make one with a threshold. If they are classes, list "
            "them in `classes`."
        )
    if len(numbers) == len(names):
        return [names[key] for key in sorted(names, key=Decimal)]
    for order in NATURAL_ORDERS:
        if set(names) <= set(order):
            return [names[key] for key in order if key in names]
    # "non-toxic" goes before "toxic", and "grade 2" before "grade 10".
    return [names[key] for key in sorted(names, key=lambda key: _word_order(key, names))]


def _word_order(key: str, names: dict[str, str]) -> tuple[bool, list[str]]:
    negates = len(names) == 2 and any(re.fullmatch(rf"(no[nt]?|in|un)[-_ ]?{re.escape(k)}", key) for k in names)
    baseline = len(names) == 2 and key in _BASELINES
    return not (negates or baseline), [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", key)]


def check_classes(classes: Sequence[object]) -> list[str]:
    """The user's list of classes as names; refused if one is blank or repeated."""
    names = [spell(name) for name in classes]
    if "" in names or len({name.casefold() for name in names}) != len(names):
        raise GXError(f"`classes` must name each class once, with no blanks; got {list(classes)}.")
    return names


def encode(labels: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """Each label's position in `classes`, and -1 for a blank. Any other label is refused."""
    position = {"": -1} | {spell(name).casefold(): index for index, name in enumerate(classes)}
    for word, boolean in (("no", "false"), ("yes", "true")):  # YAML reads `classes: [no, yes]` as booleans
        if boolean in position:
            position.setdefault(word, position[boolean])
    keys = {label: spell(label).casefold() for label in dict.fromkeys(labels)}
    if unknown := [label for label, key in keys.items() if key not in position]:
        raise GXError(
            f"The labels {_some(unknown)} are not among the classes {list(classes)}. Correct the labels, "
            "or train with `classes` listing every label."
        )
    codes = {label: position[key] for label, key in keys.items()}
    return np.fromiter(map(codes.__getitem__, labels), dtype=np.int64, count=len(labels))


def check_trainable(y: np.ndarray, classes: Sequence[str]) -> None:
    """Refuse training data with fewer than two classes, or without one of `classes`."""
    present = [classes[index] for index in np.unique(y)]
    if len(present) < 2:
        raise GXError(
            f"The training split has {f'only one class, {present[0]!r}' if present else 'no graphs'}; a "
            "classifier needs two classes or more. Check the labels and the split."
        )
    if missing := [name for name in classes if name not in present]:
        raise GXError(
            f"The training split has no graph of the classes {_some(missing)}. Check the labels and the "
            "split, or leave those classes out of `classes`."
        )


def _some(values: Iterable[object]) -> str:
    shown = [repr(value) for value, _ in zip(values, range(6), strict=False)]
    return ", ".join(shown[:5]) + (", ..." if len(shown) > 5 else "")
