"""The way of events into Kafka, and why a well-formed one is refused all the same."""

import asyncio
import datetime as dt
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from fastapi import HTTPException
from sqlalchemy import Engine

from sleepstream.api import DOT_SEGMENTS
from sleepstream.api.keys import Key
from sleepstream.diary.plan.requests import as_wish
from sleepstream.errors import InputError, UnavailableError
from sleepstream.events.base import Event, UserEvent
from sleepstream.events.diary import DiaryEntry
from sleepstream.events.journey import JourneyEvent
from sleepstream.events.psg import PsgLabels, RecordingEnd, RecordingStart
from sleepstream.events.trials import TrialConsent
from sleepstream.handling import Received
from sleepstream.programme.enrolment import Enrolments
from sleepstream.programme.types import ALERT_TYPES, type_name
from sleepstream.store import enrolments, intake, recordings
from sleepstream.store.database import Lock, take, writing
from sleepstream.store.erasure import subject_digest
from sleepstream.store.errors import NotFoundError
from sleepstream.streaming.publisher import Publisher
from sleepstream_gateway.access.directory import Directory
from sleepstream_gateway.intake.placing import Objection, Placing
from sleepstream_gateway.intake.programmes import Editor

MAX_CLOCK_LEAD = dt.timedelta(hours=1)
# Tomorrow in the time zone that is furthest ahead.
MAX_DATE_LEAD = dt.timedelta(hours=24 + 14)
RECORDER_WAIT_S = 10
# About 20 MB of ids.
MAX_KNOWN_USERS = 200_000

_POLL_INTERVAL_S = 0.05
_TEAM_TYPES = frozenset(ALERT_TYPES.values())


