"""Any endpoint of the Reconciliation Service API, version 0.1 or 0.2."""

import asyncio
import json
from base64 import b64encode
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from frugalink.connectors.base import Capabilities
from frugalink.connectors.errors import BadQuery, Unavailable
from frugalink.connectors.http import Request, Response
from frugalink.connectors.json_settings import get_by_path, hash_settings
from frugalink.connectors.lookup.base import Entry, EntryDetails, LookupQuery, LookupResult
from frugalink.connectors.lookup.parsing import parse_details, parse_entry
from frugalink.connectors.lookup.service import LookupService
from frugalink.connectors.service import listed
from frugalink.errors import InputError, ProviderError

QUERY_ID = "q0"
MAX_PROPOSED_PROPERTIES = 20
# Requested from a service that supports data extension but proposes no properties.
DEFAULT_EXTEND_PROPERTIES = ("aliases",)
_VALUE_KEYS = ("name", "str", "int", "float", "date", "bool", "id")


class Reconciliation(LookupService):
    """Sends one query per request, so that a retry repeats only that query. Parameter names are TOML keys.

    Args:
        target: The endpoint's URL.
        type: The id of the entity type to search, or None for all types.
        properties: The service's property id for each column to send with the name.
        extend: The ids of the properties that are an entry's details. None selects those that the service proposes.
        limit: The maximum number of entries in a result.
        key_env: The name of the environment variable that contains the API key. It is sent as the manifest's
            `authentication` specifies, or else as a bearer token.

    Raises:
        InputError: If `target` is invalid, or `limit` is not positive.
    """

    def __init__(
        self,
        target: str,
        *,
        type: str | None = None,
        properties: dict[str, str] | None = None,
        extend: list[str] | None = None,
        limit: int = 5,
        key_env: str | None = None,
    ) -> None:
        super().__init__("reconcile", target, key_env=key_env)
        if limit < 1:
            raise InputError(f"limit of a reconciliation service must be at least 1, got {limit}.")
        self.needs_key = bool(key_env)
        self.capabilities = Capabilities(page_size=limit, max_length=1000, rate=10, concurrency=4)
        self.supports_details = extend != []
        self.sent_columns = self._property_ids = properties or {}
        self._type_id, self._extend_ids = type, extend
        # The path is hashed because it may contain a secret, as that of frugalink's daemon does.
        self.name = f"reconcile:{urlsplit(target).netloc}#{hash_settings([target, type, properties, extend, limit])}"
        self._manifest: dict[str, Any] = {}
        self._manifest_lock = asyncio.Lock()

    async def look_up(self, query: LookupQuery) -> LookupResult:
        await self._load_manifest()
        return replace(await super().look_up(query), has_details=self._can_extend())

    def build_request(self, query: LookupQuery) -> Request:
        body: dict[str, Any] = {"query": query.name, "limit": self.capabilities.page_size}
        if self._type_id:
            body["type"] = self._type_id
        if query.fields:
            body["properties"] = [{"pid": self._property_ids[column], "v": value} for column, value in query.fields]
        return self._authorize_request(Request(self.url, form={"queries": json.dumps({QUERY_ID: body})}))

    def parse_entries(self, response: Response) -> Iterable[Entry]:
        body = self._read_body(response)[QUERY_ID]
        if "result" not in body:
            raise Unavailable(f"the query failed: {body.get('error', 'the response has no result')}")
        entries = [
            parse_entry({key: item.get(key) for key in ("id", "score", "match", "description")} | _get_names(item))
            for item in listed(body["result"])
        ]
        # The protocol only recommends sorting. A service's certain match stays first even if it has a lower score.
        return sorted(entries, key=lambda entry: (not entry.is_match, -(entry.score or 0)))

    async def fetch_details(self, entry_id: str) -> EntryDetails:
        await self._load_manifest()
        async with self._manifest_lock:
            if self._extend_ids is None and self._can_extend():
                self._extend_ids = await self._fetch_proposed_properties()
        if not self._extend_ids:
            raise BadQuery("the service proposes no properties: set `extend` in frugalink.toml")
        body = {"ids": [entry_id], "properties": [{"id": property_id} for property_id in self._extend_ids]}

        def parse_row(response: Response) -> EntryDetails:
            body = self._read_body(response)
            names = {column["id"]: column.get("name") for column in listed(body["meta"])}
            row = body["rows"].get(entry_id, {})
            keys = (key for key in row if key not in ("id", "name"))  # The entry has these already.
            return parse_details({names.get(key) or key: list(map(_get_value, row[key])) for key in keys})

        request = Request(self.url, form={"extend": json.dumps(body)})
        return await self.send_request(self._authorize_request(request), parse_row)

    async def _load_manifest(self) -> None:
        def parse_manifest(response: Response) -> dict[str, Any]:
            self.check_status(response)
            if not isinstance(response.json, dict) or not {"identifierSpace", "name"} & response.json.keys():
                raise ProviderError("the URL is not a Reconciliation Service API endpoint: it returns no manifest")
            return response.json

        async with self._manifest_lock:
            if not self._manifest:
                self._manifest = await self.send_request(self._authorize_request(Request(self.url)), parse_manifest)

    def _find_proposal_url(self) -> str | None:
        service = get_by_path(self._manifest, "extend.propose_properties")
        return f"{service.get('service_url')}{service.get('service_path')}" if isinstance(service, dict) else None

    def _can_extend(self) -> bool:
        if self._extend_ids is not None:
            return bool(self._extend_ids)
        # A manifest must not direct requests, or the API key, to another origin.
        origin = "{}://{}/".format(*urlsplit(self.url))
        return "extend" in self._manifest and (self._find_proposal_url() or origin).startswith(origin)

    async def _fetch_proposed_properties(self) -> list[str]:
        def parse_ids(response: Response) -> list[str]:
            return [item["id"] for item in self._read_body(response)["properties"]][:MAX_PROPOSED_PROPERTIES]

        if not (url := self._find_proposal_url()):
            return list(DEFAULT_EXTEND_PROPERTIES)
        type_id = self._type_id or get_by_path(self._manifest, "defaultTypes.0.id") or ""
        request = Request(url, {"type": str(type_id), "limit": MAX_PROPOSED_PROPERTIES})
        return await self.send_request(self._authorize_request(request), parse_ids)

    def _authorize_request(self, request: Request) -> Request:
        if not self.key:
            return request
        match self._manifest.get("authentication"):
            case {"type": "apiKey", "in": "query", "name": str(name)}:
                return replace(request, params={**request.params, name: self.key})
            case {"type": "apiKey", "in": "header", "name": str(name)}:
                return replace(request, headers={name: self.key})
            case {"type": "http", "scheme": "basic"}:
                return replace(request, headers={"Authorization": f"Basic {self._encode_credentials()}"})
        return replace(request, headers={"Authorization": f"Bearer {self.key}"})

    def _encode_credentials(self) -> str:
        return b64encode(self.key.encode()).decode()

    def get_secrets(self) -> list[str]:
        return [*super().get_secrets(), self._encode_credentials()]

    def _read_body(self, response: Response) -> Any:
        body = response.json
        self.check_status(response, body.get("error") or body.get("message"))
        return body


def _get_names(item: Mapping[str, Any]) -> dict[str, Any]:
    """Return a candidate's name and type names. Some services send an empty name for an entity without a label."""
    types = [
        entity_type.get("name") if isinstance(entity_type, dict) else entity_type
        for entity_type in item.get("type") or ()
    ]
    return {"name": item["name"] or item["id"], "type": types}


def _get_value(cell: Mapping[str, Any]) -> Any:
    """Return the scalar in a property value of a data extension, such as `{"str": "Köln"}` or an entity."""
    return next((cell[key] for key in _VALUE_KEYS if cell.get(key) is not None), None)
