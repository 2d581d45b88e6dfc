"""Times on a 12-hour clock without AM and PM. Two nights fit them, 12 hours apart, and the file has to show which."""

import re
from collections.abc import Sequence
from itertools import pairwise

import pandas as pd

from sleepstream.advice import choose
from sleepstream.diary.reading.dates import FORM_TIMES
from sleepstream.files.moments import HAS_DATE, clock_minutes
from sleepstream.files.table import Table
from sleepstream.nights.clock import CLOCKS, DAY_MIN, MAX_NIGHT_MIN

_HALF_DAY_MIN = DAY_MIN // 2
_MIDDLES_MIN = {"night": 3 * 60, "day": 13 * 60}
# On which side of the middle of the night each of CLOCKS lies.
_SIDES = (-1, -1, 1, 1)
_HALF_NIGHT_MIN = 4 * 60
_BARE = r"(?:0?[1-9]|1[0-2])(?:[:.h]?\d\d)*h?"
_HALF = r"(?i)[ap]\.?m\.?"
# A form that is sent this soon after a time of waking, night after night, is not sent 12 hours later.
_SOON_MIN = 90
_TELLING_NIGHTS = 3


def with_halves(table: Table, columns: Sequence[str]) -> Table:
    """Forms ask for AM or PM in a question of its own, right after the time."""
    for name, following in pairwise(map(str, table.frame.columns)):
        halves = table.frame[following]
        if name in columns and (given := halves.str.fullmatch(_HALF)).any() and (given | (halves == "")).all():
            table.account.note("inferred", f"AM or PM of {name} is in the column {table.headings[following]!r}")
            cells = table.frame[name]
            table = table.with_columns(**{name: cells.mask(given & cells.str.fullmatch(_BARE), cells + " " + halves)})
    return table


def night_length(times: pd.DataFrame, period: int = DAY_MIN) -> "pd.Series[float]":
    return (times["final_wake"].fillna(times["out_of_bed"]) - _start(times)) % period


def _start(times: pd.DataFrame) -> "pd.Series[float]":
    return times["lights_out"].fillna(times["bedtime"])


def on_24_hours(table: Table, times: pd.DataFrame) -> pd.DataFrame:
    """`times` are minutes after midnight, as the cells stand."""
    typed = table.frame.reindex(columns=times.columns, fill_value="").astype(str).where(times.notna(), "")
    bare = typed.apply(lambda cells: cells.str.fullmatch(_BARE))
    if not (rows := _lacking_halves(table, times, typed, bare)).any():
        return times
    bare = bare.mul(rows, axis=0)
    middles = _known_middles(table, times.mask(bare), times, rows)
    why = "has no AM or PM, and nothing in the file shows whether the user sleeps by night or by day"
    for name in CLOCKS:
        if name in table:
            table.refuse(bare[name] & middles.isna(), name, why, *choose("sleeps", "night", "day"))
    # Of the two middles that fit a night's own times, the nearer.
    own = (_start(times) + night_length(times, _HALF_DAY_MIN) / 2).fillna(middles)
    middles += (own - middles + _HALF_DAY_MIN / 2) % _HALF_DAY_MIN - _HALF_DAY_MIN / 2
    placed = times.mask(bare)
    for name, side in zip(CLOCKS, _SIDES, strict=True):
        distance = (side * (times[name] - middles)) % _HALF_DAY_MIN
        placed[name] = placed[name].fillna((middles + side * distance) % DAY_MIN)
    table.account.note("inferred", "times are on a 12-hour clock without AM and PM", times.index[rows])
    lost = (placed.isna() & times.notna()).any(axis=1)
    table.account.note("missing", "the time of the last drink lacks AM or PM", times.index[lost])
    return placed


