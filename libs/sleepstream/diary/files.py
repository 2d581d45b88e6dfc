"""Diaries as tables."""

import datetime as dt
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from sleepstream.advice import Setting, advising
from sleepstream.collector import collector_paused
from sleepstream.diary.reading import own_answers
from sleepstream.diary.reading.clocks import read_clocks
from sleepstream.diary.reading.dates import FORM_TIMES, WAKINGS, mornings, with_dates
from sleepstream.diary.reading.merging import one_per_night
from sleepstream.diary.reading.possible import check_meanings, check_nights, refuse_column, unit_of_night
from sleepstream.diary.reading.wide import DAY, FIRST_DATE, lengthened
from sleepstream.events.diary import DiaryEntry
from sleepstream.files import cells
from sleepstream.files.account import accounted
from sleepstream.files.durations import durations
from sleepstream.files.mapping import FileMapping, MappingSource
from sleepstream.files.missing_codes import refuse_missing_codes
from sleepstream.files.scales import ratings
from sleepstream.files.sources import Source, TableSource
from sleepstream.files.table import Places, Table, once_each, read_table
from sleepstream.files.user_ids import USER_HEADINGS, with_users
from sleepstream.nights import AMOUNTS, RATINGS, YES_NO
from sleepstream.nights.clock import CLOCKS, DAY_MIN
from sleepstream.programme.questions import Question

