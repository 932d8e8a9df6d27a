"""Wikidata's entity search, with an entity's labels and aliases as its details."""

import os
import re
from collections.abc import Iterable
from typing import Any

from frugalink.connectors.base import Capabilities
from frugalink.connectors.errors import BadQuery, Throttled, Unavailable
from frugalink.connectors.http import USER_AGENT, Request, Response, sanitize_contact
from frugalink.connectors.lookup.base import Entry, EntryDetails, LookupQuery
from frugalink.connectors.lookup.parsing import parse_details, parse_entry
from frugalink.connectors.lookup.service import LookupService
from frugalink.connectors.service import listed
from frugalink.errors import InputError, ProviderError

DEFAULT_URL = "https://www.wikidata.org/w/api.php"


class Wikidata(LookupService):
    """Parameter names are TOML keys.

    Args:
        target: The language code of the names, by default "en".
        url: The URL of another Wikibase's api.php.
        contact: An email address or URL for the User-Agent header, which raises Wikimedia's rate limit.

    Raises:
        InputError: If `target` or `url` is invalid.
    """

    supports_details = True

    def __init__(self, target: str, *, url: str = "", contact: str = "") -> None:
        if not re.fullmatch(r"[a-z-]*", target):
            raise InputError(f"{target!r} is not a language code, as in wikidata:de")
        super().__init__("wikidata", url, usual_url=DEFAULT_URL)
        self._language = target or "en"
        self.name += f":{self._language}"
        contact = sanitize_contact(contact or os.environ.get("FRUGALINK_CONTACT", ""))
        self._headers = {"User-Agent": f"{USER_AGENT} ({contact}) aiohttp"} if contact else {}
        rate = (200 if contact else 10) / 60 if self.url == DEFAULT_URL else 10
        self.capabilities = Capabilities(page_size=7, max_length=250, rate=rate, concurrency=3)

    def build_request(self, query: LookupQuery) -> Request:
        return self._build_action_request(
            "wbsearchentities", search=query.name, language=self._language, limit=self.capabilities.page_size
        )

    def parse_entries(self, response: Response) -> Iterable[Entry]:
        for item in listed(self._read_body(response)["search"]):
            matched_text = item.get("match", {}).get("text")
            yield parse_entry(
                {
                    "id": item["id"],
                    "name": item.get("label") or matched_text or item["id"],
                    "aliases": [matched_text, item.get("aliases")],
                    "description": item.get("description"),
                }
            )

    async def fetch_details(self, entry_id: str) -> EntryDetails:
        def parse_entity(response: Response) -> EntryDetails:
            # The key is another id if `entry_id` redirects. PHP serializes an empty object as an empty array.
            (entity,) = self._read_body(response)["entities"].values()
            terms = list((entity.get("labels") or {}).values())
            terms += [term for language_terms in (entity.get("aliases") or {}).values() for term in language_terms]
            return parse_details({"aliases": [term["value"] for term in terms]})

        # "mul" holds the names that are the same in all languages.
        languages = "|".join(dict.fromkeys((self._language, "en", "mul")))
        request = self._build_action_request("wbgetentities", ids=entry_id, props="labels|aliases", languages=languages)
        return await self.send_request(request, parse_entity)

    def _build_action_request(self, action: str, **params: str | int) -> Request:
        params |= {"action": action, "uselang": self._language, "format": "json"}
        return Request(self.url, params, self._headers)

    def _read_body(self, response: Response) -> Any:
        if error := response.json.get("error"):
            message = f"{error['code']}: {error.get('info', '')}"
            if error["code"] in ("ratelimited", "maxlag"):
                raise Throttled(message, response.retry_after_seconds)
            if error["code"] in ("badvalue", "readapidenied"):  # An unknown language, or a private wiki.
                raise ProviderError(message)
            self.check_status(response, message)
            raise BadQuery(message) if error["code"] in ("no-such-entity", "missingparam") else Unavailable(message)
        self.check_status(response)
        return response.json
