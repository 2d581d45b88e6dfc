"""The one derivation of nights from diary entries, as columns: derived values added, impossible ones left out."""

import datetime as dt
import math
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from sleepstream.events.diary import DiaryEntry
from sleepstream.nights.clock import (
    CLOCKS,
    DAY_MIN,
    MAX_AWAKE_IN_BED_MIN,
    MAX_IN_BED_MIN,
    MAX_NIGHT_MIN,
    MIN_NIGHT_MIN,
    Array,
    across_clock_changes,
    first_known,
    possible_times,
    timeline,
    wrapped,
)

# Stored state holds FIELDS and FLAGS by position: a change to either needs a new `History.FORMAT`.
RATINGS = ("quality", "rested")
TIMES = ("lights_out", "final_wake")
AMOUNTS = (
    *("wind_down_min", "sol_min", "awakenings", "waso_min", "woke_early_min", "lie_in_min", "naps", "nap_min"),
    *("alcohol_drinks", "caffeine_drinks"),
)
MEASURES = ("tib_min", "tst_min", "efficiency", "alcohol_lead_min", "caffeine_lead_min")
YES_NO = (
    *("no_sleep", "woke_early", "note_written", "alcohol", "caffeine", "nicotine", "exercise", "sleeping_pills"),
    *("lights_on", "noise", "pain", "temperature", "slept_with_partner"),
)
FIELDS = (*RATINGS, *TIMES, *AMOUNTS, *MEASURES, *YES_NO)
COLUMN = {field: column for column, field in enumerate(FIELDS)}

_LIMITS = {
    "wind_down_min": MAX_AWAKE_IN_BED_MIN,
    "sol_min": MAX_NIGHT_MIN,
    "awakenings": 100,
    "waso_min": MAX_NIGHT_MIN,
    "woke_early_min": MAX_NIGHT_MIN,
    "lie_in_min": MAX_AWAKE_IN_BED_MIN,
    "naps": 50,
    "nap_min": MAX_NIGHT_MIN,
    "alcohol_drinks": 100,
    "caffeine_drinks": 100,
    "tib_min": MAX_IN_BED_MIN,
    "tst_min": MAX_NIGHT_MIN,
}
FLAGS = (*CLOCKS, *_LIMITS)
# People round their answers, so sleep may exceed the time in bed by this much before it counts as a slip.
_ROUNDING_MIN = 30
_IMPLIES = {
    "alcohol_drinks": "alcohol",
    "caffeine_drinks": "caffeine",
    "woke_early_min": "woke_early",
    "comments": "note_written",
}
_CLOCK_FIELDS = (*CLOCKS, "last_alcohol", "last_caffeine")
_ASKED = [field for field in DiaryEntry.model_fields if field in {*FIELDS, *_CLOCK_FIELDS, "comments"}]
_read = itemgetter("date", "timezone", *_ASKED)

Answers = dict[str, float]
Columns = dict[str, Array]


class Night(NamedTuple):
    answers: Answers
    """Of FIELDS and CLOCKS, those that are known. Times are minutes after midnight."""
    impossible: list[str]
    """Of FLAGS, those that were left out because they cannot be true."""


class Nights(NamedTuple):
    """Each array has a value for each entry."""

    answers: Columns
    """FIELDS and CLOCKS, with NaN for what is unknown."""
    impossible: Columns
    """For each of FLAGS, where it was left out."""
    unclear_time: Array
    """A time lies in the hour of a clock change, so durations may be an hour out."""

    def each(self, places: Array | slice = slice(None)) -> Iterator[Night]:
        answers, impossible = (np.array([*each.values()])[:, places].T.tolist() for each in self[:2])
        for values, flags in zip(answers, impossible, strict=True):
            known = {field: value for field, value in zip(self.answers, values, strict=True) if not math.isnan(value)}
            yield Night(known, [field for field, flag in zip(self.impossible, flags, strict=True) if flag])

    def leave_out(self, field: str, impossible: Array) -> None:
        if np.count_nonzero(impossible):
            self.impossible[field] = self.impossible[field] | impossible
            self.answers[field] = np.where(impossible, np.nan, self.answers[field])

    def fill(self, field: str, derived: Array) -> None:
        """Reported values hold over derived ones."""
        self.answers[field] = first_known(self.answers[field], derived)


def derive_nights(entries: Sequence[DiaryEntry]) -> Nights:
    """A call has a fixed cost of about a hundred entries, so give it all that there are.

    >>> slip = {"bedtime": "23:00", "lights_out": "11:00", "final_wake": "07:00", "sol_min": 20, "waso_min": 0}
    >>> (night,) = derive_nights([DiaryEntry(user_id="ada", date="2026-03-02", **slip)]).each()
    >>> night.answers["tst_min"], night.impossible
    (460.0, ['lights_out'])
    """
    count = len(entries)
    dates, zones, *columns = [*zip(*map(_read, map(vars, entries)), strict=True)] or [()] * (len(_ASKED) + 2)
    given = dict.fromkeys([*FIELDS, *_ASKED], np.full(count, np.nan))
    given |= {
        field: _numbers(field, each) for field, each in zip(_ASKED, columns, strict=True) if each.count(None) < count
    }
    nobody = np.zeros(count, bool)
    nights = Nights({field: given[field] for field in (*FIELDS, *CLOCKS)}, dict.fromkeys(FLAGS, nobody), nobody.copy())
    for field, limit in _LIMITS.items():
        nights.leave_out(field, (given[field] < 0) | (given[field] > limit))
    _add_sleep(nights, _add_times(nights, dates, zones))
    _add_implied(nights, given | nights.answers)
    return nights


