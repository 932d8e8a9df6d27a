"""The Research Organization Registry (ROR), API version 2."""

from collections.abc import Iterable
from typing import Any

from frugalink.connectors.base import Capabilities
from frugalink.connectors.errors import BadQuery
from frugalink.connectors.http import Request, Response
from frugalink.connectors.lookup.base import Entry, LookupQuery
from frugalink.connectors.lookup.parsing import parse_entry
from frugalink.connectors.lookup.service import LookupService
from frugalink.connectors.service import listed

DEFAULT_URL = "https://api.ror.org/v2/organizations"
RATE_WINDOW_SECONDS = 300


class Ror(LookupService):
    """Uses affiliation matching, which takes free text. ROR's `query` parameter would parse a name as query syntax.

    Args:
        target: The URL of another ROR server's /v2/organizations.
        key_env: The name of the environment variable that contains the optional client id.
    """

    capabilities = Capabilities(page_size=5, max_length=1000, rate=2000 / RATE_WINDOW_SECONDS, concurrency=4)

    def __init__(self, target: str, *, key_env: str = "ROR_CLIENT_ID") -> None:
        super().__init__("ror", target, usual_url=DEFAULT_URL, key_env=key_env)

    def build_request(self, query: LookupQuery) -> Request:
        return Request(self.url, {"affiliation": query.name}, {"Client-Id": self.key} if self.key else {})

    def parse_entries(self, response: Response) -> Iterable[Entry]:
        errors = "; ".join(map(str, response.json.get("errors") or ()))
        self.check_status(response, errors)
        if errors:
            raise BadQuery(errors)
        entries = map(_parse_match, listed(response.json["items"]))
        return sorted(entries, key=lambda entry: not entry.is_match)


def _parse_match(item: dict[str, Any]) -> Entry:
    organization = item["organization"]
    names = sorted(organization["names"], key=lambda name: "ror_display" not in name["types"])
    locations = [location["geonames_details"] for location in organization.get("locations") or ()]
    return parse_entry(
        {
            "id": organization["id"],
            "name": names[0]["value"],
            "score": item["score"],
            "match": item["chosen"],
            "aliases": [name["value"] for name in names],
            "city": [location.get("name") for location in locations],
            "country": list(dict.fromkeys(location.get("country_name") for location in locations)),
            "website": [link["value"] for link in organization.get("links") or () if link["type"] == "website"],
            "type": organization.get("types"),
            "status": organization.get("status"),
        }
    )
