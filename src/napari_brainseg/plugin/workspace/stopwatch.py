"""How long a reviewer worked on a case."""

import time
from collections.abc import Callable

# A longer gap between two actions is a break, of which only this much counts. Set by hand.
_LONGEST_GAP_SECONDS = 60.0


class Stopwatch:
    """Adds up the time between the user's actions."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._seconds = 0.0
        self._last: float | None = None

    def tick(self, *, running: bool = True) -> None:
        """Count the time since the last tick, and from now on only if it is still `running`."""
        now = self._clock()
        if self._last is not None:
            self._seconds += min(now - self._last, _LONGEST_GAP_SECONDS)
        self._last = now if running else None

    def take(self) -> float:
        """The seconds so far, which are then counted from 0 again."""
        self.tick(running=self._last is not None)
        seconds, self._seconds = self._seconds, 0.0
        return seconds
