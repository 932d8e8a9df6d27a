"""IDF-weighted overlap of two token sets, with fuzzy matching of tokens."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from frugalink.attributes import names
from frugalink.attributes.encoding import Counts, Indices
from frugalink.intrinsics import prefetch
from frugalink.jit import kernel, non_allocating_kernel

# The rows that `compute_overlap` returns.
OVERLAP_METRICS = (
    names.COSINE,
    names.SHARED_WEIGHT,
    names.MAX_SHARED_IDF,
    names.CONTAINMENT,
    names.MIN_UNSHARED_WEIGHT,
    names.MAX_UNSHARED_WEIGHT,
    names.FUZZY_SHARED_WEIGHT,
    names.SHARED_COUNT,
)
TERM = np.dtype([("weight", "f4"), ("signature", "i4")], align=True)
MAX_FUZZY_COMPARISONS = 400  # Fuzzy matching takes quadratic time, so it is skipped for long texts.


def encode_terms(weights: NDArray[np.float32], letters: NDArray[np.uint32], offsets: Counts) -> Any:
    """Return each token's `TERM`. A signature is its first two and last two letters, or one letter around two zeros."""
    positions = offsets[:-1], offsets[:-1] + 1, offsets[1:] - 3, offsets[1:] - 2
    shifted = [(letters.take(indices, mode="wrap") & 255) << 8 * (3 - byte) for byte, indices in enumerate(positions)]
    terms = np.zeros(len(weights), TERM)
    terms["weight"], terms["signature"][: len(offsets) - 1] = weights, np.bitwise_or.reduce(shifted).view(np.int32)
    return terms


@kernel
def compute_overlap(
    left: Indices,
    right: Indices,
    starts: Counts,
    tokens: Indices,
    terms: Any,
    letters: NDArray[np.uint32],
    offsets: Counts,
) -> NDArray[np.float32]:
    """Return the OVERLAP_METRICS of each pair of value codes, or NaN if either value has no token.

    `starts` and `tokens` are those of `TokenSets`. `terms`, `letters` and `offsets` encode its vocabulary. If the
    tokens have no text, only equal tokens match.
    """
    result = np.full((len(OVERLAP_METRICS), len(left)), np.nan, np.float32)
    in_left = np.zeros(len(terms), np.uint8)  # 1 if only the left value has the token, 2 if both do.
    unmatched = np.empty(MAX_FUZZY_COMPARISONS + 1, np.int32)  # The tokens that only the right value has.
    signatures = np.empty_like(unmatched)
    for pair in range(len(left)):
        prefetch_tokens(left, pair, starts, tokens, terms)
        prefetch_tokens(right, pair, starts, tokens, terms)
        a, a_end = starts[left[pair]], starts[left[pair] + 1]
        b, b_end = starts[right[pair]], starts[right[pair] + 1]
        if a == a_end or b == b_end:
            continue
        use_fuzzy = len(offsets) > 1 and (a_end - a) * (b_end - b) <= MAX_FUZZY_COMPARISONS
        total_a = total_b = squares_a = squares_b = shared = dot_product = max_shared = fuzzy_shared = 0.0
        shared_count = unmatched_count = 0
        for index in range(a, a_end):
            token = np.uint32(tokens[np.uint64(index)])
            weight, in_left[token] = terms[token].weight, 1
            total_a, squares_a = total_a + weight, squares_a + weight * weight
        for index in range(b, b_end):  # Branchless, since these branches would be unpredictable.
            token = np.uint32(tokens[np.uint64(index)])
            weight, is_shared = terms[token].weight, in_left[token]
            in_left[token] = 2 * is_shared
            total_b, squares_b = total_b + weight, squares_b + weight * weight
            weight *= is_shared
            shared, dot_product, max_shared = shared + weight, dot_product + weight * weight, max(max_shared, weight)
            unmatched[unmatched_count], signatures[unmatched_count] = token, terms[token].signature
            shared_count, unmatched_count = shared_count + is_shared, unmatched_count + (use_fuzzy & (is_shared == 0))
        matched_a = matched_b = shared
        for index in range(a, a_end):
            s = np.uint32(tokens[np.uint64(index)])
            signature, has_similar = terms[s].signature, False
            for j in range(unmatched_count):  # This branchless pass rejects most tokens.
                has_similar |= _may_be_similar(signature, signatures[j])
            for j in range(unmatched_count if has_similar & (in_left[s] == 1) else 0):
                t = unmatched[j]
                if t == 0 or not _may_be_similar(signature, signatures[j]):
                    continue
                similarity = _compare_tokens(letters, offsets[s], offsets[s + 1] - 1, offsets[t], offsets[t + 1] - 1)
                if similarity:
                    fuzzy_shared += similarity * min(terms[s].weight, terms[t].weight)
                    matched_a, matched_b = matched_a + terms[s].weight, matched_b + terms[t].weight
                    unmatched[j] = 0
                    break
            in_left[s] = 0
        result[0, pair] = dot_product / np.sqrt(squares_a * squares_b)
        result[1, pair] = shared + fuzzy_shared
        result[2, pair] = max_shared
        result[3, pair] = max(matched_a / total_a, matched_b / total_b)
        result[4, pair] = min(total_a - matched_a, total_b - matched_b)
        result[5, pair] = max(total_a - matched_a, total_b - matched_b)
        result[6, pair] = fuzzy_shared
        result[7, pair] = shared_count
    return result


