"""Tables of records, pairs of records, and labels of pairs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frugalink.records.raw_table import OptionRequiredError

type Indices = NDArray[np.int32]


ROW_NUMBERS = "row-number"  # As `id_column`, identifies the records by their row numbers.


@dataclass(frozen=True, eq=False)
class TableOrigin:
    """The records of a `Table` as they are in the input, one row for each."""

    columns: pl.DataFrame
    ids: pl.Series
    row_numbers: pl.Series


@dataclass(frozen=True, eq=False)
class Table:
    """One dataset. Every column is text, and a missing value is null."""

    source: str  # Its name in messages: a file name, or "the left dataset".
    ids: pl.Series
    columns: pl.DataFrame  # Includes the key column, unless that is called `id`.
    id_column: str | None = "id"  # The name of the key column in the input. If None, `ids` are row numbers.
    is_id_inferred: bool = False  # The reader chose the ids, and another choice was possible.
    origin: TableOrigin | None = None
    notes: tuple[str, ...] = ()  # The reader's decisions, for the user to check.

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def column_names(self) -> list[str]:
        return self.columns.columns

    def select_columns(self, column_names: Sequence[str]) -> pl.DataFrame:
        """Return these columns. A table on disk does not read the others."""
        return pl.DataFrame([self.columns[name] for name in column_names])

    def select_rows(self, rows: Indices) -> Table:
        """Return a table of these distinct `rows`, in their order."""
        return Table(self.source, self.ids.gather(rows), self.columns[rows], self.id_column)

    def map_columns(
        self, function: Callable[[pl.DataFrame], NDArray[Any]], column_names: Sequence[str], rows: Indices | None = None
    ) -> NDArray[Any]:
        """Apply `function`, which maps each row independently, to these columns in the ascending `rows` or in all.

        A partitioned table sends `function` to its workers.
        """
        columns = self.select_columns(list(dict.fromkeys(column_names)))
        return function(columns if rows is None else columns[rows])

    @property
    def has_generated_ids(self) -> bool:
        return self.id_column is None

    @property
    def original_columns(self) -> pl.DataFrame:
        """Every input column in input order, as text that has not been cleaned."""
        if self.origin is not None:
            return self.origin.columns
        if self.id_column is None or self.id_column in self.column_names:
            return self.columns
        return pl.DataFrame([self.ids.alias(self.id_column), *self.columns])

    @property
    def original_ids(self) -> pl.Series:
        """The ids in the dtype of the input's key column, so that a result joins to the input without a cast."""
        return self.ids if self.origin is None else self.origin.ids

    @property
    def row_numbers(self) -> pl.Series:
        """The row of each record, counted from 1 below the header. Empty rows are counted."""
        return pl.int_range(1, len(self) + 1, eager=True) if self.origin is None else self.origin.row_numbers

    @property
    def legacy_ids(self) -> pl.Series:
        """The ids that store format version 1 hashes: the key column called `id`, or else row numbers."""
        if self.id_column is None or self.id_column.lower() == "id":
            return self.ids
        return self.row_numbers.cast(pl.String)

    def resolve_ids(self, ids: pl.Series, source: str) -> pl.Series:
        """Translate references to records, which may be row numbers although the table has a key, to `self.ids`.

        Args:
            ids: Every reference to this table in one file, such as answers or earlier clusters.
            source: The name of that file in error messages.

        Returns:
            The id for each of `ids`. A reference to no record is unchanged.

        Raises:
            OptionRequiredError: If two interpretations fit `ids` equally well and give different records.
        """
        if not self.is_id_inferred:
            return ids
        alternatives = {f"values of {name!r}": self.columns[name] for name in self.column_names if name.lower() == "id"}
        row_numbers = self.row_numbers.cast(pl.String)
        key_count, row_count = (ids.is_in(values.implode()).sum() for values in (self.ids, row_numbers))
        is_disjoint = not self.ids.is_in(row_numbers.implode()).any()
        if not alternatives and (is_disjoint or row_count > 2 * key_count):  # A few unknown keys are not row numbers.
            return ids.replace(row_numbers, self.ids)
        for description, values in (alternatives or {"row numbers": row_numbers}).items():
            is_referenced = values.is_in(ids.implode())
            fits_equally = ids.is_in(values.implode()).sum() >= key_count
            if fits_equally and (values != self.ids).filter(is_referenced).any():
                meaning = "row numbers" if self.id_column is None else f"values of {self.id_column!r}"
                raise OptionRequiredError(
                    f"The ids in {source} may be {meaning} or {description} in {self.source}.",
                    "id",
                    f"Pass --id with the name of the key column, or --id {ROW_NUMBERS}.",
                )
        return ids


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of record indices (see `Datasets`), with `left < right`."""

    left: Indices
    right: Indices

    def __len__(self) -> int:
        return len(self.left)

    def __getitem__(self, selection: NDArray[np.integer] | NDArray[np.bool_] | slice) -> Pairs:
        return Pairs(self.left[selection], self.right[selection])

    @property
    def keys(self) -> NDArray[np.int64]:
        """One integer for each pair, which sorts by left record and then by right record."""
        return self.left.astype(np.int64) << 32 | self.right

    def find_keys(self, keys: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Return the insertion index of each key among these sorted pairs, and whether it is present."""
        sorted_keys = np.append(self.keys, -1)
        indices = np.searchsorted(sorted_keys[:-1], keys)
        return indices, sorted_keys[indices] == keys

    @classmethod
    def from_unordered(cls, first: Indices, second: Indices) -> Pairs:
        return cls(np.minimum(first, second), np.maximum(first, second))

    @classmethod
    def from_keys(cls, keys: NDArray[np.int64]) -> Pairs:
        return cls((keys >> 32).astype(np.int32), keys.astype(np.int32))


@dataclass(frozen=True, eq=False)
class Labels:
    """Labelled pairs. If `is_complete`, every other pair is a non-match."""

    pairs: Pairs
    is_match: NDArray[np.bool_]
    is_complete: bool

    @property
    def matches(self) -> Pairs:
        return self.pairs[self.is_match]

    def get_labels(self, pairs: Pairs) -> NDArray[np.int8]:
        """Return, for each of `pairs`, 1 for a match, 0 for a non-match and -1 if it has no label."""
        keys = pl.Series(pairs.keys)
        labels = np.full(len(pairs), 0 if self.is_complete else -1, np.int8)
        if not self.is_complete:
            labels[keys.is_in(pl.Series(self.pairs.keys).implode()).to_numpy()] = 0
        labels[keys.is_in(pl.Series(self.matches.keys).implode()).to_numpy()] = 1
        return labels
