"""The stored diaries, for training."""

from collections.abc import Iterator

from sqlalchemy import Engine, select

from sleepstream.events.diary import DiaryEntry
from sleepstream.store.tables import diary_entries


def stored_entries(engine: Engine) -> Iterator[DiaryEntry]:
    """The latest entry of every user and date, ordered by both."""
    query = select(diary_entries.c.body).order_by(diary_entries.c.user_id, diary_entries.c.date)
    with engine.connect() as connection:
        for body in connection.execution_options(yield_per=10_000).scalars(query):
            yield DiaryEntry.model_validate_json(body)
