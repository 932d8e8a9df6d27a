"""IDF-weighted substrings that two names share, as "marjoram" and "majorana" do."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from frugalink.attributes.encoding import Counts, EncodedColumn, Indices
from frugalink.jit import kernel
from frugalink.log_odds import Floats
from frugalink.name_words import flatten_words, to_code_points

type Splitter = Callable[[pl.LazyFrame], pl.LazyFrame]  # Gives a row for each substring of the column "text".

# Spellings that vary between languages in loanwords.
_PHONETIC_RULES = {"ph": "f", "th": "t", "ch": "c", "rh": "r", "ae": "e", "oe": "e", "ou": "u", "qu": "c"}
_PHONETIC_RULES |= {"k": "c", "y": "i", "j": "i", "z": "s", "w": "v"}


class SubstringIndex:
    """The distinct substrings of each name, as `split` extracts them from its words, and their IDF.

    `sides` holds the names of the left and the right side as lists of words, or only one series if they are the same.
    """

    def __init__(self, sides: Sequence[pl.Series], split: Splitter) -> None:
        words, first_words = flatten_words(pl.concat(sides))
        column = EncodedColumn.from_series(words)
        texts = pl.LazyFrame({"text": _to_phonetic_forms(column.distinct_values)})
        parts = split(texts.with_row_index("word").slice(1)).drop_nulls().collect()
        encoded, word_starts = EncodedColumn.from_series(parts["text"]), parts["word"].to_numpy()
        word_starts = np.searchsorted(word_starts, np.arange(len(column.distinct_values) + 1))
        self.substrings = encoded.distinct_values
        self.starts, self.tokens = _collect_tokens(first_words, column.codes, word_starts, encoded.codes)
        self.right_offset = np.int32(len(sides[0]) if len(sides) > 1 else 0)
        tokens_by_side = self.tokens[: self.starts[len(sides[0])]], self.tokens[self.starts[self.right_offset] :]
        self.counts = np.array([np.bincount(tokens, minlength=len(self.substrings)) for tokens in tokens_by_side])
        self.set_frequencies(self.counts, (len(sides[0]), len(sides[-1])))

    def set_frequencies(self, counts: Counts, name_counts: Sequence[int]) -> None:
        """Compute the IDF from each side's `counts` of the `substrings`, among that side's `name_counts`."""
        left_counts, right_counts = np.maximum(counts, 1)
        self.idf = np.log((name_counts[0] + 1) * (name_counts[1] + 1) / left_counts / right_counts) / 2

    def compute_overlap(self, left_rows: Indices, right_rows: Indices) -> Floats:
        """Return two rows with a column for each pair: the total IDF of the shared substrings, and the cosine."""
        return _compute_overlap(self.starts, self.tokens, self.idf, left_rows, right_rows + self.right_offset)


def split_prefixes(words: pl.LazyFrame) -> pl.LazyFrame:
    text = pl.col("text")
    prefixes = words.with_columns(length=pl.int_ranges(3, text.str.len_chars().clip(2, 8) + 1)).explode("length")
    return prefixes.with_columns(text.str.head(pl.col("length")))


def split_ngrams(words: pl.LazyFrame) -> pl.LazyFrame:
    text, length = pl.col("text"), pl.col("length")
    padded = words.with_columns(text=" " + text + " ", length=pl.lit([3, 4])).explode("length")
    ngrams = padded.with_columns(start=pl.int_ranges(text.str.len_chars() - length + 1)).explode("start")
    return ngrams.with_columns(text.str.slice(pl.col("start"), length))


def _to_phonetic_forms(words: pl.Series) -> pl.Series:
    """Apply `_PHONETIC_RULES`, and replace each double letter with a single one."""
    texts = words.str.to_lowercase().str.replace_many(_PHONETIC_RULES, leftmost=True)
    letters = map(chr, np.flatnonzero(np.bincount(to_code_points(texts))))
    return texts.str.replace_many({"aa": "a"} | {2 * letter: letter for letter in letters if not letter.isdecimal()})


@kernel
def _collect_tokens(first_words: Counts, words: Indices, starts: Counts, tokens: Indices) -> tuple[Counts, Indices]:
    """Return the distinct tokens of each name's `words`, in CSR form."""
    capacity = 1
    for word in words:
        capacity += starts[word + 1] - starts[word]
    name_starts, name_tokens = np.zeros(len(first_words), np.int64), np.empty(capacity, np.int32)
    last_names, end = np.zeros(len(tokens) + 1, np.int32), 0
    for name in range(1, len(first_words)):
        for position in range(first_words[name - 1], first_words[name]):
            for index in range(starts[words[position]], starts[words[position] + 1]):
                name_tokens[end] = tokens[index]
                end += last_names[tokens[index]] != name
                last_names[tokens[index]] = name
        name_starts[name] = end
    return name_starts, name_tokens[:end]


@kernel
def _compute_overlap(starts: Counts, tokens: Indices, idf: Floats, left: Indices, right: Indices) -> Floats:
    result, last_pairs = np.zeros((2, len(left))), np.zeros(len(idf), np.int32)
    for pair in range(len(left)):
        left_squares, right_squares, shared, dot_product = 1e-9, 1e-9, 0.0, 0.0
        for index in range(starts[left[pair]], starts[left[pair] + 1]):
            token = np.uint32(tokens[np.uint64(index)])
            left_squares += idf[token] ** 2
            last_pairs[token] = pair + 1
        for index in range(starts[right[pair]], starts[right[pair] + 1]):
            token = np.uint32(tokens[np.uint64(index)])
            right_squares += idf[token] ** 2
            weight = idf[token] * (last_pairs[token] > pair)
            shared, dot_product = shared + weight, dot_product + weight**2
        result[0, pair], result[1, pair] = shared, dot_product / np.sqrt(left_squares * right_squares)
    return result
