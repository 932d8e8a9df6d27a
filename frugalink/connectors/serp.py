"""The base class of connectors to services that return Google's search engine results pages (SERPs)."""

from typing import Any

from frugalink.connectors.base import Hit, Query, SearchResult
from frugalink.connectors.service import WebService, listed, text_of
from frugalink.connectors.text import render_boolean_query, tokenize_lowercase

MAX_WORDS = 32  # Google silently ignores any further words.
MIN_FULL_PAGE_HITS = 7  # Maps and other widgets replace some of the ten results on a page.


class SerpConnector(WebService):
    needs_key = True

    def fits(self, query: Query) -> bool:
        return super().fits(query) and len(tokenize_lowercase(self.render(query))) <= MAX_WORDS

    def render(self, query: Query) -> str:
        return render_boolean_query(query.groups, conjunction=" ")

    def parse_organic_results(self, pages: Any, has_more: bool = False) -> SearchResult:
        hits = [Hit(text_of(page["title"]), page["link"], text_of(page.get("snippet"))) for page in listed(pages)]
        return self.result(hits, has_more=has_more or len(hits) >= MIN_FULL_PAGE_HITS)