def overstated(entry: DiaryEntry, night: Night) -> dict[str, float]:
    """The night as care must read it, where leaving out an impossible answer would flatter it.

    >>> entry = DiaryEntry(user_id="ada", date="2026-03-02", tib_min=480, sol_min=300, waso_min=240)
    >>> overstated(entry, *derive_nights([entry]).each())
    {'sol_min': 300.0, 'waso_min': 240.0, 'tst_min': 0, 'efficiency': 0}
    """
    answers, impossible = night
    given = {field: value for field in impossible if isinstance(value := getattr(entry, field), float) and value > 0}
    found: dict[str, float] = {}
    # Beside a sleep time that the user gave, too much waking is a mere slip.
    if "tst_min" not in answers and (waking := [field for field in ("sol_min", "waso_min") if field in given]):
        found = {field: min(given[field], answers.get("tib_min", MAX_NIGHT_MIN)) for field in waking}
        found |= {"tst_min": 0, "efficiency": 0}
    if impossible and answers.keys().isdisjoint(("tst_min", "tib_min")) and (minutes := _moments_in_bed(entry)):
        found |= {"tib_min": minutes, "tst_min": 0, "efficiency": 0}
    if "alcohol_drinks" in given:
        found |= {"alcohol": 1, "alcohol_drinks": _LIMITS["alcohol_drinks"]}
    return found


def _moments_in_bed(entry: DiaryEntry) -> float:
    """The minutes of a night that is too short to be one, or else 0. Equal times are a form that was left blank."""
    minutes = _minutes(entry.out_of_bed or entry.final_wake) - _minutes(entry.bedtime or entry.lights_out)
    return minutes % DAY_MIN if minutes % DAY_MIN < MIN_NIGHT_MIN else 0


def _numbers(field: str, cells: Sequence[Any]) -> Array:
    if field in _CLOCK_FIELDS:
        cells = list(map(_minutes, cells))
    elif field == "comments":
        cells = [None if text is None else bool(text) for text in cells]
    elif field in ("awakenings", "naps"):  # A whole number can be too large for a float.
        cells = [count if not count or count < DAY_MIN else DAY_MIN for count in cells]
    return np.fromiter(cells, float, len(cells))


def _minutes(time: dt.time | None) -> float:
    return math.nan if time is None else time.hour * 60 + time.minute


def _add_times(nights: Nights, dates: Sequence[dt.date], zones: Sequence[str | None]) -> Array:
    """Returns the minutes from lights out to the final awakening, or the nearest span that an entry has."""
    answers = nights.answers
    times = possible_times(np.array([answers[field] for field in CLOCKS]))
    for field, kept in zip(CLOCKS, times, strict=True):
        nights.leave_out(field, np.isnan(kept) & ~np.isnan(answers[field]))
    (bed, lights, wake, up), nights.unclear_time[:] = across_clock_changes(timeline(times), dates, zones)
    # A time within the hour that a clock change skips can seem to come after the next one.
    nights.fill("wind_down_min", np.maximum(lights - bed, 0))
    nights.fill("lie_in_min", np.maximum(up - wake, 0))
    wind_down, lie_in = np.fmax(answers["wind_down_min"], 0), np.fmax(answers["lie_in_min"], 0)

    # Diaries that ask for one time at each end of the night still get a timing and a length.
    nights.fill("lights_out", wrapped(answers["bedtime"] + wind_down))
    nights.fill("final_wake", wrapped(answers["out_of_bed"] - lie_in))
    start, end = first_known(lights, bed + wind_down), first_known(wake, up - lie_in)
    in_bed = first_known(up, end + lie_in) - first_known(bed, start - wind_down)
    nights.fill("tib_min", np.where(end > start, in_bed, np.nan))
    return np.where(end > start, end - start, np.maximum(answers["tib_min"] - wind_down - lie_in, 0))


def _add_sleep(nights: Nights, night_min: Array) -> None:
    answers = nights.answers
    latency, waking, sleepless = answers["sol_min"], answers["waso_min"], answers["no_sleep"] > 0
    too_much = (np.fmax(latency, 0) + np.fmax(waking, 0) > night_min + _ROUNDING_MIN) & ~sleepless
    # Someone who never fell asleep often gives the same hours again as waking.
    never_asleep = np.abs(latency - night_min) <= _ROUNDING_MIN
    long_latency, long_waking = (latency > night_min) & ~never_asleep, (waking > night_min) | never_asleep
    # If neither is too long alone, both are left out.
    nights.leave_out("sol_min", too_much & (long_latency | ~long_waking) & ~np.isnan(latency))
    nights.leave_out("waso_min", too_much & (long_waking | ~long_latency) & ~np.isnan(waking))
    nights.leave_out("tst_min", answers["tst_min"] > answers["tib_min"] + _ROUNDING_MIN)
    # Without both, a sleep time would be a guess that flatters the efficiency.
    waking = first_known(answers["waso_min"], np.where(answers["awakenings"] == 0, 0, np.nan))
    nights.fill("tst_min", np.maximum(night_min - answers["sol_min"] - waking, 0))
    answers["tst_min"] = np.where(sleepless, 0, answers["tst_min"])
    answers["efficiency"] = np.minimum(answers["tst_min"] / np.where(answers["tib_min"], answers["tib_min"], np.nan), 1)


def _add_implied(nights: Nights, given: Columns) -> None:
    for detail, field in _IMPLIES.items():
        nights.fill(field, np.sign(given[detail]))
    nights.fill("nap_min", np.where(given["naps"] == 0, 0, np.nan))
    for drink in ("alcohol", "caffeine"):
        last = given[f"last_{drink}"]
        nights.fill(drink, np.where(np.isnan(last), np.nan, 1))
        nights.answers[f"{drink}_lead_min"] = wrapped(given["lights_out"] - last)
