"""Running aggregates of one kind of observation. They do not depend on the order in which observations arrive."""

from bisect import bisect_left
from typing import Literal

import msgspec

How = Literal["sum", "mean", "last"]


class Series(msgspec.Struct, array_like=True, gc=False):
    """Totals over the journey, and the contents of the newest windows that hold an observation.

    Counts stay ints, which take one byte of the changelog where a float takes nine.

    >>> mood = Series()
    >>> for window, value in [(0, 4.0), (48, 1.0), (24, 2.0), (24, 5.0)]:
    ...     _ = mood.add(window, window * 3600.0, value, "mean", keep=2)
    >>> mood.total / mood.count, mood.recent
    (3.0, [3.5, 1.0])
    """

    count: int = 0
    total: int | float = 0
    last_at: float = float("-inf")
    window_count: int = 0
    windows: list[int] = []
    """Their starts in hours since 1970, ascending."""
    recent: list[int | float] = []
    """The aggregates of the last few `windows`."""
    support: list[int | float] = []
    """For each of `recent`, its number of observations, or with `last` the time of its value."""

    def add(self, window: int, at: float, value: float, how: How, keep: int) -> None:
        self.count += 1
        self.total += value
        if at > self.last_at:
            self.last_at = at
        windows, recent, support = self.windows, self.recent, self.support
        place, count = bisect_left(windows, window), len(windows)
        cell = place - count + len(recent)
        if place == count or windows[place] != window:
            windows.insert(place, window)
            self.window_count += 1
            if cell >= 0:
                recent.insert(cell, value)
                support.insert(cell, at if how == "last" else 1)
                if len(recent) > keep:
                    del recent[0], support[0]
        elif cell < 0:
            return
        elif how != "last":
            support[cell] += 1
            recent[cell] += value if how == "sum" else (value - recent[cell]) / support[cell]
        elif (at, value) > (support[cell], recent[cell]):
            support[cell], recent[cell] = at, value

    def retract(self, window: int, value: float, how: How) -> None:
        """Take back an observation. A window whose `last` value goes is left empty."""
        place = bisect_left(self.windows, window)
        if self.windows[place : place + 1] != [window]:
            return
        self.count -= 1
        self.total -= value
        cell = place - len(self.windows) + len(self.recent)
        if cell < 0 or (how == "last" and self.recent[cell] != value):
            return
        self.support[cell] -= 1
        if how != "last" and (left := self.support[cell]):
            self.recent[cell] -= value if how == "sum" else (value - self.recent[cell]) / left
        else:
            del self.windows[place], self.recent[cell], self.support[cell]
            self.window_count -= 1
            if place == len(self.windows):
                self.last_at = self.windows[-1] * 3600.0 if self.windows else float("-inf")

    def extend(self, later: "Series") -> None:
        """Add a series that starts where this one ends. In a window that they share, the later aggregate holds."""
        if self.windows and self.windows[-1:] == later.windows[:1]:
            del self.windows[-1], self.recent[-1:], self.support[-1:]
            self.window_count -= 1
        keep = max(len(self.recent), len(later.recent), 1)
        self.count, self.total = self.count + later.count, self.total + later.total
        self.last_at, self.window_count = max(self.last_at, later.last_at), self.window_count + later.window_count
        self.windows = sorted({*self.windows, *later.windows})
        self.recent, self.support = (self.recent + later.recent)[-keep:], (self.support + later.support)[-keep:]

    def forget_before(self, window: int) -> None:
        del self.windows[: min(bisect_left(self.windows, window), len(self.windows) - len(self.recent))]
