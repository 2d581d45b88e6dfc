"""What a user's page shows of their diary and questionnaires, and whether any of it has changed."""

import datetime as dt
from collections.abc import Iterator

import numpy as np
from sqlalchemy import RowMapping, func, literal, select, union_all

from sleepstream.api import Page
from sleepstream.api.patients import ReportedNight, Trend
from sleepstream.events.base import derive_id
from sleepstream.events.diary import DiaryEntry
from sleepstream.events.journey import JourneyEvent
from sleepstream.nights import Night, derive_nights
from sleepstream.nights.clock import CLOCKS, timeline
from sleepstream.programme import Programme
from sleepstream.programme.scores import scores_in
from sleepstream.store import progress, recordings, tables, users
from sleepstream.store.database import Database
from sleepstream.store.erasure import USER_TABLES
from sleepstream.store.paging import Window


def version(database: Database, user_id: str) -> str | None:
    """None if nothing is held on the user."""
    stamps = [
        select(literal(table.name), func.count(), func.max(table.c.stored_at)).where(table.c.user_id == user_id)
        for table in (*USER_TABLES, tables.recordings)
        if "stored_at" in table.c
    ]
    scores = tables.psg_scores.c
    final = scores.recording_id.in_(recordings.owned_by(user_id)), scores.final
    stamps.append(select(literal("scores"), func.count(), func.max(scores.stored_at)).where(*final))
    with database.connect() as connection:
        found = sorted(tuple(row) for row in connection.execute(union_all(*stamps)) if row[1])
    return derive_id(str(found)) if found or users.is_known(database, user_id) else None


def nights(database: Database, user_id: str, window: Window, now: dt.datetime) -> Page[ReportedNight]:
    rows = users.events(database, tables.diary_entries, users.Selection(user_id, newest_first=True), window, now)
    entries = list(map(_entry, rows.items))
    return Page(items=list(map(_reported, entries, derive_nights(entries).each())), next_cursor=rows.next_cursor)


def _entry(row: RowMapping) -> DiaryEntry:
    entry = DiaryEntry.model_validate_json(row["body"], extra="ignore")
    entry.programme = row["programme"]
    return entry


def _reported(entry: DiaryEntry, night: Night) -> ReportedNight:
    times = timeline(np.array([night.answers.get(name) for name in CLOCKS], float))
    return ReportedNight(
        entry=entry,
        impossible=night.impossible,
        times={name: round(time) for name, time in zip(CLOCKS, times, strict=True) if name in night.answers},
        **{name: night.answers.get(name) for name in ("tib_min", "tst_min", "efficiency")},
    )


def trends(database: Database, user_id: str, programme: Programme) -> Iterator[Trend]:
    own = tables.journey_events.c
    with database.connect() as connection:
        # An answer that counts for two programmes is stored for each.
        bodies = connection.scalars(select(own.body).where(own.user_id == user_id).distinct()).all()
    events = (JourneyEvent.model_validate_json(body, extra="ignore") for body in bodies)
    found = scores_in(filter(progress.is_timely, events), programme)
    for name, instrument in programme.questionnaires.items():
        if name in found:
            scored = [each.score for each in found[name] if each.score is not None] or [0]
            measures = instrument.measures(name, scored)
            yield Trend(
                questionnaire=name,
                highest=instrument.highest,
                higher_is_better=instrument.higher_is_better,
                cut_offs=sorted(instrument.cut_offs),
                scores=found[name],
                reliably_better=bool(measures[f"{name}_better"]),
                reliably_worse=bool(measures[f"{name}_worse"]),
            )
