"""Dates, times of day and timestamps in their common spellings. An ambiguous or wrong cell is refused by line."""

import datetime as dt
import re
import warnings
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from sleepstream.advice import Part, Setting, choose
from sleepstream.files.table import Table, once_each

HAS_DATE = r"\d[./-]\d\d?[./-]\d+,?[ T]+\d|[A-Za-z]{3}.*\d,? \d\d?:\d\d"
# SAS and web servers put a colon after the year.
_UP_TO_SECONDS = r"^(?:(?:[^:]*\d{4}:)?[^:]*:\d\d(?::\d\d(?:[.,]\d+)?)?|\d{8}T[\d.]+|.*)"
_BEFORE_ZONE = r"(?i)^(?:\s*(?:[ap]\.?m\b\.?|[ap]$|uhr$))?(?: \d{4}$)?"
_OFFSET = r"(?:GMT|UTC)? ?([+-]) ?([01]?\d)(?::?([0-5]\d))?(?::00)?(?:$|[ )\[(])"
_DIGITS_ONLY = r"(?:19|20)\d\d[01]\d[0-3]\d[0-2]\d(?:[0-5]\d){1,2}"
_YEAR_LAST = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b,?"
_CLOCK = (
    r"^(?P<hour>\d{1,2})(?:[:.h]?(?P<minute>\d\d)|h)?(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[ap])(?:\.? ?m\.?)?|uhr)?$"
)
_UTC = ("Z", "UTC", "GMT")
_SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30")
# From 1982. Smaller counts are R's days since 1970, or Stata's since 1960.
_SPREADSHEET_DAYS = (30_000, 80_000)


def timestamps(table: Table, column: str) -> "pd.Series[pd.Timestamp]":
    """Moments in UTC. Every row needs one."""
    return in_utc(table, column, _only(table, column, readings(table, column)))


def local_times(table: Table, column: str) -> "pd.Series[pd.Timestamp]":
    """Dates and times as the user's clock showed them, without a zone. Every row needs one."""
    moments = _only(table, column, readings(table, column))
    # An offset is that of the user's device, but UTC or a zone's name is that of a server.
    written = _zones(table.frame[column]).mask(_is_count(table.frame[column]), "UTC")
    written = written.replace(r"^(?:Z|\+00:?(?:00)?)$", "UTC", regex=True)
    elsewhere = written.str.fullmatch(r"UTC|\w+/[\w/+-]+")
    # Days that were exported as midnight there are those days everywhere.
    if (moments == moments.dt.normalize())[elsewhere].all():
        return moments
    zones = table.optional("timezone") if "timezone" in table else pd.Series(None, moments.index, str)
    zones = zones.fillna(table.reading.timezone or "")[elsewhere]
    instants = in_utc(table.only(elsewhere), column, moments[elsewhere])
    for (source, zone), own in instants.groupby([written[elsewhere], zones.where(zones.isin(_zone_names()), "")]):
        if zone:
            moments[own.index] = own.dt.tz_convert(str(zone)).dt.tz_localize(None)
            table.account.note("inferred", f"{column} is moved from {source} to the local clock")
        else:
            text = f"{column} is in {source}, and taken as local time; give ", Setting("timezone", "ZONE")
            table.account.note("check", text, own.index)
    return moments


def dates(table: Table, column: str) -> "pd.Series[pd.Timestamp]":
    """Local calendar days, at midnight. Every row needs one."""
    return local_times(table, column).dt.normalize()


