"""A journey's features at one time: packed cheaply for each user, then expanded for a whole batch at once."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

import numpy as np
import numpy.typing as npt

from sleepstream.dropout.features import insomnia
from sleepstream.dropout.features.clock import Clock
from sleepstream.dropout.features.journey import Journey
from sleepstream.errors import InputError
from sleepstream.programme import DAY, Programme
from sleepstream.programme.types import type_name

Floats = npt.NDArray[np.float64]
Row = tuple[tuple[str, ...], bytes]
"""The names of a user's series, and the packed figures of the journey and of each series."""

JOURNEY_FEATURES = (
    "module",
    "at_module",
    "days_enrolled",
    "days_silent",
    "days_since_module",
    "last_module_days",
    "mean_module_days",
    "modules_skipped",
    "contact_days",
    "days_since_contact_sum",
    "days_without_diary",
    "days_since_diary",
    "modules_with_less_sleep",
    "hour_of_last_contact",
)
SERIES_FEATURES = (
    "count",
    "windows",
    "days_since",
    "level",
    "latest",
    "rolling_sum",
    "rolling_mean",
    "rolling_min",
    "rolling_max",
    "rolling_sd",
)
_PACKED_TOTALS = 4  # count, windows, days since, total


@dataclass(frozen=True)
class Features:
    """NaN marks what a user does not have."""

    names: Sequence[str]
    journey: Floats
    """By row and `JOURNEY_FEATURES`."""
    series: Floats
    """By row, name and `SERIES_FEATURES`."""

    def __getitem__(self, feature: str) -> Floats:
        """A column such as `days_silent` or `isi.level`."""
        if feature in JOURNEY_FEATURES:
            return self.journey[:, JOURNEY_FEATURES.index(feature)]
        name, _, figure = feature.rpartition(".")
        if name not in self.names:
            return np.full(len(self.journey), np.nan)
        return self.series[:, self.names.index(name), SERIES_FEATURES.index(figure)]


def module_of(values: bytes) -> int:
    """The module in a row's packed figures."""
    return int(struct.unpack_from("<f", values)[0])


