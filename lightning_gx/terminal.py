"""Keep what the command prints short: parser errors, and Lightning's notices that a user cannot act on."""

import difflib
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from pytorch_lightning.cli import LightningArgumentParser

import lightning_gx

# The parser reports on every type that a setting could have had.
NOISE = re.compile(r"Does not validate|Subtypes:|Errors:|Given value|NoneType|Expected a path but")


class Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        lines = [line.strip(" -") for line in message.splitlines() if not NOISE.search(line)]
        text = " ".join(dict.fromkeys(filter(None, lines)))
        text = text.partition(" Problem with given class_path 'pytorch_lightning.Callback'")[0]
        super().error(re.sub(r"Expected a dot import path string: (\S+)", _unknown_class, text), ex)


@contextmanager
def quiet(training: bool) -> Iterator[None]:
    def is_no_advert(record: logging.LogRecord) -> bool:
        return "Tip: For seamless" not in record.getMessage()

    logger = logging.getLogger("pytorch_lightning.utilities.rank_zero")
    logger.addFilter(is_no_advert)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", r"(?s).*(LeafSpec|does not have many workers|deprecated in v4|Jsonargparse)"
            )
            if not training:  # The callbacks that only serve training are left out on purpose.
                warnings.filterwarnings("ignore", "Be aware that when using `ckpt_path`")
            yield
    finally:
        logger.removeFilter(is_no_advert)


def _unknown_class(match: re.Match) -> str:
    close = difflib.get_close_matches(match[1], lightning_gx.__all__, cutoff=0.4)
    return f"There is no class {match[1]}. The nearest are {', '.join(close)}; give your own by its import path."
