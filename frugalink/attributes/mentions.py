"""Find record names in a search snippet, and compute attributes from their positions.

A *mention* is an occurrence of a full name. A *co-occurrence* is a mention near another record's full name, or
near some of its words.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, product, starmap
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.attributes.inverted_index import InvertedIndex, explode_words, tokenize_names
from frugalink.tokenization import STOP_WORDS, WORD_PATTERN, fold_word, tokenize_text

MAX_RECORDS_PER_NAME = 20  # A more frequent name identifies none of its records.
MAX_RECORDS_PER_WORD = 40  # The same limit for a word of a name.
MAX_MENTION_LENGTH = 300  # Letters. A longer name is found only by its words.
MIN_COVERAGE = 0.25  # The IDF-weighted fraction of a name that counts as a partial co-occurrence.
MIN_EXPANSION_COVERAGE = 0.9  # Next to an abbreviation, a partial name suggests a different expansion.
MAX_GAP = 60  # Names with more words between them do not co-occur.
TITLE_GAP = 9  # The fixed gap, in words, between the title and any word of the text.

_FULL_ATTRIBUTES = ("together", "closeness", "in brackets", "one in the title", "both in the title")
_PARTIAL_ATTRIBUTES = ("share shown", "rarity nearby", "share in the title", "first word nearby", "last word nearby")
COOCCURRENCE_ATTRIBUTES = (
    *_FULL_ATTRIBUTES,
    *(f"{side} name: {name}" for side in ("left", "right") for name in _PARTIAL_ATTRIBUTES),
)
MENTION_ATTRIBUTES = ("snippets", "titles", "brackets")

_NO_FULL, _NO_PARTIAL = (0.0,) * len(_FULL_ATTRIBUTES), (0.0,) * len(_PARTIAL_ATTRIBUTES)

# Two groups of records, and the COOCCURRENCE_ATTRIBUTES of a pair whose left record is of the second, or of the first.
type _Cooccurrence = tuple[list[int], list[int], tuple[Sequence[float], Sequence[float]]]


class Name(NamedTuple):
    text: str
    tokens: tuple[str, ...]  # Folded, and without a plural "s".
    is_abbreviation: bool


class Mention(NamedTuple):
    name: Name
    records: list[int]  # Those with this name.
    start: int  # A word position. The words of the title precede those of the text.
    end: int


@dataclass(frozen=True, eq=False)
class SnippetMentions:
    """The records and pairs that occur in one snippet."""

    record_indices: NDArray[np.int64]
    mentions: NDArray[np.float32]  # A row of MENTION_ATTRIBUTES for each record.
    pair_keys: NDArray[np.int64]  # See `NameFinder.get_pair_key`.
    cooccurrences: NDArray[np.float32]  # A row of COOCCURRENCE_ATTRIBUTES for each pair.


def _to_singular(word: str) -> str:
    return word.removesuffix("s") if len(word) > 3 else word


def _to_proximity(gap: int) -> float:
    return 1 / (1 + gap / 3)


class _Snippet:
    def __init__(self, title: str, text: str) -> None:
        self.text = f"{title}\n{text}"
        self.spans = [match.span() for match in WORD_PATTERN.finditer(self.text)]
        self.words = [fold_word(self.text[start:end]) for start, end in self.spans]
        self.title_word_count = len(WORD_PATTERN.findall(title))
        self.positions: dict[str, list[int]] = defaultdict(list)
        for position, word in enumerate(self.words):
            self.positions[_to_singular(word)].append(position)

    def is_in_title(self, position: int) -> bool:
        return position < self.title_word_count

    def get_text(self, mention: Mention) -> str:
        return self.text[self.spans[mention.start][0] : self.spans[mention.end - 1][1]]

    def has_bracket_before(self, position: int) -> bool:
        return 0 < position < len(self.spans) and "(" in self._get_separator_before(position)

    def has_longer_expansion(self, abbreviation: Mention, name: Mention) -> bool:
        """Return whether `abbreviation` starts at the word before `name`: "very large scale integration (VLSI)"."""
        if name.start in (0, abbreviation.end) or self.words[name.start - 1] in STOP_WORDS:
            return False
        previous_word, first_word = self.words[name.start - 1 : name.start + 1]
        is_adjacent = self._get_separator_before(name.start) in (" ", "-")
        return is_adjacent and previous_word[:1] == self.words[abbreviation.start][:1] != first_word[:1]

    def _get_separator_before(self, position: int) -> str:
        return self.text[self.spans[position - 1][1] : self.spans[position][0]]

    def compute_gap(self, mention: Mention, start: int, end: int) -> int:
        """Return the number of words between `mention` and the span from `start` to `end`."""
        if self.is_in_title(mention.start) != self.is_in_title(start):
            return TITLE_GAP
        return max(start - mention.end, mention.start - end)


class NameFinder:
    """An index of all names. It ignores spaces and hyphens within a name, and a plural "s".

    Args:
        names: The name of each record, by record index.
        right_offset: The index of the first right record, or 0 in deduplication.

    Attributes:
        word_counts: The number of words of each name.
        first_record_with_name: For each record. It is -1 if the name is empty or too frequent.
    """

    def __init__(self, names: Sequence[str], right_offset: int) -> None:
        self._names, self._right_offset = names, right_offset
        texts = tokenize_names(pl.Series(names, dtype=pl.String))
        indices, words = explode_words(texts)
        joined = texts.str.replace_all(" ", "", literal=True)
        self._name_index, self._max_length = InvertedIndex(joined), np.max(joined.str.len_chars().to_numpy(), initial=0)
        self._word_index = InvertedIndex(
            words.str.strip_suffix("s").zip_with(words.str.len_chars() > 3, words), indices
        )
        self.word_counts, groups = np.bincount(indices, minlength=len(names)), self._name_index.compute_groups()
        is_identifying = (self.word_counts > 0) & (np.bincount(groups)[groups] <= MAX_RECORDS_PER_NAME)
        self.first_record_with_name = np.where(is_identifying, groups, -1)
        self._parse_name, self._idf = cache(_parse_name), dict[str, float]()

    def find_records_by_name(self, phrase: str) -> list[int]:
        """Return the records whose full name is `phrase`, unless it is empty or too frequent."""
        key = "".join(tokenize_text(phrase))
        return self._name_index.find_indices([key], MAX_RECORDS_PER_NAME).get(key, []) if key else []

    def find_records_by_words(self, phrase: str) -> list[int]:
        """Return the records whose names contain all words of `phrase`, provided that one of the words is rare."""
        words = set(_parse_name(phrase).tokens)
        records = next(iter(self._find_rare_words(words).values()), [])
        return [record for record in records if words.issubset(self._parse_name(self._names[record]).tokens)]

    def find_records_in_snippet(self, title: str, text: str) -> set[int]:
        """Return the records whose names a snippet shows, in full or in part."""
        snippet = _Snippet(title, text)
        mentioned = {*mention.records for mention in self._find_mentions(snippet)}
        return mentioned.union(*self._find_partial_names(snippet).values())

    def get_pair_key(self, first_record: int, second_record: int) -> int | None:
        """Return `left << 32 | right` for two record indices in any order, or None if they cannot form a pair."""
        left, right = sorted((first_record, second_record))
        is_pair = left < self._right_offset <= right if self._right_offset else left != right
        return left << 32 | right if is_pair else None

    def parse_snippet(self, title: str, text: str) -> SnippetMentions:
        snippet = _Snippet(title, text)
        mentions = self._find_mentions(snippet)
        record_rows: dict[int, Sequence[float]] = {}
        for _, records, start, end in mentions:
            row = (1, snippet.is_in_title(start), snippet.has_bracket_before(start) or snippet.has_bracket_before(end))
            record_rows |= dict.fromkeys(records, tuple(map(max, record_rows.get(records[0], row), row, strict=True)))
        pair_keys, cooccurrences = self._merge_cooccurrences(
            [*self._iter_full_cooccurrences(snippet, mentions), *self._iter_partial_cooccurrences(snippet, mentions)]
        )
        if false_keys := list(self._iter_false_expansions(snippet, mentions)):
            is_kept = ~np.isin(pair_keys, false_keys)
            pair_keys, cooccurrences = pair_keys[is_kept], cooccurrences[is_kept]
        return SnippetMentions(
            np.fromiter(record_rows, np.int64),
            np.array(list(record_rows.values()), np.float32).reshape(-1, len(MENTION_ATTRIBUTES)),
            pair_keys,
            cooccurrences,
        )

    def _merge_cooccurrences(self, items: list[_Cooccurrence]) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Return the sorted keys of the pairs in `items`, and the maximum of each attribute for each pair."""
        if not items:
            return np.empty(0, np.int64), np.empty((0, len(COOCCURRENCE_ATTRIBUTES)), np.float32)
        first = np.array([*records * len(others) for records, others, _ in items])
        second = np.array([*sorted(others * len(records)) for records, others, _ in items])
        counts = [len(records) * len(others) for records, others, _ in items]
        row_indices = np.repeat(np.arange(0, 2 * len(items), 2), counts) + (first < second)
        left, right, offset = np.minimum(first, second), np.maximum(first, second), self._right_offset
        keys = left << 32 | right
        indices = np.flatnonzero((left < offset) & (offset <= right) if offset else left < right)
        indices = indices[np.argsort(keys[indices])]
        starts = np.flatnonzero(np.diff(keys[indices], prepend=-1))
        rows = np.array([*rows for _, _, rows in items], np.float32)[row_indices[indices]]
        return keys[indices[starts]], np.maximum.reduceat(rows, starts)

    def _update_idf(self, names: Iterable[Name]) -> None:
        if words := [word for name in names for word in name.tokens if word not in self._idf]:
            counts = self._word_index.count_indices(words).tolist()
            self._idf |= {
                word: math.log(1 + len(self._names) / max(n, 1)) for word, n in zip(words, counts, strict=True)
            }

    def _find_rare_words(self, words: Iterable[str]) -> dict[str, list[int]]:
        return self._word_index.find_indices([word for word in words if len(word) > 2], MAX_RECORDS_PER_WORD)

    def _group_by_name(self, records: Iterable[int]) -> dict[Name, list[int]]:
        groups = defaultdict(list)
        for record in records:
            groups[self._parse_name(self._names[record])].append(record)
        return groups

    def _find_mentions(self, snippet: _Snippet) -> list[Mention]:
        text, offsets = "".join(snippet.words), list(accumulate(map(len, snippet.words), initial=0))
        max_length = min(int(self._max_length), MAX_MENTION_LENGTH) + 1
        spans = [
            (text[offset : offsets[end]], start, end)
            for start, offset in enumerate(offsets)
            for end in range(start + 1, bisect_right(offsets, offset + max_length))
            if snippet.is_in_title(start) == snippet.is_in_title(end - 1)
        ]
        spans += [(key[:-1], start, end) for key, start, end in spans if key[-1:] == "s" != snippet.words[end - 1]]
        found = self._name_index.find_indices([key for key, _, _ in spans if key], MAX_RECORDS_PER_NAME)
        mentions = (
            Mention(name, records, start, end)
            for key, start, end in spans
            if key in found
            for name, records in self._group_by_name(found[key]).items()
        )
        return [mention for mention in mentions if _is_valid_mention(snippet, mention)]

    def _iter_full_cooccurrences(self, snippet: _Snippet, mentions: list[Mention]) -> Iterator[_Cooccurrence]:
        for first, second in product(mentions, mentions):
            if first.end <= second.start and (gap := snippet.compute_gap(first, second.start, second.end)) <= MAX_GAP:
                in_title = snippet.is_in_title(first.start), snippet.is_in_title(second.start)
                is_bracketed = gap == 0 and snippet.has_bracket_before(second.start)
                row = (1, _to_proximity(gap), is_bracketed, any(in_title), all(in_title), *_NO_PARTIAL, *_NO_PARTIAL)
                yield first.records, second.records, (row, row)

    def _iter_false_expansions(self, snippet: _Snippet, mentions: list[Mention]) -> Iterator[int]:
        """Yield the key of each pair whose abbreviation `snippet` expands to a longer name."""
        for abbreviation, name in product((mention for mention in mentions if mention.name.is_abbreviation), mentions):
            if snippet.has_longer_expansion(abbreviation, name):
                yield from filter(None, starmap(self.get_pair_key, product(abbreviation.records, name.records)))

    def _find_partial_names(self, snippet: _Snippet) -> dict[Name, list[int]]:
        """Return the names, with their records, of which `snippet` has a rare word and at least MIN_COVERAGE."""
        groups = self._group_by_name({*records for records in self._find_rare_words(snippet.positions).values()})
        self._update_idf(groups)
        return {
            name: records
            for name, records in groups.items()
            if sum(self._idf[word] for word in name.tokens if word in snippet.positions)
            >= MIN_COVERAGE * sum(self._idf[word] for word in name.tokens)
        }

    def _iter_partial_cooccurrences(self, snippet: _Snippet, mentions: list[Mention]) -> Iterator[_Cooccurrence]:
        for name, records in self._find_partial_names(snippet).items() if mentions else ():
            tokens = [(word, self._idf[word], snippet.positions.get(word, [])) for word in name.tokens]
            total_idf = sum(idf for _, idf, _ in tokens)
            for mention in mentions:
                proximities, covered_idf, title_idf = [], 0.0, 0.0
                for word, idf, positions in tokens:
                    # A word that both names contain is string similarity, not evidence.
                    gap = -1
                    if positions and word not in mention.name.tokens:
                        gap = min(snippet.compute_gap(mention, i, i + 1) for i in positions)
                    is_nearby = 0 <= gap <= MAX_GAP
                    proximities.append(_to_proximity(gap) if is_nearby else 0.0)
                    covered_idf += idf * is_nearby
                    title_idf += idf * (is_nearby and snippet.is_in_title(positions[0]))
                min_coverage = MIN_EXPANSION_COVERAGE if mention.name.is_abbreviation else MIN_COVERAGE
                if covered_idf >= min_coverage * total_idf:
                    nearby_idf = sum(idf * weight for (_, idf, _), weight in zip(tokens, proximities, strict=True))
                    values = covered_idf / total_idf, nearby_idf, title_idf / total_idf, proximities[0], proximities[-1]
                    rows = (*_NO_FULL, *values, *_NO_PARTIAL), (*_NO_FULL, *_NO_PARTIAL, *values)
                    yield mention.records, records, rows


def _parse_name(text: str) -> Name:
    tokens = tuple(map(_to_singular, tokenize_text(text)))
    return Name(text, tokens, " " not in text and sum(map(str.isupper, text)) >= 2)


def _is_valid_mention(snippet: _Snippet, mention: Mention) -> bool:
    name, text = mention.name.text, snippet.get_text(mention)
    if not mention.name.is_abbreviation:
        return len(name) > 4 or mention.end - mention.start <= len(mention.name.tokens)
    # "IT" matches neither the word "it" nor "ITS".
    is_plural = fold_word(text[-1]) != fold_word(WORD_PATTERN.findall(name)[-1][-1])
    return not (is_plural and text[-1] == "S") and (len(name) > 4 or sum(map(str.isupper, text)) >= 2)
