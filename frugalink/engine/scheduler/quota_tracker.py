"""A provider's quotas and rate limit, computed from the ledger and therefore shared by all jobs and processes."""

from typing import Any, NamedTuple

from frugalink.cache import Store
from frugalink.cache.ledger import LedgerPosition
from frugalink.cache.store import SECONDS_PER_DAY
from frugalink.connectors import Quota, ReportedQuota
from frugalink.engine.scheduler.limits import apply_stored_limits
from frugalink.engine.scheduler.rate_limiter import compute_send_interval
from frugalink.engine.scheduler.requests import Provider

# Allows for clock skew and network latency: a request this close to a quota reset counts in both windows.
CLOCK_SKEW_SECONDS = 5.0
# A longer Retry-After delay is treated as an exhausted quota.
MAX_RETRY_AFTER_SECONDS = 120.0
MAX_RESET_SECONDS = 32 * SECONDS_PER_DAY
MAX_TIMESTAMP = 9e10  # Fits the ledger's keys.


class RemainingQuota(NamedTuple):
    """`request_count` more requests may be sent before the Unix time `resets_at`."""

    request_count: int
    resets_at: float


class QuotaTracker:
    """Reads and writes the provider's state in the ledger, whose stored keys are:

    - "limits" and "quotas": see `limits`.
    - "allowance": the quota that it reported. Sequence numbers up to "ceiling" are allowed before the time "until",
      and "seen" was the last sequence number when the report arrived.
    - "held_until": the end of its Retry-After delay.
    - "released_epoch": the ledger epoch in which the user last confirmed that the clock is right.
    """

    def __init__(self, store: Store, provider: Provider) -> None:
        self._store, self._ledger, self._provider_name = store, store.ledger, provider.name
        self._configured_provider = self.provider = provider  # `provider` also has the stored limits.
        self._stored_limits: object = None
        self._read_state()

    def list_notes(self) -> list[str]:
        """Describe the stored limits that are stricter than the job's own."""
        provider, configured = self.provider, self._configured_provider
        limits = [
            f"{quota.limit:,} requests a {quota.period}" for quota in provider.quotas if quota not in configured.quotas
        ]
        if provider.rate != configured.rate:
            limits.append(f"{provider.rate:,.4g} requests a second")
        note = (
            f"{provider.name} is limited to {' and '.join(limits)}, as an earlier job set. Set another limit, or "
            "remove it with `frugalink store release --forget-limits`."
        )
        return [note] if limits else []

    def handle_clock_change(self, now: float) -> None:
        """Start a ledger epoch if the last request is dated after `now`. Call it in a transaction."""
        seconds = self._ledger.get_last_position(self._provider_name).charged_at - now
        if seconds > CLOCK_SKEW_SECONDS:
            self._ledger.start_epoch(self._provider_name, now)
            if report := self._read_state().get("allowance"):
                report["until"] -= seconds
                self._ledger.update_provider_state(self._provider_name, {"allowance": report})

    def get_remaining_quota(self, now: float) -> RemainingQuota | None:
        """Return the most restrictive of the configured and reported quotas, or None if there is none."""
        state, remaining_quotas = self._read_state(), []
        for quota in self.provider.quotas:
            start_time, end_time = quota.get_window(now - CLOCK_SKEW_SECONDS)
            used_count = self._count_used(start_time - CLOCK_SKEW_SECONDS, end_time, state.get("released_epoch", 0))
            remaining_quotas.append(RemainingQuota(max(quota.limit - used_count, 0), end_time))
        if (report := state.get("allowance")) and now < report["until"] + CLOCK_SKEW_SECONDS:
            request_count = max(report["ceiling"] - self._ledger.count_requests(self._provider_name), 0)
            remaining_quotas.append(RemainingQuota(request_count, report["until"]))
        return min(remaining_quotas, key=lambda quota: (quota.request_count, -quota.resets_at), default=None)

    @property
    def send_interval(self) -> float:
        """The number of seconds between two requests."""
        return compute_send_interval(self.provider.rate) if self.provider.rate else 0.0

    def get_rate_delay_seconds(self, now: float) -> float:
        """Return the time until the rate limit and Retry-After allow the next request of any job."""
        delay_seconds = self._get_retry_after_seconds(now)
        if interval := self.send_interval:
            position = self._ledger.get_last_position(self._provider_name)
            return max(position.charged_at + position.request_count * interval - now, delay_seconds)
        return delay_seconds

    def set_retry_after(self, seconds: float, now: float) -> None:
        if seconds > MAX_RETRY_AFTER_SECONDS:
            self.mark_quota_exhausted(seconds, now)
        elif seconds > self._get_retry_after_seconds(now):
            self._ledger.update_provider_state(self._provider_name, {"held_until": now + seconds})

    def mark_quota_exhausted(self, reset_seconds: float | None, now: float) -> None:
        """Block requests for `reset_seconds` or, if that is None, until the provider's next midnight."""
        if reset_seconds is None:
            timezone = self.provider.quotas[0].timezone if self.provider.quotas else "UTC"
            reset_seconds = Quota(1, "day", timezone).get_window(now)[1] - now
        self.record_reported_quota(ReportedQuota(0, reset_seconds), 0, now)

    def record_reported_quota(self, reported_quota: ReportedQuota, sequence_number: int, now: float) -> None:
        """Store the quota that the provider reported in its response to request `sequence_number`."""
        ceiling = sequence_number + reported_quota.remaining_requests
        resets_at = now + min(reported_quota.reset_after_seconds, MAX_RESET_SECONDS)
        report = self._ledger.get_provider_state(self._provider_name).get("allowance")
        # Responses arrive out of order: only a request sent after the previous report may raise the ceiling.
        if report and now < report["until"] and sequence_number <= report["seen"] and report["ceiling"] < ceiling:
            return
        report = {"ceiling": ceiling, "until": resets_at, "seen": self._ledger.count_requests(self._provider_name)}
        self._ledger.update_provider_state(self._provider_name, {"allowance": report})

    def release_provider(self, now: float) -> None:
        """Discard the reported quota and the Retry-After delay, and stop counting requests dated after `now`."""
        with self._store.transaction():
            self.handle_clock_change(now)
            epoch = self._ledger.get_last_position(self._provider_name).epoch
            updates = {"allowance": None, "held_until": 0.0, "released_epoch": epoch}
            self._ledger.update_provider_state(self._provider_name, updates)

    def _read_state(self) -> dict[str, Any]:
        """Return the provider's state, and apply its limits, which another job may have changed, to `provider`."""
        state = self._ledger.get_provider_state(self._provider_name)
        if (stored_limits := (state.get("limits"), state.get("quotas"))) != self._stored_limits:
            self.provider, self._stored_limits = apply_stored_limits(self._configured_provider, state), stored_limits
        return state

    def _count_used(self, start_time: float, end_time: float, released_epoch: int) -> int:
        """Count the requests that may have been sent in the current window, which is `start_time` to `end_time`.

        When the clock is set back, either the old time or the new one is wrong. So the requests dated after the new
        time count in the window in which the change is noticed, and also in the window that they are dated in.
        """
        last_position = self._ledger.get_last_position(self._provider_name)

        def get_position(epoch: int, time: float) -> LedgerPosition:
            end_position = last_position._replace(first_sequence_number=last_position.last_sequence_number + 1)
            return self._ledger.get_first_position(self._provider_name, epoch, time) or end_position

        def count_between(epoch: int, start: float, end: float) -> int:
            return get_position(epoch, end).first_sequence_number - get_position(epoch, start).first_sequence_number

        used_count, includes_later_dates = 0, True
        for epoch in range(last_position.epoch, -1, -1):
            next_start = get_position(epoch + 1, 0) if epoch < last_position.epoch else None
            if next_start:
                is_noticed_now = next_start.charged_at < end_time or includes_later_dates
                includes_later_dates = (
                    epoch >= released_epoch and next_start.charged_at >= start_time and is_noticed_now
                )
            count = count_between(epoch, start_time, MAX_TIMESTAMP if includes_later_dates else end_time)
            used_count += count
            if count and next_start and epoch >= released_epoch and next_start.charged_at < start_time:
                # The clock has returned to the old time, so the new one may have been wrong.
                rollback_end_time = min(next_start.charged_at + SECONDS_PER_DAY, start_time)
                used_count += count_between(epoch + 1, 0, rollback_end_time)
        return used_count

    def _get_retry_after_seconds(self, now: float) -> float:
        seconds = self._ledger.get_provider_state(self._provider_name).get("held_until", 0.0) - now
        return seconds if 0 < seconds <= MAX_RETRY_AFTER_SECONDS else 0.0  # More means that the clock was set back.
