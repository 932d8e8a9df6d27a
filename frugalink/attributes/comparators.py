"""Comparators of field values. A missing value on either side gives NaN, so missing values never agree."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.attributes.encoding import EncodedColumn, Indices, TokenSets, concatenate_code_points
from frugalink.attributes.equality_table import WeightedEquality
from frugalink.attributes.portable_inputs import InputColumn, PortableInputs, load_weighted_hashes
from frugalink.attributes.token_overlap import OVERLAP_METRICS, compute_overlap, encode_terms
from frugalink.intrinsics import PREFETCH_DISTANCE, prefetch
from frugalink.jit import kernel

type Float32s = NDArray[np.float32]
type CodeComparison = Callable[[Indices, Indices], NDArray[Any]]

MISSING = np.float32("nan")


@dataclass(frozen=True)
class Comparator:
    """Attributes that are computed together."""

    names: tuple[str, ...]
    compute: Callable[[Indices, Indices], Float32s]  # From left and right records to shape (len(names), pair_count).
    categories: Mapping[str, Sequence[str]] = frozendict()
    is_low_cost: bool = False  # Cheap to compute, or the cheapest that shows whether the field agrees at all.
    inputs: PortableInputs | None = None  # Each low-cost comparator of the fields has them.


def create_code_comparator(
    name: str, column: EncodedColumn, compare: CodeComparison, categories: Sequence[str] = ()
) -> Comparator:
    """Create a single attribute from `compare`, a function of two arrays of codes of `column`."""

    def compare_records(left: Indices, right: Indices) -> Float32s:
        a, b = column.codes.take(left), column.codes.take(right)
        return np.where((a == 0) | (b == 0), MISSING, compare(a, b)).astype(np.float32, copy=False)[None]

    return Comparator((name,), compare_records, {name: categories} if categories else {})


def create_array_comparator(
    name: str,
    values: NDArray[Any],
    compare: Callable[[NDArray[Any], Indices, Indices], Float32s],
    export_values: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray,
) -> Comparator:
    """Create a low-cost attribute from `values`, one row for each record. `export_values` makes them portable."""
    inputs = PortableInputs(
        lambda: [pl.Series(column) for column in export_values(values).T],
        lambda *columns: partial(compare, np.column_stack([column.to_numpy() for column in columns])),
    )
    return Comparator((name,), partial(compare, values), is_low_cost=True, inputs=inputs)


def create_equality_comparator(
    name: str, column: EncodedColumn, weights: Float32s, export_column: Callable[[], InputColumn]
) -> Comparator:
    """Create a low-cost attribute that is the weight of the value if both records have it, and otherwise zero."""
    inputs = PortableInputs(lambda: [export_column()], load_weighted_hashes)
    return Comparator((name,), WeightedEquality.from_codes(column.codes, weights), is_low_cost=True, inputs=inputs)


def create_overlap_comparator(label: str, sets: TokenSets, idf: Float32s, metrics: Sequence[str]) -> Comparator:
    """Create an attribute for each of `metrics`, a subset of OVERLAP_METRICS."""
    metric_indices = [OVERLAP_METRICS.index(metric) for metric in metrics]
    letters, offsets = concatenate_code_points(sets.vocabulary)
    terms = encode_terms(idf, letters, offsets)

    def compare_records(left: Indices, right: Indices) -> Float32s:
        a, b = sets.codes.take(left), sets.codes.take(right)
        return compute_overlap(a, b, sets.starts, sets.tokens, terms, letters, offsets)[metric_indices]

    return Comparator(tuple(f"{label}, {metric}" for metric in metrics), compare_records)


def create_bidirectional_comparator(
    names: Sequence[str], compare: Callable[[int, Indices, Indices], Float32s], is_symmetric: bool
) -> Comparator:
    """Evaluate `compare(source_side, source, target)` in both directions. If `is_symmetric`, sort the two results."""

    def compare_records(left: Indices, right: Indices) -> Float32s:
        a, b = compare(0, left, right), compare(1, right, left)
        return np.concatenate([np.fmin(a, b), np.maximum(a, b)] if is_symmetric else [a, b])

    sides = "one side", "other side"
    return Comparator(tuple(f"{name}, {side}" for side in sides for name in names), compare_records)


@kernel
def compute_min_differences(values: Float32s, left: Indices, right: Indices) -> Float32s:
    """Return the smallest difference between either of one record's two `values` and either of the other's."""
    result = np.empty((1, len(left)), np.float32)
    for pair in range(len(left)):
        prefetch(values, 2 * np.int64(right[min(pair + PREFETCH_DISTANCE, len(left) - 1)]))
        a, b = np.uint32(left[pair]), np.uint32(right[pair])
        xa, ya, xb, yb = values[a, 0], values[a, 1], values[b, 0], values[b, 1]
        difference = min(min(abs(xa - xb), abs(xa - yb)), min(abs(ya - xb), abs(ya - yb)))
        result[0, pair] = difference + np.float32(0) * (xa + ya + xb + yb)  # NaN if any value is.
    return result


@kernel
def count_swaps(values: NDArray[Any], left: Indices, right: Indices) -> Float32s:
    """Count the directions in which one record's first value equals the other's second. Zero is a missing value."""
    result, outcomes = np.empty((1, len(left)), np.float32), np.array([0, 1, 2, np.nan], np.float32)
    for pair in range(len(left)):
        prefetch(values, 2 * np.int64(right[min(pair + PREFETCH_DISTANCE, len(left) - 1)]))
        a, b = np.uint32(left[pair]), np.uint32(right[pair])
        xa, ya, xb, yb = values[a, 0], values[a, 1], values[b, 0], values[b, 1]
        swap_count = np.int32((xa == yb) & (xa != 0)) + np.int32((ya == xb) & (ya != 0))
        result[0, pair] = outcomes[np.uint32(swap_count + 3 * ((xa | ya == 0) | (xb | yb == 0)))]
    return result
