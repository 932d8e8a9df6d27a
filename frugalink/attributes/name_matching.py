"""Compare any name with the names of a job's records by IDF-weighted words, and find the most similar records."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from itertools import chain, product
from typing import NamedTuple

import numpy as np
import polars as pl
from rapidfuzz import fuzz, process

from frugalink.attributes.inverted_index import InvertedIndex, explode_words, tokenize_names
from frugalink.tokenization import LEGAL_FORM_REGEX, STOP_WORDS, tokenize_text

type Words = tuple[str, ...]

MAX_WORD_COUNT = 60
MIN_FUZZY_LENGTH, MIN_FUZZY_RATIO = 5, 80  # For two different words to align.
FUNCTION_WORD_WEIGHT = 0.3  # Of a stop word or a legal form. Other words weigh their IDF, which is at least 1.
AFFIX_LENGTH = 4
CLIPPED_WORD_SCORE = 0.75  # Of a word and its prefix, as in "Univ".
MAX_POSTINGS, MAX_COMPARED_NAMES = 300, 6  # For each search.

_FUNCTION_WORDS = STOP_WORDS | {*LEGAL_FORM_REGEX.split("|")}
_JOINER_PATTERN = re.compile(r"['’]|(?<=\b[^\W\d])\.(?=[^\W\d]\b)")  # As in "McDonald's" and "U.S.".


class Overlap(NamedTuple):
    """The fraction of each name's weight that aligns with the other name."""

    first: float
    second: float

    @property
    def similarity(self) -> float:
        return math.sqrt(self.first * self.second)


@lru_cache(maxsize=1 << 16)
def split_name(name: str) -> Words:
    return tuple(tokenize_text(_JOINER_PATTERN.sub("", name[: 20 * MAX_WORD_COUNT]))[:MAX_WORD_COUNT])


class NameMatcher:
    """The IDF of a word is that among the distinct `names`.

    Attributes:
        words: `index` and `word` of each word of `split_name` of each name.
        groups: For each name, the index of the first name with the same words.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self._names, series = names, pl.Series(names, dtype=pl.String)
        rows = (series.str.contains("['’.]") | (series.str.len_chars() > 2 * MAX_WORD_COUNT)).arg_true()
        texts = tokenize_names(series).scatter(rows, [" ".join(split_name(names[row])) for row in rows])
        self._name_index, self.words = InvertedIndex(texts), explode_words(texts)
        self.groups = self._name_index.compute_groups()
        is_first = self.groups == np.arange(len(names))
        self._distinct_words = self.words.filter(is_first[self.words["index"].to_numpy()])
        self._word_index = InvertedIndex(self._distinct_words["word"], self._distinct_words["index"])
        self._name_count, self._get_weight = int(is_first.sum()), cache(self._compute_weight)
        self._matches: dict[Words, list[tuple[int, Overlap]]] = {}

    def compare_words(self, first: Words, second: Words) -> Overlap:
        if not (first and second):
            return Overlap(0.0, 0.0)
        if "".join(first) == "".join(second):
            return Overlap(1.0, 1.0)
        shared = set(first) & set(second)
        first_scores, second_scores = dict.fromkeys(shared, 1.0), dict.fromkeys(shared, 1.0)
        if unaligned := [word for word in first if word not in shared and len(word) >= MIN_FUZZY_LENGTH]:
            for word in second:
                is_eligible = word not in shared and len(word) >= MIN_FUZZY_LENGTH
                if is_eligible and (
                    best := process.extractOne(word, unaligned, scorer=fuzz.ratio, score_cutoff=MIN_FUZZY_RATIO)
                ):
                    first_scores[best[0]] = second_scores[word] = best[1] / 100
        for word, other in product(set(first) - first_scores.keys(), set(second) - second_scores.keys()):
            if min(len(word), len(other)) >= AFFIX_LENGTH and (word.startswith(other) or other.startswith(word)):
                first_scores[word] = second_scores[other] = CLIPPED_WORD_SCORE
        return Overlap(self._compute_fraction(first, first_scores), self._compute_fraction(second, second_scores))

    def find_records(self, words: Words) -> list[tuple[int, Overlap]]:
        """Return the indices of the names that are most similar to `words`, which is the first of each overlap."""
        if words not in self._matches:
            postings = sorted(self._postings.find_indices(_list_keys(words), MAX_POSTINGS).values(), key=len)
            votes = Counter(chain.from_iterable(postings))
            nearest = [split_name(self._names[index]) for index, _ in votes.most_common(4 * MAX_COMPARED_NAMES)]
            texts = [" ".join(name) for name in nearest]
            best = process.extract(" ".join(words), texts, scorer=fuzz.token_sort_ratio, limit=MAX_COMPARED_NAMES)
            names = dict.fromkeys([words, *(nearest[index] for _, _, index in best)])
            indices = self._name_index.find_indices([" ".join(name) for name in names])
            self._matches[words] = [
                (index, overlap)
                for name in names
                if (overlap := self.compare_words(words, name)).similarity >= 0.5
                for index in indices.get(" ".join(name), ())
            ]
        return self._matches[words]

    @cached_property
    def _postings(self) -> InvertedIndex:
        """The distinct names by each of `_list_keys`."""
        content, word = self._distinct_words.filter(~pl.col("word").is_in(_FUNCTION_WORDS)), pl.col("word")
        affixes = word.str.head(AFFIX_LENGTH) + ">", ("<" + word.str.tail(AFFIX_LENGTH)).alias("word")
        joined = content.set_sorted("index").group_by("index").agg(word).with_columns(word.list.join(""))
        keys = pl.concat([joined, content, *map(content.with_columns, affixes)])
        return InvertedIndex(keys["word"], keys["index"])

    def _compute_weight(self, word: str) -> float:
        if word in _FUNCTION_WORDS:
            return FUNCTION_WORD_WEIGHT
        return 1 + math.log((self._name_count + 20) / (max(self._word_index.count_indices([word])[0], 1) + 1))

    def _compute_fraction(self, words: Words, scores: dict[str, float]) -> float:
        total = aligned = 0.0
        for word in words:
            total += (weight := self._get_weight(word))
            aligned += weight * scores.get(word, 0.0)
        return aligned / total


def _list_keys(words: Words) -> list[str]:
    """A typo leaves a word's prefix or its suffix intact. The joined words find a name that is spaced differently."""
    content = [word for word in words if word not in _FUNCTION_WORDS]
    affixes = (*(f"{word[:AFFIX_LENGTH]}>", f"<{word[-AFFIX_LENGTH:]}") for word in content)
    return ["".join(content), *content, *affixes]
