"""A circuit breaker with exponential backoff, so that a failing provider does not consume the budget."""

import random

INITIAL_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.1, 4.0
INITIAL_OPEN_SECONDS, MAX_OPEN_SECONDS = 60.0, 3600.0
# The circuit opens at any of these thresholds, counted since the last success.
FAILURE_COUNT_THRESHOLD = 8
REJECTION_COUNT_THRESHOLD = 20
FAILURE_SECONDS_THRESHOLD = 25.0


def compute_backoff_seconds(failure_count: int, rng: random.Random) -> float:
    """Double with each failure. The jitter keeps jobs that failed together from retrying together."""
    return min(INITIAL_BACKOFF_SECONDS * 2 ** (failure_count - 1), MAX_BACKOFF_SECONDS) * rng.uniform(0.5, 1)


class CircuitBreaker:
    """Tracks a provider's health. Before its first success and after a failure, it gets one request at a time.

    If those requests keep failing, the circuit opens: for a minute, and twice as long after each further failure.
    """

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self.is_healthy = self.has_responded = self.is_open = False
        self.last_error: str | None = None
        self.generation = 0  # Requests sent in the same generation count as one failure.
        self._failure_count = self._rejection_count = 0
        self._failure_seconds = self._delay_started_at = self._delay_seconds = 0.0
        self._failed_keys: set[str] = set()

    def get_delay_seconds(self, now: float) -> float:
        """Return the time until the next request may be sent."""
        self._delay_started_at = min(self._delay_started_at, now)  # The clock may have been set back.
        return max(self._delay_started_at + self._delay_seconds - now, 0.0)

    def record_success(self) -> None:
        self.is_healthy = self.has_responded = True
        self.is_open = False
        self._failure_count = self._rejection_count = 0
        self._failure_seconds = self._delay_seconds = 0.0
        self._failed_keys.clear()

    def record_failure(self, key: str, error: str, generation: int, elapsed_seconds: float, now: float) -> None:
        """Record that the request `key`, sent in `generation`, failed after `elapsed_seconds`."""
        self.is_healthy, self.last_error = False, error
        self._failed_keys.add(key)
        if generation != self.generation:
            return
        self.generation += 1
        self._failure_count += 1
        self._failure_seconds += elapsed_seconds
        is_stalling = self._failure_count > 1 and self._failure_seconds > FAILURE_SECONDS_THRESHOLD
        # Repeated failures of a single key may be caused by that request, not by the provider.
        is_failing = self._failure_count >= FAILURE_COUNT_THRESHOLD and len(self._failed_keys) > 1
        if self.is_open or is_stalling or is_failing:
            self._open_circuit(now)
        else:
            self._delay_started_at, self._delay_seconds = now, compute_backoff_seconds(self._failure_count, self._rng)

    def record_rejection(self, error: str, now: float) -> None:
        """Record a rejected query. Only many consecutive rejections indicate a problem with the provider."""
        self._rejection_count += 1
        self.last_error = error
        if self._rejection_count >= REJECTION_COUNT_THRESHOLD and not self.get_delay_seconds(now):
            self._open_circuit(now)

    def _open_circuit(self, now: float) -> None:
        self._delay_seconds = min(2 * self._delay_seconds, MAX_OPEN_SECONDS) if self.is_open else INITIAL_OPEN_SECONDS
        self.is_healthy, self.is_open, self._delay_started_at = False, True, now
