"""Bag-of-words features: which of the commonest words an object's names and attributes hold."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

VOCABULARY_SIZE = 1000
WORDS_PER_OBJECT = 16


def commonest(words: Sequence[str], uses: Tensor) -> list[str]:
    """Return the vocabulary, from the code in `words` of each use of a word."""
    counts = np.bincount(uses.numpy(), minlength=len(words)).tolist()
    ranked = sorted(zip(words, counts, strict=True), key=lambda entry: (-entry[1], entry[0]))
    return [word for word, _ in ranked[:VOCABULARY_SIZE]]


def word_columns(words: Sequence[str], uses: Tensor, counts: Tensor, vocabulary: Sequence[str]) -> Tensor:
    """Return the columns of `x` that are 1 for each object, `[objects, up to WORDS_PER_OBJECT]`.

    This is far smaller than `x` itself. An object with no word of the vocabulary gets the column after the
    last word's, and short rows repeat their first column.

    Args:
        words: What the codes in `uses` stand for.
        uses: All objects' words, end to end.
        counts: How many of those each object has.
        vocabulary: The words that have a column.
    """
    column_of = {word: column for column, word in enumerate(vocabulary)}
    column = np.array([column_of.get(word, -1) for word in words], dtype=np.int16)[uses.numpy()]
    owner = np.repeat(np.arange(len(counts), dtype=np.int32), counts.numpy())[column >= 0]
    known = np.bincount(owner, minlength=len(counts))
    column, first = column[column >= 0], known.cumsum() - known
    table = np.full((len(counts), np.clip(known.max(initial=1), 1, WORDS_PER_OBJECT)), len(vocabulary), np.int16)
    for place in range(table.shape[1]):
        rows = np.flatnonzero(known > place)
        table[:, place] = table[:, 0]
        table[rows, place] = column[first[rows] + place]
    return torch.from_numpy(table)


def multi_hot(columns: Tensor, vocabulary_size: int) -> Tensor:
    """Turn `word_columns` into `x`, `[objects, vocabulary_size + 1]`."""
    return torch.zeros(len(columns), vocabulary_size + 1).scatter_(1, columns.long(), 1.0)
