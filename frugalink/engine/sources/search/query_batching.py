"""Pack search terms into OR queries, `"a" OR "b" OR "c"`, that are expected to just fill one page of results."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from frugalink.connectors.base import Connector, Query
from frugalink.engine.evidence.evidence_set import EvidenceSet
from frugalink.engine.evidence.record_index import RecordIndex
from frugalink.engine.sources.search.snippet_index import NameIndex, SnippetIndex
from frugalink.log_odds import Floats
from frugalink.tokenization import WORD_PATTERN, fold_word

# Stored in models.
NAME_CLASSES = [f"{side}, {size}" for side in ("left", "right") for size in ("short", "1 word", "2 words", "longer")]
DEFAULT_RESULT_COUNTS = [5.0, 3.5, 2.0, 2.0] * 2
NGRAM_RESULT_COUNT = 4.0
PRIOR_STRENGTH = 15  # The pseudo-count, in names, of a prior result count.
FILL_FACTOR = 1.2  # Providers rank rare phrases first, so a slightly truncated page loses little.
MAX_SKIPPED_TERMS = 20  # While looking for a term that fits the remaining capacity of a query.
MAX_NGRAM_LENGTH = 3  # Words.


def estimate_class_result_counts(evidence: EvidenceSet, prior_counts: Mapping[str, float]) -> dict[str, float]:
    """Return the number of results that a name of each class takes in a response, from the responses so far."""
    result_counts = evidence.get_index(SnippetIndex).result_counts
    is_observed = ~np.isnan(result_counts)
    classes = evidence.records.get_index(_classify_names)[is_observed]
    prior = np.array(list(map(prior_counts.get, NAME_CLASSES, DEFAULT_RESULT_COUNTS, strict=True)))
    totals = np.bincount(classes, result_counts[is_observed], len(prior)) + PRIOR_STRENGTH * prior
    means = totals / (np.bincount(classes, None, len(prior)) + PRIOR_STRENGTH)
    return dict(zip(NAME_CLASSES, means.round(2).tolist(), strict=True))


def estimate_result_counts(evidence: EvidenceSet, prior_counts: Mapping[str, float]) -> Floats:
    """Return the expected result count of each record. It doubles with each truncation, until the name is sent alone.

    The first truncation does not count, because most names that a truncated response lacks are on no page at all.
    """
    class_counts = np.array(list(estimate_class_result_counts(evidence, prior_counts).values()))
    exponents = np.maximum(evidence.get_index(SnippetIndex).truncation_counts - 1, 0)
    return np.maximum(class_counts[evidence.records.get_index(_classify_names)], 0.3) * 2.0**exponents


def pack_terms(
    terms: Iterable[tuple[str, float]], connector: Connector, context: tuple[str, ...] = ()
) -> Iterator[Query]:
    """Yield queries for `terms`, which are (term, expected result count), the first terms first."""

    def build_query(*batch: str) -> Query:
        return Query(all_of=batch, context=context) if len(batch) == 1 else Query(any_of=batch, context=context)

    remaining, capabilities = _iter_distinct_terms(terms), connector.capabilities
    pending = deque[tuple[str, float]]()

    def has_pending() -> bool:
        """Read `terms` lazily: the planner takes only the first few queries."""
        pending.extend(islice(remaining, 0 if pending else 1))
        return bool(pending)

    while has_pending():
        term, result_count = pending.popleft()
        if not connector.fits(build_query(term)):
            continue
        batch, capacity = [term], FILL_FACTOR * capabilities.page_size - result_count
        skipped: list[tuple[str, float]] = []
        while has_pending() and capabilities.supports_boolean_operators and len(skipped) < MAX_SKIPPED_TERMS:
            term, result_count = pending.popleft()
            if result_count <= capacity and connector.fits(build_query(*batch, term)):
                batch.append(term)
                capacity -= result_count
            else:
                skipped.append((term, result_count))
        pending.extendleft(reversed(skipped))
        yield build_query(*batch)


def find_shared_ngrams(records: RecordIndex) -> dict[str, list[int]]:
    """Return the records of each word n-gram that a few names share, so that one search covers all of them."""
    names, records_by_ngram = records.get_index(NameIndex), defaultdict(set)
    for index in np.flatnonzero(names.searchable_mask).tolist():
        words = WORD_PATTERN.findall(records.names[index].lower())
        for length in range(1, min(MAX_NGRAM_LENGTH + 1, len(words))):
            for start in range(len(words) - length + 1):
                records_by_ngram[" ".join(words[start : start + length])].add(index)
    return {
        ngram: covered_indices
        for ngram, indices in records_by_ngram.items()
        if len(indices) > 1 and len(fold_word(ngram)) > 3 and not names.finder.find_records_by_name(ngram)
        if (covered_indices := names.finder.find_records_by_words(ngram))
    }


def _iter_distinct_terms(terms: Iterable[tuple[str, float]]) -> Iterator[tuple[str, float]]:
    seen_terms = set()
    for term, result_count in terms:
        if (folded := term.casefold()) not in seen_terms:
            seen_terms.add(folded)
            yield term, result_count


def _classify_names(records: RecordIndex) -> NDArray[np.intp]:
    names = records.get_index(NameIndex)
    return 4 * records.table_indices + np.where(names.lengths <= 4, 0, np.clip(names.finder.word_counts, 1, 3))
