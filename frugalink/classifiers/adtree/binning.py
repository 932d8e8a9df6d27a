"""Bin the values of each attribute, so that the split search needs only a histogram.

All attributes share one range of bin indices. Attribute k has bins `starts[k]` to `starts[k + 1] - 1`: first the
bin of missing values, then the others in ascending order. `codes[row, k]` is the bin index of a cell.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from frugalink.classifiers.base import FLOAT32_MAX, Mask, Matrix
from frugalink.classifiers.training_set import TrainingSet
from frugalink.jit import kernel, non_allocating_kernel
from frugalink.parallel import map_parallel

type Vector = NDArray[np.float32]
MISSING_BIN = np.array([np.nan], np.float32)
BLOCK_SIZE = 2048  # Rows encoded together, so that their codes stay in the CPU cache.


class Bins(NamedTuple):
    codes: NDArray[np.unsignedinteger[Any]]
    starts: NDArray[np.int64]
    is_categorical: Mask
    min_values: Vector  # By bin.
    max_values: Vector


@non_allocating_kernel
def compute_threshold(bins: Bins, lower_bin: int, upper_bin: int) -> np.float32:
    """Return a finite midpoint that exceeds the values of `lower_bin` but none of `upper_bin`."""
    lower, upper = np.float64(bins.max_values[lower_bin]), min(np.float64(bins.min_values[upper_bin]), FLOAT32_MAX)
    midpoint = np.float32((max(lower, -FLOAT32_MAX) + upper) / 2)
    return midpoint if midpoint > lower else np.float32(upper)


def build_bins(training_set: TrainingSet, max_bins: int | None) -> Bins:
    """Build at most `max_bins` bins for each numeric attribute, or one for each distinct value if it is None."""
    columns = training_set.columns
    is_categorical = np.array([index in training_set.categories for index in range(len(columns))], np.bool_)
    class_rows = [np.flatnonzero(training_set.is_match == label) for label in (0, 1)]

    def compute_bounds(index: int) -> tuple[Vector, Vector]:
        column, values = columns[index], _sort_non_missing(columns[index])
        edges = np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])
        if max_bins is not None and len(edges) > max_bins and not is_categorical[index]:
            edges = _compute_quantile_edges(edges, [_sort_non_missing(column[rows]) for rows in class_rows], max_bins)
        previous_values = values[np.searchsorted(values, edges[1:]) - 1]
        return np.concatenate([MISSING_BIN, edges]), np.concatenate([MISSING_BIN, previous_values, values[-1:]])

    no_bins = np.empty(0, np.float32)
    min_values, max_values = zip((no_bins, no_bins), *map_parallel(compute_bounds, range(len(columns))), strict=True)
    starts = np.cumsum([len(edges) for edges in min_values])
    codes = np.empty(training_set.values.shape, np.uint16 if starts[-1] < 2**16 else np.uint32)
    bins = Bins(codes, starts, is_categorical, np.concatenate(min_values), np.concatenate(max_values))
    map_parallel(lambda start: _encode_block(columns, bins, start), range(0, len(codes), BLOCK_SIZE))
    return bins


def _sort_non_missing(column: Vector) -> Vector:
    values = np.sort(column)
    return values[: values.searchsorted(MISSING_BIN[0])]  # NaN sorts last.


def _compute_quantile_edges(distinct_values: Vector, values_by_class: list[Vector], max_bins: int) -> Vector:
    """Take half the edges from each class. Otherwise rare matches would all fall into the last bin."""
    count = max(max_bins // 2, 1)
    quantiles = [values[np.arange(count) * len(values) // count] for values in values_by_class if len(values)]
    edges, frequencies = np.unique(np.concatenate(quantiles), return_counts=True)
    # A value that spans several quantiles, such as a similarity of 0 or 1, gets a separate bin.
    next_indices = np.minimum(np.searchsorted(distinct_values, edges[frequencies > 1]) + 1, len(distinct_values) - 1)
    return np.union1d(edges, distinct_values[next_indices])


@kernel
def _encode_block(columns: Matrix, bins: Bins, start: int) -> None:
    """Fill `bins.codes` for the block at row `start`. Its binary searches run in lockstep, so their loads overlap."""
    codes = bins.codes[start : start + BLOCK_SIZE]
    indices = np.empty(len(codes), np.uint32)
    for k in range(len(columns)):
        values, span = columns[k, start : start + BLOCK_SIZE], bins.starts[k + 1] - bins.starts[k]
        indices[:] = bins.starts[k]
        while span > 1:
            half = np.uint32(span // 2)
            for i in range(len(indices)):  # NaN fails every comparison, so it stays in the first bin.
                indices[i] += half * np.uint32(bins.min_values[indices[i] + half] <= values[i])
            span -= half
        for i in range(len(indices)):
            codes[i, k] = indices[i]
