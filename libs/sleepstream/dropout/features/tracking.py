"""Applies events to a journey."""

import datetime as dt
import math
import struct
from collections.abc import Callable, Sequence
from hashlib import blake2b

import msgspec

from sleepstream.dropout.features import insomnia
from sleepstream.dropout.features.clock import Clock
from sleepstream.dropout.features.journey import EARLIER, NEVER, Journey, Night
from sleepstream.dropout.features.series import How, Series
from sleepstream.errors import InputError
from sleepstream.events.diary import DiaryEntry
from sleepstream.events.journey import JourneyEvent
from sleepstream.nights import Answers
from sleepstream.programme import DAY, Programme
from sleepstream.programme.journeys import as_number, check_time, check_value, module_number
from sleepstream.programme.types import (
    ALERT_REOPENED,
    ALERT_RESOLVED,
    ALERT_TYPES,
    ENROLLED,
    MODULE_COMPLETED,
    WITHDREW,
    EventType,
    clock_minutes,
    type_name,
)

MAX_TYPES = 100
"""For one user; further undeclared ones count as `other`."""
MAX_CATEGORIES = 12
"""For one user and type; further ones count as `other`."""
MAX_SERIES = 400
CORRECTABLE_NIGHTS = 21
# Keeps sums and squares finite in 32 bits.
_LARGEST = 1e12
# Twice is the same as once for these, so they need no guard against repeats.
_MILESTONES = frozenset([ENROLLED, MODULE_COMPLETED, WITHDREW])
# Copying it is quicker than making one.
_HASHER = blake2b(digest_size=8)
_EPOCH = dt.date(1970, 1, 1).toordinal()

Events = Sequence[JourneyEvent | DiaryEntry]
_Observe = Callable[[Journey, str, float, float, How], None]


class Kind(msgspec.Struct, frozen=True, gc=False):
    """How the programme reads one type of event."""

    name: str
    by_user: bool
    how: How
    categorical: bool
    declared: bool
    by_staff: bool
    is_step: bool
    """It can change the journey's module or status."""
    in_doubt: bool
    """It counts as the user's own only because the programme does not say."""


def seconds(event: JourneyEvent | DiaryEntry) -> float:
    """When it happened. A night counts from the start of its date in UTC."""
    if isinstance(event, JourneyEvent):
        return event.timestamp.timestamp()
    return (event.date.toordinal() - _EPOCH) * DAY


def refusal(event: JourneyEvent | DiaryEntry, reason: str) -> InputError:
    """An error that names the event, so that a command's user can look it up in their file."""
    kind = event.type if isinstance(event, JourneyEvent) else "diary"
    when = dt.datetime.fromtimestamp(seconds(event), dt.UTC).isoformat()
    return InputError(f"The {kind!r} event of user {event.user_id!r} at {when} cannot be used: {reason}")


