"""Keeps a long journey's bulk in parts of its own, so that one more event rewrites little of the changelog."""

from typing import TypeVar

import msgspec

from sleepstream.dropout.features.journey import Journey, Night
from sleepstream.dropout.live.user import EarlyEntry, User
from sleepstream.dropout.model.labels import Snapshot
from sleepstream.ordering import Order

LONG_JOURNEY = 128
"""In events. A shorter one is stored whole, which is quicker."""
# The past takes in the latest events once there are so many.
_EVENTS_AT_ONCE = 32
_Items = TypeVar("_Items", bytes, list[int])


class Past(msgspec.Struct, gc=False):
    """The beginnings of the lists that grow with every event."""

    events: int = 0
    fingerprints: bytes = b""
    contact_days: list[int] = []
    windows: dict[str, list[int]] = {}


class Diary(msgspec.Struct, gc=False):
    nights: dict[int, Night] = {}
    order: dict[float, Order] = {}
    early: dict[float, EarlyEntry] = {}


class ColdState(msgspec.Struct, gc=False):
    """What seldom changes. Each field is stored as a part of the user's key."""

    past: Past = msgspec.field(default_factory=Past)
    diary: Diary = msgspec.field(default_factory=Diary)
    snapshots: list[Snapshot] = []
    earlier: Journey | None = None

    @classmethod
    def decode(cls, parts: dict[str, bytes]) -> "ColdState":
        return cls(**{name: _DECODERS[name].decode(encoded) for name, encoded in parts.items()})

    def return_to(self, user: User) -> None:
        journey, past = user.journey, self.past
        journey.fingerprints = past.fingerprints + journey.fingerprints
        journey.contact_days[:0] = past.contact_days
        for name, windows in past.windows.items():
            journey.series[name].windows[:0] = windows
        journey.nights, user.diary_order, user.early_diaries = msgspec.structs.astuple(self.diary)
        user.labels.snapshots, journey.earlier = self.snapshots, self.earlier

    def take_from(self, user: User) -> None:
        """Move the bulk out of the user. `past` grows only now and then, so most events do not rewrite it."""
        journey, old = user.journey, self.past
        if journey.events - old.events >= _EVENTS_AT_ONCE:
            windows = {name: series.windows for name, series in journey.series.items()}
            old = Past(journey.events, journey.fingerprints, journey.contact_days, windows)
        self.past = past = Past(old.events)
        past.fingerprints, journey.fingerprints = _split(journey.fingerprints, len(old.fingerprints))
        past.contact_days, journey.contact_days = _split(journey.contact_days, len(old.contact_days))
        for name, series in journey.series.items():
            if name in old.windows:
                past.windows[name], series.windows = _split(series.windows, len(old.windows[name]))
        self.diary = Diary(journey.nights, user.diary_order, user.early_diaries)
        self.snapshots, self.earlier = user.labels.snapshots, journey.earlier
        journey.nights, user.diary_order, user.early_diaries, user.labels.snapshots, journey.earlier = (
            {},
            {},
            {},
            [],
            None,
        )


_DECODERS = {field.name: msgspec.msgpack.Decoder(field.type) for field in msgspec.structs.fields(ColdState)}


def _split(items: _Items, length: int) -> tuple[_Items, _Items]:
    return items[:length], items[length:]
