"""Records that a service could not use."""

import re
from collections.abc import Sequence

import msgspec
from sqlalchemy import Connection, Engine, delete, select, update

from sleepstream.events.platform import DeadLetter
from sleepstream.events.topics import TOPICS
from sleepstream.store.bulk import upsert
from sleepstream.store.erasure import subject_digest
from sleepstream.store.errors import NotFoundError
from sleepstream.store.paging import Rows, Window, page
from sleepstream.store.tables import dead_letters

# The value need not be valid JSON, so the ids are searched for.
_ID_FIELDS = {
    kind: re.compile(rb'"%b_id"\s{0,99}:\s{0,99}("(?:[^"\\]|\\.){0,999}"|-?\d{1,128})' % kind.encode())
    for kind in ("user", "recording")
}


def subjects(letter: DeadLetter) -> dict[str, str | None]:
    """Digests of whom the letter may be about, by column."""
    topic = TOPICS.get(letter.source_topic)
    key_kind = "recording" if topic and topic.keyed_by == "recording" else "user"
    found: dict[str, str | None] = {"key_digest": subject_digest(key_kind, letter.key) if letter.key else None}
    for kind, pattern in _ID_FIELDS.items():
        match = pattern.search(letter.original_value)
        try:
            found[f"{kind}_digest"] = match and subject_digest(kind, str(msgspec.json.decode(match[1])).strip())
        except (msgspec.DecodeError, UnicodeError):
            found[f"{kind}_digest"] = None
    return found


def write_letters(connection: Connection, batch: Sequence[tuple[DeadLetter, float]]) -> None:
    rows = [
        {
            "id": letter.identity(),
            "received_at": at,
            **{name: getattr(letter, name).replace("\0", "")[:2000] for name in ("service", "source_topic", "reason")},
            **subjects(letter),
            "body": letter.encode().decode(),
        }
        for letter, at in batch
    ]
    upsert(connection, dead_letters, rows)


def listed(engine: Engine, service: str | None, topic: str | None, replayed: bool | None, window: Window) -> Rows:
    """Newest first, without their content."""
    columns = dead_letters.c
    query = select(*(column for column in columns if column.name != "body"))
    if service:
        query = query.where(columns.service == service)
    if topic:
        query = query.where(columns.source_topic == topic)
    if replayed is not None:
        query = query.where(columns.replayed_at.is_not(None) if replayed else columns.replayed_at.is_(None))
    return page(engine, query, (columns.received_at, columns.id), window, descending=True)


def find(engine: Engine, letter_id: str) -> DeadLetter:
    with engine.connect() as connection:
        body = connection.scalar(select(dead_letters.c.body).where(dead_letters.c.id == letter_id))
    if body is None:
        raise NotFoundError("There is no such dead letter")
    return DeadLetter.model_validate_json(body)


def mark_replayed(engine: Engine, letter_id: str, now: float) -> None:
    with engine.begin() as connection:
        connection.execute(update(dead_letters).where(dead_letters.c.id == letter_id).values(replayed_at=now))


def expire(engine: Engine, before: float) -> None:
    with engine.begin() as connection:
        connection.execute(delete(dead_letters).where(dead_letters.c.received_at < before))
