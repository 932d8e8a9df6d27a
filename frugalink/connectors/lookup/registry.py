"""Resolve a spec such as `reconcile:URL`, or a function, to a look-up connector."""

from collections.abc import Callable
from typing import Any

from frugalink.connectors.factories import FactoryTable
from frugalink.connectors.lookup.base import LookupConnector
lazy from frugalink.connectors.lookup.function import LookupFunction
lazy from frugalink.connectors.lookup.local import TableReader

LOOKUP_FACTORIES = FactoryTable(
    role="lookup",
    paths=frozendict(
        gleif="gleif:Gleif",
        json="json_api:JsonRegister",
        local="local:LocalRegister",
        reconcile="reconciliation:Reconciliation",
        ror="ror:Ror",
        wikidata="wikidata:Wikidata",
    ),
)


def open_lookup(spec: str | Callable[..., Any], *, read_table: TableReader, **settings: Any) -> LookupConnector:
    """Create a look-up connector. No request is sent.

    Args:
        spec: `KIND` or `KIND:TARGET`, or a sync or async function from a record to a list of entries.
        read_table: `frugalink.records.reader.read_table`, with which a local register reads its file.
        **settings: Keyword arguments for the connector.

    Returns:
        The connector, which the caller must close.

    Raises:
        InputError: If `spec` or `settings` is invalid.
    """
    return LookupFunction(spec) if callable(spec) else LOOKUP_FACTORIES.open_connector(spec, settings, read_table)
