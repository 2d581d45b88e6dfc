"""The measures that a programme's conditions read, for many users at once. NaN is unknown."""

import numpy as np

from sleepstream.diary.features.windows import Array
from sleepstream.nights import FIELDS
from sleepstream.nights.clock import DAY_MIN, later_by, wrapped
from sleepstream.programme.conditions import CLOCK_MEASURES, NIGHT_MEASURES, TRENDS

WEEK_DAYS = 7
# Lights out between these times begins a day's sleep, and no late night.
_DAY_SLEEP_MIN = (5 * 60 + 30, 17 * 60)
# Two nights always lie near their own mean, and so say nothing of regularity.
_MIN_NIGHTS_FOR_SPREAD = 3
_MIN_NIGHTS_FOR_TREND = 5
_AMOUNTS = [name for name in NIGHT_MEASURES if name not in CLOCK_MEASURES]
_CLOCKS = [*CLOCK_MEASURES, "midsleep"]

Measures = dict[str, Array]


def night_measures(values: Array) -> Measures:
    """From [day, field, user] to NIGHT_MEASURES and a few more, each as [day, user]."""
    night = dict(zip(FIELDS, values.swapaxes(0, 1), strict=False))
    lights_out, wake = night["lights_out"], night["final_wake"]
    before, after, *awake = (np.fmax(night[name], 0) for name in ("wind_down_min", "lie_in_min", "sol_min", "waso_min"))
    not_known_awake = np.maximum(night["tib_min"] - before - after - sum(awake), 0)
    by_day = (lights_out >= _DAY_SLEEP_MIN[0]) & (lights_out < _DAY_SLEEP_MIN[1])
    reported = np.asarray(~np.isnan(values).all(1))
    return night | {
        "reported": reported,
        "bedtime": wrapped(lights_out - before),
        "out_of_bed": wrapped(wake + after),
        "midsleep": wrapped(lights_out + wrapped(wake - lights_out) / 2),
        "sleep_at_most_min": np.where(np.isnan(night["tst_min"]), not_known_awake, night["tst_min"]),
        "day_sleep": np.where(np.isnan(lights_out), np.nan, by_day),
        "uncounted_alcohol": np.where(reported, (night["alcohol"] > 0) & np.isnan(night["alcohol_drinks"]), np.nan),
    }


def week_measures(nights: Measures, min_nights: int = 1) -> Measures:
    """The WEEK_MEASURES that follow from the diary alone, by user. A mean needs `min_nights` nights that give it."""
    week = dict(zip(_AMOUNTS, mean(np.stack([nights[name] for name in _AMOUNTS], 1), min_nights), strict=True))

    angles = np.stack([nights[name] for name in _CLOCKS], 1) * (2 * np.pi / DAY_MIN)
    usual = np.arctan2(mean(np.sin(angles), min_nights), mean(np.cos(angles), min_nights)) * (DAY_MIN / 2 / np.pi)
    week |= zip(_CLOCKS, usual.round(3) % DAY_MIN, strict=True)
    offsets = np.stack([later_by(nights[name], week[name]) for name in ("midsleep", "out_of_bed")], 1)
    count = (~np.isnan(offsets)).sum(0)
    variance = mean((offsets - mean(offsets)) ** 2, max(min_nights, _MIN_NIGHTS_FOR_SPREAD))
    irregularity, rising_spread = np.sqrt(variance * count / np.maximum(count - 1, 1)).round(3)

    in_bed = np.where(np.isnan(nights["efficiency"]), np.nan, nights["tib_min"])
    return week | {
        "efficiency": (mean(np.minimum(nights["tst_min"], in_bed), min_nights) / mean(in_bed)).round(6),
        "nights": nights["reported"].sum(0),
        "irregularity_min": irregularity,
        "rising_spread_min": rising_spread,
        "measured_nights": (~np.isnan(nights["sleep_at_most_min"])).sum(0),
        "shortest_sleep_min": np.fmin.reduce(nights["sleep_at_most_min"]),
        "most_drinks": np.fmax.reduce(nights["alcohol_drinks"]),
    }


def trends(nights: Measures, earlier: Array) -> Measures:
    """The week's means less those of the `earlier` nights, which are [day, TRENDS, user]."""
    now = mean(np.stack([nights[name] for name in TRENDS], 1), _MIN_NIGHTS_FOR_TREND)
    changes = (now - mean(earlier, _MIN_NIGHTS_FOR_TREND)).round(3)
    return {f"{name}_trend": change for name, change in zip(TRENDS, changes, strict=True)}


def mean(values: Array, min_count: int = 1) -> Array:
    """Over the first axis, where at least `min_count` values are known."""
    known = ~np.isnan(values)
    count = known.sum(0, np.int16)
    return np.asarray(np.where(known, values, 0).sum(0) / np.where(count >= min_count, count, np.nan))
