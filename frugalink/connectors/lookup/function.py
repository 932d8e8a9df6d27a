"""A Python function as a register."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from frugalink.connectors.errors import BadQuery
from frugalink.connectors.function import FunctionConnector
from frugalink.connectors.lookup.base import Entry, EntryDetails, LookupQuery, LookupResult, Record
from frugalink.connectors.lookup.parsing import parse_entry
from frugalink.errors import InputError


class LookupFunction(FunctionConnector):
    """Calls a function from a record to its entries, best first. Records that differ only in `id` share a call."""

    supports_details = False

    def __init__(self, function: Callable[[dict[str, str | None]], Any]) -> None:
        super().__init__("lookup", function)

    def build_query(self, name: str, record: Record) -> LookupQuery | None:
        columns = [column for column, value in record.items() if column != "id" and value != name]
        query = LookupQuery.from_record(name, record, columns, max_length=None)
        return query and replace(query, record=record)

    async def look_up(self, query: LookupQuery) -> LookupResult:
        items = await self.call_function({"name": query.name, **(query.record or dict(query.fields))})
        try:
            entries = [item if isinstance(item, Entry) else parse_entry(item) for item in items or ()]
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{self.name} returned {items!r:.80}, expected a list of dicts with 'id' and 'name' ({error})."
            ) from None
        return LookupResult.from_entries(entries, self.capabilities.page_size)

    async def fetch_details(self, entry_id: str) -> EntryDetails:
        raise BadQuery("a function has no details")
