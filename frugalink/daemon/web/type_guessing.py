"""Recognize OpenRefine's type guessing, on which nothing is spent.

When its dialog opens, OpenRefine sends up to ten names with `limit` 3, and no type or properties. A reconciliation
against no particular type with three candidates sends batches of the same shape, but always after that first one.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

from frugalink.daemon.schemas import JsonObject

SAMPLE_SIZE, SAMPLE_LIMIT = 10, 3
SESSION_TIMEOUT_SECONDS = 300


class _Session(NamedTuple):
    sample: dict[str, JsonObject]
    last_batch_time: float


class TypeGuessDetector:
    def __init__(self, get_time: Callable[[], float] = time.monotonic) -> None:
        self._get_time = get_time
        self._sessions: dict[str, _Session] = {}  # By job id.

    def classify_batch(self, job_id: str, user_agent: str, queries: dict[str, JsonObject]) -> bool:
        """Record the batch `queries`, and return whether it is type guessing."""
        if "OpenRefine" not in user_agent:
            return False
        session, now = self._sessions.pop(job_id, None), self._get_time()
        if len(queries) > SAMPLE_SIZE or not all(map(_has_sample_shape, queries.values())):
            return False
        sample = session.sample if session and now - session.last_batch_time < SESSION_TIMEOUT_SECONDS else queries
        self._sessions[job_id] = _Session(sample, now)
        return queries == sample


def _has_sample_shape(query: JsonObject) -> bool:
    return query["limit"] == SAMPLE_LIMIT and not query["type"] and not query["properties"]
