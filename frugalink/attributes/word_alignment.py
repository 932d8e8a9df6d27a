"""Align the words of two values, and measure the words that remain.

Token overlap measures how much two values share. Alignment measures whether they contradict each other: "Apex Freight
Forwarding" and "Orion Freight Forwarding" share most words, but each has a rare word that the other lacks.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
lazy from nicknames import name_triplets

from frugalink.attributes import names
from frugalink.attributes.comparators import Comparator, Float32s
from frugalink.attributes.encoding import Counts, Indices, TokenSets, concatenate_code_points
from frugalink.attributes.token_overlap import prefetch_tokens
from frugalink.intrinsics import count_bits
from frugalink.jit import non_allocating_kernel
from frugalink.tokenization import STOP_WORDS

type Letters = NDArray[np.uint32]

# The rows that `_align_words` writes.
ALIGNMENT_METRICS = (
    names.ALIGNED_FRACTION,
    names.WORD_CONFLICT,
    names.EXTRA_WORD,
    names.FIRST_WORD_CONFLICT,
    names.NICKNAME,
)
MAX_ALIGNED_WORDS = 32  # Alignment takes quadratic time, so later words are ignored.
MIN_VARIANT_LENGTH, MAX_VARIANT_LENGTH, MIN_VARIANT_SIMILARITY = 5, 16, 0.75  # For "Aleksandr" and "Alexander".
# A word is the range `start:end` of the letters. `letter_mask` has one bit for each of its letters, modulo 32.
WORD = np.dtype(
    [
        *[("start", "i8"), ("end", "i8"), ("weight", "f4"), ("letter_mask", "u4")],
        *[("is_number", "?"), ("has_vowel", "?"), ("has_nickname", "?")],
    ],
    align=True,
)


def create_alignment_comparator(label: str, sets: TokenSets, idf: Float32s, is_person: bool) -> Comparator:
    """Create the ALIGNMENT_METRICS of the words `sets`. Nicknames align only if `is_person`."""
    vocabulary = sets.vocabulary
    letters, offsets = concatenate_code_points(vocabulary)
    words = np.empty(len(vocabulary), WORD)
    words["start"], words["end"] = offsets[:-1], offsets[1:] - 1
    words["weight"] = np.where(vocabulary.is_in([word for word in STOP_WORDS if len(word) > 1]).to_numpy(), 0, idf)
    words["letter_mask"] = np.bitwise_or.reduceat(np.uint32(1) << (letters & 31), offsets[:-1])
    words["is_number"] = vocabulary.str.contains(r"[0-9]|^(i{2,3}|iv|vi{1,3}|ix|xi{1,3})$").to_numpy()
    words["has_vowel"] = vocabulary.str.contains(".[aeiou]").to_numpy()
    nickname_keys = _encode_nicknames(vocabulary) if is_person else np.empty(0, np.int64)
    words["has_nickname"] = False
    words["has_nickname"][np.append(nickname_keys >> 32, nickname_keys & 0xFFFFFFFF)] = True
    metrics: Sequence[str] = ALIGNMENT_METRICS if is_person else ALIGNMENT_METRICS[:-1]

    def compare_records(left: Indices, right: Indices) -> Float32s:
        a, b = sets.codes.take(left), sets.codes.take(right)
        result = np.full((len(ALIGNMENT_METRICS), len(a)), np.nan, np.float32)
        _align_words(a, b, sets.starts, sets.tokens, words, letters, nickname_keys, is_person, result)
        return result[: len(metrics)]

    return Comparator(tuple(f"{label}: {metric}" for metric in metrics), compare_records)


@cache
def load_nicknames() -> pl.DataFrame:
    """Return English given names in the column "name", and a nickname of each in the column "nickname"."""
    rows = [(row.name1, row.name2) for row in name_triplets() if row.relationship == "has_nickname"]
    return pl.DataFrame(rows, schema=["name", "nickname"], orient="row")


def _encode_nicknames(vocabulary: pl.Series) -> Counts:
    """Return the sorted keys `smaller_token << 32 | larger_token` of each name and nickname in `vocabulary`."""
    nicknames = load_nicknames()
    tokens = vocabulary.is_in(pl.concat(nicknames.get_columns()).implode()).arg_true().cast(pl.Int64)
    encoded = nicknames.select(pl.all().replace_strict(vocabulary[tokens], tokens, default=None)).drop_nulls()
    return np.unique(np.sort(encoded.to_numpy().astype(np.int64), axis=1) @ np.array([1 << 32, 1]))


@non_allocating_kernel
def _align_words(
    left: Indices,
    right: Indices,
    starts: Counts,
    tokens: Indices,
    words: Any,
    letters: Letters,
    nickname_keys: Counts,
    is_person: bool,
    result: Float32s,
) -> None:
    """Write the ALIGNMENT_METRICS of each pair of value codes to `result`, unless either value has no word."""
    for pair in range(len(left)):
        prefetch_tokens(left, pair, starts, tokens, words)
        prefetch_tokens(right, pair, starts, tokens, words)
        a = tokens[starts[left[pair]] : starts[left[pair] + 1]][:MAX_ALIGNED_WORDS]
        b = tokens[starts[right[pair]] : starts[right[pair] + 1]][:MAX_ALIGNED_WORDS]
        if not (len(a) and len(b)):
            continue
        aligned_a, aligned_b, has_nickname = _find_similar_words(a, b, words, letters, nickname_keys, is_person)
        total_a, remaining_a, conflict_a = _measure_unaligned_words(a, aligned_a, words)
        total_b, remaining_b, conflict_b = _measure_unaligned_words(b, aligned_b, words)
        result[0, pair] = 1 - (remaining_a + remaining_b) / max(total_a + total_b, 1e-9)
        result[1, pair], result[2, pair] = min(conflict_a, conflict_b), max(conflict_a, conflict_b)
        result[3, pair], result[4, pair] = not (aligned_a | aligned_b) & 1, has_nickname


@non_allocating_kernel
def _find_similar_words(
    a: Indices, b: Indices, words: Any, letters: Letters, nickname_keys: Counts, is_person: bool
) -> tuple[int, int, bool]:
    """Return bit masks of the aligned words of `a` and of `b`, and whether a nickname was needed."""
    equal_a = equal_b = 0
    for i in range(len(a)):
        for j in range(len(b)):
            equal_a, equal_b = equal_a | (a[i] == b[j]) << i, equal_b | (a[i] == b[j]) << j
    # Only equal words are excluded from further tests, so the result is independent of the order of `a` and `b`.
    marks_a, marks_b = _find_joined_words(a, b, equal_a, equal_b, words, letters)
    joined_b, joined_a = _find_joined_words(b, a, equal_b, equal_a, words, letters)
    marks_a, marks_b, has_nickname = marks_a | joined_a, marks_b | joined_b, False
    for i in range(len(a)):
        for j in range(0 if equal_a >> i & 1 else len(b)):
            if equal_b >> j & 1:
                continue
            is_similar = _is_variant(words[a[i]], words[b[j]], letters, is_person)
            if not is_similar and words[a[i]].has_nickname and words[b[j]].has_nickname:
                is_similar = _contains_key(nickname_keys, np.int64(min(a[i], b[j])) << 32 | max(a[i], b[j]))
                has_nickname |= is_similar
            if is_similar:
                marks_a, marks_b = marks_a | 1 << i, marks_b | 1 << j
    return equal_a | marks_a, equal_b | marks_b, has_nickname


@non_allocating_kernel
def _measure_unaligned_words(tokens: Indices, aligned: int, words: Any) -> tuple[float, float, float]:
    """Return the total weight, the unaligned weight, and the maximum unaligned weight relative to the maximum."""
    total = remaining = max_weight = max_remaining = 0.0
    for index in range(len(tokens)):
        weight = words[tokens[index]].weight
        total, max_weight = total + weight, max(max_weight, weight)
        weight *= ~aligned >> index & 1
        remaining, max_remaining = remaining + weight, max(max_remaining, weight)
    return total, remaining, max_remaining / max(max_weight, 1e-9)


@non_allocating_kernel
def _find_joined_words(
    a: Indices, b: Indices, equal_a: int, equal_b: int, words: Any, letters: Letters
) -> tuple[int, int]:
    """Return bit masks of the words of `a` that join prefixes of consecutive words of `b`, and of those words.

    Examples are "20mg" for "20 mg", "natwest" for "national westminster", and "boa" for "bank of america".
    """
    marks_a = marks_b = 0
    for i in range(len(a)):
        joined = words[a[i]]
        for first in range(0 if equal_a >> i & 1 else len(b) - 1):
            if letters[joined.start] != letters[words[b[first]].start]:
                continue
            position, parts, part_count = joined.start, 0, 0
            for j in range(first, len(b)):
                part = words[b[j]]
                length = _count_common_prefix(letters, position, joined.end, part.start, part.end)
                if length and not equal_b >> j & 1 and (length == part.end - part.start or not part.is_number):
                    position, parts, part_count = position + length, parts | 1 << j, part_count + 1
                elif part.weight or not part_count:
                    break
            if position == joined.end and part_count > 1:
                marks_a, marks_b = marks_a | 1 << i, marks_b | parts
    return marks_a, marks_b


@non_allocating_kernel
def _is_variant(a: Any, b: Any, letters: Letters, is_person: bool) -> bool:
    """Return whether one of two distinct words is a misspelling, a clipping or a contraction of the other."""
    if a.is_number or b.is_number:
        return False
    short, long = (a, b) if a.end - a.start <= b.end - b.start else (b, a)
    min_length, max_length = short.end - short.start, long.end - long.start
    prefix, suffix = _count_common_prefix(letters, short.start, short.end, long.start, long.end), 0
    while prefix + suffix < min_length and letters[short.end - 1 - suffix] == letters[long.end - 1 - suffix]:
        suffix += 1
    common = prefix + suffix
    is_transposition = (
        min_length == max_length == common + 2
        and letters[short.start + prefix] == letters[long.start + prefix + 1]
        and letters[short.start + prefix + 1] == letters[long.start + prefix]
    )
    is_substitution = min_length == max_length == common + 1
    is_insertion = common == min_length == max_length - 1
    if prefix == min_length or (is_substitution and common >= 3):
        return True
    if (is_insertion or is_transposition) and max_length >= (3 if is_person else 4):
        return True
    is_contraction = prefix > 0 and (not short.has_vowel or (suffix > 0 and not is_person))  # "mfg", or "natl".
    if is_contraction and not short.letter_mask & ~long.letter_mask:
        position = short.start
        for index in range(long.start, long.end):
            position += position < short.end and letters[position] == letters[index]
        if position == short.end:
            return True
    if not is_person or min_length < MIN_VARIANT_LENGTH or max_length > MAX_VARIANT_LENGTH:
        return False
    required_length = MIN_VARIANT_SIMILARITY * (min_length + max_length) / 2
    upper_bound = min_length - count_bits(short.letter_mask & ~long.letter_mask)  # It rejects most pairs cheaply.
    return upper_bound >= required_length and _count_common_subsequence(short, long, letters) >= required_length


@non_allocating_kernel
def _count_common_prefix(letters: Letters, a: int, a_end: int, b: int, b_end: int) -> int:
    length = 0
    while a + length < a_end and b + length < b_end and letters[a + length] == letters[b + length]:
        length += 1
    return length


@non_allocating_kernel
def _count_common_subsequence(a: Any, b: Any, letters: Letters) -> int:
    """Return the length of the longest common subsequence, by the bit-parallel algorithm of Crochemore et al."""
    row = (1 << 32) - 1
    for j in range(b.start, b.end):
        matches = 0
        for i in range(a.end - a.start):
            matches |= (letters[a.start + i] == letters[j]) << i
        row = (row + (row & matches)) | (row & ~matches)
    return count_bits(~row & (1 << a.end - a.start) - 1)


@non_allocating_kernel
def _contains_key(sorted_keys: Counts, key: int) -> bool:
    low, high = 0, len(sorted_keys)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if sorted_keys[middle] < key else (low, middle)
    return low < len(sorted_keys) and sorted_keys[low] == key
