"""Writing files: never half written, and users' text stays text."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Give a temporary path that becomes `path` only if the block ends without an error."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def safe_name(text: object) -> str:
    """A single path component made from any text."""
    return re.sub(r"[^\w.-]+", "_", str(text)).strip(".")[:100] or "_"


def as_text(frame: "pd.DataFrame") -> "pd.DataFrame":
    """A copy in which no cell or header is a spreadsheet formula: such text gets a leading apostrophe."""

    def quoted(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value

    frame = frame.rename(columns=quoted)
    for name in frame.select_dtypes(exclude=["number", "bool"]).columns:
        frame[name] = frame[name].astype(object).map(quoted)
    return frame


def write_csv(frame: "pd.DataFrame", path: str | Path) -> None:
    with atomic(path) as temporary:
        as_text(frame).to_csv(temporary, index=False)
