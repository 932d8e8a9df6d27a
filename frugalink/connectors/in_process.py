"""The base class of connectors that search within this process and have no syntax or length limits."""

from abc import ABC, abstractmethod

from frugalink.connectors.base import Query, SearchResult
from frugalink.connectors.errors import BadQuery
from frugalink.connectors.text import is_searchable, render_boolean_query


class InProcessConnector(ABC):
    """Implements `fits`, `render` and `search` of the `Connector` protocol."""

    @abstractmethod
    async def execute_query(self, query: Query) -> SearchResult:
        """Return the result of `query`, which is already validated."""

    def fits(self, query: Query) -> bool:
        return is_searchable(query)

    def render(self, query: Query) -> str:
        return render_boolean_query(query.groups)

    async def search(self, query: Query) -> SearchResult:
        if not self.fits(query):
            raise BadQuery("the query is empty or has a phrase with no letter or digit")
        return await self.execute_query(query)
