"""Index search results by record and by pair: hit counts, mentions and co-occurrences."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from frugalink.attributes.mentions import COOCCURRENCE_ATTRIBUTES, MENTION_ATTRIBUTES, NameFinder, SnippetMentions
from frugalink.connectors.base import Hit, SearchResult
from frugalink.engine.evidence.record_index import RecordIndex
from frugalink.engine.evidence.source import RequestType

NAME_SEARCH = RequestType("search", ("left", "right"), is_batched=True, discovers_pairs=True)
NGRAM_SEARCH = RequestType("shared words", ("either",), is_batched=True)
PAIR_SEARCH = RequestType("pair search", ("pair",))
SEARCH_TYPES = NAME_SEARCH, NGRAM_SEARCH, PAIR_SEARCH

MAX_NAME_LENGTH = 150  # Characters. A longer phrase is not repeated verbatim, so a search for it finds nothing.


class NameIndex:
    """The names of a job's records, as search terms."""

    def __init__(self, records: RecordIndex) -> None:
        finder = self.finder = NameFinder(records.names, records.datasets.right_offset)
        self.lengths = np.fromiter(map(len, records.names), np.intp)
        self.searchable_mask = (self.lengths <= MAX_NAME_LENGTH) & (finder.first_record_with_name >= 0)
        # Training parses the same snippets for each stage of each simulated run.
        self.parse_hit = cache(lambda hit: finder.parse_snippet(hit.title, hit.snippet))


class SnippetIndex:
    """The search results of one evidence set. Arrays have one row for each record."""

    def __init__(self, records: RecordIndex) -> None:
        self._records, record_count = records, len(records)
        self.exhausted_mask = np.zeros(record_count, bool)  # Every page that contains the name has been seen.
        self.truncation_counts = np.zeros(record_count, np.int32)  # Truncated results that did not show the name.
        self.hit_counts = np.full(record_count, np.nan)
        self.result_counts = np.full(record_count, np.nan)  # How many results of one response the name took.
        self.mentions = np.zeros((record_count, len(MENTION_ATTRIBUTES)), np.float32)
        self.snippet_counts: tuple[Counter[int], Counter[int]] = Counter(), Counter()  # By side, then by pair key.
        self.incidental_keys: set[int] = set()  # Pairs shown by a search that was not for both names.
        self._snippets: dict[Hit, SnippetMentions] = {}
        self._hits_by_record: dict[int, list[Hit]] = defaultdict(list)
        self._unmerged: list[SnippetMentions] = []
        self._cooccurrences = np.empty(0, np.int64), np.empty((0, len(COOCCURRENCE_ATTRIBUTES)), np.float32)

    def add_snippet(self, hit: Hit) -> SnippetMentions:
        if hit not in self._snippets:
            snippet = self._snippets[hit] = self._records.get_index(NameIndex).parse_hit(hit)
            self.mentions[snippet.record_indices] += snippet.mentions
            for index in snippet.record_indices.tolist():
                self._hits_by_record[index].append(hit)
            if len(snippet.pair_keys):
                self._unmerged.append(snippet)
        return self._snippets[hit]

    def add_name_search(self, record_indices: Sequence[int], term_count: int, result: SearchResult) -> list[int]:
        """Index the `result` of a query for `term_count` names, and return the `record_indices` that it covers."""
        snippets, covered_indices = [self.add_snippet(hit) for hit in result.hits], []
        mention_counts = Counter(*snippet.record_indices.tolist() for snippet in snippets)
        # The results that were truncated are divided among the names, since any of them may have caused it.
        truncated_count = len(snippets) / 2 / term_count if result.is_truncated else 0
        for index in record_indices:
            if term_count == 1 or not result.is_truncated or mention_counts[index]:
                covered_indices.append(index)
            else:
                self.truncation_counts[index] += 1
            self.exhausted_mask[index] |= not result.is_truncated
            self.result_counts[index] = np.fmax(self.result_counts[index], mention_counts[index] + truncated_count)
            if term_count == 1 and result.total is not None:
                self.hit_counts[index] = np.fmax(self.hit_counts[index], result.total)
            elif not result.is_truncated:
                hit_count = len(snippets) if term_count == 1 else mention_counts[index]
                self.hit_counts[index] = np.fmax(self.hit_counts[index], hit_count)
        requested_indices = set(record_indices)
        keys = [*snippet.pair_keys[snippet.cooccurrences[:, 0] > 0].tolist() for snippet in snippets]
        self.snippet_counts[0].update(key for key in keys if key >> 32 in requested_indices)
        self.snippet_counts[1].update(key for key in keys if key & 0xFFFFFFFF in requested_indices)
        return covered_indices

    def get_cooccurrences(self) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Return the sorted keys of the pairs that snippets show, and the maximum of each attribute over snippets."""
        if self._unmerged:
            keys = np.concatenate([self._cooccurrences[0], *(snippet.pair_keys for snippet in self._unmerged)])
            rows = np.concatenate([self._cooccurrences[1], *(snippet.cooccurrences for snippet in self._unmerged)])
            order = np.argsort(keys)
            keys, starts = np.unique(keys[order], return_index=True)
            merged = np.maximum.reduceat(rows[order], starts)
            merged[:, 0] = np.add.reduceat(rows[order, 0], starts)  # "together" is a count of snippets.
            self._cooccurrences, self._unmerged = (keys, merged), []
        return self._cooccurrences

    def find_hits(self, record_indices: Sequence[int]) -> list[Hit]:
        """Return the hits that mention `record_indices`, by number mentioned, co-occurrence and title mentions."""
        pair_keys = list(self._records.get_pair_keys(record_indices))

        def get_sort_key(hit: Hit) -> tuple[float, float, float, str, str]:
            snippet = self._snippets[hit]
            name_count, title_count, _ = snippet.mentions[np.isin(snippet.record_indices, record_indices)].sum(axis=0)
            strength = snippet.cooccurrences[np.isin(snippet.pair_keys, pair_keys)].sum()
            return -name_count, -float(strength), -title_count, hit.url, hit.snippet

        return sorted({*self._hits_by_record[index] for index in record_indices}, key=get_sort_key)
