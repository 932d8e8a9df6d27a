"""The rows of a large right dataset that evidence is about, so that reconciliation need not read the others."""

import threading
from collections import defaultdict
from pathlib import Path

import numpy as np

from frugalink.cache import Store
from frugalink.engine.evidence.record_index import RecordIndex
from frugalink.engine.evidence.source import EvidenceSource
from frugalink.engine.job import JobState
from frugalink.records.datasets import Datasets
from frugalink.records.fields import get_record_names
from frugalink.records.table import Indices, Table


class EvidenceRowFinder:
    """Indexes the names of `right` at its first use, and keeps that index in memory. Call it on a thread."""

    def __init__(self, right: Table, store_directory: Path) -> None:
        self.right, self._store_directory, self._lock = right, store_directory, threading.Lock()
        self._records: RecordIndex | None = None
        # By provider name. A source's indexes belong to its instance, so the first instance is kept.
        self._sources: dict[str, EvidenceSource] = {}
        self._parsed_keys: defaultdict[str, set[str]] = defaultdict(set)
        self._covered_rows: defaultdict[str, set[int]] = defaultdict(set)

    def find_rows(self, state: JobState) -> Indices:
        """Return the rows that have a stored response, or that a response about a left record of `state` names."""
        if state.evidence is None:
            return np.empty(0, np.int32)
        evidence, rows = state.evidence.state.evidence, set[int]()
        with self._lock, Store(self._store_directory) as store:
            records = self._records = self._records or self._index_records(state, evidence.records)
            for source in state.evidence.state.sources.sources:
                if not (
                    source.providers and any(request_type.discovers_pairs for request_type in source.request_types)
                ):
                    continue
                rows.update(source.find_named_records(evidence, range(len(state.datasets.left)), records))
                for provider in source.providers:
                    keys = list(set(store.list_keys(provider.name)) - self._parsed_keys[provider.name])
                    requests = self._sources.setdefault(provider.name, source).parse_cache_keys(records, provider, keys)
                    self._covered_rows[provider.name].update([*request.record_indices for request in requests])
                    self._parsed_keys[provider.name].update(keys)
                    rows |= self._covered_rows[provider.name]
        return np.fromiter(rows, np.int32)

    def _index_records(self, state: JobState, batch_records: RecordIndex) -> RecordIndex:
        queries = state.datasets.left
        datasets = Datasets((Table(queries.source, queries.ids.clear(), queries.columns.clear()), self.right))
        names = get_record_names(datasets, state.problem.fields)
        return RecordIndex(datasets, names, batch_records.compared_columns, batch_records.columns)
