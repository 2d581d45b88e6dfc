"""The contract between a method and whatever runs it, be that a Kafka worker or a file command."""

import heapq
import math
import struct
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import islice, repeat, takewhile
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from sleepstream.errors import UnavailableError
from sleepstream.events.base import Event

T = TypeVar("T")

_PART_SEPARATOR = "\x1f"  # Ids hold no control characters.
_WAKE_TIME = struct.Struct("<d")
# MessagePack never uses this byte. It comes before the number of a value's format.
_FORMAT_MARK = 0xC1
# After a long stop every user is due. Serving them over several ticks bounds the memory.
_WOKEN_AT_ONCE = 20_000
_encode = msgspec.msgpack.Encoder().encode


class Received(NamedTuple):
    event: Event
    at: float
    """When the broker first took the event, in seconds since 1970.

    One that was forwarded or replayed keeps that time, so it can lie before an earlier event's."""


def as_received(events: Iterable[Event], times: Iterable[float]) -> list[Received]:
    """A whole batch, in a third of the time that the constructor takes."""
    return list(map(tuple.__new__, repeat(Received), zip(events, times, strict=True)))


class Rejected(NamedTuple):
    """An output that sends one event of the batch to `dead-letters`."""

    event: Event
    reason: str


class Publishable(Protocol):
    """An event, or something that is quicker to make and has the same record."""

    @property
    def topic(self) -> str: ...

    @property
    def key(self) -> str: ...

    def encode(self) -> bytes: ...


Output = Publishable | Rejected


class Handler(Protocol):
    """A method without broker, clock or state of its own. How events fall into batches must not change its results."""

    def handle(self, states: "States", batch: Sequence[Received]) -> Sequence[Output]:
        """Apply one partition's events, in order, and return what follows from them."""


def next_revision(previous: int, at: float) -> int:
    """The revision of a result that follows from an event received at `at`.

    It is at least that time in microseconds, so results still outrank the stored ones after their state was lost.

    >>> next_revision(0, 1.5), next_revision(1_500_000, 1.5)
    (1500000, 1500001)
    """
    microseconds = round(at * 1000) * 1000
    return microseconds if microseconds > previous else previous + 1


def wake_time(record: bytes | None) -> float | None:
    """A changelog record starts with its key's wake-up time."""
    wake_at: float = _WAKE_TIME.unpack_from(record)[0] if record and len(record) >= _WAKE_TIME.size else math.inf
    return wake_at if wake_at < math.inf else None


_decoder: Callable[[Any], msgspec.msgpack.Decoder[Any]] = cache(msgspec.msgpack.Decoder)


def _decode(kind: Any, record: bytes) -> Any:
    stored = record[_WAKE_TIME.size :]
    version, stored = (stored[1], stored[2:]) if stored[0] == _FORMAT_MARK else (0, stored)
    if version == (current := getattr(kind, "FORMAT", 0)):
        return _decoder(kind).decode(stored)
    if version > current:
        raise UnavailableError("The state was stored by a later release: upgrade sleepstream")
    return _decoder(kind).decode(_encode(kind.upgrade(version, msgspec.msgpack.decode(stored))))


def _record(value: object, wake_at: float) -> bytes:
    mark = bytes([_FORMAT_MARK, version]) if (version := getattr(value, "FORMAT", 0)) else b""
    return _WAKE_TIME.pack(wake_at) + mark + _encode(value)


class Disk(Protocol):
    """Changelog records by slot, which is a key with the name of one of its parts, if any."""

    def get(self, slot: str) -> bytes | None: ...

    def slots_from(self, start: str) -> Iterator[str]:
        """In order."""

    def wake_ups(self, until: float) -> Iterator[tuple[float, str]]:
        """Wake-up times with their keys, earliest first."""


