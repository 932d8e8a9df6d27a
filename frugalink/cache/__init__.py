"""Durable storage: the response cache, the request ledger and job journals."""

from frugalink.cache.store import Store

__all__ = ["Store"]
