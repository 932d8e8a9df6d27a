"""Search connectors, one module per service. Each maps a `Query` to a `SearchResult` or raises a typed error."""

from frugalink.connectors.base import Capabilities, Connector, Hit, Query, SearchResult
from frugalink.connectors.quota import Quota, ReportedQuota
lazy from frugalink.connectors.errors import BadQuery, QuotaSpent, RequestError, Throttled, Unavailable
lazy from frugalink.connectors.registry import open_connector

__all__ = [
    "BadQuery",
    "Capabilities",
    "Connector",
    "Hit",
    "Query",
    "Quota",
    "QuotaSpent",
    "ReportedQuota",
    "RequestError",
    "SearchResult",
    "Throttled",
    "Unavailable",
    "open_connector",
]
