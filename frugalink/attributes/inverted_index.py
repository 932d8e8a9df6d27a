"""Tokenize and index the names of all records without a Python loop over them."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.tokenization import tokenize_text


def tokenize_names(names: pl.Series) -> pl.Series:
    """Return `tokenize_text` of each of `names`, joined by spaces."""
    texts = names.str.to_lowercase()
    rows = texts.str.contains(r"[^a-z0-9 ]|^ | $|  ").arg_true()
    texts = texts.scatter(rows, texts.gather(rows).str.replace_all("[^a-z0-9]+", " ").str.strip_chars())
    rows = (names.str.len_bytes() > names.str.len_chars()).arg_true()
    folded = (" ".join(filter(None, tokenize_text(name))) for name in names.gather(rows))
    return texts.scatter(rows, pl.Series(folded, dtype=pl.String))


def explode_words(texts: pl.Series) -> pl.DataFrame:
    """Return `index` and `word` of each word of the result of `tokenize_names`."""
    words = texts.str.split(" ").to_frame("word").with_row_index().explode("word")
    return words.filter(pl.col("word") != "")


class InvertedIndex:
    """The distinct `indices` of each of `keys`. Only 64-bit hashes of the keys are kept.

    Args:
        keys: A string for each of `indices`.
        indices: By default, the position of each key.
    """

    def __init__(self, keys: pl.Series, indices: pl.Series | None = None) -> None:
        hashes, values = _hash_keys(keys.to_list()), np.arange(len(keys))
        if indices is not None:
            is_distinct = pl.Series(hashes ^ indices.to_numpy()).is_first_distinct().to_numpy()
            hashes, values = hashes[is_distinct], indices.to_numpy()[is_distinct]
        order = np.argsort(hashes)
        self._hashes, self._indices = hashes[order], values[order]

    def count_indices(self, keys: Sequence[str]) -> NDArray[np.intp]:
        """Return the number of indices of each of `keys`."""
        starts, ends = self._find_ranges(keys)
        return ends - starts

    def find_indices(self, keys: Sequence[str], max_count: float = np.inf) -> dict[str, list[int]]:
        """Return the ascending indices of those of `keys` that have at least one and at most `max_count`."""
        starts, ends = self._find_ranges(keys)
        return {
            key: sorted(self._indices[start:end].tolist())
            for key, start, end in zip(keys, starts.tolist(), ends.tolist(), strict=True)
            if 0 < end - start <= max_count
        }

    def compute_groups(self) -> NDArray[np.intp]:
        """Return, for each position, the first position with the same key. `indices` must be the default."""
        is_first = np.append(True, self._hashes[1:] != self._hashes[:-1])[: len(self._hashes)]
        groups = np.empty(len(is_first), np.intp)
        groups[self._indices] = np.minimum.reduceat(self._indices, np.flatnonzero(is_first))[np.cumsum(is_first) - 1]
        return groups

    def _find_ranges(self, keys: Sequence[str]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        hashes = _hash_keys(keys)
        return self._hashes.searchsorted(hashes), self._hashes.searchsorted(hashes, "right")


def _hash_keys(keys: Sequence[object]) -> NDArray[np.int64]:
    """Use Python's hash, because a call of polars' takes 0.1 ms and most look-ups are for a few keys."""
    return np.fromiter(map(hash, keys), np.int64, len(keys))
