"""The queries of a job's records. Only those of the records that are planned or cached are built."""

import numpy as np
import polars as pl

from frugalink.attributes.inverted_index import InvertedIndex
from frugalink.connectors.lookup import LookupConnector, LookupQuery
from frugalink.engine.evidence.entry_table import EntryTable
from frugalink.engine.evidence.record_index import RecordIndex


class QueryIndex:
    """Records that have the same query for `connector` share one request.

    Attributes:
        numbers: By record: the first record with the same query apart from letter case, or -1 if it has no query.
    """

    def __init__(self, records: RecordIndex, connector: LookupConnector) -> None:
        self._records, self._connector = records, connector
        self._queries: dict[str, tuple[LookupQuery, list[int]]] = {}  # By cache key, with their records.
        self._keys: dict[int, str] = {}  # By record.
        self._built_numbers: set[int] = set()
        tables = records.datasets.tables[: 1 if isinstance(records.datasets.right, EntryTable) else None]
        names = pl.Series(records.names[: sum(map(len, tables))], dtype=pl.String)
        # A connector sends any other name as it is.
        is_unusual = names.str.contains("[^ -~]|^ | $|  |^[^[:alnum:]]*$")
        rows = (is_unusual | (names.str.len_chars() > (connector.capabilities.max_length or np.inf))).arg_true()
        queries = (connector.build_query(records.names[row], {}) for row in rows)
        sent_names = names.str.to_lowercase().scatter(
            rows, pl.Series([query and query.name.lower() for query in queries], dtype=pl.String)
        )
        hashes, offset = sent_names.hash().to_numpy(writable=True), 0
        for table, columns in zip(tables, records.columns, strict=False):
            probe = connector.build_query("name", dict.fromkeys(columns, "value"))
            table_rows = slice(offset, offset := offset + len(table))
            for column, _ in probe.fields if probe else ():
                values = table.select_columns([column]).to_series()
                is_sent = values.str.to_lowercase() != names[table_rows].str.to_lowercase()  # A function omits others.
                hashes[table_rows] += ((column + values).hash() * is_sent).fill_null(0).to_numpy()
        self._name_index, self.numbers = InvertedIndex(sent_names), np.full(len(records), -1)
        self.numbers[: len(names)] = np.where(
            sent_names.is_null(), -1, InvertedIndex(pl.Series(hashes)).compute_groups()
        )
        self._sent_names = sent_names

    def get_key(self, record_index: int) -> str | None:
        """Return the cache key of a record's query, or None if it has none."""
        if (number := int(self.numbers[record_index])) >= 0 and number not in self._built_numbers:
            name = self._sent_names[number]
            indices = np.array(self._name_index.find_indices([name])[name])
            for index in indices[self.numbers[indices] == number].tolist():
                if query := self._connector.build_query(self._records.names[index], self._records.get_record(index)):
                    self._keys[index] = query.key
                    self._queries.setdefault(self._keys[index], (query, []))[1].append(index)
            self._built_numbers.add(number)
        return self._keys.get(record_index)

    def find_records(self, key: str) -> tuple[int, ...]:
        """Return the records whose query has the cache `key`, which may be any key of the provider."""
        if key not in self._queries and key.startswith('["lookup"'):
            for indices in self._name_index.find_indices([LookupQuery.from_key(key).name]).values():
                for index in indices:
                    self.get_key(index)
        return tuple(self._queries[key][1]) if key in self._queries else ()

    def get_query(self, key: str) -> LookupQuery:
        """Return the query whose cache key is `key`, as the first of its records makes it."""
        return self._queries[key][0] if self.find_records(key) else LookupQuery.from_key(key)
