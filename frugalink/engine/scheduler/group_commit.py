"""Group commit: concurrent writes share one transaction, and therefore one fsync."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any

from frugalink.cache import Store

# Marking every commit would cost throughput. The loss of the log is detected unless it holds only this last interval.
MARK_INTERVAL_SECONDS = 0.05

type _PendingOperation = tuple[Callable[[], Any], asyncio.Future[Any]]


class GroupCommitter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._pending_operations: list[_PendingOperation] = []
        self._next_mark_time = -math.inf
        self.error: Exception | None = None  # After a failed write, no further request is admitted.

    def submit_operation[T](self, operation: Callable[[], T]) -> asyncio.Future[T]:
        """Return a future that resolves to the result of `operation` once its writes are on disk."""
        loop = asyncio.get_running_loop()
        if not self._pending_operations:
            # A response releases the semaphore, and the next admission follows two event loop iterations later.
            # Delay the commit so that it includes that admission.
            loop.call_soon(loop.call_soon, loop.call_soon, self._commit_pending)
        future = loop.create_future()
        self._pending_operations.append((operation, future))
        return future

    def _commit_pending(self) -> None:
        group, self._pending_operations = self._pending_operations, []
        if not self._try_commit(group) and len(group) > 1:
            # Retry individually, so that one failing operation does not lose the paid responses in its group.
            for pending_operation in group:
                self._try_commit([pending_operation])

    def _try_commit(self, group: list[_PendingOperation]) -> bool:
        is_marked = (now := time.monotonic()) >= self._next_mark_time
        try:
            with self._store.transaction():
                results = [operation() for operation, _ in group]
                commit_count = self._store.count_commit() if is_marked else None
        except Exception as error:
            if len(group) == 1:
                self.error = error
                if not group[0][1].done():
                    group[0][1].set_exception(error)
            return False
        if commit_count:
            self._store.mark_commit(commit_count)
            self._next_mark_time = now + MARK_INTERVAL_SECONDS
        for (_, future), result in zip(group, results, strict=True):
            if not future.done():
                future.set_result(result)
        return True