@kernel
def compute_omitted_weights(
    source: Indices, target: Indices, starts: Counts, tokens: Indices, weights: NDArray[np.float32], rows: Indices
) -> NDArray[np.float32]:
    """Return the total, relative and maximum weight of the tokens of each `source` value that `target` lacks.

    Pair `p` uses the token weights `weights[rows[p]]`.
    """
    result = np.full((3, len(source)), np.nan, np.float32)
    last_seen = np.zeros(weights.shape[1], np.int32)
    for pair in range(len(source)):
        for index in range(starts[target[pair]], starts[target[pair] + 1]):
            last_seen[tokens[index]] = pair + 1
        total = omitted = max_omitted = 0.0
        for index in range(starts[source[pair]], starts[source[pair] + 1]):
            weight = weights[rows[pair], tokens[index]]
            total += weight
            if last_seen[tokens[index]] <= pair:
                omitted, max_omitted = omitted + weight, max(max_omitted, weight)
        if total and target[pair]:
            result[0, pair], result[1, pair], result[2, pair] = omitted, omitted / total, max_omitted
    return result


@non_allocating_kernel
def prefetch_tokens(codes: Indices, pair: int, starts: Counts, tokens: Indices, table: Any) -> None:
    """Prefetch, for later pairs, the offsets, then the tokens, and then each token's element of `table`."""
    last = len(codes) - 1
    prefetch(starts, codes[min(pair + 12, last)])
    code = codes[min(pair + 8, last)]
    prefetch(tokens, starts[code])
    prefetch(tokens, starts[code + 1] - 1)
    code = codes[min(pair + 4, last)]
    for index in range(starts[code], starts[code + 1]):
        prefetch(table, tokens[np.uint64(index)])


@non_allocating_kernel
def _may_be_similar(a: int, b: int) -> bool:
    """Return whether two signatures share their prefix, suffix or outer letters, or one is the other's initial."""
    difference, is_initial = a ^ b, (a & 0xFF0000 == 0) | (b & 0xFF0000 == 0)
    has_same_outer_letters = (difference >> 24 == 0) & (is_initial | (difference & 0xFF == 0))
    return has_same_outer_letters | (difference >> 16 == 0) | (difference & 0xFFFF == 0)


@non_allocating_kernel
def _compare_tokens(letters: NDArray[np.uint32], a: int, a_end: int, b: int, b_end: int) -> float:
    """Return a positive similarity if two distinct tokens are one edit apart or one truncates the other, else 0."""
    min_length, max_length = min(a_end - a, b_end - b), max(a_end - a, b_end - b)
    prefix = suffix = 0  # The lengths of the common prefix and the common suffix.
    while prefix < min_length and letters[a + prefix] == letters[b + prefix]:
        prefix += 1
    while prefix + suffix < min_length and letters[a_end - 1 - suffix] == letters[b_end - 1 - suffix]:
        suffix += 1
    common = prefix + suffix
    is_transposition = (
        min_length == max_length == common + 2
        and letters[a + prefix] == letters[b + prefix + 1]
        and letters[a + prefix + 1] == letters[b + prefix]
    )
    is_typo = (common >= max_length - 1 and common >= 3) or (is_transposition and common >= 2)
    is_truncation = common == min_length and (common >= 4 or (prefix == min_length and letters[a] > 57))  # 57 is "9".
    return common / max_length if is_typo or is_truncation else 0.0
