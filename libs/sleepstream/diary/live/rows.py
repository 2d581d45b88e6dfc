"""A user's nights as rows of bytes, end to end, and many users' rows as one array."""

import struct
from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import Self

import msgspec
import numpy as np

from sleepstream.diary.features.packing import NIGHT_BYTES, NO_NIGHT
from sleepstream.diary.features.windows import MEMORY_DAYS, Array
from sleepstream.ordering import Order

TAG_BYTES = 4
_ROW = struct.Struct(f"<i{NIGHT_BYTES}s{TAG_BYTES}sdI")
ROW_BYTES = _ROW.size
_DAY = struct.Struct(f"<i{ROW_BYTES - 4}x")
_COLUMNS = np.dtype({"names": ["day", "night"], "formats": ["<i4", f"V{NIGHT_BYTES}"], "itemsize": ROW_BYTES})


class Row(msgspec.Struct, gc=False):
    day: int
    night: bytes
    """A row of `packed`."""
    tag: bytes
    """Stands for the model that last answered the night."""
    received_at: float
    """When the broker took its entry; 0 if that is not known."""
    checksum: int
    """Tells its entry from a correction."""

    @classmethod
    def at(cls, rows: bytes, offset: int) -> Self:
        return cls(*_ROW.unpack_from(rows, offset))

    @staticmethod
    def day_at(rows: bytes, offset: int) -> int:
        day: int = _DAY.unpack_from(rows, offset)[0]
        return day

    @classmethod
    def each_in(cls, rows: bytes) -> Iterator[Self]:
        return starmap(cls, _ROW.iter_unpack(rows))

    @property
    def order(self) -> Order:
        return Order(self.received_at, self.checksum)

    def packed(self) -> bytes:
        return _ROW.pack(*msgspec.structs.astuple(self))


def days_in(rows: bytes) -> list[int]:
    return [day for (day,) in _DAY.iter_unpack(rows)]


def by_calendar(each_rows: Sequence[bytes], last_days: Array) -> Array:
    """[window, day, field and flags] in half precision: each last day and the MEMORY_DAYS before it, gaps included."""
    rows = np.frombuffer(b"".join(each_rows), _COLUMNS)
    window = np.repeat(np.arange(len(each_rows)), np.fromiter(map(len, each_rows), int) // ROW_BYTES)
    day = rows["day"] - last_days[window] + MEMORY_DAYS
    # Older rows all land on one spare day, which is then cut off.
    nights = np.full((len(each_rows), MEMORY_DAYS + 2), np.void(NO_NIGHT))
    nights[window, np.maximum(day + 1, 0)] = rows["night"]
    return nights.view("<f2").reshape(*nights.shape, -1)[:, 1:]
