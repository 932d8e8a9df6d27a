"""One immutable part of a blocking index: the term counts and the blocking keys of some rows of one table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.attributes.normalization import normalize_organisation, normalize_words
from frugalink.engine.matcher.term_counts import TermCounts
from frugalink.parallel import map_parallel, split_range
from frugalink.records.blocking import INDEX_MASK, BlockingParameters, Entries, RecordTokens, compute_key_entries
from frugalink.records.table import Indices
from frugalink.tokenization import STOP_WORDS

type Arrays = dict[str, NDArray[Any]]

MAX_INITIAL_COUNT = 8


@dataclass(frozen=True, eq=False)
class IndexSegment:
    table_index: int
    record_count: int  # Without `copies`.
    term_counts: TermCounts
    shards: list[Entries]  # Sorted. Unlike those of a full run, they keep the keys that only one record has.
    abbreviations: Entries  # Sorted.
    copies: NDArray[np.int64]  # Sorted pair keys: an indexed row, and an exact duplicate of it that is not indexed.

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        shards = np.split(arrays["entries"], arrays["shard_ends"][:-1])
        table_index, record_count = arrays["header"].tolist()
        term_counts = TermCounts(arrays["term_keys"], arrays["term_counts"])
        return cls(table_index, record_count, term_counts, shards, arrays["abbreviations"], arrays["copies"])

    def to_arrays(self) -> Arrays:
        """Return the stored format."""
        return {
            "header": np.array([self.table_index, self.record_count], np.int64),
            "term_keys": self.term_counts.keys,
            "term_counts": self.term_counts.counts,
            "entries": np.concatenate(self.shards),
            "shard_ends": np.cumsum([len(shard) for shard in self.shards]),
            "abbreviations": self.abbreviations,
            "copies": self.copies,
        }


def merge_segments(segments: Sequence[IndexSegment]) -> IndexSegment:
    """Return one segment with the rows of `segments`, which are of one table."""
    if len(segments) == 1:
        return segments[0]
    return IndexSegment(
        segments[0].table_index,
        sum(segment.record_count for segment in segments),
        TermCounts.from_sum([segment.term_counts for segment in segments]),
        [sort_chunks(chunks) for chunks in zip(*(segment.shards for segment in segments), strict=True)],
        sort_chunks([segment.abbreviations for segment in segments]),
        sort_chunks([segment.copies for segment in segments]),
    )


def compute_shards(
    token_sets: Sequence[RecordTokens], rows: Indices, parameters: BlockingParameters, is_query: bool
) -> list[Entries]:
    """Return the sorted entries of `token_sets`, whose records are `rows` of their table."""
    variants = [token_sets]
    if not is_query:  # Beside the keys of a full run, a later record may share a token that is still unique.
        variants.append([replace(tokens, counts=tokens.counts + 1) for tokens in token_sets])
    tasks = list(product(variants, split_range(0, len(rows))))
    entries = map_parallel(lambda task: compute_key_entries(task[0], task[1], 0, parameters), tasks)
    offsets = (rows - np.arange(len(rows))).astype(np.uint64)

    def build_shard(chunks: Sequence[Entries]) -> Entries:
        shard = sort_chunks(chunks)
        shard = shard[np.append(True, shard[1:] != shard[:-1])[: len(shard)]]
        if len(rows):  # `rows` ascend, so the shard stays sorted.
            shard += offsets[0] if offsets[0] == offsets[-1] else offsets[shard.astype(np.int32)]
        return shard

    return map_parallel(build_shard, list(zip(*entries, strict=True)))


def compute_abbreviation_entries(columns: Sequence[pl.Series], rows: Indices, is_query: bool) -> Entries:
    """Return sorted entries by which a short name meets the names whose initials are within one edit of it.

    A query has the keys of the opposite form, so two long names never meet.
    """
    chunks, value = [np.empty(0, np.uint64)], pl.col("value")
    for field_index, column in enumerate(columns):
        words = pl.DataFrame({"value": column, "row": rows})
        content = words.with_columns(normalize_organisation(value))
        stop_words = rf"\b({'|'.join(sorted(STOP_WORDS))}) "
        long_names = pl.concat(
            [words.with_columns(normalize_words(value)), content.with_columns(value.str.replace_all(stop_words, ""))]
        ).filter(value.str.contains(" "))
        initials = long_names.with_columns(value.str.replace_all(r"(\S)\S*\s*", "$1"))
        for is_long, forms in enumerate((content.with_columns(value.str.replace_all(" ", "")), initials)):
            forms = forms.filter(value.str.len_chars().is_between(2, MAX_INITIAL_COUNT)).unique()
            deletions = [
                forms.filter(value.str.len_chars() > max(index, 2)).with_columns(
                    value.str.head(index) + value.str.slice(index + 1)
                )
                for index in range(MAX_INITIAL_COUNT)
            ]
            # Exact keys have their own seed, so that the block of a near miss cannot displace them.
            for is_exact, keys in enumerate((pl.concat([forms, *deletions]), forms)):
                hashes = keys["value"].hash(4 * field_index + 2 * is_exact + (is_long ^ is_query)).to_numpy()
                chunks.append(hashes & ~INDEX_MASK | keys["row"].to_numpy().astype(np.uint64))
    return sort_chunks(chunks)


def sort_chunks[Scalar: np.generic](chunks: Sequence[NDArray[Scalar]]) -> NDArray[Scalar]:
    values = np.concatenate(chunks)
    values.sort()
    return values
