"""Work out which graphs come from one patient or slide, so that a split keeps them together."""

import re
from collections.abc import Iterable, Mapping, Sequence

from lightning_gx.data.cells.folders import Place
from lightning_gx.errors import GXError

# Widest first: a patient has several slides.
_KINDS = ("patient|donor|subject|participant", "case|mouse|animal", "slide|wsi", "specimen|sample")
_IN_NAMES = (
    r"tcga-\w\w-\w{4}",
    r"^[a-z]{1,3}\d\d-\d{3,}",  # A laboratory's case number, such as S21-1234.
    # "p3" may be a patient, a patch or a stain: in P3_slide1 and slide1_p3, the first part is the wider.
    *(rf"(?<![a-z])({kind})[-_ ]?\d+" for kind in (_KINDS[0], "case", "pt?|slide|bracs")),
)


def patient_column(columns: Iterable[str]) -> str | None:
    """The column whose name, such as "Patient ID" or "Metadata_Slide", says that it holds patients."""
    plain = {re.sub(r"[\W_]", "", column.lower()): column for column in columns}
    for kind in _KINDS:
        pattern = re.compile(rf"(metadata)?({kind})(id|name|number|no|nr|code|barcode)?")
        if found := [column for key, column in plain.items() if pattern.fullmatch(key)]:
            return found[0]
    return None


def patients_in_names(ids: Sequence[str], places: Sequence[Place], pattern: str | None) -> list[str]:
    """Per graph: the user's `pattern` in its name; else its folder, a usual spelling, or ""."""
    if pattern is None:
        return [place.patient or _usual_spelling(name) for name, place in zip(ids, places)]
    try:
        found = [re.search(pattern, name.rpartition("/")[2]) for name in ids]
    except re.error as error:
        raise GXError(f"`group_pattern` is not a regular expression: {error}.") from error
    if None in found:
        raise GXError(f"`group_pattern` {pattern!r} finds nothing in {ids[found.index(None)]!r}. Correct it.")
    return [match[match.lastindex or 0] for match in found if match]


def refuse_leak(patients: Sequence[str], split: Sequence[str]) -> None:
    """Stop if the data's own split trains on a patient whom it also holds out."""
    trained = {patient for patient, part in zip(patients, split) if part.lower().startswith("train")}
    held_out = {patient for patient, part in zip(patients, split) if part.lower().startswith(("val", "test"))}
    if both := sorted(trained & held_out - {""}):
        raise GXError(
            f"The data's own split has {len(both)} patient(s) on both sides, such as {both[0]!r}. "
            "Set split='stratified' to draw one that does not, or split='given' to use it all the same."
        )


def refuse_unnamed_patients(columns: Mapping[str, Sequence[str]], labels: Sequence[str]) -> None:
    """Stop if one of these per-graph columns groups the graphs, as a column of patients would."""
    suspects = [
        name
        for name, values in columns.items()
        if max(2, len(set(labels))) < len(set(values)) <= 0.8 * len(values)
        and not any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", value) for value in values)
    ]
    if suspects:
        raise GXError(
            f"Several graphs share their value of {', '.join(map(repr, suspects))}. Set `group_column` to "
            "the column of patients or slides, so that none is on both sides of the split. If every graph is "
            "from a patient of its own, set it to the column that names the graphs."
        )


def _usual_spelling(name: str) -> str:
    matches = filter(None, (re.search(pattern, name.lower()) for pattern in _IN_NAMES))
    return next((re.sub(r"[-_ ]|(?<!\d)0+(?=\d)", "", match[0]) for match in matches), "")
