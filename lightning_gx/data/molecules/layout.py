"""Which columns of a file of molecules hold what."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Layout:
    """Column names. None means not wanted or, for `smiles` and `id`, found by a usual name.

    In a file to predict (`unlabelled`), a `smiles` or `id` that is absent gives way to the usual names.
    """

    label: str | None = None
    smiles: str | None = None
    id: str | None = None
    split: str | None = None
    encoding: str = "utf-8"
    unlabelled: bool = False

    def for_prediction(self) -> "Layout":
        return replace(self, label=None, split=None, unlabelled=True)
