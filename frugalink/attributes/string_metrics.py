"""String similarity of encoded values.

rapidfuzz defines each score. It takes about 300 ns to read a pair of Python strings, so the frequent case, short
ASCII values, runs in bit-parallel kernels that give the same results.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import process
from rapidfuzz.distance import OSA, Indel, JaroWinkler, Prefix

from frugalink.attributes.encoding import Counts, EncodedColumn, Indices
from frugalink.intrinsics import PREFETCH_DISTANCE, count_bits, prefetch
from frugalink.jit import kernel, non_allocating_kernel

type StringScorer = Callable[..., float]  # A rapidfuzz scorer.
type Bytes = NDArray[np.uint8]
type Masks = NDArray[np.uint64]  # For each byte, one bit for each position at which the first string has it.

KERNEL_SCORERS = (OSA.distance, Indel.normalized_similarity, JaroWinkler.similarity, Prefix.similarity)
ZERO, ONE = np.uint64(0), np.uint64(1)


def score_strings(column: EncodedColumn, a: Indices, b: Indices, scorer: StringScorer) -> NDArray[np.float32]:
    """Apply `scorer` to the values of `column` with the codes `a` and `b`."""
    scores = np.full(len(a), scorer("same", "same"), np.float32)
    indices = np.flatnonzero((a != b) & (a > 0) & (b > 0))
    if scorer in KERNEL_SCORERS:
        results = _score_short_strings(*column.short_ascii_values, a[indices], b[indices], KERNEL_SCORERS.index(scorer))
        scores[indices], indices = results, indices[np.isnan(results)]
    if len(indices):
        texts = (column.distinct_strings.take(codes.take(indices)).tolist() for codes in (a, b))
        scores[indices] = process.cpdist(*texts, scorer=scorer, dtype=np.float32)
    return scores


@kernel
def _score_short_strings(
    text: Bytes, offsets: Counts, left: Indices, right: Indices, scorer_index: int
) -> NDArray[np.float32]:
    """Return `KERNEL_SCORERS[scorer_index]` of each pair of codes, or NaN if either has no bytes in `text`."""
    scores, masks = np.empty(len(left), np.float32), np.zeros(256, np.uint64)
    for pair in range(len(left)):
        far, near = min(pair + PREFETCH_DISTANCE, len(left) - 1), min(pair + PREFETCH_DISTANCE // 2, len(left) - 1)
        for codes in (left, right):
            prefetch(offsets, codes[far])
            prefetch(text, offsets[codes[near]])
        a, b = np.uint64(offsets[left[pair]]), np.uint64(offsets[right[pair]])
        a_length, b_length = np.uint64(offsets[left[pair] + 1]) - a, np.uint64(offsets[right[pair] + 1]) - b
        scores[pair] = _score_pair(text, a, a_length, b, b_length, masks, scorer_index)
    return scores


@non_allocating_kernel
def _score_pair(
    text: Bytes, a: np.uint64, a_length: np.uint64, b: np.uint64, b_length: np.uint64, masks: Masks, scorer_index: int
) -> float:
    if not (a_length and b_length):
        return np.nan
    prefix_length = ZERO
    while scorer_index >= 2 and prefix_length < min(a_length, b_length):
        if text[a + prefix_length] != text[b + prefix_length]:
            break
        prefix_length += ONE
    if scorer_index == 3:
        return float(prefix_length)
    for index in range(a_length):
        masks[text[a + index]] |= ONE << index
    if scorer_index == 0:
        score = _compute_edit_distance(masks, a_length, text[b : b + b_length])
    elif scorer_index == 1:
        row = ~ZERO  # The longest common subsequence, by the algorithm of Crochemore et al. (2001).
        for index in range(b, b + b_length):
            row = (row + (row & masks[text[index]])) | (row & ~masks[text[index]])
        score = 1 - (int(a_length + b_length) - 2 * count_bits(~row)) / (a_length + b_length)
    else:
        score = _compute_jaro(masks, a_length, text[b : b + b_length])
        score += min(int(prefix_length), 4) * 0.1 * (1 - score) if score > 0.7 else 0.0
    for index in range(a, a + a_length):
        masks[text[index]] = ZERO
    return score


@non_allocating_kernel
def _compute_edit_distance(masks: Masks, length: np.uint64, other: Bytes) -> float:
    """Return the optimal string alignment distance, by the algorithm of Hyyrö (2003)."""
    vertical_plus, vertical_minus, diagonal, previous_mask = ~ZERO, ZERO, ZERO, ZERO
    for byte in other:
        mask = masks[byte]
        transposed = (~diagonal & mask) << ONE & previous_mask
        diagonal = ((mask & vertical_plus) + vertical_plus ^ vertical_plus) | mask | vertical_minus | transposed
        horizontal_plus = (vertical_minus | ~(diagonal | vertical_plus)) << ONE | ONE
        horizontal_minus = (diagonal & vertical_plus) << ONE
        vertical_plus, vertical_minus = horizontal_minus | ~(diagonal | horizontal_plus), horizontal_plus & diagonal
        previous_mask = mask
    used_bits = (ONE << length) - ONE
    return float(len(other) + count_bits(vertical_plus & used_bits) - count_bits(vertical_minus & used_bits))


@non_allocating_kernel
def _compute_jaro(masks: Masks, length: np.uint64, other: Bytes) -> float:
    radius = max(max(int(length), len(other)) // 2 - 1, 0)
    window, matched, other_matched = (ONE << np.uint64(radius + 1)) - ONE, ZERO, ZERO
    for index in range(len(other)):
        candidates = masks[other[index]] & window & ~matched
        matched |= candidates & ~candidates + ONE  # The lowest bit.
        other_matched |= np.uint64(candidates != ZERO) << np.uint64(index)
        window = window << ONE | np.uint64(index < radius)
    match_count, mismatch_count = count_bits(matched), 0
    while matched:  # Compare the matched characters of both strings in order.
        index = count_bits(~other_matched & other_matched - ONE)
        mismatch_count += masks[other[index]] & matched & ~matched + ONE == ZERO
        matched, other_matched = matched & matched - ONE, other_matched & other_matched - ONE
    product = int(length) * len(other)  # One division, so that a score of exactly 0.7 is not rounded above it.
    numerator = match_count**2 * (int(length) + len(other)) + (match_count - mismatch_count // 2) * product
    return numerator / (3 * max(match_count, 1) * product)
