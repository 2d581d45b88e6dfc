"""What is kept for one user: their last nights, and the state of their care."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator

import msgspec

from sleepstream.diary.advice.care import Care
from sleepstream.diary.advice.reminders import Reminding
from sleepstream.diary.features.packing import QUALITY_BYTES
from sleepstream.diary.features.windows import MEMORY_DAYS, WINDOW_DAYS
from sleepstream.diary.live.rows import ROW_BYTES, Row, days_in
from sleepstream.diary.live.upgrades import upgrade_history
from sleepstream.events.diary import OwnAnswers
from sleepstream.ordering import Order

KEPT_NIGHTS = 64


class History(msgspec.Struct, gc=False):
    """Days are date ordinals. A tag stands for a model's version."""

    FORMAT = 1
    upgrade = staticmethod(upgrade_history)

    revision: int = 0
    nights: bytes = b""
    """A packed `Row` for each, oldest first. As one value, a long diary is read and stored as fast as a short one."""
    last_day: int = 0
    """The day of the latest night; 0 without any."""
    answers: dict[int, OwnAnswers] = {}
    """The answers to the programme's own questions, for the nights that have any."""
    unclear_days: set[int] = set()
    """Nights with a time in the hour of a clock change."""
    overstated: dict[int, dict[str, float]] = {}
    """For nights with too much waking or drink to be true, the amounts as care reads them."""
    orders: dict[int, Order] = {}
    """Which entry holds, where a row cannot say: for corrected nights, and for those that have just been removed."""
    newest_moved: int = 0
    """The latest removed night whose order has been moved to a part of its own."""
    forgotten_days: set[int] = set()
    """Nights that were reported but are no longer kept."""
    reminding: Reminding | None = None
    care: Care = msgspec.field(default_factory=Care)

    def days(self) -> list[int]:
        """The days of the nights that are kept, oldest first."""
        return days_in(self.nights)

    def row(self, day: int) -> Row | None:
        if day > self.last_day:
            return None
        found = Row.at(self.nights, self._offset(day))
        return found if found.day == day else None

    def day_before_last(self, but: int = 1) -> int:
        """The day of the latest night but so many; 0 without such a night."""
        start = len(self.nights) - (but + 1) * ROW_BYTES
        return Row.day_at(self.nights, start) if start >= 0 else 0

    def order(self, day: int) -> Order | None:
        """Which of the entries for this night holds, unless it has had none or its order was moved."""
        row = self.row(day)
        return self.orders.get(day, row.order if row else None)

    def has(self, day: int, night: bytes, answers: OwnAnswers | None) -> bool:
        row = self.row(day)
        return row is not None and row.night == night and self.answers.get(day) == answers

    def note_overstated(self, day: int, amounts: dict[str, float]) -> None:
        """The table is replaced and never altered, so that a snapshot can hold it as it stood."""
        self.overstated = {
            other: each for other, each in (self.overstated | {day: amounts}).items() if each and self.row(other)
        }

    def record(
        self, day: int, night: bytes, answers: OwnAnswers | None, order: Order, tag: bytes, today: float
    ) -> list[int]:
        """Keep a night, and return the days whose results it changes. A repeat changes none, save for a new model."""
        before = self.row(day)
        self._put(Row(day, night, tag, order.at, order.holder), replacing=before is not None)
        if order.corrected:
            self.orders[day] = order
        if before and before.night == night and self.answers.get(day) == answers:
            return [day] if before.tag != tag and self.is_complete(day) else []
        self.answers.pop(day, None)
        if answers:
            self.answers[day] = answers
        self.forgotten_days.discard(day)
        if len(self.nights) > KEPT_NIGHTS * ROW_BYTES:
            self._forget_one(day, today)
        if self.last_day == day:
            return [day]
        same_rating = before is not None and before.night[QUALITY_BYTES] == night[QUALITY_BYTES]
        return [day, *self._retag_reached(day, tag, same_rating=same_rating)]

    def delete(self, day: int, tag: bytes) -> list[int]:
        """Remove a night, and return the later days whose results that changes."""
        reported = self.row(day) or day in self.forgotten_days
        self._remove(day)
        self.forgotten_days.discard(day)
        return self._retag_reached(day, tag, same_rating=False) if reported else []

    def retag_current(self, withdrawn: frozenset[bytes], tag: bytes, today: float) -> list[int]:
        """The days with the user's current advice, if a withdrawn model gave it. A date far ahead hides no other."""
        return self._retag((row for row in self._rows_from(self._newest(today)) if row.tag in withdrawn), tag)

    def retag_for_change(self, day: int, tag: bytes, today: float) -> list[int]:
        """The nights whose advice a change of care on this day replaces.

        An upgrade reads a month of old changes, so a past night whose time of arrival is unknown keeps its advice.
        """
        newest = self._newest(today)
        return self._retag((row for row in self._standing(day) if row.day >= newest or row.received_at), tag)

    def retag_since(self, day: int, tag: bytes, before: int) -> list[int]:
        return self._retag((row for row in self._standing(day) if row.day < before), tag)

    def answered_after(self, day: int, tag: bytes) -> list[int]:
        """The later nights that this model answered, and that it can answer again."""
        return [row.day for row in self._rows_from(day + 1) if row.tag == tag and self.is_complete(row.day)]

    def recent_rows(self, day: int) -> bytes:
        """Enough of the rows up to `day` to cover it and the MEMORY_DAYS before it."""
        return self.nights[: self._offset(day + 1)][-(MEMORY_DAYS + 1) * ROW_BYTES :]

    def next_day(self, day: int) -> float:
        """The first later day that has a night, or infinity."""
        return math.inf if day >= self.last_day else Row.at(self.nights, self._offset(day + 1)).day

    def is_complete(self, day: int) -> bool:
        """Whether no night in this day's window has been forgotten."""
        return not self.forgotten_days or self.forgotten_days.isdisjoint(range(day - MEMORY_DAYS, day + 1))

    def _offset(self, day: int) -> int:
        """Where in `nights` the first row on or after this day begins."""
        if day > self.last_day:
            return len(self.nights)
        starts = range(0, len(self.nights), ROW_BYTES)
        return ROW_BYTES * bisect_left(starts, day, key=lambda start: Row.day_at(self.nights, start))

    def _rows_from(self, day: int) -> Iterator[Row]:
        return Row.each_in(self.nights[self._offset(day) :])

    def _put(self, row: Row, *, replacing: bool) -> None:
        if row.day > self.last_day:
            self.nights, self.last_day = self.nights + row.packed(), row.day
        else:
            start = self._offset(row.day)
            self.nights = self.nights[:start] + row.packed() + self.nights[start + ROW_BYTES * replacing :]

    def _newest(self, today: float) -> int:
        return max((day for day in self.days() if day <= today + 1), default=0)

    def _standing(self, day: int) -> list[Row]:
        """The nights whose advice has stood at some time since this day: the last up to it, and those after."""
        start = max(self._offset(day + 1) - ROW_BYTES, 0)
        return [row for row in Row.each_in(self.nights[start:]) if self.is_complete(row.day)]

    def _retag_reached(self, day: int, tag: bytes, *, same_rating: bool) -> list[int]:
        """The later nights whose predictions read this one."""
        end = day + (WINDOW_DAYS if same_rating else MEMORY_DAYS + 1)
        # A later night that has lost part of its history keeps its result, which saw more.
        return self._retag(
            (row for row in self._rows_from(day + 1) if row.day < end and self.is_complete(row.day)), tag
        )

    def _retag(self, rows: Iterable[Row], tag: bytes) -> list[int]:
        """Note that this model answers these nights, and return their days."""
        rows = list(rows)
        for row in rows:
            if row.tag != tag:
                self._put(msgspec.structs.replace(row, tag=tag), replacing=True)
        return [row.day for row in rows]

    def _forget_one(self, day: int, today: float) -> None:
        """Drop the night furthest from both days, so that no wrong date or old upload can push out the present."""
        if self.last_day == day <= today + 1:  # The usual case, and far quicker.
            dropped = Row.day_at(self.nights, 0)
        else:
            dropped = max(self.days(), key=lambda kept: (min(abs(kept - day), abs(kept - today)), -kept))
        self._remove(dropped)
        self.forgotten_days.add(dropped)

    def _remove(self, day: int) -> None:
        start = self._offset(day)
        if day <= self.last_day and (row := Row.at(self.nights, start)).day == day:
            if row.checksum:  # A file's entries have none, as each night comes only once.
                self.orders.setdefault(day, row.order)
            self.nights = self.nights[:start] + self.nights[start + ROW_BYTES :]
            self.last_day = max(days_in(self.nights[-ROW_BYTES:]), default=0)
        self.answers.pop(day, None)
        if day in self.overstated:
            self.note_overstated(day, {})
