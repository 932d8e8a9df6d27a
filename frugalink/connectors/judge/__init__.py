"""Judge connectors. Each maps a record and its candidates to one verdict per candidate, or raises a typed error."""

from frugalink.connectors.judge.base import JudgeConnector, JudgeQuery, JudgeResult, UnusableResponse
from frugalink.connectors.judge.registry import open_judge

__all__ = ["JudgeConnector", "JudgeQuery", "JudgeResult", "UnusableResponse", "open_judge"]