def clock_minutes(table: Table, column: str) -> "pd.Series[float]":
    """Local times of day as minutes after midnight, with NaN for empty cells."""
    cells = table.optional(column)
    typed = cells.dropna()
    if are_day_fractions(typed):
        table.account.note("inferred", f"{column} is in fractions of a day, as a spreadsheet stores times")
        return (cells.str.replace(",", ".").astype(float) * 86400).round() / 60 % 1440
    zones = once_each(typed, _zones)
    clocks = _with_lost_zeros(table, column, once_each(typed, _time_of_day))
    values = once_each(clocks, _minutes).reindex(cells.index)
    zoned = (zones != "").reindex(cells.index, fill_value=False) & cells.str.match(r"\d{4}-")
    if (moments := zoned | _is_count(cells) | cells.str.fullmatch(r"\d{5}[.,]\d+")).any():
        local = local_times(table.only(moments), column)
        values[moments] = (local - local.dt.normalize()).dt.total_seconds() / 60
    table.unreadable(values.isna() & cells.notna(), column, "is not a time of day such as 23:15 or 11:15 PM")
    return values


def _time_of_day(cells: "pd.Series[str]") -> "pd.Series[str]":
    zones = _zones(cells)
    clocks = _without(cells, zones.where(cells.str.contains(HAS_DATE) | zones.str.fullmatch(r"[A-Z]{3,4}|Z"), ""))
    return clocks.str.replace(r"^.*(?:\d{4}|\d[./-]\d+|days?),?[ T]+(\d\d?[:.]\d\d)", r"\1", regex=True)


def _minutes(clocks: "pd.Series[str]") -> "pd.Series[float]":
    # A workbook gives a time of 24:00 as the first day of its calendar.
    words = {r"^(12(:00)? ?)?midnight$|^190[04]-01-0[12]$": "0:00", r"^(12(:00)? ?)?noon$": "12:00"}
    found = clocks.str.lower().replace(words, regex=True).str.extract(_CLOCK)
    hour, minute, second = (found[part].str.replace(",", ".").astype(float) for part in ("hour", "minute", "second"))
    minute, second = minute.fillna(0), second.fillna(0)
    valid = (hour <= np.where(found["half"].notna(), 12, 24)) & (minute < 60) & (second < 60)
    hour = hour.mask(found["half"].notna(), hour % 12 + 12 * (found["half"] == "p"))
    return ((hour * 60 + minute + second / 60) % 1440).where(valid).astype(float)


def are_day_fractions(cells: "pd.Series[str]") -> bool:
    return bool(cells.str.fullmatch(r"[01]|[01]?[.,]\d+").all() and (cells.str.len() > 4).any())


def _with_lost_zeros(table: Table, column: str, clocks: "pd.Series[str]") -> "pd.Series[str]":
    """Times that a spreadsheet took for numbers: 0015 becomes 15."""
    if clocks.str.fullmatch(r"2[0-3]\d\d").any() and clocks.str.fullmatch(r"\d+").all():
        short = clocks.str.len() < 3
        table.account.note("inferred", f"{column} is written as 2315, so 15 is 00:15", clocks.index[short])
        return clocks.str.zfill(4)
    return clocks


def readings(table: Table, column: str) -> list["pd.Series[pd.Timestamp]"]:
    """The column as written, without its zones: day first and then month first, if the table allows both."""
    cells = table.required(column).str.removeprefix("'")
    cells = _without(cells, _zones(cells))
    if not (year_last := cells.str.match(_YEAR_LAST)).any():
        return [_parse(table, column, cells)]
    short_year = cells.str.match(r"\d\d?-\d\d?-\d\d\b") & (table.reading.date_order is None)
    table.refuse(
        short_year, column, "could be year first or last. Write YYYY-MM-DD, unless it is last", *_order_choice()
    )
    cells = cells.str.replace(r"^(\d\d?[./-]\d\d?[./-])(\d\d)\b", r"\g<1>20\2", regex=True)
    orders = {"day-first": r"\3/\2/\1", "month-first": r"\3/\1/\2"}
    found = [cells.str.replace(_YEAR_LAST, orders[order], regex=True) for order in _orders(table, column, year_last)]
    return [_parse(table, column, spelt) for spelt in (found[:1] if found[0].equals(found[-1]) else found)]


