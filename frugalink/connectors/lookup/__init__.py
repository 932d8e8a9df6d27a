"""Look-up connectors. Each maps one record to a register's ranked entries, or raises a typed error."""

from frugalink.connectors.lookup.base import (
    Entry,
    EntryDetails,
    LookupConnector,
    LookupQuery,
    LookupResult,
    Record,
    get_details_key,
)
from frugalink.connectors.lookup.registry import open_lookup

__all__ = [
    "Entry",
    "EntryDetails",
    "LookupConnector",
    "LookupQuery",
    "LookupResult",
    "Record",
    "get_details_key",
    "open_lookup",
]