class States:
    """The state of one partition: per key, a main value, optional named parts and an optional wake-up time.

    Values are whatever msgspec encodes, usually a `msgspec.Struct`. A value changed in place must be `put` again.
    They are objects while a batch is handled, then records in `flushed`, and in a worker they end up on `disk`.

    A type whose stored form has changed has a `FORMAT` number, and `upgrade(version, record)`, which takes an earlier
    format as plain data. That is called on decoding, so live code knows today's form alone. The first format is 0.

    >>> states = States()
    >>> states.put("ada", [1, 2], wake_at=60.0)
    >>> states.get("ada", list[int]), list(states.due(59.0)), list(states.due(60.0))
    ([1, 2], [], [(60.0, 'ada')])
    """

    def __init__(self, disk: Disk | None = None) -> None:
        self.flushed: dict[str, bytes | None] = {}
        self._disk = disk
        self._set_aside: set[str] = set()
        self._waking_only: Collection[str] | None = None
        self.roll_back()

    def get(self, key: str, kind: type[T], part: str = "") -> T | None:
        slot = f"{key}{_PART_SEPARATOR}{part}" if part else key
        if slot not in self._values:
            record = self.flushed[slot] if slot in self.flushed else self._disk and self._disk.get(slot)
            self._values[slot] = _decode(kind, record) if record else None
        value: T | None = self._values[slot]
        return value

    def put(self, key: str, value: object, part: str = "", *, wake_at: float | None = None) -> None:
        """Store a value of under 8 MB; None deletes it. Putting the main value also replaces its wake-up time."""
        slot = key
        if part:
            slot = f"{key}{_PART_SEPARATOR}{part}"
        elif wake_at != self._wake_times.get(key):
            self._schedule(key, wake_at)
        self._values[slot] = value
        self._changed.add(slot)

    def keys_after(self, key: str, limit: int) -> list[str]:
        """The next keys that have a main value, in order."""
        slots = self._slots_from(key + "\0", "")
        return list(islice((slot for slot in slots if _PART_SEPARATOR not in slot), limit))

    def parts(self, key: str) -> list[str]:
        prefix = key + _PART_SEPARATOR
        return [slot.removeprefix(prefix) for slot in self._slots_from(prefix, prefix)]

    def delete(self, key: str) -> None:
        """Remove a key's main value, parts and wake-up time."""
        for part in ["", *self.parts(key)]:
            self.put(key, None, part)

    def due(self, now: float) -> Iterator[tuple[float, str]]:
        """Wake-up times up to `now` with their keys, earliest first, including those set while iterating.

        Ask on ticks only. Answer each with `put` or `delete`, or the next tick brings it back.
        """
        if now > self._queued_until:
            self._queue_stored_wake_ups(now)
        while self._wake_queue and self._wake_queue[0][0] <= now:
            wake_at, key = heapq.heappop(self._wake_queue)
            if self._wake_times.get(key) == wake_at:
                del self._wake_times[key]
                self._woken.add(key)
                yield wake_at, key

    @property
    def woken(self) -> list[str]:
        """The keys that `due` has given since the last `flush`."""
        return sorted(self._woken)

    @contextmanager
    def waking_only(self, keys: Collection[str]) -> Iterator[None]:
        """Within the block, `due` gives no other key of those that were flushed."""
        self._waking_only = set(keys)
        try:
            yield
        finally:
            self._waking_only = None

    def set_aside(self, key: str) -> None:
        """Do not wake it again until it changes. The changelog keeps its time."""
        self._set_aside.add(key)

    def flush(self) -> dict[str, bytes | None]:
        """Encode what changed since the last call, and return it as changelog records."""
        records: dict[str, bytes | None] = {}
        for slot in self._changed:
            value = self._values[slot]
            records[slot] = None if value is None else _record(value, self._wake_times.get(slot, math.inf))
        self.flushed |= records
        self._set_aside -= self._set_aside & self._changed
        self.roll_back()
        return records

    def roll_back(self) -> None:
        """Return to the last `flush`."""
        self._values: dict[str, Any] = {}
        self._changed: set[str] = set()
        self._woken: set[str] = set()
        self._wake_times: dict[str, float] = {}
        self._wake_queue: list[tuple[float, str]] = []
        self._queued_until = -math.inf

    def restore(self, slot: str, record: bytes | None) -> None:
        """Apply one changelog record."""
        self.flushed[slot] = record

    def release(self, records: Mapping[str, bytes | None]) -> None:
        """These flushed records are on disk now."""
        for slot, record in records.items():
            if self.flushed.get(slot) is record:
                self.flushed.pop(slot, None)

    def _slots_from(self, start: str, prefix: str) -> Iterator[str]:
        newer = {slot: record is not None for slot, record in self.flushed.items() if slot.startswith(prefix)}
        newer |= {slot: self._values[slot] is not None for slot in self._changed if slot.startswith(prefix)}
        stored = takewhile(lambda slot: slot.startswith(prefix), self._disk.slots_from(start) if self._disk else ())
        return heapq.merge(
            sorted(slot for slot, present in newer.items() if present and slot >= start),
            (slot for slot in stored if slot not in newer),
        )

    def _queue_stored_wake_ups(self, until: float) -> None:
        def may_wake(key: str) -> bool:
            handled = key in self._changed or key in self._woken or key in self._wake_times or key in self._set_aside
            return not handled and (self._waking_only is None or key in self._waking_only)

        self._queued_until = until
        for key, record in self.flushed.items():
            if (wake_at := wake_time(record)) is not None and wake_at <= until and may_wake(key):
                self._schedule(key, wake_at)
        stored = self._disk.wake_ups(until) if self._disk else ()
        current = ((wake_at, key) for wake_at, key in stored if key not in self.flushed and may_wake(key))
        for wake_at, key in islice(current, _WOKEN_AT_ONCE):
            self._schedule(key, wake_at)

    def _schedule(self, key: str, wake_at: float | None) -> None:
        if wake_at is None:
            self._wake_times.pop(key, None)
            return
        self._wake_times[key] = wake_at
        heapq.heappush(self._wake_queue, (wake_at, key))
        # Replaced times stay queued until they come up; drop them before they outnumber the live ones.
        if len(self._wake_queue) > 2 * len(self._wake_times) + 1000:
            self._wake_queue = sorted((time, name) for name, time in self._wake_times.items())
