"""A scored night beside what its sleeper reported."""

import datetime as dt
from collections.abc import Iterable
from zoneinfo import ZoneInfo

import numpy as np

from sleepstream.api.therapy import NightFigures, RecordedNight
from sleepstream.events.diary import DiaryEntry
from sleepstream.nights import Answers, derive_nights
from sleepstream.nights.clock import timeline
from sleepstream.psg.hypnogram import Hypnogram

# People misjudge when they slept, so sleep this near the reported night counts. A nap or another night does not.
_MARGIN_MIN = 120
# Of the reported night, this much may be unrecorded or unscored before the comparison is marked as partial.
_TOLERATED_GAP_MIN = 30
_EVENING_HOUR = 18
# Where no diary says how long the night was, a shorter recording is a nap or a part of one.
_SHORTEST_NIGHT_MIN = 300
_MEASURED_AS = {"tst_min": "total_sleep_min", "waso_min": "wake_after_onset_min", "awakenings": "awakenings"}

Span = tuple[float, float]
"""Lights out and the final awakening, in minutes from the start of the recording."""


def possible_dates(started_at: dt.datetime) -> list[dt.date]:
    """The dates of the diary entries that may describe a recording which starts then, in any time zone."""
    return [started_at.date() + dt.timedelta(days=days) for days in (-1, 0, 1, 2)]


def beside_diary(
    recording_id: str, hypnogram: Hypnogram, started_at: dt.datetime, entries: Iterable[DiaryEntry]
) -> RecordedNight:
    """Compare a hypnogram with the one of its sleeper's entries whose night it covers best."""
    epoch_min = hypnogram.epoch_s / 60
    length = len(hypnogram) * epoch_min
    ended = started_at + dt.timedelta(minutes=length)
    date = started_at.date() + dt.timedelta(days=1) if started_at.hour >= _EVENING_HOUR else ended.date()
    entry, span = _best_match(entries, started_at, length, date)

    minutes = np.arange(len(hypnogram)) * epoch_min
    start, end = span or (0, length)
    near = (minutes >= start - _MARGIN_MIN) & (minutes < end + _MARGIN_MIN)
    statistics = Hypnogram(hypnogram.stages[near], hypnogram.epoch_s, lights_off_s=0).statistics()
    measured = {ours: statistics[theirs] for ours, theirs in _MEASURED_AS.items()}
    latency, from_lights_out = statistics["sleep_latency_min"], span is not None and start >= 0
    measured["sol_min"] = None if latency is None else max(latency + float(minutes[near][0]) - max(start, 0), 0)
    scored_min = ((minutes >= start) & (minutes < end) & (hypnogram.stages != "?")).sum() * epoch_min

    answers = _answers(entry) if entry else {}
    reported = {name: answers.get(name) for name in measured}
    partial = bool((end - start if span else _length(answers)) - scored_min > _TOLERATED_GAP_MIN)
    # A part of a night says nothing of the whole night's totals. Its latency stands if it began by lights out.
    comparable = reported if not partial else {"sol_min": reported["sol_min"]} if from_lights_out else {}
    difference = {
        name: None if value is None or (said := comparable.get(name)) is None else round(said - value, 1)
        for name, value in measured.items()
    }
    return RecordedNight(
        recording_id=recording_id,
        date=entry.date if entry else date,
        recorded_min=length,
        unscored_min=statistics["unscored_min"] or 0,
        from_lights_out=from_lights_out,
        partial=partial,
        measured=NightFigures(**measured),
        reported=NightFigures(**reported) if entry else None,
        difference=NightFigures(**difference) if entry else None,
    )


def _length(answers: Answers) -> float:
    """Of a night without clock times, in minutes."""
    parts = sum(answers.get(name, 0) for name in ("sol_min", "tst_min", "waso_min"))
    return float(answers.get("tib_min") or max(parts, _SHORTEST_NIGHT_MIN))


def _best_match(
    entries: Iterable[DiaryEntry], started_at: dt.datetime, length: float, date: dt.date
) -> tuple[DiaryEntry | None, Span | None]:
    """The entry whose night overlaps the recording most. One without times can only be matched by its date."""
    best: tuple[DiaryEntry | None, Span | None] = None, None
    longest = 0.0
    for entry in entries:
        span = _span(entry, started_at)
        if span and (overlap := min(span[1], length) - max(span[0], 0)) > longest:
            best, longest = (entry, span), overlap
        elif not span and not longest and entry.date == date:
            best = entry, None
    return best


def _span(entry: DiaryEntry, started_at: dt.datetime) -> Span | None:
    answers = _answers(entry)
    if "lights_out" not in answers or "final_wake" not in answers:
        return None
    times = timeline(np.array([np.nan, answers["lights_out"], answers["final_wake"], np.nan]))[1:3]
    zone = ZoneInfo(entry.timezone) if entry.timezone else None
    # Without the entry's zone, both are read as the same local clock.
    origin = started_at.replace(tzinfo=(started_at.tzinfo or zone) if zone else dt.UTC).timestamp()
    midnight = dt.datetime.combine(entry.date, dt.time(), zone or dt.UTC)
    lights_out, wake = (((midnight + dt.timedelta(minutes=time)).timestamp() - origin) / 60 for time in times)
    return lights_out, wake


def _answers(entry: DiaryEntry) -> Answers:
    return next(derive_nights([entry]).each()).answers
