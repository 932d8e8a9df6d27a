"""SearXNG: a self-hosted metasearch engine. Its upstream engines may ignore quotes and operators."""

import re

from frugalink.connectors.base import Capabilities, Hit, Query, SearchResult
from frugalink.connectors.errors import Unavailable
from frugalink.connectors.http import Request, Response
from frugalink.connectors.json_settings import get_by_path
from frugalink.connectors.service import WebService, listed, text_of
from frugalink.connectors.text import render_boolean_query
from frugalink.errors import ProviderError

# SearXNG parses a word that starts with one of these characters as a command, even inside quotes.
_COMMAND_PREFIX_PATTERN = re.compile(r'(?<![^\s"])[!:<]+')


class SearXng(WebService):
    capabilities = Capabilities(supports_phrases=False, rate=1, concurrency=2)

    def __init__(self, target: str, *, engines: list[str] | None = None) -> None:
        super().__init__("searxng", target.rstrip("/").removesuffix("/search"))
        self._engine_params = {"engines": ",".join(sorted(engines))} if engines else {}
        self.name += f" ({self._engine_params['engines']})" if engines else ""
        self._engines = {name.strip() for entry in engines or () for name in entry.split(",")}
        self._are_engines_verified = not engines

    async def search(self, query: Query) -> SearchResult:
        if not self._are_engines_verified:
            await self.send_request(Request(f"{self.url}/config"), self._check_engine_names)
            self._are_engines_verified = True
        return await super().search(query)

    def render(self, query: Query) -> str:
        return _COMMAND_PREFIX_PATTERN.sub("", render_boolean_query(query.groups, conjunction=" "))

    def request(self, query: Query) -> Request:
        return Request(f"{self.url}/search", {"q": self.render(query), "format": "json", **self._engine_params})

    def read(self, response: Response, query: Query) -> SearchResult:
        if response.status == 403:
            raise ProviderError("access refused (HTTP 403): the server's `search.formats` must include `json`")
        body = response.json
        self.check_status(response, body.get("error"))
        if failed_engines := body.get("unresponsive_engines"):
            raise Unavailable(f"the results are partial because these engines failed: {failed_engines}")
        pages = listed(body["results"])
        # The server also ignores `engines` if its preference `categories` is locked.
        used_engines = {name for page in pages for name in page.get("engines") or ()}
        if self._engines and used_engines and self._engines.isdisjoint(used_engines):
            raise ProviderError(f"the server ignored the setting `engines` and used {', '.join(sorted(used_engines))}")
        return self.result(
            Hit(text_of(page.get("title")), page.get("url") or "", text_of(page.get("content"))) for page in pages
        )

    def _check_engine_names(self, response: Response) -> None:
        """SearXNG skips an unknown engine, and uses its defaults if none is left. A proxy may hide /config."""
        server_engines = get_by_path(response.json, "engines") or ()
        known_names = {engine["name"] for engine in server_engines}
        if known_names and (unknown_names := self._engines - known_names):
            raise ProviderError(f"the server has no engine {min(unknown_names)!r}: check the setting `engines`")
