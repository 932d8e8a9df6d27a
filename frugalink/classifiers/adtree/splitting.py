"""The kernels of the histogram split search. `losses` defines the `statistics` of a row."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from frugalink.classifiers.adtree.bitsets import Indices
from frugalink.classifiers.adtree.losses import Statistics
from frugalink.classifiers.adtree.rules import NEITHER, NO, YES
from frugalink.classifiers.base import Scores
from frugalink.intrinsics import intrinsic, prefetch
from frugalink.jit import non_allocating_kernel

PREFETCH_ROW_COUNT = 6
GAIN_TOLERANCE = 1e-9  # Closer gains are a tie, which the first split wins, so that rounding does not change the tree.


class Split(NamedTuple):
    gain: float
    attribute: int  # -1 if no split exists.
    last_bin: int  # The last bin of the yes branch.
    next_bin: int  # The next non-empty bin.
    missing_branch: int


@intrinsic
def _add_pair(_: Any, pairs: Any, position: Any, pair: Any) -> Any:
    """Compute `pairs[position] += pair` as one SIMD addition. numba would emit two scalar additions."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector_type = ir.VectorType(ir.DoubleType(), 2)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        index = context.cast(builder, arguments[1], signature.args[1], types.intp)
        address = builder.bitcast(builder.gep(data, [index]), vector_type.as_pointer())
        addend = ir.Constant(vector_type, ir.Undefined)
        for lane in range(2):
            addend = builder.insert_element(addend, builder.extract_value(arguments[2], lane), ir.IntType(32)(lane))
        builder.store(builder.fadd(builder.load(address, align=8), addend), address, align=8)

    return types.void(pairs, position, pair), generate_code


@non_allocating_kernel
def fill_histogram(
    rows: Indices,
    codes: Any,
    starts: NDArray[np.int64],
    attributes: NDArray[np.int64],
    statistics: Statistics,
    row_weights: Scores,
    histogram: Statistics,
) -> None:
    """Set each bin of `attributes` to the weighted sum of the `statistics` of its `rows`."""
    for attribute in attributes:
        for bin_index in range(np.uint64(starts[attribute]), np.uint64(starts[attribute + 1])):
            histogram[bin_index] = 0
    for index, row in enumerate(rows):
        upcoming_codes = codes[rows[min(index + PREFETCH_ROW_COUNT, len(rows) - 1)]]
        for offset in range(0, len(upcoming_codes) + 31, 32):  # A cache line holds 32 codes.
            prefetch(upcoming_codes, offset)
        weighted = complex(statistics[row].real * row_weights[row], statistics[row].imag * row_weights[row])
        for attribute in attributes:
            _add_pair(histogram, codes[row, np.uint64(attribute)], weighted)


@non_allocating_kernel
def compute_gain(statistics: complex, is_logistic: bool, smoothing: float) -> float:
    """Return the loss reduction when a branch with these summed `statistics` gets its optimal score."""
    real, imag = statistics.real, statistics.imag
    if is_logistic:
        return real * real / (imag + smoothing)
    return real + imag - 2 * np.sqrt((real + smoothing) * (imag + smoothing))  # The total weight minus the paper's Z.


@non_allocating_kernel
def find_best_split(
    histogram: Statistics,
    starts: NDArray[np.int64],
    is_categorical: NDArray[np.bool_],
    attributes: NDArray[np.int64],
    stride: int,
    phase: int,
    is_logistic: bool,
    smoothing: float,
) -> Split:
    """Return the best split on `attributes`.

    For an attribute with many bins, only every `stride`-th threshold is evaluated, starting at `phase`. If the
    last bin of the yes branch is the bin of missing values, the split tests whether the value is missing. The
    exponential loss follows the reference algorithm, in which a missing value takes neither branch.
    """
    best = Split(-np.inf, -1, 0, 0, NEITHER)
    for attribute in attributes:
        missing_bin, end_bin = starts[attribute], starts[attribute + 1]
        missing_sum, present_sum = histogram[missing_bin], 0j
        for bin_index in range(missing_bin + 1, end_bin):
            present_sum += histogram[bin_index]
        routes_missing = is_logistic and missing_sum != 0
        if routes_missing and present_sum != 0:
            gain = compute_gain(missing_sum, is_logistic, smoothing)
            gain += compute_gain(present_sum, is_logistic, smoothing)
            if gain - GAIN_TOLERANCE > best.gain:
                best = Split(gain, attribute, missing_bin, missing_bin, YES)
        step = 1 if is_categorical[attribute] or end_bin - missing_bin <= 2 * stride else stride
        prefix_sum, previous_bin, next_candidate = 0j, missing_bin, missing_bin + 1 + phase % step
        for bin_index in range(missing_bin + 1, end_bin):
            bin_sum = histogram[bin_index]
            if bin_sum == 0:
                continue
            yes_sum, last_bin = (bin_sum, bin_index) if is_categorical[attribute] else (prefix_sum, previous_bin)
            prefix_sum += bin_sum
            previous_bin = bin_index
            if last_bin == missing_bin or bin_index < next_candidate:
                continue
            next_candidate = bin_index + step
            no_sum = present_sum - yes_sum
            yes_gain = compute_gain(yes_sum, is_logistic, smoothing)
            no_gain = compute_gain(no_sum, is_logistic, smoothing)
            if yes_gain + no_gain - GAIN_TOLERANCE > best.gain:
                best = Split(yes_gain + no_gain, attribute, last_bin, bin_index, NEITHER)
            if routes_missing:
                gain = compute_gain(yes_sum + missing_sum, is_logistic, smoothing) + no_gain
                if gain - GAIN_TOLERANCE > best.gain:
                    best = Split(gain, attribute, last_bin, bin_index, YES)
                gain = yes_gain + compute_gain(no_sum + missing_sum, is_logistic, smoothing)
                if gain - GAIN_TOLERANCE > best.gain:
                    best = Split(gain, attribute, last_bin, bin_index, NO)
    return best
