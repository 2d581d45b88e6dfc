"""Whether a file's nights can be true as a whole. One impossible night is a slip, and most of them a misread column."""

import re
from collections.abc import Sequence
from statistics import median_low
from typing import NoReturn

import pandas as pd

from sleepstream.advice import Part
from sleepstream.errors import InputError
from sleepstream.events.diary import DiaryEntry
from sleepstream.files.table import Table
from sleepstream.files.text import column_name
from sleepstream.nights import FLAGS, derive_nights
from sleepstream.nights.clock import CLOCKS, DAY_MIN

LENGTH_WORDS = r"\b(how long|duration|dur|length|latency|minutes|mins?|hours|hrs|seconds|secs?)\b"
COUNT_WORDS = r"\b(how many|number|num|count|records|episodes|sessions|periods|bouts|times|frequency|n)\b"
_TELLING_NIGHTS = 3
_MANY_NIGHTS = 30
_MOST_TYPICAL_NIGHT_MIN = 14 * 60
# Past these, a typical answer is in another unit, or answers another question.
_MOST_TYPICAL = {"sol_min": 6 * 60, "waso_min": 8 * 60, "nap_min": 8 * 60, "awakenings": 40}
_MOST_DISAGREEMENT_MIN = 3 * 60


class ImpossibleColumnError(InputError):
    def __init__(self, fields: Sequence[str], *parts: Part) -> None:
        super().__init__(*parts)
        self.fields = fields


def refuse_column(table: Table, field: str, why: str, *others: str) -> NoReturn:
    raise ImpossibleColumnError(
        [field, *others],
        f"{table.name}: the column {table.headings.get(field, field)[:100]!r} cannot be {field}: {why}. "
        "Check which column that is, and its unit.",
    )


def unit_of_night(typical: float) -> str | None:
    """The one unit in which the number is a usual night's length.

    >>> [unit_of_night(number) for number in (2, 7.5, 450, 27000)]
    [None, 'hours', 'minutes', 'seconds']
    """
    per_hour = {"hours": 1, "minutes": 60, "seconds": 3600, "milliseconds": 3600_000}
    return next((unit for unit, count in per_hour.items() if 2.5 <= typical / count <= 14), None)


def check_meanings(table: Table, fields: Sequence[str]) -> None:
    """Before any question about a column's unit or spelling, since no answer to that would make it right."""
    for field in fields:
        if field not in (*CLOCKS, "tst_min", "tib_min"):
            continue
        cells = table.optional(field).dropna().str.replace(",", ".")
        bare = pd.to_numeric(cells, errors="coerce") if cells.str.fullmatch(r"\d+(\.\d+)?").all() else None
        words = column_name(table.headings.get(field, "")).removeprefix(field).replace("_", " ")
        if field in CLOCKS:
            # A time may be given in hours or minutes since midnight.
            if re.search(r"\b(how long|duration|dur|length|total)\b", words):
                refuse_column(table, field, "its heading names a length, and not a time of day")
            if bare is not None and field in CLOCKS[:2] and _are_lengths(table, bare):
                refuse_column(table, field, "it holds numbers like lengths of a night, where other columns hold times")
        elif bare is not None and bare.median() <= 3 and _names_a_count(words):
            refuse_column(table, field, "it holds a count, and not a length")


def _names_a_count(words: str) -> bool:
    return bool(re.search(COUNT_WORDS, words)) and not re.search(LENGTH_WORDS, words)


def _are_lengths(table: Table, numbers: "pd.Series[float]") -> bool:
    wakings = [table.frame[name] for name in CLOCKS[2:] if name in table]
    by_morning = any(cells.str.match(r"(?i)0?[5-9]:\d\d(?!.*p)").mean() > 0.5 for cells in wakings)
    return by_morning and any(4 <= numbers.median() / per_hour < 9.5 for per_hour in (1, 60))


def check_nights(table: Table, entries: Sequence[DiaryEntry]) -> None:
    sample = [entry for entry in entries if not entry.deleted]
    if len(sample) < _TELLING_NIGHTS:
        return
    nights = derive_nights(sample)
    for field in filter(table.__contains__, FLAGS):
        given = [getattr(entry, field) for entry in sample if getattr(entry, field) is not None]
        impossible = int(nights.impossible[field].sum())
        # Some people slip on most nights of a week, and a column under our own name is seldom another.
        trusted = field not in table.reading.columns and len(given) < _MANY_NIGHTS
        if impossible >= _TELLING_NIGHTS and (impossible == len(given) if trusted else 2 * impossible > len(given)):
            why = f"{impossible:,} of {len(given):,} nights that were checked would be impossible"
            refuse_column(table, field, why)
        if field in _MOST_TYPICAL and _typical(given) > _MOST_TYPICAL[field]:
            refuse_column(table, field, f"a typical night would have {_typical(given):g}")
        if field in ("tst_min", "tib_min") and _typical([value for value in given if value]) <= 14:
            refuse_column(table, field, "a typical night would have only a few minutes")
    _check_spans(table, sample)


def _check_spans(table: Table, entries: Sequence[DiaryEntry]) -> None:
    start = next((name for name in CLOCKS[:2] if name in table), None)
    end = next((name for name in CLOCKS[:1:-1] if name in table), None)
    if not start or not end:
        return
    timed = [(getattr(entry, start), getattr(entry, end), entry.tib_min) for entry in entries]
    timed = [(bed, up, in_bed) for bed, up, in_bed in timed if bed and up]
    spans = [(((up.hour - bed.hour) * 60 + up.minute - bed.minute) % DAY_MIN, in_bed) for bed, up, in_bed in timed]
    all_day = [4 <= bed.hour < 12 and (up.hour >= 21 or up.hour < 3) for bed, up, _ in timed]
    if _typical(all_day) == 1 and _typical([span for span, _ in spans]) > _MOST_TYPICAL_NIGHT_MIN:
        refuse_column(table, start, f"most nights would last from morning to night, as if it were {end}", end)
    if _typical([span - in_bed for span, in_bed in spans if in_bed is not None]) > _MOST_DISAGREEMENT_MIN:
        refuse_column(table, "tib_min", f"it is typically hours short of the time from {start} to {end}")


def _typical(values: Sequence[float]) -> float:
    """What more than half of the values reach, or NaN of too few."""
    return median_low(values) if len(values) >= _TELLING_NIGHTS else float("nan")
