"""The base class of look-up connectors that use HTTP."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from frugalink.connectors.base import Capabilities
from frugalink.connectors.errors import BadQuery
from frugalink.connectors.http import Request, Response
from frugalink.connectors.http_service import HttpService
from frugalink.connectors.lookup.base import Entry, EntryDetails, LookupQuery, LookupResult, Record


class LookupService(HttpService, ABC):
    """A `LookupConnector` that sends one HTTP request per look-up. It takes the arguments of `WebService`.

    Attributes:
        sent_columns: The columns whose values are sent with the name.
    """

    capabilities = Capabilities(page_size=5)
    supports_details = False
    sent_columns: Collection[str] = ()

    @abstractmethod
    def build_request(self, query: LookupQuery) -> Request:
        """Build the HTTP request for `query` without sending it."""

    @abstractmethod
    def parse_entries(self, response: Response) -> Iterable[Entry]:
        """Return the entries in `response`, best first. `HttpService.send_request` describes the errors."""

    def build_query(self, name: str, record: Record) -> LookupQuery | None:
        return LookupQuery.from_record(name, record, self.sent_columns, self.capabilities.max_length)

    async def look_up(self, query: LookupQuery) -> LookupResult:
        def parse_result(response: Response) -> LookupResult:
            entries = self.parse_entries(response)
            return LookupResult.from_entries(entries, self.capabilities.page_size, self.supports_details)

        return await self.send_request(self.build_request(query), parse_result)

    async def fetch_details(self, entry_id: str) -> EntryDetails:
        raise BadQuery("this register has no details")

    async def send_request[T](self, request: Request, parse: Callable[[Response], T]) -> T:
        """Also redact the API key from the response, because a service may echo it in any field of an entry."""

        def parse_redacted(response: Response) -> T:
            if self.key and response.json is not None:
                response = replace(response, content=self.redact_result(json.dumps(response.json)).encode())
            return parse(response)

        return await super().send_request(request, parse_redacted)
