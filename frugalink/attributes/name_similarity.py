"""Attributes of short names that may be abbreviations or aliases of each other."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.attributes.abbreviation_alignment import AbbreviationForms, score_abbreviations
from frugalink.attributes.encoding import Indices
from frugalink.attributes.names import ABBREVIATION
from frugalink.attributes.substrings import SubstringIndex, split_ngrams, split_prefixes
from frugalink.name_words import split_words

MAX_NAME_LENGTH = 200  # Longer names are truncated.


class NameSimilarity:
    """Compares `left_names` with `right_names`. Either may contain the short forms. A missing name gives NaN."""

    names: tuple[str, ...] = (ABBREVIATION, "shared word stems", "shared runs of letters")

    def __init__(self, left_names: Sequence[str | None], right_names: Sequence[str | None]) -> None:
        sides = (left_names,) if right_names is left_names else (left_names, right_names)
        self._sides = [split_words(pl.Series(names, dtype=pl.String).str.head(MAX_NAME_LENGTH)) for names in sides]
        self._is_missing = [(side.list.len() == 0).to_numpy() for side in self._sides]

    def compute_attribute(self, attribute_index: int, left_rows: Indices, right_rows: Indices) -> NDArray[np.float32]:
        """Return the attribute `names[attribute_index]` for each pair of rows."""
        left_rows, right_rows = np.array(left_rows, np.int32), np.array(right_rows, np.int32)
        if attribute_index == 0:
            left, right = self._abbreviation_forms
            left_scores = score_abbreviations(left, right, left_rows, right_rows)
            values = np.maximum(left_scores, score_abbreviations(right, left, right_rows, left_rows))
        elif attribute_index == 1:
            values, _ = self._prefix_index.compute_overlap(left_rows, right_rows)
        else:
            _, values = self._ngram_index.compute_overlap(left_rows, right_rows)
        is_missing = self._is_missing[0][left_rows] | self._is_missing[-1][right_rows]
        return np.where(is_missing, np.nan, values).astype(np.float32)

    @property
    def substring_indexes(self) -> tuple[SubstringIndex, SubstringIndex]:
        return self._prefix_index, self._ngram_index

    @cached_property
    def _abbreviation_forms(self) -> tuple[AbbreviationForms, AbbreviationForms]:
        forms = [AbbreviationForms.from_names(side) for side in self._sides]
        return forms[0], forms[-1]

    @cached_property
    def _prefix_index(self) -> SubstringIndex:
        return SubstringIndex(self._sides, split_prefixes)

    @cached_property
    def _ngram_index(self) -> SubstringIndex:
        return SubstringIndex(self._sides, split_ngrams)
