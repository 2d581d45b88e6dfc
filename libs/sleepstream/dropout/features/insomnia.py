"""What sleep diaries and sleep preferences add to a journey: the handcrafted features of Bremer et al., Table 1."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from sleepstream.dropout.features.journey import EARLIER, Journey
from sleepstream.dropout.features.series import How
from sleepstream.events.diary import DiaryEntry
from sleepstream.nights import Answers, derive_nights
from sleepstream.nights.clock import CLOCKS
from sleepstream.programme.types import PREFERRED_ARISE, PREFERRED_BEDTIME, SLEEP_WINDOW

DIARY = "diary"
PRECIPITATING_FACTOR, NAP = "precipitating_factor", "nap_min"
CLOCK_TYPES = PREFERRED_ARISE, PREFERRED_BEDTIME

# Stored nights follow this order, so new series go at the end.
NIGHT_SERIES: dict[str, How] = {
    DIARY: "sum",
    "diary.tst_min": "mean",
    "diary.sol_min": "mean",
    "diary.waso_min": "mean",
    "diary.awakenings": "mean",
    "diary.nap_min": "mean",
    "diary.quality": "mean",
    "diary.nap": "sum",
    "diary.alcohol": "sum",
    "diary.caffeine": "sum",
    "diary.exercise": "sum",
    "diary.bedtime_from_midnight_min": "mean",
    "diary.arise_time": "mean",
    "diary.time_to_get_up_min": "mean",
    "diary.arise_after_preferred_min": "mean",
    "diary.arise_in_other_half_of_day": "mean",
    "diary.bedtime_after_preferred_min": "mean",
}
DERIVED_SERIES: dict[str, How] = {
    "sleep_window_at_limit": "sum",
    "preferred_arise_change_min": "last",
    "first_preferred_arise_after_8": "last",
    "precipitated_by_life_event_or_health": "sum",
    "took_nap": "sum",
    f"{EARLIER}s": "last",
    f"{EARLIER}.modules": "last",
    f"{EARLIER}.finished": "last",
}
_MEASURES = "tst_min", "sol_min", "waso_min", "awakenings", "nap_min", "quality"
_HABITS = "alcohol", "caffeine", "exercise"
_READ_OF_NIGHTS = (*_MEASURES, *_HABITS, *CLOCKS)
DERIVING_TYPES = frozenset([PREFERRED_ARISE, SLEEP_WINDOW, PRECIPITATING_FACTOR, NAP])


def derived_answers(events: Sequence[object]) -> list[Answers | None]:
    """The night of each diary entry, and None for other events. Deriving many at once is far quicker."""
    entries = [event for event in events if type(event) is DiaryEntry]
    if not entries:
        return [None] * len(events)
    whole = derive_nights(entries)
    nights = whole._replace(answers={name: whole.answers[name] for name in _READ_OF_NIGHTS}).each()
    return [next(nights).answers if type(event) is DiaryEntry else None for event in events]


def night_values(entry: DiaryEntry, derived: Answers | None, journey: Journey) -> list[float]:
    """The entry's value for each of `NIGHT_SERIES`, NaN where missing."""
    answers = defaultdict(lambda: math.nan, next(derive_nights([entry]).each()).answers if derived is None else derived)
    bedtime, wake, arise = answers.get("bedtime", answers["lights_out"]), answers["final_wake"], answers["out_of_bed"]
    preferred_arise, preferred_bedtime = (_latest(journey, name) for name in CLOCK_TYPES)
    napped = math.nan if entry.naps is None and entry.nap_min is None else bool(entry.naps or entry.nap_min)
    return [
        1.0,
        *(answers[name] for name in _MEASURES),
        napped,
        *(answers[name] for name in _HABITS),
        _later_by(bedtime, 0),
        arise,
        _later_by(arise, wake),
        _later_by(arise, preferred_arise),
        abs(arise // 720 - preferred_arise // 720),
        _later_by(bedtime, preferred_bedtime),
    ]


def derived_values(kind: str, value: float | str | None, at: float, journey: Journey) -> Iterator[tuple[str, float]]:
    """The observations in `DERIVED_SERIES` that follow from an event which the journey already holds."""
    if isinstance(value, str):
        if kind == PRECIPITATING_FACTOR:
            yield "precipitated_by_life_event_or_health", float(bool(re.search("life|health|psych", value.lower())))
    elif kind == NAP:
        yield "took_nap", float(value is None or value > 0)
    elif kind == SLEEP_WINDOW:
        yield "sleep_window_at_limit", float(value in (5 * 60, 8 * 60))
    elif kind == PREFERRED_ARISE and value is not None:
        first = journey.first_arise_preference = min(journey.first_arise_preference or (at, value), (at, value))
        yield "first_preferred_arise_after_8", float(first[1] > 8 * 60)
        if at > first[0]:
            yield "preferred_arise_change_min", _later_by(value, first[1])


def modules_with_less_sleep(journey: Journey) -> int:
    """How often mean sleep time fell from one module to the next."""
    means = [total / nights for _, (total, nights) in sorted(journey.sleep_by_module.items()) if nights]
    return sum(map(float.__gt__, means, means[1:]))


def _latest(journey: Journey, name: str) -> float:
    series = journey.series.get(name)
    return series.recent[-1] if series else math.nan


def _later_by(time: float, reference: float) -> float:
    """The shorter way round the clock."""
    return (time - reference + 720) % 1440 - 720
