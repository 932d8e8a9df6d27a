"""Find the columns that carry no identity, such as row numbers, timestamps and random noise.

A column carries identity if records that agree on the other columns also agree on it. A column that looks like
bookkeeping is left out unless the data shows that association. Any other column is left out only if the data shows its
absence. The result does not depend on the order of the rows or of the columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import polars as pl
from numpy.typing import NDArray
from rapidfuzz import fuzz, process, utils

from frugalink.parallel import map_parallel
from frugalink.records.hash_sorting import argsort_hashes
from frugalink.records.kind_inference import NAME_KINDS, FieldKind, compute_match_fraction, sample_values
from frugalink.records.schema_matching import is_serial_number

type RowPairs = NDArray[np.int64]  # Of shape (2, pair_count).
type Similarities = NDArray[np.float64]  # From 0 to 1, or NaN if a value is missing.

MAX_PAIR_COUNT = 2000
MIN_ANCHOR_COUNT = 15  # Fewer anchor pairs cannot show that an association is absent.
MIN_AMOUNT_ANCHOR_COUNT = 100  # Prices and weights are associated only weakly.
MAX_WORD_KEY_RECORD_COUNT = 20_000  # Larger datasets have enough pairs with equal whole values.
MIN_CONSTANT_COUNT = 20  # A name that is constant in fewer records may be that of their one entity.
MIN_SIMILARITY, MIN_PERSON_SIMILARITY, MIN_AGREEING_FRACTION = 0.8, 0.7, 0.6
MAX_Z_SCORE = 3.0

_REFERENCE_KINDS = ("person", "organisation", "address", "place", "email", "phone")
_REFERENCE_HINTS = frozenset(("name", "title", "birth"))
_FORMAT_REGEXES = frozendict(
    {
        "unique identifiers": r"^\{?([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{24,64})\}?$",
        "timestamps": r"^[0-9/.-]{8,10}[ t](0?0:0[1-9]|0?0:[1-5]|0?[1-9]:|[12][0-9]:)[0-9:.,+ apmzutc-]*$",
        "file names": r"\.(csv|tsv|txt|xlsx?|jsonl?|xml|parquet)(\.gz)?$",
    }
)


@dataclass(frozen=True, eq=False)
class Column:
    """The values of one field: those of the left records, followed in linkage by those of the right records."""

    values: pl.Series
    kind: FieldKind
    hints: frozenset[str]
    is_key: bool  # It supplies the ids of a dataset.
    is_declared: bool


def screen_columns(columns: Sequence[Column], right_offset: int) -> dict[Column, str]:
    """Return the reason to leave out each column that carries no identity. At least one column remains.

    Args:
        columns: The columns to test. A declared column is never left out.
        right_offset: The index of the first right record, or 0 in deduplication.
    """
    undeclared = [column for column in columns if not column.is_declared]
    reasons = {column: "constant" for column in undeclared if _is_constant(column, right_offset)}
    suspects = {
        column: reason
        for column in undeclared
        if column not in reasons and (reason := _describe_bookkeeping(column, right_offset))
    }
    others = [column for column in columns if column not in reasons and column not in suspects]
    if not others:
        has_name = any(column.kind in NAME_KINDS for column in reasons)
        return suspects if has_name else reasons if suspects else {}
    references = [column for column in others if column.kind in _REFERENCE_KINDS or column.hints & _REFERENCE_HINTS]
    if not any(column.kind in NAME_KINDS for column in references):
        references += [column for column in others if column.kind in NAME_KINDS]
    test = AssociationTest(references or others, right_offset)
    reasons |= {column: reason for column, reason in suspects.items() if not test.is_shared_key(column, others)}
    if any(column.kind != "person" for column in references):  # Equal person names alone may be namesakes.
        tested = [column for column in others if column not in references and not column.is_declared]
        reasons |= {column: "unrelated to the other columns" for column in tested if test.is_noise(column)}
    return reasons


def _split_sides(values: pl.Series, right_offset: int) -> list[pl.Series]:
    return [values[:right_offset], values[right_offset:]] if right_offset else [values]


def _is_constant(column: Column, right_offset: int) -> bool:
    if column.values.count() < (MIN_CONSTANT_COUNT if column.kind in NAME_KINDS else 3):
        return False
    sides = [side.drop_nulls() for side in _split_sides(column.values, right_offset)]
    return all(len(side) > 1 and (side == side[0]).all() for side in sides)


def _describe_bookkeeping(column: Column, right_offset: int) -> str | None:
    """Return what the column looks like, if it probably describes the row and not the entity."""
    if (column.kind in _REFERENCE_KINDS and "source" not in column.hints) or not column.values.count():
        return None
    if column.kind in ("code", "number") and any(map(is_serial_number, _split_sides(column.values, right_offset))):
        return "row numbers"
    sample = sample_values(column.values)
    for description, pattern in _FORMAT_REGEXES.items():
        if compute_match_fraction(sample, pattern) > 0.8 and "birth" not in column.hints:
            return description
    if "timestamp" in column.hints and column.kind in ("date", "code", "number"):
        return "timestamps"
    if "source" in column.hints and sample.n_unique() <= len(sample) / 4:
        return "source names"
    return "record keys" if column.is_key and column.kind not in NAME_KINDS else None


class AssociationTest:
    """Compares a column on anchor pairs, whose records agree on the `references`, and on random pairs."""

    def __init__(self, references: Sequence[Column], right_offset: int) -> None:
        self._references, self._right_offset = references, right_offset
        # They put the rows in a pseudo-random order that depends only on the references.
        self._row_hashes = np.sum(map_parallel(lambda column: column.values.hash().to_numpy(), references), axis=0)

    def is_shared_key(self, column: Column, others: Sequence[Column]) -> bool:
        """Return whether records with equal values of `column` agree on `others`, and the converse."""
        similarities = _drop_missing(_compare_values(column, self._anchor_pairs))
        has_anchors = len(similarities) >= MIN_ANCHOR_COUNT
        if column.kind == "date" and has_anchors:  # The times of one event may differ by seconds.
            return bool(np.mean(similarities > self._compute_quantile(column, 0.9)) > 0.7)
        pairs = self._pair_equal_keys(column.values)
        if not pairs.size or (has_anchors and np.mean(similarities == 1) < 0.3):
            return False
        is_supported = np.zeros(pairs.shape[1], np.bool_)
        for other in others:
            threshold = max(self._compute_quantile(other, 0.98), 0.5)
            is_supported |= _compare_values(other, pairs) > min(threshold, 0.99 if other.kind in NAME_KINDS else 1)
        return bool(is_supported.mean() >= 0.5)

    def is_noise(self, column: Column) -> bool:
        """Return whether `column` is as similar on anchor pairs as on random pairs, by a Mann-Whitney test."""
        anchors = _drop_missing(_compare_values(column, self._anchor_pairs))
        random = np.sort(_drop_missing(_compare_values(column, self._random_pairs)))
        if min(len(anchors), len(random)) < (MIN_AMOUNT_ANCHOR_COUNT if "amount" in column.hints else MIN_ANCHOR_COUNT):
            return False
        anchor_ranks, random_ranks = (
            np.searchsorted(random, values) + np.searchsorted(random, values, "right") for values in (anchors, random)
        )
        standard_error = random_ranks.std() * np.sqrt(1 / len(anchors) + 1 / len(random))
        equal_count, expected_count = np.sum(anchors == 1), len(anchors) * np.mean(random == 1)
        # The variants of one product never agree on their size, whereas noise agrees at random.
        distinguishes_variants = expected_count >= 1.5 and equal_count < expected_count / 3
        return bool(
            abs(anchor_ranks.mean() - random_ranks.mean()) < MAX_Z_SCORE * standard_error
            and equal_count < expected_count + MAX_Z_SCORE * np.sqrt(expected_count) + 2
            and not (distinguishes_variants and all(other.kind != "person" for other in self._references))
        )

    def _compute_quantile(self, column: Column, quantile: float) -> float:
        similarities = np.nan_to_num(_compare_values(column, self._random_pairs))
        return float(np.quantile(similarities, quantile)) if len(similarities) else 0.0

    @cached_property
    def _random_pairs(self) -> RowPairs:
        def list_distinct_rows(start: int, stop: int | None) -> NDArray[np.intp]:
            rows = start + argsort_hashes(self._row_hashes[start:stop])
            hashes = self._row_hashes[rows]
            return rows[np.append(True, hashes[1:] != hashes[:-1])]

        right_rows, rng = list_distinct_rows(self._right_offset, None), np.random.default_rng(0)
        left_rows = list_distinct_rows(0, self._right_offset) if self._right_offset else right_rows
        pairs = np.array([rng.choice(rows, MAX_PAIR_COUNT) for rows in (left_rows, right_rows)], np.int64)
        return pairs[:, pairs[0] != pairs[1]]

    @cached_property
    def _anchor_pairs(self) -> RowPairs:
        def pair_records(column: Column) -> list[RowPairs]:
            keys = [column.values.str.to_lowercase()]
            if len(column.values) <= MAX_WORD_KEY_RECORD_COUNT and column.kind in NAME_KINDS:
                keys.append(keys[0].str.head(100).str.extract_all(r"\w+").list.unique())
            return list(map(self._pair_equal_keys, keys))

        # The blocks of a place are too large to hold a match by chance.
        pair_sets = map_parallel(pair_records, [column for column in self._references if column.kind != "place"])
        pairs = np.unique(np.concatenate([np.empty((2, 0), np.int64), *chain(*pair_sets)], axis=1), axis=1)
        similarities = np.array(map_parallel(lambda column: _compare_values(column, pairs), self._references))
        is_person = np.array([column.kind == "person" for column in self._references])
        agreeing_counts, present_counts = (similarities >= MIN_SIMILARITY).sum(axis=0), (similarities >= 0).sum(axis=0)
        is_anchor = agreeing_counts >= np.maximum(MIN_AGREEING_FRACTION * present_counts, 1)
        return pairs[:, is_anchor & ~(similarities[is_person] < MIN_PERSON_SIMILARITY).any(axis=0)]

    def _pair_equal_keys(self, keys: pl.Series) -> RowPairs:
        """Return a pair for each of the MAX_PAIR_COUNT repeated keys with the lowest hashes.

        `keys` has a key or a list of keys for each record. In linkage, a key must occur once on each side.
        """
        entries = keys.to_frame("key").with_row_index("row")
        entries = entries.explode("key") if keys.dtype == pl.List else entries
        has_key = entries["key"].is_not_null()
        hashes, rows = (column.filter(has_key).to_numpy() for column in (entries["key"].hash(), entries["row"]))
        order = argsort_hashes(hashes)
        hashes, rows = hashes[order], rows[order].astype(np.int64)
        bounds = np.flatnonzero(np.r_[True, hashes[1:] != hashes[:-1], True])
        starts, sizes = bounds[:-1], np.diff(bounds)
        if self._right_offset:
            pairs = rows[starts[sizes == 2] + [[0], [1]]]
            return pairs[:, (pairs[0] < self._right_offset) & (pairs[1] >= self._right_offset)][:, :MAX_PAIR_COUNT]
        starts, sizes = starts[sizes > 1][:MAX_PAIR_COUNT], sizes[sizes > 1][:MAX_PAIR_COUNT]
        offsets = np.cumsum(sizes) - sizes
        members = rows[np.arange(sizes.sum()) + (starts - offsets).repeat(sizes)]
        members = members[np.lexsort((self._row_hashes[members], offsets.repeat(sizes)))]
        return np.sort([members[offsets], members[offsets + sizes - 1]], axis=0)


def _compare_values(column: Column, pairs: RowPairs) -> Similarities:
    a, b = (column.values.gather(rows).str.head(100) for rows in pairs)
    if column.kind == "number":
        x, y = (side.str.replace_all("[^0-9.]", "").cast(pl.Float64, strict=False).to_numpy() for side in (a, b))
        return np.asarray(1 - abs(x - y) / np.maximum(np.maximum(x, y), 1e-9))
    texts = (side.fill_null("").to_list() for side in (a, b))
    scores = process.cpdist(*texts, scorer=fuzz.token_sort_ratio, processor=utils.default_process)
    return np.where((a.is_null() | b.is_null()).to_numpy(), np.nan, scores / 100)


def _drop_missing(similarities: Similarities) -> Similarities:
    return similarities[~np.isnan(similarities)]