COLUMNS = [field for field in DiaryEntry.model_fields if field not in ("id", "schema_version", "answers")]
_KEYS = ("user_id", "date")
_CLOCKS = (*CLOCKS, "last_alcohol", "last_caffeine")
# Exports have unrelated columns of these names, so they are read only if the mapping names them.
_ON_REQUEST = {"deleted", "programme"}
_SAMPLE_NIGHTS = 1000
_TIMES = {minute: dt.time(minute // 60, minute % 60) for minute in range(DAY_MIN)}


class DiaryColumns(NamedTuple):
    """A diary with a row for each user and date, whose entries can be made a batch at a time."""

    nights: pd.DataFrame
    """`user_id` and `date`, by the place of the row. Rows that delete their night are left out."""
    entries: Callable[[Places], list[DiaryEntry]]


@accounted
@collector_paused()
def read_entries(
    source: TableSource | Source, mapping: MappingSource = None, questions: Mapping[str, Question] | None = None
) -> list[DiaryEntry]:
    """One entry for each user and date, in the file's order.

    `mapping` is a `FileMapping`, the path of a mapping file, or the file's headings by the fields of `DiaryEntry`.
    A programme's own `questions` are read from the columns `answers.NAME` or `NAME`.
    """
    return read_columns(source, mapping, questions).entries(slice(None))


@advising("diary")
def read_columns(
    source: TableSource | Source, mapping: MappingSource = None, questions: Mapping[str, Question] | None = None
) -> DiaryColumns:
    reading = FileMapping.of(mapping, "diary").section("diary")
    named = reading.named_columns("A diary", [*COLUMNS, FIRST_DATE, DAY], own_answers.PREFIX)
    stand_ins = {"user_id": USER_HEADINGS, "date": (*WAKINGS, *FORM_TIMES, FIRST_DATE)}
    source = lengthened(source if isinstance(source, Source) else Source(source), reading)
    table = read_table(source, _KEYS, reading, optional=COLUMNS, stand_ins=stand_ins).stand_in("user_id", USER_HEADINGS)
    for name in (questions or {}).keys() - set(COLUMNS):
        table = table.stand_in(own_answers.PREFIX + name, [name])
    own = [name for name in table.frame.columns if own_answers.is_answer(table, name, named, questions or {})]
    if reading.timezone:
        zones = table.optional("timezone").fillna(reading.timezone) if "timezone" in table else reading.timezone
        table = table.with_columns(timezone=zones)
    fields = [name for name in COLUMNS if name in table and name not in {*_KEYS, *(_ON_REQUEST - named)}]
    table.note_unused([*_KEYS, *fields, *own, FIRST_DATE, DAY, *(() if "date" in table else FORM_TIMES)])
    table = _nights(with_dates(table), [name for name in (*fields, *own) if name != "timezone"])
    dates = mornings(table)
    check_meanings(table, fields)
    times = read_clocks(table, [name for name in fields if name in _CLOCKS], dates)
    columns = {name: times[name] // 1 if name in _CLOCKS else _convert(table, name) for name in fields}
    columns |= {name: own_answers.convert(table, name, questions) for name in own}
    rows = one_per_night(table, pd.DataFrame({"user_id": table.frame["user_id"], "date": dates} | columns))
    nights = rows[list(_KEYS)].reset_index(drop=True)
    if "deleted" in rows:
        nights = nights[rows["deleted"].to_numpy() != 1]
    rows["date"] = once_each(rows["date"], lambda distinct: distinct.dt.date)
    rows = rows.assign(**{name: rows[name].map(_TIMES) for name in fields if name in _CLOCKS})
    if own:
        rows["answers"] = pd.Series(own_answers.by_row(rows[own]), rows.index, object)
    entries = table.event_maker(DiaryEntry, {str(name): column for name, column in rows.drop(columns=own).items()})
    check_nights(table, entries(slice(None, None, 1 + len(rows) // _SAMPLE_NIGHTS)))
    used = len(table) - table.account.count("replaced")
    table.account.close(used, nights=len(rows), users=rows["user_id"].nunique())
    return DiaryColumns(nights, entries)


def _nights(table: Table, answers: list[str]) -> Table:
    """Without the rows of other forms, and those that cannot be placed."""
    undated = table.frame["date"] == ""
    answered = (table.frame[answers] != "").any(axis=1)
    if undated.all() or 2 * (undated & answered).sum() > answered.sum():
        table.refuse(
            undated & (answered | (not answered.any())),
            "date",
            "is empty; map a column that has it, with ",
            Setting("columns.date", "YOURS"),
        )
    table = table.pass_over(undated & ~answered, "no date and no answers")
    table = table.pass_over(table.frame["date"] == "", "answers without a date")
    # A spreadsheet with merged cells names each user once.
    if 2 * (nameless := table.frame["user_id"] == "").sum() >= len(table):
        table.refuse(nameless, "user_id", "is empty; fill it in on every row")
    return with_users(table)


def _convert(table: Table, field: str) -> "pd.Series[Any]":
    if field in (*YES_NO, "simulated", "deleted"):
        _refuse_drinks(table, field)
        return cells.flags(table, field)
    if field in RATINGS:
        return ratings(table, field, [name for name in RATINGS if name != field and name in table])
    if field in ("awakenings", "naps"):
        return (_counts(table, field) + 0.5) // 1  # "Two or three" gets typed as 2.5.
    if field.endswith("_min"):
        return _minutes(table, field)
    return _counts(table, field) if field in AMOUNTS else table.optional(field)


def _refuse_drinks(table: Table, field: str) -> None:
    """Recoding 0, 1 and 2 drinks as yes and no would lose or reverse them."""
    if (drinks := f"{field}_drinks") in COLUMNS and not table.labels.get(field):
        numbers = cells.numbers_where_possible(table, field)
        if numbers.min() == 0 or numbers.max() > 2:
            advice = Setting(f"columns.{drinks}", table.reading.columns.get(field, field))
            table.refuse(numbers > 1, field, "is not yes or no. If it counts drinks, give ", advice)


def _counts(table: Table, field: str) -> "pd.Series[float]":
    counts = cells.numbers(table, field)
    refuse_missing_codes(table, field, counts.mask(counts == 9))
    return counts


def _minutes(table: Table, field: str) -> "pd.Series[float]":
    minutes = durations(table, field, "minutes")
    if field in ("tst_min", "tib_min") and field not in table.reading.units:
        typical = minutes[minutes > 0].median()
        if typical <= 24 or typical > DAY_MIN:
            unit = unit_of_night(typical)
            if unit is None and minutes.count() > 2:
                refuse_column(table, field, f"a typical night of {typical:g} is a night's length in no usual unit")
            advice = Setting(f"units.{field}", unit or "minutes")
            why = f"is in a column that looks like {unit}. If so" if unit else "is unusual for minutes. If it is right"
            table.refuse(minutes == minutes.max(), field, f"{why}, give ", advice)
    return minutes


def entry_table(entries: Iterable[DiaryEntry]) -> pd.DataFrame:
    """The table that `read_entries` reads back."""
    rows = [entry.model_dump(exclude={"id", "schema_version"}, exclude_none=True) for entry in entries]
    for row in rows:
        row |= {f"answers.{name}": answer for name, answer in row.pop("answers", {}).items()}
    return pd.DataFrame(rows)
