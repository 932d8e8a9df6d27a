"""Dictionary-encoded columns and token sets for numba kernels. Text is processed once per distinct value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.intrinsics import PREFETCH_DISTANCE, prefetch
from frugalink.jit import kernel
from frugalink.name_words import compute_offsets

type Indices = NDArray[np.int32]
type Hashes = NDArray[np.uint64]
type Counts = NDArray[np.int64]
type Transform = Callable[[pl.Expr], pl.Expr]

MAX_SHORT_VALUE_LENGTH = 63  # One bit for each character fits in a machine word.
IDF_RESOLUTION = 16  # IDF is rounded up to a multiple of its inverse, so that sums are exact in any order.
TRIGRAM_BUCKET_COUNT = 1 << 18  # Character trigrams are hashed into this many tokens.


@dataclass(frozen=True, eq=False)
class EncodedColumn:
    """A column as its `distinct_values` and each record's index into them. Code 0 is the missing value."""

    distinct_values: pl.Series
    codes: Indices

    @classmethod
    def from_series(cls, series: pl.Series) -> Self:
        series = series.alias("value").cast(pl.String)
        hashes = series.hash().to_numpy()
        hashes.flags.writeable = False  # Whether or not polars copied them, one compiled kernel suffices.
        codes, first_rows = _factorize_hashes(hashes, *_hash_missing_values())
        return cls(pl.concat([pl.Series("value", [""]), series.gather(first_rows)], rechunk=True), codes)

    def to_series(self) -> pl.Series:
        return self.distinct_values.gather(self.codes)

    def replace_values(self, replacements: pl.Series) -> EncodedColumn:
        """Replace each distinct value. `replacements` may contain duplicates and missing values."""
        encoded = EncodedColumn.from_series(replacements)
        return EncodedColumn(encoded.distinct_values, encoded.codes[self.codes])

    def map_values(self, transform: Transform) -> EncodedColumn:
        return self.replace_values(self.transform_distinct_values(transform))

    def transform_distinct_values(self, transform: Transform) -> pl.Series:
        return self.distinct_values.to_frame("value").lazy().select(transform(pl.col("value"))).collect().to_series()

    @cached_property
    def distinct_strings(self) -> NDArray[np.object_]:
        return self.distinct_values.to_numpy()

    @cached_property
    def short_ascii_values(self) -> tuple[NDArray[np.uint8], Counts]:
        """The concatenated bytes of the distinct values and their offsets. A long or non-ASCII value is empty."""
        values, lengths = self.distinct_values, self.distinct_values.str.len_bytes()
        is_included = (lengths <= MAX_SHORT_VALUE_LENGTH) & (lengths == values.str.len_chars())
        text = np.frombuffer(values.filter(is_included).str.join().item().encode(), np.uint8).copy()
        return text, compute_offsets(lengths * is_included.cast(pl.UInt32))

    @property
    def hashes(self) -> Hashes:
        return self.distinct_values.hash().to_numpy(writable=True)

    @property
    def record_counts(self) -> Counts:
        """The number of records with each distinct value."""
        return np.bincount(self.codes, minlength=len(self.distinct_values))


