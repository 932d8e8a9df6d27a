"""The search attributes of a pair. Their names are stored in models."""

from collections.abc import Mapping

import numpy as np

from frugalink.attributes.hit_counts import compute_cosine, compute_dice
from frugalink.attributes.mentions import COOCCURRENCE_ATTRIBUTES, MENTION_ATTRIBUTES
from frugalink.engine.evidence.evidence_set import EvidenceSet
from frugalink.engine.evidence.source import LEFT_PREFIX, RIGHT_PREFIX, Attributes, align_rows
from frugalink.engine.sources.search.snippet_index import NAME_SEARCH, PAIR_SEARCH, SnippetIndex
from frugalink.log_odds import Floats
from frugalink.records.table import Pairs

STRENGTH, PAIR_HIT_COUNT = "strength of sighting", "hit count of both names"
PREFIXES = LEFT_PREFIX, RIGHT_PREFIX


def compute_search_attributes(evidence: EvidenceSet, pairs: Pairs) -> Attributes:
    index, is_searched = evidence.get_index(SnippetIndex), evidence.coverage[NAME_SEARCH.name]
    columns = _compute_cooccurrence_attributes(index, pairs)
    for prefix, records, counts in zip(PREFIXES, (pairs.left, pairs.right), index.snippet_counts, strict=True):
        columns[f"{prefix}searched"] = is_searched[records] + 1.0 * index.exhausted_mask[records]
        columns[f"{prefix}hit count"] = np.log1p(index.hit_counts[records])
        columns[f"{prefix}snippet count"] = np.where(is_searched[records], _align_values(pairs, counts, 0), np.nan)
        for name, mention_counts in zip(MENTION_ATTRIBUTES, index.mentions[records].T, strict=True):
            columns[f"{prefix}{name} seen"] = np.log1p(mention_counts)
    results = evidence.target_responses[PAIR_SEARCH.name]
    totals = {key: len(result.hits) if result.total is None else result.total for key, result in results.items()}
    hit_counts = index.hit_counts[pairs.left], index.hit_counts[pairs.right], _align_values(pairs, totals, np.nan)
    return columns | {
        PAIR_HIT_COUNT: np.log1p(hit_counts[2]),
        "dice": compute_dice(*hit_counts),
        "cosine": compute_cosine(*hit_counts),
    }


def _compute_cooccurrence_attributes(index: SnippetIndex, pairs: Pairs) -> Attributes:
    keys, rows = index.get_cooccurrences()
    values = dict(zip(COOCCURRENCE_ATTRIBUTES, rows.T, strict=True))
    strength = values["closeness"] + sum(
        values[f"{prefix}rarity nearby"] / 10 + values[f"{prefix}share in the title"] / 2 for prefix in PREFIXES
    )
    columns = dict(zip(COOCCURRENCE_ATTRIBUTES, align_rows(pairs, keys, rows, 0.0).T, strict=True))
    columns[STRENGTH] = align_rows(pairs, keys, strength, 0.0)
    # A stronger co-occurrence of either name with another record is evidence against the pair.
    max_strength = np.zeros(len(index.hit_counts))
    for indices in divmod(keys, 1 << 32):
        np.maximum.at(max_strength, indices, strength)
    for prefix, records in zip(PREFIXES, (pairs.left, pairs.right), strict=True):
        columns[f"{prefix}lag behind its best sighting"] = max_strength[records] - columns[STRENGTH]
    return columns


def _align_values(pairs: Pairs, values: Mapping[int, float], default: float) -> Floats:
    return align_rows(pairs, np.fromiter(values, np.int64), np.fromiter(values.values(), np.float64), default)
