"""What the model reads of a night: z-scored inputs, times as sine and cosine, and a mask of what is known."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from sleepstream.diary.features.questions import PREFIX
from sleepstream.diary.features.windows import Array, Diaries, Windows
from sleepstream.nights import AMOUNTS, FIELDS, MEASURES, RATINGS, TIMES, YES_NO
from sleepstream.nights.clock import DAY_MIN

CHOICES = ("lights_out", "wind_down_min", "nap_min", "alcohol", "caffeine", "nicotine", "exercise", "lights_on")
# Settled before the user falls asleep, or by their surroundings. The rest are consequences of the night.
PLANNED = (*CHOICES, "sleeping_pills", "noise", "pain", "temperature", "slept_with_partner")
# Their usual values say what kind of sleeper a user is.
TRAITS = ("quality", "sol_min", "waso_min", "tst_min", "lights_out", "final_wake")
CALENDAR = ("weekday", "season")
# These move together, so apart their contributions would be large, opposed and misleading.
_DURATION = ("tib_min", "tst_min", "efficiency")
# With fewer answers than this, a field's effect would be a guess.
_MIN_NIGHTS = 10
# Without a floor under its scale, a rare answer or a near-constant wave would become a huge input.
_MIN_SCALE_OF_STEPS, _MIN_SCALE_OF_WAVES, _MIN_SCALE = 0.25, 0.1, 0.01
# Sleep is missed more below seven hours than it is enjoyed above.
_ENOUGH_SLEEP_MIN = 420
_YEAR_DAYS = 365.2425


class View(IntEnum):
    """How much of the last night a prediction may see. None sees its ratings."""

    FORECAST = 0
    PLAN = 1
    ESTIMATE = 2

    def sees(self, field: str) -> bool:
        if field in CALENDAR or self is View.FORECAST:
            return field in CALENDAR
        return field in PLANNED if self is View.PLAN else field not in RATINGS


Transform = Callable[[Array], Array]


class Input(NamedTuple):
    field: str
    transform: Transform


@cache
def _wave(wave: Transform, period: float) -> Transform:
    def of(values: Array) -> Array:
        turns = values / period
        # In single precision a sine takes a tenth of the time, and a time of day is still exact to 10 ms.
        return wave((2 * np.pi * (turns - np.floor(turns))).astype(np.float32)).astype(float)

    return of


_PERIODS = dict.fromkeys(TIMES, DAY_MIN) | {"weekday": 7, "season": _YEAR_DAYS}
# Model files name their inputs, so a name keeps its meaning for good.
INPUTS = {
    **{field: Input(field, np.asarray) for field in (*RATINGS, *MEASURES, *YES_NO)},
    **{f"{field}.root": Input(field, np.sqrt) for field in AMOUNTS},
    **{
        f"{field}.{wave.__name__}": Input(field, _wave(wave, period))
        for field, period in _PERIODS.items()
        for wave in (np.sin, np.cos)
    },
    "tst_min.short": Input("tst_min", lambda minutes: np.maximum(_ENOUGH_SLEEP_MIN - minutes, 0)),
    "weekday.free": Input("weekday", lambda day: ((day - 1) % 7 >= 5).astype(float)),
}
# For the ablation without cyclic inputs.
_PLAIN_CLOCKS = {
    f"{field}.plain": Input(field, partial(lambda p, v: v % p, period)) for field, period in _PERIODS.items()
}
_ALL_INPUTS = INPUTS | _PLAIN_CLOCKS


def _input(name: str) -> Input:
    return Input(name, np.asarray) if name.startswith(PREFIX) else _ALL_INPUTS[name]


@dataclass(frozen=True)
class Encoder:
    names: list[str]
    """Quality comes first."""
    mean: Array
    scale: Array
    limit: float = 5.0
    """Z-scores stop here, so that one extreme answer cannot rule a prediction."""

    @classmethod
    def fit(cls, diaries: Diaries, *, cyclic: bool = True) -> Self:
        """Keeps the inputs that vary in these diaries; a model ignores what it has never seen."""
        values, days, columns = diaries.last_nights, diaries.day, (*FIELDS, *diaries.questions)
        # From part of a year, the season's effect on the rest would be a guess.
        whole_year = np.histogram(days % _YEAR_DAYS, 12, (0, _YEAR_DAYS))[0].min() >= max(_MIN_NIGHTS, len(days) / 100)
        kept = {}
        for name in (*_ALL_INPUTS, *diaries.questions):
            field, transform = _input(name)
            if name.endswith(".plain" if cyclic else (".sin", ".cos")) or (field == "season" and not whole_year):
                continue
            known = transform(days if field in CALENDAR else values[columns.index(field)].astype(float))
            known = known[~np.isnan(known)]
            if field == "quality" or (len(known) >= _MIN_NIGHTS and np.ptp(known) > 1e-6):
                in_steps = field in (*RATINGS, *YES_NO) or np.isin(known, (0, 1)).all()
                floor = _MIN_SCALE_OF_STEPS if in_steps else _MIN_SCALE_OF_WAVES if field in _PERIODS else _MIN_SCALE
                kept[name] = known.mean(), max(known.std(), floor)
        mean, scale = np.array(list(kept.values())).T
        return cls(list(kept), mean, scale)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def input_fields(self) -> list[str]:
        return [_input(name).field for name in self.names]

    @cached_property
    def questions(self) -> tuple[str, ...]:
        """The windows that it encodes hold exactly these after FIELDS: see `Diaries.asking`."""
        return tuple(name for name in self.names if name.startswith(PREFIX))

    @cached_property
    def fields(self) -> list[str]:
        """As reasons name them."""
        return list(dict.fromkeys(self._reason_fields))

    @property
    def _reason_fields(self) -> list[str]:
        return ["sleep_duration" if field in _DURATION else field.partition("=")[0] for field in self.input_fields]

    @cached_property
    def choices(self) -> Array:
        return np.flatnonzero(np.isin(self.input_fields, CHOICES))

    @cached_property
    def traits(self) -> Array:
        return np.flatnonzero(np.isin(self.input_fields, TRAITS))

    @cached_property
    def by_field(self) -> Array:
        """[field, input]: sums each field's inputs."""
        return np.asarray(np.equal.outer(self.fields, self._reason_fields), float)

    @cached_property
    def visible(self) -> Array:
        """[view, 2 * input, 1]: multiplies an encoded night to hide what a view must not see."""
        return np.array([[view.sees(field) for field in self.input_fields] * 2 for view in View], float)[..., None]

    @cached_property
    def _by_transform(self) -> list[tuple[Transform, Array, Array | None]]:
        """Each transform with its inputs, and their fields' columns unless it reads the date."""
        groups = defaultdict(list)
        for row, name in enumerate(self.names):
            field, transform = _input(name)
            groups[transform].append((row, -1 if field in CALENDAR else (*FIELDS, *self.questions).index(field)))
        places = ((transform, np.array(members).T) for transform, members in groups.items())
        return [(transform, rows, columns if columns[0] >= 0 else None) for transform, (rows, columns) in places]

    def encode_windows(self, windows: Windows) -> tuple[Array, Array]:
        """The encoded days, and the ratings as [day, z-score or mask, window]."""
        rated = ~np.isnan(windows.ratings)
        scores = np.where(rated, (windows.ratings - self.mean[0]) / self.scale[0], 0)
        return self.encode(windows.values, windows.days), np.stack([scores, rated], 1)

    def encode(self, values: Array, days: Array) -> Array:
        """[..., field, window] to [..., 2 * input, window]: z-scores, 0 where unknown, then 1 where known."""
        encoded = np.empty((*values.shape[:-2], 2 * len(self), values.shape[-1]))
        scores, mask = encoded[..., : len(self), :], encoded[..., len(self) :, :]
        for transform, rows, columns in self._by_transform:
            scores[..., rows, :] = transform(days[..., None, :] if columns is None else values.take(columns, -2))
        scores -= self.mean[:, None]
        scores /= self.scale[:, None]
        np.equal(scores, scores, out=mask)
        # Unlike clip, fmax and fmin replace NaN, which the mask then turns to zero.
        np.fmin(np.fmax(scores, -self.limit, out=scores), self.limit, out=scores)
        scores *= mask
        return encoded
