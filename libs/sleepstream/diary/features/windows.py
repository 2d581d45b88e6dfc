"""Ten calendar days of one user's nights, and four weeks of their ratings, as arrays."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sleepstream.diary.features.packing import NO_NIGHT, packed
from sleepstream.diary.features.questions import question_fields, question_values
from sleepstream.events.diary import DiaryEntry, OwnAnswers
from sleepstream.nights import COLUMN, FIELDS, derive_nights

WINDOW_DAYS = 10
# Nine noisy ratings say too little about a user's usual level; beyond four weeks, more of them add nothing.
MEMORY_DAYS = 28
# Enough windows to spread the cost of each call, and few enough that their arrays stay within tens of megabytes.
BLOCK = 1024

Array = NDArray[Any]


@dataclass(frozen=True)
class Windows:
    """Days run from the oldest, and NaN is unknown. The window axis comes last, as in all derived arrays."""

    values: Array
    """[day, field, window]."""
    ratings: Array
    """[day, window]: the quality of the last night and of the MEMORY_DAYS before it."""
    day: Array
    """The ordinal of each window's last date."""

    @classmethod
    def from_nights(cls, nights: Array, ratings: Array, day: Array) -> Self:
        """From [window, day, field] and [window, day]."""
        return cls(nights.transpose(1, 2, 0).astype(float, order="C"), ratings.T.astype(float, order="C"), day)

    def __len__(self) -> int:
        return len(self.day)

    @property
    def days(self) -> Array:
        """[day, window] ordinals."""
        return np.add.outer(np.arange(1 - len(self.values), 1), self.day)


@dataclass(frozen=True)
class Diaries:
    """Many users' nights, each the end of one window, sorted by user and date."""

    user_ids: list[str]
    nights: Array
    """[night, field]. The last row is a night without an entry."""
    night_days: Array
    index: Array
    """[window, day] rows of `nights`, for the last night and the MEMORY_DAYS before it."""
    user: Array
    """[window] places in `user_ids`."""
    simulated: bool
    own_answers: list[OwnAnswers | None]
    """[night]."""
    questions: tuple[str, ...] = ()
    """The fields of a programme's own questions, which follow FIELDS in `nights`."""

    @classmethod
    def from_entries(cls, entries: Iterable[DiaryEntry]) -> Self:
        """Of two entries for one user and date, the later holds."""
        entries = list(entries)
        latest = {(entry.user_id, entry.date.toordinal()): entry for entry in entries}
        keys = sorted(key for key, entry in latest.items() if not entry.deleted)
        held, simulated = [latest[key] for key in keys], any(entry.simulated for entry in entries)
        places = {user_id: place for place, user_id in enumerate(dict.fromkeys(user_id for user_id, _ in keys))}
        user = np.array([places[user_id] for user_id, _ in keys], int)
        days = np.array([day for _, day in keys], int)
        position = user * 10**7 + days
        index = np.empty((len(keys), MEMORY_DAYS + 1), np.int32)
        for age in range(MEMORY_DAYS + 1):
            found = np.searchsorted(position, position - age)
            index[:, -1 - age] = np.where(position[found] == position - age, found, len(keys))
        nights = np.vstack([packed(derive_nights(held)), np.frombuffer(NO_NIGHT, "<f2")])
        own = [*(entry.answers for entry in held), None]
        diaries = cls(list(places), nights[:, : len(FIELDS)], np.append(days, 0), index, user, simulated, own)
        return diaries.asking(question_fields((key[0], each) for key, each in zip(keys, own, strict=False) if each))

    def asking(self, questions: Sequence[str]) -> Self:
        """With these fields after FIELDS, as a model that reads them needs."""
        if tuple(questions) == self.questions:
            return self
        nights = np.hstack([self.nights[:, : len(FIELDS)], question_values(self.own_answers, questions)])
        return replace(self, nights=nights, questions=tuple(questions))

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, chosen: Any) -> Self:
        """Some of the windows, each with its whole history."""
        return replace(self, index=self.index[chosen], user=self.user[chosen])

    @property
    def day(self) -> Array:
        return self.night_days[self.index[:, -1]]

    @property
    def last_nights(self) -> Array:
        """[field, window], in half precision."""
        return self.nights[self.index[:, -1]].T

    @property
    def ratings(self) -> Array:
        """As in `Windows`, in half precision."""
        return np.asarray(self.nights[self.index.T, COLUMN["quality"]])

    @property
    def quality(self) -> Array:
        return np.asarray(self.nights[self.index[:, -1], COLUMN["quality"]].astype(float))

    def rated(self) -> Self:
        return self[~np.isnan(self.quality)]

    def windows(self) -> Windows:
        return Windows.from_nights(self.nights[self.index[:, -WINDOW_DAYS:]], self.ratings.T, self.day)

    def blocks(self) -> Iterator[Windows]:
        for start in range(0, len(self), BLOCK):
            yield self[start : start + BLOCK].windows()