class Tracker:
    """A series is named after its type, and a category's `type[category]`; a bare event has the empty category."""

    def __init__(self, programme: Programme) -> None:
        self._programme = programme
        self._clock = Clock(programme)
        self._hours = programme.window_hours
        self._keep = programme.rolling_windows
        self._questionnaires = programme.questionnaires
        self._kinds: dict[str, Kind] = {}

    def kind(self, spelling: str) -> Kind:
        if kind := self._kinds.get(spelling):
            return kind
        if len(self._kinds) > 10_000:
            self._kinds.clear()
        name = type_name(spelling)
        of_alert = name in ALERT_TYPES.values()
        settings = EventType(actor="staff") if of_alert else self._programme.types.get(name, EventType())
        how: How = "mean" if settings.aggregate in (None, "mode") else settings.aggregate
        # These names are the diary's own series, or would read as a category.
        if name in insomnia.NIGHT_SERIES or name in insomnia.DERIVED_SERIES:
            name = f"event.{name}"
        declared = name in self._programme.types or name in _MILESTONES or of_alert
        kind = self._kinds[spelling] = Kind(
            name=name.replace("[", "("),
            by_user=settings.actor == "user",
            how=how,
            categorical=settings.aggregate == "mode",
            declared=declared,
            by_staff=settings.actor == "staff",
            is_step=name in _MILESTONES or name in (ALERT_RESOLVED, ALERT_REOPENED),
            in_doubt=not declared and not self._programme.answers.may_read(spelling),
        )
        return kind

    def admit(self, journey: Journey, event: JourneyEvent | DiaryEntry, at: float, now: float) -> bytes | None:
        """The event's fingerprint, or None for a repeat. `InputError` says why it cannot be used. Changes nothing."""
        check_time(at, now)
        if not isinstance(event, JourneyEvent):
            # Entries replace one another by date, so they need no fingerprint.
            known = journey.series.get(insomnia.DIARY)
            day = int(at // DAY)
            too_old = len(journey.nights) >= CORRECTABLE_NIGHTS and day < min(journey.nights)
            counted = known is not None and too_old and self._window(at) in known.windows
            return None if counted or at <= journey.horizon else b""
        kind, value = self._kinds.get(event.type) or self.kind(event.type), event.value
        if type(value) is str:
            check_value(event, self._programme)
        hasher = _HASHER.copy()
        hasher.update((event.id or f"{int(at * 1e6)}\0{kind.name}\0{value}").encode())
        fingerprint = hasher.digest()
        if (_mark_of_retraction(fingerprint) if event.retracted else fingerprint) in journey.fingerprints:
            return None
        if kind.name == MODULE_COMPLETED:
            module_number(value, self._programme)
        elif at <= journey.horizon and kind.name not in _MILESTONES and _may_be_forgotten(journey, kind.name, at):
            raise InputError("over 1,000 later events of this user came first, so it cannot be told from a repeat")
        return fingerprint

    def apply(
        self,
        journey: Journey,
        event: JourneyEvent | DiaryEntry,
        at: float,
        fingerprint: bytes,
        arrived: float = 0,
        derived: Answers | None = None,
    ) -> None:
        """Add an admitted event, or take it back. `arrived` matters only where the programme can be edited.

        `derived` is a diary entry's share of `derived_answers`.
        """
        journey.events += 1
        if not isinstance(event, JourneyEvent):
            journey.newest_at = max(journey.newest_at, at)
            owner = journey.earlier if journey.earlier and at + DAY <= journey.started_at else journey
            self._add_night(owner, event, derived, at)
            return
        kind = self._kinds.get(event.type) or self.kind(event.type)
        owner = journey.earlier if journey.earlier and at < journey.started_at else journey
        if event.retracted:
            if fingerprint in journey.fingerprints or (at <= journey.horizon and kind.name in _MILESTONES):
                self._take_back(owner, kind, event.value, at)
            else:
                journey.remember(fingerprint)  # If the event is still to come, it then counts as a repeat.
            journey.remember(_mark_of_retraction(fingerprint))
        else:
            if at > journey.newest_at:
                journey.newest_at = at
            journey.remember(fingerprint)
            if kind.name == ENROLLED and self._is_over(journey, at):
                journey.begin_anew(at)
                journey.advanced_at = arrived
            highest = owner.module
            self._add(owner, kind, event.value, at)
            if owner.module > highest:
                owner.advanced_at = arrived
        if journey.earlier and kind.name in _MILESTONES:
            self._describe_earlier(journey, journey.earlier)

    def _is_over(self, journey: Journey, at: float) -> bool:
        """Whether an enrolment starts a new journey, rather than completing or repeating the sign-up for this one."""
        if not journey.started or at <= max([journey.started_at, journey.withdrew_at, *journey.completed.values()]):
            return False
        return journey.status(at, self._clock) != "active" or (journey.module > 0 and not journey.awaits_enrolment)

    def _describe_earlier(self, journey: Journey, earlier: Journey) -> None:
        finished = earlier.has_finished(self._programme)
        for suffix, value in ("s", journey.earlier_journeys), (".modules", earlier.module), (".finished", finished):
            journey.series[EARLIER + suffix] = Series()
            self._observe(journey, EARLIER + suffix, journey.started_at, float(value), "last")

    def _add(self, journey: Journey, kind: Kind, value: float | str | None, at: float) -> None:
        if at < journey.started_at:
            journey.awaits_enrolment |= not journey.started
            journey.started_at = at
        if kind.by_user and at != journey.active_at:
            journey.note_contact(at)
        if kind.name == MODULE_COMPLETED:
            journey.complete(module_number(value, self._programme), at)
        elif kind.name == ENROLLED:
            journey.joined_at, journey.awaits_enrolment = max(journey.joined_at, at), False
        elif kind.name == WITHDREW:
            journey.withdrew_at = max(journey.withdrew_at, at)
        else:
            self._add_value(journey, kind, value, at, self._observe)
            if kind.name == ALERT_RESOLVED and value == "left" and not journey.withdrawn:
                journey.withdrew_at = journey.reported_left_at = at
            elif kind.name == ALERT_REOPENED and journey.withdrew_at == journey.reported_left_at <= at:
                journey.withdrew_at = NEVER

    def _take_back(self, journey: Journey, kind: Kind, value: float | str | None, at: float) -> None:
        if kind.name == MODULE_COMPLETED:
            journey.undo_module(module_number(value, self._programme), at)
        elif kind.name == ENROLLED:
            journey.awaits_enrolment |= at == journey.started_at
        elif kind.name != WITHDREW:
            self._add_value(journey, kind, value, at, self._unobserve)
        if kind.name in (WITHDREW, ALERT_RESOLVED) and journey.withdrew_at == at:
            journey.withdrew_at = NEVER
        left = {name: series for name, series in journey.series.items() if series.count}
        if kind.by_user and at == journey.active_at:
            own = [name for name in left.keys() - insomnia.DERIVED_SERIES if self.kind(name.partition("[")[0]).by_user]
            enrolled_at = NEVER if journey.awaits_enrolment else journey.started_at
            times = [enrolled_at, *journey.completed.values(), *(left[name].last_at for name in own)]
            journey.forget_contact_after(max(times))
        if journey.awaits_enrolment and journey.earlier:
            journey.resume(journey.earlier)
        elif journey.awaits_enrolment and not journey.completed and not left.keys() - insomnia.NIGHT_SERIES:
            journey.started_at = math.inf

    def _add_value(self, journey: Journey, kind: Kind, value: float | str | None, at: float, observe: _Observe) -> None:
        name = kind.name
        if name not in journey.types:
            if not kind.declared and len(journey.types) >= MAX_TYPES:
                observe(journey, "other[]", at, 1, "sum")
                return
            journey.types[name] = 0
        if name in self._questionnaires and value is not None:
            value = self._questionnaires[name].total(value)
        if isinstance(value, str):
            minutes = clock_minutes(value) if name in insomnia.CLOCK_TYPES else None
            value = as_number(value) if minutes is None else minutes
        if isinstance(value, float) and not kind.categorical:
            value = value if -_LARGEST < value < _LARGEST else math.copysign(_LARGEST, value)
            observe(journey, name, at, value, kind.how)
        elif value is None and kind.how == "sum":
            observe(journey, name, at, 1, "sum")
        else:
            category = f"{name}[{value:g}]" if isinstance(value, float) else f"{name}[{(value or '')[:40]}]"
            if category not in journey.series:
                if journey.types[name] >= MAX_CATEGORIES or len(journey.series) >= MAX_SERIES:
                    category = f"{name}[other]"
                else:
                    journey.types[name] += 1
            observe(journey, category, at, 1, "sum")
        if name in insomnia.DERIVING_TYPES:
            for derived, number in insomnia.derived_values(name, value, at, journey):
                observe(journey, derived, at, number, insomnia.DERIVED_SERIES[derived])

    def _observe(self, journey: Journey, name: str, at: float, value: float, how: How) -> None:
        series = journey.series.get(name)
        if series is None:
            series = journey.series[name] = Series()
        series.add(int(at // 3600) // self._hours * self._hours, at, value, how, self._keep)

    def _unobserve(self, journey: Journey, name: str, at: float, value: float, how: How) -> None:
        if name in journey.series:
            journey.series[name].retract(self._window(at), value, how)

    def _window(self, at: float) -> int:
        return int(at // 3600) // self._hours * self._hours

    def _add_night(self, journey: Journey, entry: DiaryEntry, derived: Answers | None, at: float) -> None:
        day = int(at // DAY)
        if replaced := journey.nights.get(day):
            for (name, how), value in zip(insomnia.NIGHT_SERIES.items(), replaced.unpack(), strict=False):
                if not math.isnan(value):
                    self._unobserve(journey, name, at, value, how)
            _count_sleep(journey, replaced, -1)
        values = (
            [math.nan] * len(insomnia.NIGHT_SERIES) if entry.deleted else insomnia.night_values(entry, derived, journey)
        )
        module = max((number for number, done_at in journey.completed.items() if done_at <= at), default=0)
        night = journey.nights[day] = Night(module, struct.pack(f"<{len(values)}f", *values))
        for (name, how), value in zip(insomnia.NIGHT_SERIES.items(), night.unpack(), strict=True):
            if not math.isnan(value):
                self._observe(journey, name, at, value, how)
        _count_sleep(journey, night, 1)
        if not entry.deleted:
            journey.note_contact(at)
        if len(journey.nights) > CORRECTABLE_NIGHTS:
            del journey.nights[min(journey.nights)]


def _mark_of_retraction(fingerprint: bytes) -> bytes:
    return blake2b(fingerprint, digest_size=len(fingerprint)).digest()


def _may_be_forgotten(journey: Journey, kind: str, at: float) -> bool:
    """An event that is later than all of its type cannot be a repeat, and one more of a flood is not late at all."""
    if at >= journey.newest_at:
        return False
    names = (kind,) if kind in journey.types else (kind, "other")
    return any(series.last_at >= at for name, series in journey.series.items() if name.partition("[")[0] in names)


def _count_sleep(journey: Journey, night: Night, sign: int) -> None:
    if not math.isnan(minutes := night.unpack()[1]):
        total, nights = journey.sleep_by_module.get(night.module, (0.0, 0))
        journey.sleep_by_module[night.module] = total + sign * minutes, nights + sign