class FeatureBuilder:
    def __init__(self, programme: Programme) -> None:
        self.programme = programme
        self.clock = Clock(programme)
        """One that knows of no outage."""
        self._keep = programme.rolling_windows
        self._padding = [(math.nan,) * (self._keep - filled) for filled in range(self._keep + 1)]
        self._width = _PACKED_TOTALS + self._keep
        self._packer = lru_cache(None)(lambda count: struct.Struct(f"<{count}f").pack)
        self._aggregate_of = lru_cache(1000)(self._aggregate)
        for feature in chain.from_iterable(programme.interactions):
            if feature not in JOURNEY_FEATURES and feature.rpartition(".")[2] not in SERIES_FEATURES:
                raise InputError(
                    f"The interaction term {feature!r} is no feature. Use TYPE.FIGURE with a figure from "
                    f"{', '.join(SERIES_FEATURES)}; or one of {', '.join(JOURNEY_FEATURES)}."
                )

    def row(self, journey: Journey, now: float, clock: Clock | None = None, *, at_module: bool = False) -> Row:
        clock, padding = clock or self.clock, self._padding
        start, silent_since, times = journey.started_at, journey.silent_since, sorted(journey.completed.values())
        breaks, hour, own_now, steady_from = (
            journey.breaks(now, clock),
            silent_since % DAY / 3600,
            now,
            clock.steady_from,
        )
        if start < steady_from:
            own_now, start, silent_since, *times = map(clock.own_time, (now, start, silent_since, *times))
        module_at = times[-1] if times else start
        diary = journey.series.get(insomnia.DIARY)
        diary = diary if diary and diary.count else None
        values = [
            journey.module,
            at_module,
            (own_now - start) / DAY,
            (own_now - silent_since) / DAY,
            (own_now - module_at) / DAY,
            (module_at - (times[-2] if len(times) > 1 else start)) / DAY if times else math.nan,
            (module_at - start) / DAY / len(times) if times else math.nan,
            journey.skipped(clock),
            journey.contact_day_count,
            breaks,
            max(0, own_now // DAY - start // DAY + 1 - diary.count) if diary else math.nan,
            clock.between(diary.last_at, now) / DAY if diary else math.nan,
            insomnia.modules_with_less_sleep(journey) if diary else math.nan,
            hour,
        ]
        for series in journey.series.values():
            recent, last_at = series.recent, series.last_at
            since = now - last_at if last_at >= steady_from else clock.between(last_at, now)
            values += (series.count, series.window_count, since / DAY, series.total)
            values += padding[len(recent)]
            values += recent
        return tuple(journey.series), self._packer(len(values))(*values)

    def is_sound(self, row: Row) -> bool:
        """Whether a row from outside has the right length, an unfinished module and finite timings."""
        if len(row[1]) != 4 * (len(JOURNEY_FEATURES) + self._width * len(row[0])):
            return False
        module, *timings = struct.unpack_from("<5f", row[1])
        return 0 <= module < self.programme.modules and math.isfinite(sum(timings))

    def expand(self, rows: Sequence[Row], names: Sequence[str] | None = None) -> Features:
        """The features of `rows` for the series in `names`, by default all that occur."""
        head = 4 * len(JOURNEY_FEATURES)
        occurring = list(chain.from_iterable(row[0] for row in rows))
        names = sorted(set(occurring)) if names is None else names
        # Series outside `names` go to a spare slot.
        slot_of = dict.fromkeys(occurring, len(names)) | {name: slot for slot, name in enumerate(names)}
        slots = np.fromiter(map(slot_of.__getitem__, occurring), np.intp, len(occurring))
        owners = np.repeat(np.arange(len(rows)), [len(row[0]) for row in rows])
        packed = np.frombuffer(b"".join([row[1][head:] for row in rows]), "<f4").reshape(-1, self._width)
        count, windows, days_since, total, *recent = packed.T.astype(float, order="C")

        cells = np.array(recent)
        present = ~np.isnan(cells)
        filled = present.sum(0)
        rolling_sum = np.where(present, cells, 0).sum(0)
        with np.errstate(invalid="ignore", divide="ignore"):
            overall_mean = total / count
            mean = rolling_sum / filled
            sd = np.sqrt(np.where(present, (cells - mean) ** 2, 0).sum(0) / np.where(filled > 1, filled - 1, np.nan))
        hows = list(map(self._aggregate_of, names))
        summed, carried = np.array([(how == "sum", how == "last") for how in (*hows, "")])[slots].T
        level = np.where(summed, total, np.where(carried, cells[-1], overall_mean))
        low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)

        series = np.full((len(rows), len(names) + 1, len(SERIES_FEATURES)), np.nan)
        series[:, :, :2] = 0
        figures = count, windows, np.maximum(days_since, 0), level, cells[-1], rolling_sum, mean, low, high, sd
        # A corrected diary can leave a series empty.
        series[owners, np.where(count > 0, slots, len(names))] = np.column_stack(figures)
        self._mark_leading_categories(series, names, hows)
        journey = np.frombuffer(b"".join([row[1][:head] for row in rows]), "<f4").reshape(-1, len(JOURNEY_FEATURES))
        return Features(names, np.maximum(journey, 0, dtype=float), series[:, :-1])

    def interactions(self, features: Features) -> dict[str, Floats]:
        return {f"{one} × {other}": features[one] * features[other] for one, other in self.programme.interactions}

    def _aggregate(self, name: str) -> str:
        kind, bracket, category = name.partition("[")
        settings = self.programme.types.get(type_name(kind))
        if category == "]":
            return "sum"
        if settings and (settings.carry_forward or settings.aggregate == "last"):
            return "last_category" if bracket else "last"
        if bracket:
            return "mode"
        built_in = insomnia.NIGHT_SERIES.get(name) or insomnia.DERIVED_SERIES.get(name)
        return built_in or (settings and settings.aggregate) or "mean"

    @staticmethod
    def _mark_leading_categories(series: Floats, names: Sequence[str], hows: Sequence[str]) -> None:
        """A category's level is 1 if it is its type's most frequent, or latest, and 0 if another is."""
        siblings: dict[tuple[str, str], list[int]] = {}
        for slot, (name, how) in enumerate(zip(names, hows, strict=True)):
            if how in ("mode", "last_category"):
                siblings.setdefault((name.partition("[")[0], how), []).append(slot)
        for (_, how), slots in siblings.items():
            counts = series[:, slots, 0]
            rank = counts if how == "mode" else -np.nan_to_num(series[:, slots, 2], nan=np.inf)
            answered = counts.any(axis=1, keepdims=True)
            series[:, slots, 3] = np.where(answered, rank == rank.max(axis=1, keepdims=True), np.nan)
