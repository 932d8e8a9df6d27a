"""Helpers for the tests of look-up and judge connectors."""

from contextlib import asynccontextmanager
from functools import partial

from frugalink.connectors import lookup
from frugalink.records.reader import read_table

open_lookup = partial(lookup.open_lookup, read_table=read_table)


@asynccontextmanager
async def closing_connector(connector):
    try:
        yield connector
    finally:
        await connector.close()


async def look_up_name(connector, name, **record):
    return await connector.look_up(connector.build_query(name, {"id": "1", "name": name, **record}))
