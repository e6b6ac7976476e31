"""The pace at which scenes are made."""

import threading
import time

from gpueff.reports.live.feed import Feed

_FEED_CHECK_S = 1.0


class Pace:
    """Lets a generator wait for its next turn, until another thread stops it."""

    def __init__(self, interval_s: float) -> None:
        self.interval_s = interval_s
        self.stopped = threading.Event()
        self._turn_s = time.monotonic()

    def next_turn(self, feed: Feed | None = None) -> None:
        """Waits for the next refresh, or until the feed ends."""
        self._turn_s = max(self._turn_s + self.interval_s, time.monotonic())
        while (left_s := self._turn_s - time.monotonic()) > 0 and (feed is None or feed.alive):
            if self.stopped.wait(min(left_s, _FEED_CHECK_S)):
                return
