"""A diary's clock times: in decimal hours, and in the hour of a clock change."""

from collections.abc import Mapping, Sequence

import pandas as pd

from sleepstream.advice import Setting, choose
from sleepstream.diary.reading.halves import night_length, on_24_hours, with_halves
from sleepstream.files.moments import are_day_fractions, clock_minutes, is_zone
from sleepstream.files.table import Table
from sleepstream.nights.clock import CLOCKS, MAX_NIGHT_MIN, across_clock_changes, timeline

# What multiples of five minutes are in decimal hours, as far as those could be minutes too.
_DECIMAL_FIVES = {f"{round(minutes / 0.6):02}" for minutes in range(5, 36, 5)}


def read_clocks(table: Table, columns: Sequence[str], dates: "pd.Series[pd.Timestamp]") -> pd.DataFrame:
    """Minutes after midnight, in a column for each of `columns` and of the night's four times."""
    table = with_halves(_with_colons(table, columns), columns)
    times = pd.DataFrame({name: clock_minutes(table, name) for name in columns}, table.frame.index)
    times = times.reindex(columns=list(dict.fromkeys([*CLOCKS, *columns]))).astype(float)
    times = on_24_hours(table, times)
    slips = times.index[night_length(times) > MAX_NIGHT_MIN]
    table.account.note(
        "check", "the night lasts over 16 hours, as after an AM/PM slip; results leave out a time", slips
    )
    if "timezone" in table:
        _note_clock_changes(table, times, dates)
    return times


def _with_colons(table: Table, columns: Sequence[str]) -> Table:
    """Respell times such as `23.25`, which is 23:25 or a quarter past. All of a file's columns are written alike."""
    dotted, is_decimal = {}, table.reading.dotted_times == "decimal-hours"
    for name in columns:
        cells = table.optional(name).dropna()
        if len(own := cells[cells.str.fullmatch(r"\d\d?[.,]\d+")]) and (is_decimal or not are_day_fractions(cells)):
            dotted[name] = own.str.replace(",", ".")
    if dotted and not table.reading.dotted_times:
        _refuse_decimal_hours(table, dotted)
    for name, cells in dotted.items():
        if is_decimal:
            minutes = (cells.astype(float) * 60).round().astype(int)
            spelt = minutes.map(lambda total: f"{total // 60}:{total % 60:02}")
        else:
            spelt = cells.str.replace(r"(\.\d)$", r"\g<1>0", regex=True).str.replace(".", ":")
        table = table.with_columns(**{name: table.frame[name].mask(table.frame.index.isin(cells.index), spelt)})
    return table


def _refuse_decimal_hours(table: Table, dotted: Mapping[str, "pd.Series[str]"]) -> None:
    """They show in digits that are no minutes, or in several times that are all round as decimals alone."""
    every = pd.concat(dotted)
    digits = every.str.replace(r".*\.", "", regex=True)
    decimal = ~digits.str.fullmatch(r"[0-5]\d|0")
    only_fives = digits.isin({"0", "00", *_DECIMAL_FIVES}).all() and digits.isin(_DECIMAL_FIVES).sum() > 1
    # No number is written as 06.50.
    if only_fives and not every.str.match(r"0\d").any():
        decimal = digits.isin(_DECIMAL_FIVES)
    why = "could be in decimal hours or hours.minutes", *choose("dotted_times", "decimal-hours", "hours-minutes")
    for name in dotted:
        table.refuse(decimal.xs(name), name, *why)
    table.account.note(
        "inferred", ("23.25 is 23:25; if times are in decimal hours, give ", Setting("dotted_times", "decimal-hours"))
    )


def _note_clock_changes(table: Table, times: pd.DataFrame, dates: "pd.Series[pd.Timestamp]") -> None:
    zones = [zone if is_zone(zone) else None for zone in table.frame["timezone"]]
    line = timeline(times[list(CLOCKS)].to_numpy(float).T)
    unclear = times.index[across_clock_changes(line, list(dates.dt.date), zones)[1]]
    text = "a time is in the hour that a clock change skips or doubles, so the night may be an hour off"
    table.account.note("check", text, unclear)
