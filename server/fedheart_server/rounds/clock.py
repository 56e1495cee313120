"""The time that a run goes by. Tests put in another."""

import time


class Clock:
    def now(self) -> float:
        """In seconds, from any start."""
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
