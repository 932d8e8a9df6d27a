"""A simulated clock whose `sleep` advances the time instead of waiting."""

import asyncio
from datetime import datetime

from frugalink.engine.scheduler import Clock


class SimulatedClock(Clock):
    def __init__(self, start="2027-03-01T09:00Z"):
        self._deadlines = []
        self.set_time(start)

    def set_time(self, iso_time):
        self.time = datetime.fromisoformat(iso_time).timestamp()

    def get_time(self):
        return self.time

    async def sleep(self, seconds):
        """Yield to other tasks for ten loop iterations, then advance the time if this deadline is the earliest."""
        deadline = self.time + seconds
        self._deadlines.append(deadline)
        try:
            while self.time < deadline:
                for _ in range(10):
                    await asyncio.sleep(0)
                if deadline == min(self._deadlines):
                    self.time = max(self.time, deadline)
        finally:
            self._deadlines.remove(deadline)
