"""What is known of one user's journey. Its size is bounded, and each event costs the same."""

import copy
import math
import struct
from bisect import bisect_left, bisect_right
from itertools import pairwise
from typing import Literal

import msgspec

from sleepstream.dropout.features.clock import Clock
from sleepstream.dropout.features.series import Series
from sleepstream.programme import DAY, Programme

NEVER = -math.inf
# Repeats are recognised among at least this many of a user's latest events.
REMEMBERED_EVENTS = 1024
_FINGERPRINT_BYTES = 8
EARLIER = "earlier_journey"
"""Starts the names of the series that describe the user's journey before this one."""
# These go on from one journey to the next.
_OF_THE_USER = frozenset(["events", "newest_at", "fingerprints", "horizon", "next_horizon"])

Status = Literal["active", "dropped_out", "withdrew", "finished"]


class Night(msgspec.Struct, array_like=True, gc=False):
    """What a diary entry added, so that a correction can take it back."""

    module: int
    values: bytes
    """Floats in the order of `insomnia.NIGHT_SERIES`, NaN where missing."""

    def unpack(self) -> tuple[float, ...]:
        return struct.unpack(f"<{len(self.values) // 4}f", self.values)


class Journey(msgspec.Struct, omit_defaults=True, gc=False):
    """Times are seconds since 1970."""

    events: int = 0
    started_at: float = math.inf
    """The first journey event; diaries alone start no journey."""
    newest_at: float = NEVER
    active_at: float = NEVER
    """The last thing that the user did themselves."""
    joined_at: float = NEVER
    """The last enrolment or completed module. A withdrawal before that is undone."""
    withdrew_at: float = NEVER
    reported_left_at: float = NEVER
    """When the team said that the user had left, which counts as a withdrawal unless they reopen the alert."""
    awaits_enrolment: bool = False
    """Another event started the journey."""
    module: int = 0
    advanced_at: float = 0.0
    """When that module arrived, which says how many the programme had then."""
    completed: dict[int, float] = {}
    redone: dict[int, float] = {}
    """The latest time of each module that came again. It may belong to an enrolment that has yet to arrive."""
    earlier_journeys: int = 0
    earlier: "Journey | None" = None
    """The last of them, for its late events, and in case the new enrolment is retracted."""
    series: dict[str, Series] = {}
    types: dict[str, int] = {}
    """The event types met, each with its number of categories."""

    contact_days: list[int] = []
    contact_day_count: int = 0
    days_since_contact_sum: int = 0

    nights: dict[int, Night] = {}
    sleep_by_module: dict[int, tuple[float, int]] = {}
    """Total minutes asleep and number of nights, by the last module completed."""
    first_arise_preference: tuple[float, float] | None = None

    fingerprints: bytes = b""
    horizon: float = NEVER
    """Events up to this time may have been forgotten, so a repeat cannot be told from a new one."""
    next_horizon: float = NEVER

    def status(self, now: float, clock: Clock) -> Status:
        if self.has_finished(clock.programme):
            return "finished"
        if self.withdrawn:
            return "withdrew"
        since = self.silent_since
        return "active" if now < since + clock.dropout_s or now < clock.dropout_at(since) else "dropped_out"

    def has_finished(self, programme: Programme) -> bool:
        edited = programme.lineage.earlier_modules
        return self.module >= (programme.modules_since(self.advanced_at) if edited else programme.modules)

    @property
    def started(self) -> bool:
        return self.started_at < math.inf

    @property
    def withdrawn(self) -> bool:
        return self.withdrew_at > NEVER and self.withdrew_at >= self.joined_at

    @property
    def silent_since(self) -> float:
        return self.active_at if self.active_at > NEVER else self.started_at

    def may_have_finished(self, clock: Clock) -> bool:
        """The user was at work on the last module when a long outage began, and has not been heard from since."""
        since = self.silent_since
        last = 0 < self.module == clock.programme.modules - 1
        return last and any(since <= start < clock.inactive_at(since) for start, _ in clock.long_outages)

    def skipped(self, clock: Clock) -> int:
        """How many modules the user passed over, but for those whose completion a long outage may have lost."""
        skipped = self.module - len(self.completed)
        if skipped and clock.long_outages:
            for (first, since), (second, until) in pairwise([(0, self.started_at), *sorted(self.completed.items())]):
                if any(since <= end <= until for _, end in clock.long_outages):
                    skipped -= second - first - 1
        return skipped

    def complete(self, module: int, at: float) -> None:
        first = self.completed.setdefault(module, at)
        if first != at:
            self.completed[module], self.redone[module] = min(first, at), max(first, at, self.redone.get(module, at))
        self.module = max(self.module, module)
        self.joined_at = max(self.joined_at, at)

    def undo_module(self, module: int, at: float) -> None:
        if self.redone.get(module) == at:
            del self.redone[module]
        elif self.completed.get(module) == at:
            del self.completed[module]
            if module in self.redone:
                self.completed[module] = self.redone.pop(module)
        self.module = max(self.completed, default=0)
        self.joined_at = max([*self.completed.values(), *self.redone.values()], default=NEVER)

    def begin_anew(self, at: float) -> None:
        """Start the next journey in place of this one."""
        earlier = msgspec.structs.replace(self, earlier=None, fingerprints=b"")
        self._become(Journey(started_at=at, earlier=earlier, earlier_journeys=self.earlier_journeys + 1))
        for module, done_at in earlier.redone.items():
            if done_at >= at:
                self.complete(module, done_at)
        if earlier.active_at > at:
            self.note_contact(earlier.active_at)

    def resume(self, earlier: "Journey") -> None:
        """Undo `begin_anew`, and add what has happened since to the earlier journey."""
        later = copy.copy(self)
        self._become(earlier)
        for module, at in later.completed.items():
            self.complete(module, at)
        for name, series in later.series.items():
            if not name.startswith(EARLIER):
                self.series.setdefault(name, Series()).extend(series)
        for day in later.contact_days:
            self.note_contact(min((day + 1) * DAY - 1, later.active_at))
        self.withdrew_at = max(self.withdrew_at, later.withdrew_at)
        self.types, self.nights = later.types | self.types, self.nights | later.nights

    def _become(self, other: "Journey") -> None:
        for name in self.__struct_fields__:
            if name not in _OF_THE_USER:
                setattr(self, name, getattr(other, name))

    def remember(self, fingerprint: bytes) -> None:
        self.fingerprints += fingerprint
        generation = REMEMBERED_EVENTS * _FINGERPRINT_BYTES
        if len(self.fingerprints) % generation:
            return
        if len(self.fingerprints) > generation:
            self.fingerprints = self.fingerprints[generation:]
            self.horizon = self.next_horizon
            # A later event can still fall in a window that began up to a year before the horizon.
            for series in self.series.values():
                series.forget_before(int(self.horizon // 3600) - 366 * 24)
            del self.contact_days[: max(0, bisect_left(self.contact_days, self.horizon // DAY) - 1)]
        self.next_horizon = self.newest_at

    def note_contact(self, at: float) -> None:
        """The user did something. Keeps the paper's sum, over days, of the days since the last contact."""
        if at > self.active_at:
            self.active_at = at
        day, days = int(at // DAY), self.contact_days
        place = bisect_left(days, day)
        before = days[place - 1] if place else None
        if place < len(days):
            if (after := days[place]) == day:
                return
            self.days_since_contact_sum += _gap_sum(day, after) - _gap_sum(before, after)
        self.days_since_contact_sum += _gap_sum(before, day)
        self.contact_day_count += 1
        days.insert(place, day)

    def forget_contact_after(self, at: float) -> None:
        self.active_at, days = at, self.contact_days
        while days and days[-1] * DAY > at:
            day = days.pop()
            self.days_since_contact_sum -= _gap_sum(days[-1] if days else None, day)
            self.contact_day_count -= 1

    def breaks(self, now: float, clock: Clock) -> float:
        """The sum, over days up to `now`, of the days since the last contact. Days of outage do not count."""
        total, days = self.days_since_contact_sum, self.contact_days
        open_gap = max(0, int(now // DAY - self.silent_since // DAY))
        if self.started_at < clock.steady_from:
            open_gap -= min(open_gap, round((now - self.silent_since - clock.between(self.silent_since, now)) / DAY))
            spans = [(start // DAY, end // DAY) for start, end in clock.outages if end > self.started_at]
            places = {
                place for start, end in spans for place in range(bisect_right(days, start), bisect_left(days, end) + 1)
            }
            for before, after in [days[place - 1 : place + 1] for place in places if 0 < place < len(days)]:
                total -= _gap_sum(before, after) - _gap_sum(0, round(clock.between(before * DAY, after * DAY) / DAY))
        return total + open_gap * (open_gap + 1) // 2


def _gap_sum(start: int | None, end: int | None) -> int:
    return 0 if start is None or end is None else (end - start) * (end - start - 1) // 2
