"""From a diary entry to the numbers that models read: derived values added, impossible ones masked."""

import struct
from itertools import repeat
from math import nan
from typing import Any

from sleepstream.diary.clock import (
    CLOCKS,
    DAY_MIN,
    MAX_AWAKE_IN_BED_MIN,
    MAX_IN_BED_MIN,
    MAX_NIGHT_MIN,
    possible_times,
    timeline,
)
from sleepstream.events.diary import DiaryEntry

# Stored state holds FIELDS and FLAGS by position: a change to either needs a new `History.version`.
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
_FLAG_BIT = {field: 1 << place for place, field in enumerate(FLAGS)}
# People round their answers, so sleep may exceed the time in bed by this much before it counts as a slip.
_ROUNDING_MIN = 30

# Half precision holds every whole minute of a day exactly.
_NIGHT = struct.Struct(f"<{len(FIELDS)}eH")
NIGHT_BYTES = _NIGHT.size
QUALITY_BYTES = slice(0, 2)
NO_NIGHT = _NIGHT.pack(*[nan] * len(FIELDS), 0)

Answers = dict[str, Any]


def pack_night(entry: DiaryEntry) -> bytes:
    """FIELDS as half-precision floats, NaN where unknown, then one bit for each of FLAGS."""
    answers = {field: value for field, value in entry.__dict__.items() if value is not None}
    masked = [field for field, limit in _LIMITS.items() if field in answers and not 0 <= answers[field] <= limit]
    for field in masked:
        del answers[field]
    night_min = _add_times(entry, answers, masked)
    _add_sleep(answers, night_min, masked)
    if not answers.keys().isdisjoint(_IMPLYING):
        _add_implied(answers)
    flags = sum(_FLAG_BIT[field] for field in masked) if masked else 0
    return _NIGHT.pack(*map(answers.get, FIELDS, repeat(nan)), flags)


def flag_names(bits: int) -> list[str]:
    return [f"impossible_{field}" for field, bit in _FLAG_BIT.items() if bits & bit]


def _add_times(entry: DiaryEntry, answers: Answers, masked: list[str]) -> float | None:
    """Returns the minutes from lights out to the final awakening, or the nearest span that the entry has."""
    given = [
        None if time is None else time.hour * 60 + time.minute
        for time in (entry.bedtime, entry.lights_out, entry.final_wake, entry.out_of_bed)
    ]
    times = possible_times(given)
    if times is not given:
        masked += [field for field, before, after in zip(CLOCKS, given, times, strict=True) if before != after]
    bed, lights, wake, up = timeline(times, entry.date, entry.timezone)
    # A time within the hour that a clock change skips can seem to come after the next one.
    if bed is not None and lights is not None:
        answers.setdefault("wind_down_min", max(lights - bed, 0))
    if wake is not None and up is not None:
        answers.setdefault("lie_in_min", max(up - wake, 0))
    wind_down, lie_in = answers.get("wind_down_min", 0), answers.get("lie_in_min", 0)

    # Diaries that ask for one time at each end of the night still get a timing and a length.
    start = lights if lights is not None else None if bed is None else bed + wind_down
    end = wake if wake is not None else None if up is None else up - lie_in
    answers["lights_out"] = _clock_time(times[1], times[0], wind_down)
    answers["final_wake"] = _clock_time(times[2], times[3], -lie_in)
    if start is None or end is None or end <= start:
        return max(answers["tib_min"] - wind_down - lie_in, 0) if "tib_min" in answers else None
    answers.setdefault("tib_min", (end + lie_in if up is None else up) - (start - wind_down if bed is None else bed))
    return float(end - start)


def _clock_time(own: int | None, neighbour: int | None, offset: float) -> float:
    if own is not None:
        return own
    return nan if neighbour is None else (neighbour + offset) % DAY_MIN


def _add_sleep(answers: Answers, night_min: float | None, masked: list[str]) -> None:
    if night_min is not None:
        awake = answers.get("sol_min", 0) + answers.get("waso_min", 0)
        if awake > night_min + _ROUNDING_MIN and not answers.get("no_sleep"):
            parts = [field for field in ("sol_min", "waso_min") if field in answers]
            for field in [field for field in parts if answers[field] > night_min] or parts:
                masked.append(field)
                del answers[field]
        if answers.get("tst_min", 0) > answers["tib_min"] + _ROUNDING_MIN:
            masked.append("tst_min")
            del answers["tst_min"]
        # Without both, a sleep time would be a guess that flatters the efficiency.
        if "sol_min" in answers and ("waso_min" in answers or answers.get("awakenings") == 0):
            answers.setdefault("tst_min", max(night_min - answers["sol_min"] - answers.get("waso_min", 0), 0))
    if answers.get("no_sleep"):
        answers["tst_min"] = 0
    if "tst_min" in answers and answers.get("tib_min"):
        answers["efficiency"] = min(answers["tst_min"] / answers["tib_min"], 1)


_IMPLIES = {
    "alcohol_drinks": "alcohol",
    "last_alcohol": "alcohol",
    "caffeine_drinks": "caffeine",
    "last_caffeine": "caffeine",
    "woke_early_min": "woke_early",
    "comments": "note_written",
}
_IMPLYING = frozenset([*_IMPLIES, "naps"])


def _add_implied(answers: Answers) -> None:
    for detail, field in _IMPLIES.items():
        if detail in answers:
            answers.setdefault(field, bool(answers[detail]))
    if answers.get("naps") == 0:
        answers.setdefault("nap_min", 0)
    for drink in ("alcohol", "caffeine"):
        if last := answers.get(f"last_{drink}"):
            answers[f"{drink}_lead_min"] = (answers["lights_out"] - last.hour * 60 - last.minute) % DAY_MIN
