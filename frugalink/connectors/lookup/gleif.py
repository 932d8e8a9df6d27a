"""GLEIF's register of Legal Entity Identifiers."""

from collections.abc import Iterable
from typing import Any

from frugalink.connectors.base import Capabilities
from frugalink.connectors.http import Request, Response
from frugalink.connectors.lookup.base import Entry, LookupQuery
from frugalink.connectors.lookup.parsing import parse_entry
from frugalink.connectors.lookup.service import LookupService
from frugalink.connectors.service import listed
from frugalink.connectors.text import sanitize_phrase

DEFAULT_URL = "https://api.gleif.org/api/v1/lei-records"


class Gleif(LookupService):
    """Uses the full-text filter, which also covers former and transliterated names."""

    capabilities = Capabilities(page_size=10, max_length=500, rate=1, concurrency=2)

    def __init__(self, target: str) -> None:
        super().__init__("gleif", target, usual_url=DEFAULT_URL)

    def build_request(self, query: LookupQuery) -> Request:
        text = sanitize_phrase(query.name.replace(",", " "))  # In a JSON:API filter, a comma separates alternatives.
        params: dict[str, str | int] = {"filter[fulltext]": text, "page[size]": self.capabilities.page_size}
        return Request(self.url, params, {"Accept": "application/vnd.api+json"})

    def parse_entries(self, response: Response) -> Iterable[Entry]:
        errors = response.json.get("errors") or ()
        self.check_status(response, "; ".join(error.get("detail") or error["title"] for error in errors))
        return [_parse_record(item["attributes"]) for item in listed(response.json["data"])]


def _parse_record(attributes: dict[str, Any]) -> Entry:
    entity = attributes["entity"]
    address = entity.get("legalAddress") or {}
    other_names = [*(entity.get("otherNames") or ()), *(entity.get("transliteratedOtherNames") or ())]
    return parse_entry(
        {
            "id": attributes["lei"],
            "name": entity["legalName"]["name"],
            "aliases": [name["name"] for name in other_names],
            "address": address.get("addressLines"),
            "city": address.get("city"),
            "postal_code": address.get("postalCode"),
            "country": address.get("country"),
            "registered_as": entity.get("registeredAs"),
            "status": entity.get("status"),
            "registration_status": (attributes.get("registration") or {}).get("status"),
        }
    )
