"""A night as the few bytes that state keeps of it."""

import struct
from collections.abc import Sequence
from itertools import repeat
from math import nan

import msgspec
import numpy as np

from sleepstream.events.diary import DiaryEntry
from sleepstream.nights import FIELDS, FLAGS, Nights, derive_nights, overstated
from sleepstream.nights.clock import Array

# Half precision holds every whole minute of a day exactly.
NO_NIGHT = struct.pack(f"<{len(FIELDS)}eH", *[nan] * len(FIELDS), 0)
NIGHT_BYTES = len(NO_NIGHT)
QUALITY_BYTES = slice(0, 2)
_FLAG_BIT = {field: 2**place for place, field in enumerate(FLAGS)}


class PackedNight(msgspec.Struct, gc=False):
    """What state keeps of an entry's answers."""

    night: bytes
    unclear_time: bool
    overstated: dict[str, float] | None


def packed(nights: Nights) -> Array:
    """A row for each night: FIELDS as half-precision floats, NaN where unknown, then one bit for each of FLAGS."""
    rows = np.empty((len(nights.unclear_time), len(FIELDS) + 1), "<f2")
    values = np.array([nights.answers[field] for field in FIELDS])
    # Nights are compared as bytes, and arithmetic can give a NaN another sign.
    rows[:, :-1] = np.where(np.isnan(values), nan, values).T
    rows.view("<u2")[:, -1] = np.array([*_FLAG_BIT.values()]) @ np.array([*nights.impossible.values()])
    return rows


def pack_nights(entries: Sequence[DiaryEntry]) -> list[PackedNight]:
    nights = derive_nights(entries)
    rows = packed(nights)
    each_bytes = rows.view(f"V{NIGHT_BYTES}").ravel().tolist()
    found = list(map(PackedNight, each_bytes, nights.unclear_time.tolist(), repeat(None)))
    if len(flagged := np.flatnonzero(rows.view("<u2")[:, -1])):
        for place, night in zip(flagged.tolist(), nights.each(flagged), strict=True):
            found[place].overstated = overstated(entries[place], night)
    return found


def flag_names(bits: int) -> list[str]:
    return [f"impossible_{field}" for field, bit in _FLAG_BIT.items() if bits & bit]