def in_utc(table: Table, column: str, written: "pd.Series[pd.Timestamp]") -> "pd.Series[pd.Timestamp]":
    """One of the column's `readings`, moved by the zone that each cell names, or else by the table's."""
    cells = table.frame[column]
    moments = written.dt.tz_localize("UTC")
    for name, own in written.groupby(_zones(cells).mask(_is_count(cells), "Z")):
        if (zone := _zone(table, column, str(name), own)) is dt.UTC:
            continue
        local = own.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
        if (unclear := local.isna()).any():
            table.account.note(
                "check", f"{column} is in an hour that a clock change skips or doubles", own.index[unclear]
            )
            local = own.dt.tz_localize(zone, ambiguous=np.ones(len(own), bool), nonexistent="shift_forward")
        moments[own.index] = local.dt.tz_convert("UTC")
    return moments


def _only(table: Table, column: str, found: list["pd.Series[pd.Timestamp]"]) -> "pd.Series[pd.Timestamp]":
    table.refuse(found[0] != found[-1], column, "could be day first or month first", *_order_choice())
    return found[0]


def _order_choice() -> tuple[Part, ...]:
    return choose("date_order", "day-first", "month-first")


def _orders(table: Table, column: str, year_last: "pd.Series[bool]") -> list[str]:
    """A day past the 12th settles the order: in this column, or else in any other."""
    if table.reading.date_order:
        return [table.reading.date_order]
    large, small = r"(?:1[3-9]|2\d|3[01])", r"\d\d?"
    patterns = {"day-first": rf"{large}[./-]{small}[./-]\d\d", "month-first": rf"{small}[./-]{large}[./-]\d\d"}
    own = table.frame[column]
    for columns in ([own], [cells for _, cells in table.frame.items()]):
        shown = [order for order in patterns if any(cells.str.match(patterns[order]).any() for cells in columns)]
        if columns[0] is own and len(shown) > 1:
            table.refuse(
                own.str.match(patterns["month-first"]), column, "is month first, but other dates are day first"
            )
        if not shown and own[year_last].str.match(r"\d+\.").all():
            shown = ["day-first"]
        if len(shown) == 1:
            table.account.note("inferred", f"dates are {shown[0].replace('-', ' ')}")
            return shown
    return list(patterns)


