"""Classes defined by keywords, which match whole words in any case."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

from lightning_gx.errors import GXError

# Pope et al. 2019, section 4.1. The first class is class 0.
TASKS = {
    "country_vs_urban": {
        "country": ["country", "countryside", "farm", "rural", "cow", "crops", "sheep"],
        "urban": ["urban", "city", "downtown"],
    },
    "indoor_vs_outdoor": {
        "outdoor": ["outdoor", "nature", "outside"],
        "indoor": ["indoor", "room", "office", "bedroom", "bathroom"],
    },
}
_WORD = re.compile(r"[^\W_]+")


def check_keywords(keywords: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Return each class's keywords as lower-case words, refusing lists that cannot define classes."""
    if len(keywords) < 2 or any(isinstance(words, str) or not words for words in keywords.values()):
        raise GXError(
            "`keywords` needs a list of words for each of two classes or more, such as "
            f"{{'farm': ['cow', 'barn'], 'town': ['bus']}}; got {dict(keywords)}."
        )
    plain = {str(name): sorted({_plain(str(word)) for word in words}) for name, words in keywords.items()}
    every = [word for words in plain.values() for word in words]
    if bad := [word for word in every if not word or every.count(word) > 1]:
        raise GXError(f"The keyword {bad[0]!r} is blank or is listed for two classes. Remove it.")
    return plain


class KeywordMatcher:
    """`read(text)` gives the classes that a name or attribute matches, and the words left for features."""

    def __init__(self, keywords: dict[str, list[str]], hide: bool) -> None:
        # Lookarounds leave the spaces between words unused, so that one keyword may follow another.
        self._patterns = {
            name: re.compile(rf"(?<!\S)(?:{'|'.join(sorted(words, key=len, reverse=True))})(?!\S)")
            for name, words in keywords.items()
        }
        self._hide = hide
        self.read = lru_cache(maxsize=2**18)(self._read)

    def _read(self, text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        text = _plain(text)
        classes = tuple(name for name, pattern in self._patterns.items() if pattern.search(text))
        for name in classes if self._hide else ():
            text = self._patterns[name].sub("", text)
        return classes, tuple(text.split())


def _plain(text: str) -> str:
    return " ".join(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))
