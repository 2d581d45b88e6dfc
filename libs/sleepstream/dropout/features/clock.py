"""A programme's own time, which stands still during an outage or a holiday."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate

from sleepstream.programme import DAY, Programme

Span = tuple[float, float]
"""A start and an end, in seconds since 1970."""
_LONG = 1 / 7
"""Of the dropout period."""


class Clock:
    """Outages may overlap.

    >>> clock = Clock(Programme.load(), [(10, 20), (15, 30)])
    >>> clock.between(0, 35), clock.after(0, 15)
    (15.0, 35.0)
    """

    def __init__(self, programme: Programme, outages: Iterable[Span] = ()) -> None:
        self.programme, self.dropout_s = programme, programme.dropout_s
        self.outages: list[Span] = []
        for start, end in sorted(outages):
            if self.outages and start <= self.outages[-1][1]:
                start, end = self.outages[-1][0], max(end, self.outages.pop()[1])
            self.outages.append((start, end))
        self.steady_from = self.outages[-1][1] if self.outages else -math.inf
        """From then on it keeps step with the wall clock."""
        self.long_outages = [span for span in self.outages if span[1] - span[0] >= _LONG * programme.dropout_s]
        """Those in which whole modules may have gone unrecorded."""
        self._starts = [start for start, _ in self.outages]
        self._lost = list(accumulate((end - start for start, end in self.outages), initial=0.0))
        self._own_starts = [start - lost for start, lost in zip(self._starts, self._lost, strict=False)]

    def own_time(self, at: float) -> float:
        begun = bisect_right(self._starts, at)
        return (
            min(at, self._starts[begun - 1]) - self._lost[begun - 1] + max(0, at - self.outages[begun - 1][1])
            if begun
            else at
        )

    def between(self, start: float, end: float) -> float:
        return end - start if start >= self.steady_from else self.own_time(end) - self.own_time(start)

    def after(self, start: float, seconds: float) -> float:
        """The wall-clock time at which so many seconds have run."""
        if start >= self.steady_from:
            return start + seconds
        target = self.own_time(start) + seconds
        return target + self._lost[bisect_left(self._own_starts, target)]

    def stands_still(self, at: float) -> bool:
        return at < self.steady_from and any(start < at < end for start, end in self.outages)

    def dropout_at(self, silent_since: float) -> float:
        return self.after(silent_since, self.dropout_s)

    def inactive_at(self, silent_since: float) -> float:
        return self.after(silent_since, self.programme.inactivity_days * DAY)