def _parse(table: Table, column: str, cells: "pd.Series[str]") -> "pd.Series[pd.Timestamp]":
    # Without a day and a year the parser would fill in its own, and it reverses the sign in GMT+1.
    complete = cells.str.contains(
        r"^\d{4}[./-]?\d\d?[./-]\d|^\d{8}(?:$|T)|\d\D+(?:19|20)\d\d\b|^\d\d?[ -]\pL{3,}[ -]\d\d"
        f"|^{_DIGITS_ONLY}$"
    ) & ~cells.str.contains(r"(?:GMT|UTC) ?[+-]|^\d[.,]\d+(?:[eE]|$)")
    moments = pd.to_datetime(cells.where(complete), format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    if (unread := moments.isna()).any():
        with warnings.catch_warnings(action="ignore"):
            spelt = cells[unread & complete].str.replace(r"(\d{4}):| Uhr$", r"\1 ", regex=True)
            parsed = pd.to_datetime(spelt, format="mixed", utc=True, errors="coerce")
        for other in (_from_numbers(table, column, cells[unread & ~cells.str.fullmatch(_DIGITS_ONLY)]), parsed):
            moments = moments.fillna(other.dt.as_unit("us"))
    table.refuse(~moments.dt.year.between(1899, 2200), column, "is not a date such as 2026-03-02")
    return moments.dt.tz_localize(None)


def _is_count(cells: "pd.Series[str]") -> "pd.Series[bool]":
    counts = cells.str.fullmatch(r"\d{9,}(?:[.,]\d+)?|\d[.,]\d+[eE]\+?(?:0?[89]|1\d)")
    return counts & ~cells.str.fullmatch(_DIGITS_ONLY)


def _from_numbers(table: Table, column: str, cells: "pd.Series[str]") -> "pd.Series[pd.Timestamp]":
    counts = pd.to_numeric(cells.str.replace(",", "."), errors="coerce").astype(float)
    seconds = (counts.where(counts.between(*_SPREADSHEET_DAYS)) * 86400 + _SPREADSHEET_EPOCH.timestamp()).round()
    table.account.note("inferred", f"{column} is in a spreadsheet's days", seconds.dropna().index)
    for power, unit in enumerate(("seconds", "milliseconds", "microseconds", "nanoseconds")):
        if len(own := (counts / 1000**power).loc[lambda values: values.between(1e8, 1e10)]):
            # Spreadsheets show, and then save, six digits: that is to the nearest three hours.
            rounded = cells[own.index].str.fullmatch(r"\d(?:[.,]\d{1,5})?E\+\d+")
            rounded |= (own % 1e4 == 0).all() and (own % 900 != 0).any()
            table.refuse(rounded, column, "was rounded by a spreadsheet, by up to hours; export the file again")
            table.account.note("inferred", f"{column} is in {unit} since 1970")
            seconds = seconds.fillna(own)
    return pd.to_datetime(seconds, unit="s", utc=True).dt.round("ms")


def _zones(cells: "pd.Series[str]") -> "pd.Series[str]":
    """Whatever follows the time of day."""
    rests = cells.str.replace(_UP_TO_SECONDS, "", regex=True)
    return once_each(rests, lambda distinct: distinct.str.replace(_BEFORE_ZONE, "", regex=True).str.strip())


def _without(cells: "pd.Series[str]", zones: "pd.Series[str]") -> "pd.Series[str]":
    for length, own in cells[zones != ""].groupby(zones.str.len().astype(int)):
        cells = cells.mask(cells.index.isin(own.index), own.str.slice(stop=-length).str.strip())
    # As in Sat Mar 14 09:00:00 CET 2026.
    return cells.mask(zones.str.contains(r" \d{4}$"), cells + zones.str.slice(-5))


def _zone(table: Table, column: str, name: str, moments: "pd.Series[pd.Timestamp]") -> dt.tzinfo:
    given = table.reading.timezone
    if not name:
        advice = () if given else ("; if it is local time, give ", Setting("timezone", "ZONE"))
        table.account.note(
            "inferred", (f"{column} names no zone, and is taken as {given or 'UTC'}", *advice), moments.index
        )
        return ZoneInfo(given) if given else dt.UTC
    if offset := re.match(_OFFSET, name.replace("−", "-").lstrip("(")):
        return dt.timezone(int(f"{offset[1]}1") * dt.timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    # Only a year or a remark may follow: GMT Daylight Time is not GMT.
    name = re.sub(r" \d{4}$|(?<=\w) ?[(\[].*", "", name).strip("[]()") or name
    if name.upper() in _UTC:
        return dt.UTC
    if "/" in name and is_zone(name):
        return ZoneInfo(name)
    meanings = _abbreviations(moments.min().year).get(name, {})
    offsets = {offset: zone for zone, offset in meanings.items() if given not in meanings or zone == given}
    if len(offsets) != 1:
        both = " or ".join(f"{dt.timezone(offset)} ({zone})" for offset, zone in offsets.items())
        unknown = ["is not known; write an offset such as +01:00"]
        why = (f"could be {both}", *choose("timezone", *offsets.values())) if offsets else unknown
        table.refuse(moments.notna(), column, f"names the zone {name[:20]}, which ", *why)
    table.account.note("inferred", f"{name} is {(zone := dt.timezone(min(offsets)))}")
    return zone


def is_zone(name: object) -> bool:
    return name in _zone_names()


_zone_names = cache(available_timezones)


@cache
def _abbreviations(year: int) -> dict[str | None, dict[str, dt.timedelta]]:
    """The offset that each zone means by an abbreviation, in winter or in summer."""
    found: dict[str | None, dict[str, dt.timedelta]] = {}
    for name in sorted(_zone_names(), reverse=True):
        for month in (1, 7):
            moment = dt.datetime(year, month, 15, tzinfo=ZoneInfo(name))
            found.setdefault(moment.tzname(), {})[name] = moment.utcoffset() or dt.timedelta()
    return found
