"""Daily and monthly request quotas."""

from calendar import monthrange
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from frugalink.errors import InputError


@dataclass(frozen=True)
class Quota:
    """A request limit per day or month, which resets at midnight in the provider's time zone.

    Attributes:
        limit: The maximum number of requests per period.
        period: "day" or "month".
        timezone: An IANA time zone name.
        reset_day: The day of the month on which a monthly quota resets. A shorter month resets on its last day.

    Raises:
        InputError: If a value is out of range or `timezone` is unknown.
    """

    limit: int
    period: Literal["day", "month"] = "day"
    timezone: str = "UTC"
    reset_day: int = 1

    def __post_init__(self) -> None:
        if self.limit < 1:
            raise InputError(f"A quota must allow at least one request, got {self.limit}.")
        if self.period not in ("day", "month"):
            raise InputError(f"period must be 'day' or 'month', got {self.period!r}.")
        if not 1 <= self.reset_day <= 31:
            raise InputError(f"reset_day must be from 1 to 31, got {self.reset_day}.")
        try:
            ZoneInfo(self.timezone)
        except ZoneInfoNotFoundError, ValueError, OSError:
            raise InputError(f"timezone={self.timezone!r} is not a time zone such as 'America/New_York'.") from None

    def to_json(self) -> dict[str, Any]:
        """Return the stored form of this quota."""
        return {"limit": self.limit, "per": self.period, "timezone": self.timezone, "reset_day": self.reset_day}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Return the quota whose stored form is `data`."""
        return cls(data["limit"], data["per"], data["timezone"], data["reset_day"])

    def get_window(self, timestamp: float) -> tuple[float, float]:
        """Return the start and end of the quota period that contains `timestamp`, all as Unix times."""
        local_time = datetime.fromtimestamp(timestamp, ZoneInfo(self.timezone))
        midnight = local_time.replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
        # Arithmetic on a local time follows the wall clock, so a day may last 23 or 25 hours.
        if self.period == "day":
            return midnight.timestamp(), (midnight + timedelta(days=1)).timestamp()
        previous_reset, reset, next_reset = (self._get_reset_time(midnight, offset) for offset in (-1, 0, 1))
        return (reset, next_reset) if reset <= timestamp else (previous_reset, reset)

    def _get_reset_time(self, midnight: datetime, month_offset: int) -> float:
        year, month_index = divmod(midnight.year * 12 + midnight.month - 1 + month_offset, 12)
        day = min(self.reset_day, monthrange(year, month_index + 1)[1])
        return midnight.replace(year=year, month=month_index + 1, day=day).timestamp()


@dataclass(frozen=True)
class ReportedQuota:
    """The remaining quota that a server reports in its response headers."""

    remaining_requests: int
    reset_after_seconds: float
