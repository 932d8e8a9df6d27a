"""The records of a job, as evidence sources see them."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from frugalink.engine.evidence.entry_table import EntryTable
from frugalink.engine.inference.problem import LinkageProblem
from frugalink.records.datasets import Datasets
from frugalink.records.schema_matching import match_by_name

type Columns = tuple[tuple[str, ...], ...]


class RecordIndex:
    """Names, values and content hashes by record index.

    Attributes:
        compared_columns: For each table, the columns that the model compares.
        columns: For each table, the columns that may be sent to a register or a judge.
    """

    def __init__(
        self, datasets: Datasets, names: Sequence[str], compared_columns: Columns = (), columns: Columns = ()
    ) -> None:
        self.datasets, self.names, self.table_indices = datasets, names, datasets.table_indices
        self.columns = columns or tuple(tuple(table.column_names) for table in datasets.tables)
        self.compared_columns = compared_columns or self.columns
        self._hashes: dict[int, str] = {}
        self._indexes: dict[object, Any] = {}

    @classmethod
    def from_problem(cls, problem: LinkageProblem, declared_kinds: Mapping[str, str], has_model: bool) -> RecordIndex:
        """A model does not store which columns were ignored in training, so with one only compared columns are sent."""
        ignored_keys = [key for key, kind in declared_kinds.items() if kind == "ignore"]
        ignored_names = [*ignored_keys, *(*key.split("=") for key in ignored_keys)]
        compared_columns, columns = [], []
        for side, table in problem.datasets.iter_tables():
            ignored = {name for name, _ in match_by_name(table.column_names, ignored_names)}
            compared = {*field.get_columns(side) for field in problem.fields}
            compared_columns.append(tuple(name for name in table.column_names if name in compared - ignored))
            columns.append(tuple(name for name in table.column_names if name not in ignored))
        sent_columns = compared_columns if has_model else columns
        names = problem.names
        if isinstance(entries := problem.datasets.right, EntryTable):  # Both steps of the job make the same queries.
            names, sent_columns = [*entries.left_names, *names[len(entries.left_names) :]], columns
        return cls(problem.datasets, names, tuple(compared_columns), tuple(sent_columns))

    def __len__(self) -> int:
        return len(self.names)

    def get_index[T](self, factory: Callable[[RecordIndex], T]) -> T:
        """Return a source's own index of the records, which `factory` builds once for the job."""
        if factory not in self._indexes:
            self._indexes[factory] = factory(self)
        return self._indexes[factory]

    def get_record(self, record_index: int, columns: Columns = ()) -> dict[str, str | None]:
        """Return a record's `id` and its values in `columns`, by default `self.columns`."""
        values, names = (
            self.datasets.get_record(record_index),
            (columns or self.columns)[self.table_indices[record_index]],
        )
        return {"id": self.datasets.ids[record_index]} | {name: values[name] for name in names if name != "id"}

    def get_content_hash(self, record_index: int) -> str:
        """Identify a record by content, so that any job can reuse its responses and no cache key holds its data."""
        if record_index not in self._hashes:
            content = json.dumps(self.datasets.get_record(record_index), sort_keys=True)
            self._hashes[record_index] = hashlib.sha256(content.encode()).hexdigest()[:32]
        return self._hashes[record_index]

    def get_pair_keys(self, record_indices: Sequence[int]) -> set[int]:
        """Return the keys of all pairs that can be formed from `record_indices`."""
        offset = self.datasets.right_offset
        left_indices = [index for index in record_indices if index < offset or self.datasets.is_deduplication]
        return {left << 32 | right for left in left_indices for right in record_indices if left < right >= offset}
