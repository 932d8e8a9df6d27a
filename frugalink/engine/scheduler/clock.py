"""The scheduler's time source. Tests substitute a subclass that simulates time."""

import asyncio
import time

MAX_SLEEP_SECONDS = 30


class Clock:
    def get_time(self) -> float:
        return time.time()

    async def sleep(self, seconds: float) -> None:
        """Sleep for at most `seconds`. Returning early lets the caller notice a system suspend or a clock change."""
        await asyncio.sleep(min(seconds, MAX_SLEEP_SECONDS))