class Admission:
    """It sees every programme's users, as it must to keep them apart, and tells a caller nothing but yes or no."""

    def __init__(self, engine: Engine, directory: Directory, publisher: Publisher, editor: Editor) -> None:
        self._engine, self._directory, self._publisher, self._editor = engine, directory, publisher, editor
        self._known: set[str] = set()
        """Users who are claimed or enrolled. With one programme, their events need no query."""
        self._changing = asyncio.Lock()

    async def screen(self, caller: Key, events: Sequence[Event]) -> list[Event | Objection]:
        """Each event as it is to be published, or why it is not. New users and recordings are claimed."""
        await self._editor.wait_until_started()
        now = dt.datetime.now(dt.UTC)
        latest = now + MAX_CLOCK_LEAD, (now + MAX_DATE_LEAD).date()
        objections = [self._objection(caller, event, now, *latest) for event in events]
        passed = [event for event, objection in zip(events, objections, strict=True) if not objection]
        if caller.user_id:
            passed = [as_wish(event) if type(event) is JourneyEvent else event for event in passed]
        placed = iter(await self._place(caller, passed, now.timestamp()))
        return [objection or next(placed) for objection in objections]

    async def admit(self, caller: Key, event: Event) -> Event:
        """Refuse the request if there is an objection to its one event."""
        [outcome] = await self.screen(caller, [event])
        if isinstance(outcome, Objection):
            raise HTTPException(*outcome)
        return outcome

    async def publish(self, events: Sequence[Event]) -> None:
        """Then tell reads about the labels and ends that Kafka has, and the recorder may not have stored yet."""
        await self._publisher.publish(events)
        expected = [event for event in events if type(event) is PsgLabels or type(event) is RecordingEnd]
        if expected and self._directory.database_up:
            with suppress(UnavailableError):
                await asyncio.to_thread(intake.expect, self._engine, expected, time.time())

    async def publish_and_store(self, event: Event) -> None:
        """The recorder will store it too, but the caller's next request should see it."""
        await self._publisher.publish([event])
        await asyncio.to_thread(intake.store_events, self._engine, [Received(event, time.time())])

    async def first_start_id(self, recording_id: str) -> str | None:
        """Two uploads can agree in all else."""
        with suppress(NotFoundError):
            return (await asyncio.to_thread(recordings.find, self._engine, recording_id)).start.id
        return None

    async def note_starts(self, caller: Key, taken: Mapping[str, bool]) -> None:
        """A sender who goes on after a refused start must not add to the recording that holds the id."""

        def note() -> None:
            with writing(self._engine) as connection:
                recordings.note_starts(connection, caller.id, taken, time.time())

        erased = self._directory.erased
        taken = {name: ok for name, ok in taken.items() if subject_digest("recording", name) not in erased}
        if taken and self._directory.database_up:
            with suppress(UnavailableError):
                await asyncio.to_thread(note)

    async def change_enrolments(self, caller: Key, user_id: str, change: Callable[[Enrolments], Enrolments]) -> None:
        """Returns once the change is in force for staff. It takes its turn among the user's events, in all services."""
        if subject_digest("user", user_id) in self._directory.erased:
            raise HTTPException(410, "user_id: that user was erased")
        async with self._changing:
            before = await asyncio.to_thread(enrolments.expected, self._engine, user_id)
            wanted = await asyncio.to_thread(change, before)
            await self._publisher.publish([enrolments.as_change(user_id, wanted, caller.name)])
            deadline = time.monotonic() + RECORDER_WAIT_S
            while (await asyncio.to_thread(enrolments.of_user, self._engine, user_id)).changed_at <= before.changed_at:
                if time.monotonic() > deadline:
                    raise UnavailableError("Kafka has the change, and it takes effect once the recorder has caught up")
                await asyncio.sleep(_POLL_INTERVAL_S)

    async def _place(self, caller: Key, events: Sequence[Event], now: float) -> Sequence[Event | Objection]:
        programmes = self._directory.programmes
        alone = len(programmes) == 1 and all(isinstance(event, UserEvent) for event in events)
        if events and not (alone and self._known.issuperset(event.key for event in events)):
            try:
                if not self._directory.database_up:
                    raise UnavailableError(
                        "The database does not answer, and a limited key or a new recording needs it"
                    )
                outcomes = await asyncio.to_thread(self._claim, caller, events, now)
            except UnavailableError:
                # A start that the database lacks would get its chunks refused until the recorder had caught up.
                if (caller.programmes and not caller.user_id) or RecordingStart in map(type, events):
                    raise
            else:
                if alone:
                    self._remember(outcomes)
                return outcomes
        return Placing(None, caller, programmes, events, now).outcomes

    def _claim(self, caller: Key, events: Sequence[Event], now: float) -> Sequence[Event | Objection]:
        programmes = self._directory.programmes
        with self._engine.connect() as connection:
            placing = Placing(connection, caller, programmes, events, now)
        if placing.has_claims:
            with writing(self._engine) as connection:
                take(connection, Lock.CLAIMS)
                placing = Placing(connection, caller, programmes, events, now)
                placing.claim(connection)
        return placing.outcomes

    def _remember(self, outcomes: Sequence[Event | Objection]) -> None:
        if len(self._known) > MAX_KNOWN_USERS:
            self._known.clear()
        self._known.update(each.key for each in outcomes if isinstance(each, DiaryEntry | JourneyEvent))

    def _objection(
        self, caller: Key, event: Event, now: dt.datetime, latest_time: dt.datetime, latest_date: dt.date
    ) -> Objection | None:
        """Those that need no query."""
        if caller.user_id and not (isinstance(event, UserEvent) and event.user_id == caller.user_id):
            return Objection(403, "This key publishes only the diary and journey of the user it is tied to")
        if self._directory.erased and (subject := _erased_subject(event, self._directory.erased)):
            return Objection(410, f"{subject}_id: that {subject} was erased")
        if event.key in DOT_SEGMENTS or vars(event).get("user_id") in DOT_SEGMENTS:
            return Objection(422, "`.` and `..` cannot be ids, since a URL cannot hold them")
        if type(event) is DiaryEntry and event.date > latest_date and not event.deleted:
            return Objection(422, "date: lies in the future; give the morning on which the night ended")
        if type(event) is JourneyEvent and event.timestamp > latest_time and not self._alarms(event):
            return Objection(422, "timestamp: lies more than an hour ahead; check the clock and the time zone")
        if type(event) is JourneyEvent and caller.role != "admin" and type_name(event.type) in _TEAM_TYPES:
            return Objection(403, "type: this one records the team's work on an alert, so only an admin may publish it")
        return self._wrong_consent(caller, event, now.timestamp()) if type(event) is TrialConsent else None

    def _alarms(self, event: JourneyEvent) -> bool:
        return any(each.answers.alarms(event.type, event.value) for each in self._directory.programmes)

    def _wrong_consent(self, caller: Key, event: TrialConsent, now: float) -> Objection | None:
        programme = self._directory.programmes.by_trial.get(event.trial)
        if not programme or (caller.programmes and set(programme.names).isdisjoint(caller.programmes)):
            return Objection(422, "trial: this key's programmes have no such trial")
        try:
            event.time(now)
        except InputError as error:
            return Objection(422, str(error))
        return None


def _erased_subject(event: Event, erased: set[str]) -> str | None:
    for kind in ("user", "recording"):
        if (subject := vars(event).get(f"{kind}_id")) and subject_digest(kind, subject) in erased:
            return kind
    return None