def _lacking_halves(table: Table, times: pd.DataFrame, typed: pd.DataFrame, bare: pd.DataFrame) -> "pd.Series[bool]":
    """The rows with bare times of those who never write an hour past 12, if their nights are impossible as typed."""
    rows = bare[list(CLOCKS)].any(axis=1)
    if table.reading.clock:
        return rows & (table.reading.clock == "12-hour")
    cells, users = typed[list(CLOCKS)], table.frame["user_id"]
    worded = cells.apply(lambda cells: cells.str.contains(r"(?i)[ap]\.?m?\.?$|noon|midnight")).astype(bool)
    on_24 = ((cells != "") & ~bare[list(CLOCKS)] & ~worded).any(axis=1)
    too_long = rows & (night_length(times) > MAX_NIGHT_MIN)
    # One such night beside a time like 07:00 is a slip on a 24-hour clock.
    slips = cells.apply(lambda cells: cells.str.startswith("0")).any(axis=1)
    if not on_24.any():
        return rows & bool(too_long.sum() > slips.any())
    by_user = pd.DataFrame({"on_24": on_24 | slips, "too_long": too_long}).groupby(users).transform("sum")
    return rows & (by_user["on_24"] == 0) & (by_user["too_long"] >= _TELLING_NIGHTS)


def _known_middles(
    table: Table, certain: pd.DataFrame, times: pd.DataFrame, rows: "pd.Series[bool]"
) -> "pd.Series[float]":
    """Roughly when each night's middle is, by the best evidence that it has. NaN without any."""
    users = table.frame["user_id"]
    own = pd.Series(float("nan"), times.index)
    for name, side in zip(CLOCKS, _SIDES, strict=True):
        own = own.fillna(certain[name] - side * _HALF_NIGHT_MIN)
    middles = own.fillna(_by_sending(table, times).where(rows))
    by_day = ((middles - _MIDDLES_MIN["night"] + _HALF_DAY_MIN / 2) % DAY_MIN > _HALF_DAY_MIN).astype(float)
    # Someone who works shifts has nights of both kinds, and those say nothing about their others.
    habit = by_day.where(middles.notna()).groupby(users).transform("mean")
    middles = middles.fillna(habit.map({0.0: _MIDDLES_MIN["night"], 1.0: _MIDDLES_MIN["day"]}))
    sleeps = table.reading.sleeps or _by_headings(table)
    return middles.fillna(_MIDDLES_MIN[sleeps]) if sleeps else middles


def _by_sending(table: Table, times: pd.DataFrame) -> "pd.Series[float]":
    """For users who send their form soon after getting up."""
    middles = pd.Series(float("nan"), times.index)
    stamped = [name for name in table.frame if name in (*FORM_TIMES, "date") or str(name).endswith("_timestamp")]
    for name in map(str, stamped):
        dated = table.only(table.frame[name].str.contains(HAS_DATE) & ~table.frame[name].str.endswith("00:00:00"))
        if len(dated):
            sent = clock_minutes(dated, name).reindex(times.index)
            soon = (sent - times["out_of_bed"].fillna(times["final_wake"])) % _HALF_DAY_MIN <= _SOON_MIN
            by_user = soon.groupby(table.frame["user_id"])
            usual = (by_user.transform("mean") > 0.5) & (by_user.transform("sum") >= _TELLING_NIGHTS)
            middles = middles.fillna((sent - _HALF_NIGHT_MIN).where(soon & usual))
    return middles


def _by_headings(table: Table) -> str | None:
    """As in `Bedtime (PM)`, or `What time did you wake up this morning?`."""
    start, end = (" ".join(table.headings.get(name, "") for name in pair).lower() for pair in (CLOCKS[:2], CLOCKS[2:]))
    both = r"a\.?m\.? ?(/|or) ?p\.?m"
    start, end = re.sub(both, "", start), re.sub(both, "", end)
    night = re.search(r"last night|\(p\.?m", start) or re.search(r"this morning|\(a\.?m", end)
    day = re.search(r"\(a\.?m", start) or re.search(r"\(p\.?m", end)
    return None if bool(night) == bool(day) else "night" if night else "day"
