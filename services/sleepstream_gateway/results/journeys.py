"""A user's journeys, told apart by the dropout service's own rules."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from sleepstream.api.programmes import UserJourney
from sleepstream.dropout.features.clock import Clock
from sleepstream.dropout.features.journey import NEVER, Journey
from sleepstream.dropout.features.tracking import Tracker, seconds
from sleepstream.errors import InputError
from sleepstream.events.diary import DiaryEntry
from sleepstream.events.journey import DropoutScore, JourneyEvent
from sleepstream.programme.types import ENROLLED, type_name


def journeys_in(
    events: Iterable[tuple[JourneyEvent | DiaryEntry, float]], latest: DropoutScore | None, clock: Clock, now: float
) -> Iterator[UserJourney]:
    """From one user's events in the clock's programme, with their times of arrival. Oldest first."""
    tracker, journey = Tracker(clock.programme), Journey()
    for event, arrived in sorted(events, key=lambda each: (seconds(each[0]), not _enrols(each[0]))):
        at, before, active_at = seconds(event), journey.earlier_journeys, journey.active_at
        with suppress(InputError):  # The service has refused it too.
            if (fingerprint := tracker.admit(journey, event, at, now)) is not None:
                tracker.apply(journey, event, at, fingerprint, arrived)
        if latest and _taken_for_reminder(event, latest, tracker):
            journey.active_at = active_at
        if journey.earlier and journey.earlier_journeys > before:
            yield _described(journey.earlier, clock, at, current=False)
    if journey.started:
        yield _described(journey, clock, now, current=True)


def _enrols(event: JourneyEvent | DiaryEntry) -> bool:
    return isinstance(event, JourneyEvent) and type_name(event.type) == ENROLLED


def _taken_for_reminder(event: JourneyEvent | DiaryEntry, latest: DropoutScore, tracker: Tracker) -> bool:
    """Only the service can tell, from all its users. It scores someone who has dropped out only once they return."""
    if not (isinstance(event, JourneyEvent) and latest.silent_since and tracker.kind(event.type).in_doubt):
        return False
    judged = event.timestamp <= latest.timestamp or latest.status == "dropped_out"
    return judged and event.timestamp > latest.silent_since


def _described(journey: Journey, clock: Clock, at: float, *, current: bool) -> UserJourney:
    status = journey.status(at, clock)
    return UserJourney.model_validate(
        {
            "programme": clock.programme.name,
            "number": journey.earlier_journeys + 1,
            "current": current,
            "status": "restarted" if status == "active" and not current else status,
            "started_at": journey.started_at,
            "last_active_at": journey.active_at if journey.active_at > NEVER else None,
            "completed": [{"module": module, "at": at} for module, at in sorted(journey.completed.items())],
        }
    )
