"""Search and page through the links, clusters and unmatched records of a result."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.api.explanation import Record
from frugalink.api.results import Result
from frugalink.attributes.normalization import fold_text
from frugalink.daemon.schemas import JsonObject
from frugalink.engine.decision.resolver import ClusterResolver
from frugalink.engine.job import JobState
from frugalink.records.datasets import SIDES

MAX_RECORDS_PER_ROW = 4
PARTIAL_MATCH, EXACT_MATCH = 1, 2
type Indices = NDArray[np.integer]


class RecordSearch:
    """Finds records by name or id, ignoring case and accents."""

    def __init__(self, ids: pl.Series, names: list[str]) -> None:
        self.names = names
        frame = pl.DataFrame({"id": ids, "name": pl.Series(names, dtype=pl.String)})
        self._frame = frame.select(fold_text(pl.col("id")), fold_text(pl.col("name"))).with_columns(
            text=pl.concat_str("id", "name", separator=" ")
        )

    def rank_records(self, text: str) -> NDArray[np.int8]:
        """Return how well each record matches `text`. A partial match contains every word of it."""
        if not (words := pl.select(fold_text(pl.lit(text))).item().split()):
            return np.full(len(self._frame), PARTIAL_MATCH, np.int8)
        is_partial = pl.all_horizontal(pl.col("text").str.contains(word, literal=True) for word in words)
        is_exact = (pl.col("id") == " ".join(words)) | (pl.col("name") == " ".join(words))
        return self._frame.select(is_partial.cast(pl.Int8) + is_exact.cast(pl.Int8)).to_series().to_numpy()


class _Groups:
    """The rows of one view. Row `k` has the records `members[starts[k] : starts[k + 1]]`."""

    def __init__(self, members: Indices, sizes: Indices, probability: NDArray[np.floating], doubt: np.ndarray) -> None:
        self.members, self.starts, self.probability = members, np.append(0, np.cumsum(sizes)), probability
        self.orders = {
            "input": np.argsort(members[self.starts[:-1]], kind="stable"),
            "doubt": np.argsort(-doubt, kind="stable"),
            "size": np.argsort(-sizes, kind="stable"),
        }

    def find_rows(self, record_ranks: NDArray[np.int8], order: str) -> Indices:
        """Return the rows with a matching record in `order`, but exact matches first."""
        rows = self.orders[order]
        ranks = np.maximum.reduceat(record_ranks[self.members], self.starts[:-1])[rows] if len(rows) else rows
        return np.concatenate([rows[ranks == EXACT_MATCH], rows[ranks == PARTIAL_MATCH]])


class ResultIndex:
    def __init__(self, result: Result, search: RecordSearch) -> None:
        self.result, self.search, self._state = result, search, result.state

    def list_rows(self, view: str, text: str, order: str, page: slice) -> JsonObject:
        """Return a `page` of `view`, which is "matched" or "unmatched", and the number of rows that each view has."""
        ranks = self.search.rank_records(text)
        rows_by_view = {name: groups.find_rows(ranks, order) for name, groups in self._views.items()}
        groups = self._views[view]

        def serialize_row(row: int) -> JsonObject:
            members = groups.members[groups.starts[row] : groups.starts[row + 1]]
            shown = members[np.sort(np.argsort(-ranks[members], kind="stable")[:MAX_RECORDS_PER_ROW])]
            records = [serialize_record(self._state, index) for index in shown.tolist()]
            return {"records": records, "size": len(members), "probability": float(groups.probability[row])}

        counts = {name: len(rows) for name, rows in rows_by_view.items()}
        return {"rows": [*map(serialize_row, rows_by_view[view][page])], "total": counts[view], "counts": counts}

    def list_records(self, side: str, text: str, page: slice) -> JsonObject:
        """Return a `page` of the records of `side` that match `text`, exact matches first."""
        ranks = self.search.rank_records(text) * (self._state.datasets.table_indices == SIDES.index(side))
        indices = np.concatenate([np.flatnonzero(ranks == rank) for rank in (EXACT_MATCH, PARTIAL_MATCH)])
        records = [serialize_record(self._state, index) for index in indices[page].tolist()]
        return {"records": records, "total": len(indices)}

    @cached_property
    def _views(self) -> dict[str, _Groups]:
        """A cluster's probability is that of its most weakly attached record; an unmatched record's is its best."""
        state, resolver = self._state, self._state.resolver
        pairs, probability = state.scores.pairs, state.scores.probability
        members: Indices
        if isinstance(resolver, ClusterResolver):
            labels = resolver.cluster_labels
            is_matched = np.bincount(labels)[labels] > 1
            members = np.flatnonzero(is_matched)[np.argsort(labels[is_matched], kind="stable")]
            _, starts, sizes = np.unique(labels[members], return_index=True, return_counts=True)
            attachment = _compute_best_probability(state, labels[pairs.left] == labels[pairs.right])
            group_probability = np.minimum.reduceat(attachment[members], starts) if len(starts) else attachment[:0]
        else:
            links = resolver.linked_pairs
            members, sizes = np.column_stack([links.left, links.right]).ravel(), np.full(len(links), 2)
            is_matched = np.bincount(members, minlength=len(state.datasets)) > 0
            group_probability = probability[pairs.find_keys(links.keys)[0]]
        unmatched = np.flatnonzero(~is_matched)
        best_probability = _compute_best_probability(state, slice(None))[unmatched]
        return {
            "matched": _Groups(members, sizes, group_probability, -group_probability),
            "unmatched": _Groups(unmatched, np.ones(len(unmatched), np.intp), best_probability, best_probability),
        }


class ResultBrowser:
    """Keeps the index of the latest result. Answers and evidence change the result but not its `RecordSearch`."""

    def __init__(self) -> None:
        self._index: ResultIndex | None = None

    def get_index(self, result: Result) -> ResultIndex:
        if (index := self._index) is None or index.result is not result:
            names = result.state.problem.names
            is_reusable = index is not None and index.search.names is names
            search = index.search if index and is_reusable else RecordSearch(result.state.datasets.ids, names)
            index = self._index = ResultIndex(result, search)
        return index


def serialize_record(state: JobState, record_index: int) -> JsonObject:
    record = Record.from_index(state.datasets, state.problem.names, record_index)
    side = SIDES[state.datasets.table_indices[record_index]]
    return {"side": side, "id": record.id, "name": record.name, "fields": record.fields}


def _compute_best_probability(state: JobState, selection: Any) -> NDArray[np.floating]:
    """Return each record's highest probability among the selected pairs."""
    pairs, probability = state.scores.pairs[selection], state.scores.probability[selection]
    best = np.zeros(len(state.datasets), probability.dtype)
    for records in (pairs.left, pairs.right):
        np.maximum.at(best, records, probability)
    return best
