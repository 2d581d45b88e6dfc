"""Ten calendar days of one user's nights, as arrays."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sleepstream.diary.nights import COLUMN, FIELDS, NIGHT_BYTES, NO_NIGHT, pack_night
from sleepstream.events.diary import DiaryEntry

WINDOW_DAYS = 10
# Few enough windows that the network's arrays stay in the processor's cache.
BLOCK = 256

Array = NDArray[Any]


def unpack_nights(packed: bytes) -> Array:
    """[night, field] from nights laid end to end."""
    return np.frombuffer(packed, "<f2").reshape(-1, NIGHT_BYTES // 2)[:, : len(FIELDS)]


@dataclass(frozen=True)
class Windows:
    """The window axis comes last here and in every array derived from it."""

    values: Array
    """[day, field, window], oldest day first, NaN where unknown."""
    day: Array
    """The ordinal of each window's last date."""

    @classmethod
    def from_nights(cls, nights: Array, day: Array) -> Self:
        """From [window, day, field]."""
        return cls(np.ascontiguousarray(nights.transpose(1, 2, 0)).astype(float), day)

    def __len__(self) -> int:
        return len(self.day)

    @property
    def days(self) -> Array:
        """[day, window] ordinals."""
        return np.add.outer(np.arange(1 - WINDOW_DAYS, 1), self.day)

    @property
    def quality(self) -> Array:
        return self.values[:, COLUMN["quality"]]


@dataclass(frozen=True)
class Diaries:
    """Many users' nights, each the end of one window, sorted by user and date."""

    user_ids: list[str]
    nights: Array
    """[night, field]. The last row is a night without an entry."""
    night_days: Array
    index: Array
    """[window, day] rows of `nights`."""
    user: Array
    """[window] places in `user_ids`."""
    simulated: bool

    @classmethod
    def from_entries(cls, entries: Iterable[DiaryEntry]) -> Self:
        """Of two entries for one user and date, the later holds."""
        packed, simulated = {}, False
        for entry in entries:
            packed[entry.user_id, entry.date.toordinal()] = pack_night(entry)
            simulated = simulated or bool(entry.simulated)
        keys = sorted(packed)
        places = {user_id: place for place, user_id in enumerate(dict.fromkeys(user_id for user_id, _ in keys))}
        user = np.array([places[user_id] for user_id, _ in keys], int)
        days = np.array([day for _, day in keys], int)
        position = user * 10**7 + days
        wanted = np.add.outer(position, np.arange(1 - WINDOW_DAYS, 1))
        found = np.searchsorted(position, wanted)
        index = np.where(position[found] == wanted, found, len(keys))
        nights = unpack_nights(b"".join([*map(packed.__getitem__, keys), NO_NIGHT]))
        return cls(list(places), nights, np.append(days, 0), index, user, simulated)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, chosen: Any) -> Self:
        """Some of the windows, each with its whole history."""
        return type(self)(
            self.user_ids, self.nights, self.night_days, self.index[chosen], self.user[chosen], self.simulated
        )

    @property
    def day(self) -> Array:
        return self.night_days[self.index[:, -1]]

    @property
    def quality(self) -> Array:
        return self.nights[self.index[:, -1], COLUMN["quality"]].astype(float)

    @property
    def follows_a_rating(self) -> Array:
        """Which windows have an earlier one of the same user with a rating, however long before."""
        rated = ~np.isnan(self.quality)
        earlier = np.cumsum(rated) - rated
        return np.asarray(earlier > earlier[np.searchsorted(self.user, self.user)])

    @property
    def has_history(self) -> Array:
        """Which windows hold an earlier rating."""
        return np.asarray(~np.isnan(self.nights[self.index[:, :-1], COLUMN["quality"]]).all(1))

    def rated(self) -> Self:
        return self[~np.isnan(self.quality)]

    def windows(self) -> Windows:
        return Windows.from_nights(self.nights[self.index], self.day)

    def blocks(self) -> Iterator[Windows]:
        for start in range(0, len(self), BLOCK):
            yield self[start : start + BLOCK].windows()
