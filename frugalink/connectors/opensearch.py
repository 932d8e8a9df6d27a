"""Search an OpenSearch or Elasticsearch index."""

from base64 import b64encode
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlsplit

from frugalink.connectors.base import Capabilities, Hit, Query, SearchResult
from frugalink.connectors.errors import Unavailable
from frugalink.connectors.http import Request, Response
from frugalink.connectors.service import WebService, listed, text_of
from frugalink.connectors.text import SNIPPET_LENGTH, extract_snippet, sanitize_phrase
from frugalink.errors import InputError, ProviderError


class OpenSearch(WebService):
    """Searches `fields`, by default all. The variable `key_env` has `user:password` or an Elasticsearch API key."""

    capabilities = Capabilities(counts=True, supports_boolean_operators=True, max_length=2000, rate=100)

    def __init__(
        self,
        target: str,
        *,
        fields: list[str] | None = None,
        title_field: str = "title",
        url_field: str = "url",
        key_env: str = "OPENSEARCH_KEY",
    ) -> None:
        super().__init__("opensearch", target.rstrip("/").removesuffix("/_search"), key_env=key_env)
        if not urlsplit(self.url).path:
            raise InputError("The URL must include the index name, as in opensearch:http://localhost:9200/INDEX")
        self._fields, self._title_field, self._url_field = fields or ["*"], title_field, url_field
        if (self._fields, title_field, url_field) != (["*"], "title", "url"):
            self.name += f" ({','.join(self._fields)}; {title_field}; {url_field})"
        self._basic_credentials = b64encode(self.key.encode()).decode() if ":" in self.key else ""
        self._fields_verified = False

    def get_secrets(self) -> list[str]:
        return [*super().get_secrets(), self._basic_credentials, self.key.partition(":")[2]]

    def request(self, query: Query) -> Request:
        body: dict[str, Any] = {
            "size": self.capabilities.page_size,
            "track_total_hits": True,
            "query": {"bool": {"must": [self._build_or_query(group) for group in query.groups]}},
            "_source": [self._title_field, self._url_field],
            "highlight": {
                "fields": {field: {} for field in self._fields},
                "highlight_query": self._build_or_query((*query.all_of, *query.any_of)),
                "fragment_size": SNIPPET_LENGTH,
                "number_of_fragments": 1,
            },
        }
        if not self._fields_verified:
            # An unknown field matches nothing and causes no error, so count each field's documents in this request.
            filters: dict[str, Any] = {
                field: {"match_all": {}} if field == "*" else {"exists": {"field": field}} for field in self._fields
            }
            body["aggs"] = {"index": {"global": {}, "aggs": {"fields": {"filters": {"filters": filters}}}}}
        credentials = f"Basic {self._basic_credentials}" if self._basic_credentials else f"ApiKey {self.key}"
        return Request(f"{self.url}/_search", headers={"Authorization": credentials} if self.key else {}, body=body)

    def read(self, response: Response, query: Query) -> SearchResult:
        body = response.json
        self.check_status(response, body["error"]["reason"] if "error" in body else "")
        if body["timed_out"] or body["_shards"]["failed"]:
            raise Unavailable("a shard failed or timed out, so the results are partial")
        if not body["_shards"]["total"]:
            raise ProviderError("no index matches this name")
        if "aggregations" in body:
            for field, bucket in body["aggregations"]["index"]["fields"]["buckets"].items():
                if not bucket["doc_count"]:
                    raise ProviderError(f"no document of the index has a field {field!r}")
            self._fields_verified = True
        total = body["hits"]["total"]
        is_exact = total["relation"] == "eq"
        hits = (self._parse_hit(document, query) for document in listed(body["hits"]["hits"]))
        return self.result(hits, total["value"] if is_exact else None, has_more=not is_exact)

    def _build_or_query(self, phrases: tuple[str, ...]) -> dict[str, Any]:
        options = {"type": "phrase", "fields": self._fields, "lenient": True}
        clauses = [{"multi_match": {"query": sanitize_phrase(phrase), **options}} for phrase in phrases]
        return {"bool": {"should": clauses, "minimum_should_match": 1}}

    def _parse_hit(self, document: dict[str, Any], query: Query) -> Hit:
        source = document.get("_source", {})
        fragments = (text_of(text) for texts in document.get("highlight", {}).values() for text in texts)
        return Hit(
            text_of(" ".join(_iter_field_values(source, self._title_field))),
            next(_iter_field_values(source, self._url_field), f"{self.url}/_doc/{quote(document['_id'], safe='')}"),
            extract_snippet(max(fragments, key=len, default=""), query),
        )


def _iter_field_values(source: Any, field: str) -> Iterator[str]:
    """Yield the values of the dotted `field`. A document may nest objects, use dotted keys, or have arrays."""
    if isinstance(source, list):
        for item in source:
            yield from _iter_field_values(item, field)
    elif isinstance(source, dict):
        for key, value in source.items():
            if f"{field}.".startswith(f"{key}."):
                yield from _iter_field_values(value, field[len(key) + 1 :])
    elif not field and source not in (None, ""):
        yield str(source)
