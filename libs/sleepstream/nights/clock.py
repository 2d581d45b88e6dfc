"""The four clock times of a night: which of them can be true, and how far apart they are."""

import datetime as dt
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

DAY_MIN = 1440
CLOCKS = ("bedtime", "lights_out", "final_wake", "out_of_bed")
MAX_AWAKE_IN_BED_MIN = 8 * 60
MIN_NIGHT_MIN = 30
# An AM/PM slip adds 12 hours, which takes any night of over four hours past this.
MAX_NIGHT_MIN = 16 * 60
MAX_IN_BED_MIN = 20 * 60

# The shortest and longest possible wait from one time to a later one, by their places in CLOCKS.
_GAPS = {
    (0, 1): (0, MAX_AWAKE_IN_BED_MIN),
    (1, 2): (MIN_NIGHT_MIN, MAX_NIGHT_MIN),
    (2, 3): (0, MAX_AWAKE_IN_BED_MIN),
    (0, 2): (MIN_NIGHT_MIN, MAX_NIGHT_MIN),
    (1, 3): (MIN_NIGHT_MIN, MAX_NIGHT_MIN),
    (0, 3): (MIN_NIGHT_MIN, MAX_NIGHT_MIN),
}
_USUAL = (23 * 60, 23 * 60 + 30, 7 * 60, 7 * 60 + 30)
# Each choice of times to keep, as [clock, choice], the largest first.
_CHOICES = np.array([np.isin(range(4), kept) for size in (3, 2, 1) for kept in combinations(range(4), size)]).T
# All of a night's times lie within this many days of the midnight that begins its date.
_NEAR_DAYS = 2

Array = NDArray[Any]
"""Times are minutes as [clock, night], in the order of CLOCKS. NaN is unknown."""


def possible_times(times: Array) -> Array:
    """Drop the fewest times that leave a possible night. Only a tie is settled by what is usual for night sleepers.

    >>> possible_times(np.array([[23 * 60], [11 * 60 + 30], [7 * 60], [np.nan]])).T  # 11:30 means 23:30.
    array([[1380.,   nan,  420.,   nan]])
    """
    slips = np.flatnonzero(~_are_possible(times))
    if not len(slips):
        return times
    options = np.where(_CHOICES[..., None], times[:, None, slips], np.nan)
    oddness = np.abs(later_by(options, np.reshape(_USUAL, (-1, 1, 1))))
    # Keeping one more time outweighs any oddness. A choice that keeps an unknown time costs NaN.
    cost = (oddness - len(CLOCKS) * DAY_MIN).sum(0, where=_CHOICES[..., None])
    times = times.copy()
    times[:, slips] = options[:, np.nanargmin(np.where(_are_possible(options), cost, np.nan), 0), range(len(slips))]
    return times


def _are_possible(times: Array) -> Array:
    possible, total = np.ones(times.shape[1:], bool), np.zeros(times.shape[1:])
    for (first, second), (shortest, longest) in _GAPS.items():
        are_next = np.isnan(times[first + 1 : second]).all(0)
        gap = np.where(are_next, wrapped(times[second] - times[first]), np.nan)
        possible &= ~((gap < shortest) | (gap > longest))
        total += np.fmax(gap, 0)
    return possible & (total <= MAX_IN_BED_MIN)


def timeline(times: Array) -> Array:
    """Possible times on one axis, which begins at midnight on the day of waking.

    >>> timeline(np.array([np.nan, 23 * 60, 7 * 60, np.nan]))
    array([ nan, -60., 420.,  nan])
    """
    bed, lights, wake, up = times
    anchor = first_known(wake, up, 12 * 60)
    lights = anchor - wrapped(anchor - lights)
    following = first_known(lights, anchor)
    return np.array([following - wrapped(following - bed), lights, wake, anchor + wrapped(up - anchor)])


def across_clock_changes(line: Array, dates: Sequence[dt.date], zones: Sequence[str | None]) -> tuple[Array, Array]:
    """A `timeline` on which differences are real minutes, and the nights with a time that was skipped or came twice.

    >>> line = np.array([[60, 60], [90, 150], [540, 540], [np.nan, np.nan]])
    >>> real, unclear = across_clock_changes(line, [dt.date(2026, 10, 25)] * 2, ["Europe/Berlin"] * 2)
    >>> real[2] - real[0], unclear
    (array([540., 540.]), array([False,  True]))
    """
    real, unclear = line.copy(), np.zeros(len(dates), bool)
    for night, zone in enumerate(zones):
        if zone and _is_near_change(zone, dates[night]):
            midnight = dt.datetime.combine(dates[night], dt.time(), ZoneInfo(zone))
            for clock in np.flatnonzero(~np.isnan(line[:, night])):
                moment = midnight + dt.timedelta(minutes=line[clock, night])
                real[clock, night] = round(moment.timestamp() / 60)
                unclear[night] |= moment.utcoffset() != moment.replace(fold=1).utcoffset()
    return real, unclear


@lru_cache(maxsize=65_536)
def _is_near_change(zone: str, date: dt.date) -> bool:
    midnight = dt.datetime.combine(date, dt.time(), ZoneInfo(zone))
    return len({(midnight + dt.timedelta(days)).utcoffset() for days in range(-_NEAR_DAYS, _NEAR_DAYS + 1)}) > 1


def first_known(values: Array, *others: Array | float) -> Array:
    for other in others:
        values = np.where(np.isnan(values), other, values)
    return values


def wrapped(minutes: Array) -> Array:
    """`minutes % DAY_MIN`, which NumPy takes several times as long over."""
    return np.asarray(minutes - DAY_MIN * np.floor(minutes / DAY_MIN))


def later_by(time: Any, reference: Any) -> Any:
    """In minutes, the shorter way round the clock, for numbers or for arrays of them.

    >>> later_by(10, 1430)
    20.0
    """
    return (time - reference + DAY_MIN / 2) % DAY_MIN - DAY_MIN / 2
