"""The entries of registers as the right dataset of a job that has none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from frugalink.records.table import Table


@dataclass(frozen=True, eq=False, kw_only=True)
class EntryTable(Table):
    """Its columns are "name" and the entries' fields. It is empty until the look-ups are over.

    Attributes:
        left_names: The name that is looked up for each left record. It does not depend on this table's columns.
        rows: By source name, then by entry id: the row of the entry.
    """

    left_names: Sequence[str]
    rows: Mapping[str, Mapping[str, int]]