@dataclass(frozen=True, eq=False)
class TokenSets:
    """The token set of each distinct value, in CSR form: code `c` has `tokens[starts[c]:starts[c + 1]]`."""

    codes: Indices
    starts: Counts
    tokens: Indices
    record_counts: Counts  # The number of records with each token.
    hashes: Hashes  # Of each token.
    vocabulary: pl.Series  # The text of each token. Empty for trigrams.
    columns: tuple[EncodedColumn, ...] = ()  # The columns whose words these are.

    @classmethod
    def from_words(cls, column: EncodedColumn) -> Self:
        word_lists = column.distinct_values.str.split(" ")
        words = EncodedColumn.from_series(word_lists.explode())
        lengths = word_lists.list.len().to_numpy().astype(np.int64)
        sets = _build_sets(lengths, words.codes, column.record_counts, len(words.distinct_values))
        return cls(column.codes, *sets, words.hashes, words.distinct_values, (column,))

    @classmethod
    def from_trigrams(cls, column: EncodedColumn) -> Self:
        """Tokenize into character trigrams, which are robust to typos and missing spaces."""
        letters, offsets = concatenate_code_points(column.distinct_values)
        sets = _build_sets(np.diff(offsets), _hash_trigrams(letters), column.record_counts, TRIGRAM_BUCKET_COUNT)
        hashes = np.arange(TRIGRAM_BUCKET_COUNT, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        return cls(column.codes, *sets, hashes, column.distinct_values.clear())

    @classmethod
    def from_union(cls, fields: Sequence[Self]) -> Self:
        """Combine each record's words from all `fields`."""
        if len(fields) == 1:
            return fields[0]
        words = EncodedColumn.from_series(pl.concat([field.vocabulary for field in fields]))
        token_maps = np.split(words.codes, np.cumsum([len(field.vocabulary) for field in fields])[:-1])
        lengths = np.zeros(len(fields[0].codes), np.int64)
        for field in fields:
            lengths += np.diff(field.starts).take(field.codes)
        tokens, write_offsets = np.empty(lengths.sum(), np.int32), np.cumsum(lengths) - lengths
        for field, token_map in zip(fields, token_maps, strict=True):
            _append_tokens(field.codes, field.starts, token_map.take(field.tokens), tokens, write_offsets)
        sets = _build_sets(lengths, tokens, np.ones_like(lengths), len(words.distinct_values))
        codes, columns = np.arange(len(lengths), dtype=np.int32), tuple(*field.columns for field in fields)
        return cls(codes, *sets, words.hashes, words.distinct_values, columns)


@dataclass(frozen=True, eq=False)
class Terms:
    """The distinct values or tokens of some records. `label` identifies their source across partitions."""

    label: str
    hashes: Hashes
    record_counts: Counts


class TermFrequencies:
    """Frequencies of values and tokens, for records that are all in memory."""

    def __init__(self, record_count: int) -> None:
        self.record_count = record_count
        # Without this minimum, the frequency table that Dask workers share would grow with the number of records.
        self.min_count = max(1, record_count // 1_000_000)

    def get_counts(self, terms: Terms) -> Counts:
        """Return the number of records with each of `terms`."""
        return np.maximum(terms.record_counts, self.min_count)


def compute_idf(counts: Counts, population_size: int) -> NDArray[np.float32]:
    return (np.ceil(IDF_RESOLUTION * np.log1p(population_size / counts)) / IDF_RESOLUTION).astype(np.float32)


def concatenate_code_points(texts: pl.Series) -> tuple[NDArray[np.uint32], Counts]:
    """Return the zero-terminated code points of all `texts` in one array, and the offset of each text."""
    letters = np.frombuffer((texts + "\0").str.join().item().encode("utf-32-le"), np.uint32).copy()
    return letters, compute_offsets(texts.str.len_chars() + 1)


@cache
def _hash_missing_values() -> tuple[np.uint64, ...]:
    return tuple(pl.Series(["", None]).hash().to_numpy())


@kernel
def _factorize_hashes(hashes: Hashes, empty_hash: np.uint64, null_hash: np.uint64) -> tuple[Indices, Indices]:
    """Return a code for each of `hashes`, from 1 in order of first occurrence, and the first row of each code."""
    capacity = 4
    while capacity < 2 * len(hashes):
        capacity *= 2
    slots = np.zeros(capacity, np.int32)
    codes, first_rows = np.empty(len(hashes), np.int32), np.empty(len(hashes), np.int32)
    code_count = 0
    for row in range(len(hashes)):
        prefetch(slots, np.int64(hashes[min(row + PREFETCH_DISTANCE, len(hashes) - 1)]) & (capacity - 1))
        if (hashes[row] == empty_hash) | (hashes[row] == null_hash):
            codes[row] = 0
            continue
        slot = np.int64(hashes[row]) & (capacity - 1)
        while slots[slot] and hashes[first_rows[slots[slot] - 1]] != hashes[row]:
            slot = (slot + 1) & (capacity - 1)
        if not slots[slot]:
            first_rows[code_count] = row
            code_count += 1
            slots[slot] = code_count
        codes[row] = slots[slot]
    return codes, first_rows[:code_count]


@kernel
def _hash_trigrams(letters: NDArray[np.uint32]) -> Indices:
    """Return the token of the trigram centred on each letter. Texts are space-padded; a terminator has token 0."""
    tokens = np.zeros(len(letters), np.int32)
    for index in range(len(letters) - 1):
        if letters[index]:
            trigram_hash = 0
            for letter in (letters[index - 1], letters[index], letters[index + 1]):
                trigram_hash = (trigram_hash + (letter if letter else 32)) * 1_000_003 % 2_147_483_647
            tokens[index] = 1 + trigram_hash % (TRIGRAM_BUCKET_COUNT - 1)
    return tokens


@kernel
def _append_tokens(codes: Indices, starts: Counts, tokens: Indices, output: Indices, write_offsets: Counts) -> None:
    for record, code in enumerate(codes):
        for index in range(starts[code], starts[code + 1]):
            output[write_offsets[record]] = tokens[index]
            write_offsets[record] += 1


@kernel
def _build_sets(
    lengths: Counts, tokens: Indices, value_counts: Counts, vocabulary_size: int
) -> tuple[Counts, Indices, Counts]:
    """Drop token 0 and repeated tokens from each value. Return the `starts`, `tokens` and `record_counts`."""
    starts, unique_tokens = np.zeros(len(lengths) + 1, np.int64), np.empty(len(tokens), np.int32)
    record_counts, last_seen = np.zeros(vocabulary_size, np.int64), np.zeros(vocabulary_size, np.int32)
    read_offset = write_offset = 0
    for code in range(len(lengths)):
        for token in tokens[read_offset : read_offset + lengths[code]]:
            if token and last_seen[token] <= code:
                last_seen[token] = code + 1
                record_counts[token] += value_counts[code]
                unique_tokens[write_offset] = token
                write_offset += 1
        read_offset += lengths[code]
        starts[code + 1] = write_offset
    return starts, unique_tokens[:write_offset], record_counts
