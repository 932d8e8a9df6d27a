"""Rate limiting within one scheduler: even spacing, and a sliding window over the times of requests."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from asyncio_throttle import Throttler

# Lengthens the window, because network jitter can shorten the interval between two requests.
WINDOW_MARGIN = 1.012
# A request is charged this long before its slot, so that the fsync does not reduce throughput.
ADMISSION_LEAD_SECONDS = 0.05
# Connections that are idle for longer may have been closed.
IDLE_TIMEOUT_SECONDS = 10.0
# Timers fire late. A request may follow a late one this much sooner, so that the delays do not accumulate.
TIMER_TOLERANCE_SECONDS = 0.002
# Requests that are due more often than this may catch up after a delay of the event loop, such as by an fsync.
CATCH_UP_SECONDS = 0.02


def compute_send_interval(rate: float) -> float:
    """Return the number of seconds between two requests at `rate` requests per second."""
    return WINDOW_MARGIN / rate


def _to_rate_window(rate: float) -> tuple[int, float]:
    """Convert `rate`, in requests per second, to a request limit and a window length in seconds.

    A one-second window loses the least throughput to late timers, but cannot express a fractional rate.
    """
    return (int(rate), 1.0) if rate % 1 == 0 or rate > 100 else (1, 1 / rate)


class RateLimiter(Throttler):
    """A `Throttler` that spaces requests evenly and allows for connection set-up. It always uses real time.

    `Throttler` has no public way to read or correct its timestamps, so this subclass uses `_task_logs`, and
    pyproject.toml pins the version of asyncio-throttle.
    """

    def __init__(self, rate: float, connection_count: int) -> None:
        request_limit, window_seconds = _to_rate_window(rate)
        super().__init__(request_limit, window_seconds * WINDOW_MARGIN, retry_interval=0.001)
        self._connection_count, self._cold_request_count, self._last_sent_at = connection_count, 0, -math.inf
        self._interval, self._next_send_time, self._queue = compute_send_interval(rate), -math.inf, asyncio.Lock()
        self._tolerance = max(TIMER_TOLERANCE_SECONDS, CATCH_UP_SECONDS - self._interval)

    def get_delay_seconds(self, unsent_count: int) -> float:
        """Return the time until the slot of the next request, after `unsent_count` that await theirs."""
        return max(self._next_send_time - time.monotonic(), 0.0) + unsent_count * self._interval

    async def wait_for_slot(self) -> None:
        async with self._queue:
            # A cold request that completes during the sleep postpones the slot.
            while (delay_seconds := self._next_send_time - time.monotonic()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(delay_seconds)
            await self.acquire()
            self._next_send_time = max(self._next_send_time, time.monotonic() - self._tolerance) + self._interval

    @contextmanager
    def track_request(self) -> Iterator[None]:
        """Wrap the request that follows `wait_for_slot`.

        A request on a cold connection reaches the provider late, so its timestamp is moved to its completion.
        """
        sent_at = self._task_logs[-1]
        if sent_at - self._last_sent_at > max(IDLE_TIMEOUT_SECONDS, 2 * self.period):
            self._cold_request_count = self._connection_count + 1
        is_cold, self._last_sent_at = self._cold_request_count > 0, sent_at
        self._cold_request_count -= 1
        try:
            yield
        finally:
            if is_cold:
                if sent_at in self._task_logs:
                    self._task_logs.remove(sent_at)
                self._task_logs.append(now := time.monotonic())
                self._next_send_time = max(self._next_send_time, now + self._interval - self._tolerance)
