"""Logging who read or changed what. A new route is logged without asking for it, unless it is listed here."""

import asyncio
import time
from collections import OrderedDict, defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

import structlog
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from sleepstream.api.keys import Key
from sleepstream.errors import InputError, UnavailableError
from sleepstream.events.base import Event
from sleepstream.events.topics import TOPICS
from sleepstream.store.access_log import Line, Subject
from sleepstream.store.bound import Store
from sleepstream_gateway.access.directory import Directory

IMPERSONAL = {
    "session",
    "keys",
    "destinations",
    "programmes",
    "questions",
    "overview",
    "risk-ranks",
    "attention",
    "outcomes",
    "access-log",
}
"""By the first part of their path: the routes that show no user's data."""
CHANGE_NOTHING = {"gone"}
UNFINISHED = "may not have taken effect"
# A page asks a dozen routes, and some of them every second.
SAME_VIEW_S = 300
_VIEWS = {"alert_id": "alert", "recording_id": "recording", "letter_id": "dead letter", "user_id": "user"}
_MOST_LISTED = 10

log = structlog.get_logger()


class Audit:
    """A read is logged before it is answered, and a change before it is made. Neither goes on if that fails."""

    def __init__(self, directory: Directory, store_for: Callable[[Key], Store]) -> None:
        self._directory, self._store_for = directory, store_for
        self._logged_at: OrderedDict[tuple[str, Line], float] = OrderedDict()
        self._writing: dict[tuple[str, Line], asyncio.Future[None]] = {}

    @asynccontextmanager
    async def changing(self, store: Store, what: str, subject: Subject) -> AsyncIterator[None]:
        """Around a change. Its line stays `UNFINISHED` if the gateway, Kafka or the database fails halfway."""
        line = Line("change", what, subject, UNFINISHED)
        written = await asyncio.to_thread(store.log, line, time.time())
        try:
            yield
        except Exception as error:
            with suppress(UnavailableError):
                if _is_refusal(error):
                    await asyncio.to_thread(store.withdraw_log, written)
                else:
                    detail = ": ".join(filter(None, [store.detail, UNFINISHED]))
                    await asyncio.to_thread(store.amend_log, written, line._replace(detail=detail), time.time())
            raise
        # The change is made. An error now would have the caller make it twice.
        with suppress(UnavailableError):
            await asyncio.to_thread(store.amend_log, written, line._replace(detail=store.detail), time.time())

    async def note_reading(
        self, store: Store, request: Request, response: Response, route: str, subject: Subject
    ) -> None:
        # An app's key reads only its own user's data, for that user.
        if store.principal.role == "publisher" or route.partition("/")[0].removesuffix(".csv") in IMPERSONAL:
            return
        exports = "export" in route or "content-disposition" in response.headers
        line = Line("export", route, subject) if exports else Line("view", _viewed(route, subject), subject)
        if line.what == "stream" and not self._directory.database_up:
            log.warning("a stream was opened while the access log is away", key=store.principal.id)
        else:
            await self._note(store, line, every_time=exports and "cursor" not in request.query_params)

    async def note_refusal(self, store: Store, method: str, route: str, subject: Subject) -> None:
        what = _viewed(route, subject) if method == "GET" else f"{method} {route}"
        await self._note(store, Line("refused", what, subject))

    async def note_events(self, caller: Key, events: Sequence[Event]) -> None:
        """What staff publish, and what anybody deletes. An app's other events are their own record."""
        removals, sent = _removals(events), _sent(events) if caller.role != "publisher" else ()
        if not (removals or any(self._is_news(caller, line) for line in sent)):
            return
        if self._directory.database_up:
            store = self._store_for(caller)
            with suppress(UnavailableError):
                if removals:
                    await asyncio.to_thread(store.log_all, removals, time.time())
                for line in sent:
                    await self._note(store, line)
                return
        # An event may be a patient's call for help, so none is turned away for want of the log.
        log.warning("events were taken while the access log is away", key=caller.id, removals=len(removals))

    def _is_news(self, caller: Key, line: Line) -> bool:
        while self._logged_at and next(iter(self._logged_at.values())) < time.monotonic() - SAME_VIEW_S:
            self._logged_at.popitem(last=False)
        return (caller.id, line) not in self._logged_at

    async def _note(self, store: Store, line: Line, *, every_time: bool = False) -> None:
        if not (self._is_news(store.principal, line) or every_time):
            return
        same = store.principal.id, line
        if same not in self._writing:
            self._writing[same] = asyncio.ensure_future(self._write(store, line))
        await asyncio.shield(self._writing[same])

    async def _write(self, store: Store, line: Line) -> None:
        same = store.principal.id, line
        try:
            await asyncio.to_thread(store.log, line, time.time())
            self._logged_at[same] = time.monotonic()
            self._logged_at.move_to_end(same)
        finally:
            del self._writing[same]


def _is_refusal(error: Exception) -> bool:
    if isinstance(error, HTTPException):
        return error.status_code < 500
    return isinstance(error, InputError | RequestValidationError | ClientDisconnect)


def _viewed(route: str, subject: Subject) -> str:
    return (
        route if route == "stream" else next((what for name, what in _VIEWS.items() if getattr(subject, name)), route)
    )


def _removals(events: Sequence[Event]) -> list[Line]:
    """A line for each user with a deleted night or a retracted event. All events are of one topic."""
    days: defaultdict[str, list[str]] = defaultdict(list)
    for event in events:
        if (fields := vars(event)).get("deleted") or fields.get("retracted"):
            days[event.key].append(str(fields.get("date") or fields.get("timestamp"))[:10])
    return [
        Line("change", f"DELETE {events[0].topic}", Subject(user_id), _listed(own)) for user_id, own in days.items()
    ]


def _listed(days: Sequence[str]) -> str:
    return ", ".join(days) if len(days) <= _MOST_LISTED else f"{len(days):,} from {min(days)} to {max(days)}"


def _sent(events: Sequence[Event]) -> list[Line]:
    """Labels and consents are staff's own work. The rest comes in bulk, as when an admin loads a history."""
    if not events:
        return []
    topic = TOPICS[events[0].topic]
    if set(topic.writers) <= {"publisher"}:
        return [Line("change", f"POST {topic.name}", Subject())]
    keys = dict.fromkeys(event.key for event in events)
    subjects = (Subject(recording_id=key) if topic.keyed_by == "recording" else Subject(key) for key in keys)
    return [Line("change", f"POST {topic.name}", subject) for subject in subjects]
