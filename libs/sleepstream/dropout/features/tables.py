"""Journeys as wide tables, made by the code that makes the live features."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

import numpy as np
import pandas as pd

from sleepstream.dropout.features.insomnia import derived_answers
from sleepstream.dropout.features.journey import Journey
from sleepstream.dropout.features.rows import JOURNEY_FEATURES, SERIES_FEATURES, FeatureBuilder, Row
from sleepstream.dropout.features.tracking import Events, Tracker, refusal, seconds
from sleepstream.errors import InputError
from sleepstream.events.diary import DiaryEntry
from sleepstream.events.journey import JourneyEvent
from sleepstream.nights import Answers
from sleepstream.programme import DAY, Programme
from sleepstream.programme.types import ENROLLED, EventType

MAX_CELLS = 200_000_000
_MOST_IN_PROGRESS = 0.2


def module_table(programme: Programme, events: Events, *, now: float = math.inf) -> pd.DataFrame:
    """A row per completed module with what was known then, and the `outcome` as of the last event of all."""
    builder = FeatureBuilder(programme)
    clock = builder.clock
    keys: list[tuple[str, float, int]] = []
    numbers: list[int] = []
    ended: dict[tuple[str, int], str] = {}
    rows: list[Row] = []
    durations: list[dict[str, float]] = []
    journeys: dict[str, Journey] = {}
    for user_id, journey, at, _ in _moments(programme, events, now):
        journeys[user_id] = journey
        if journey.earlier:
            ended[user_id, journey.earlier.earlier_journeys] = journey.earlier.status(math.inf, clock)
        for module in [module for module, done in journey.completed.items() if done == at]:
            keys.append((user_id, at, module))
            numbers.append(journey.earlier_journeys)
            rows.append(builder.row(journey, at, at_module=True))
            durations.append(_module_days(journey))
    end = max((journey.newest_at for journey in journeys.values()), default=0)
    table = pd.DataFrame(keys, columns=["user_id", "timestamp", "module"])
    table["timestamp"] = _times(table["timestamp"])
    table["outcome"] = [
        ended.get((key[0], number)) or journeys[key[0]].status(end, clock)
        for key, number in zip(keys, numbers, strict=True)
    ]
    features = _feature_frame(builder, rows).drop(columns=["module", "at_module"])
    return pd.concat([table, pd.DataFrame(durations), features], axis=1).sort_values(["user_id", "timestamp", "module"])


def window_table(programme: Programme, events: Events, *, now: float = math.inf) -> pd.DataFrame:
    """A row per user and window with an event: each type's aggregate in it, then the features after its last event."""
    builder = FeatureBuilder(programme)
    span = programme.window_hours * 3600
    keys: list[tuple[str, float]] = []
    rows: list[Row] = []
    values: list[dict[str, float | str]] = []
    for user_id, journey, at, next_at in _moments(programme, events, now):
        if next_at is None or next_at // span > at // span:
            keys.append((user_id, at // span * span))
            rows.append(builder.row(journey, at))
            values.append(_window_values(programme, journey, int(at // span) * programme.window_hours))
    table = pd.DataFrame(keys, columns=["user_id", "timestamp"])
    table["timestamp"] = _times(table["timestamp"])
    features = _feature_frame(builder, rows).drop(columns="at_module")
    wide = pd.DataFrame(values).sort_index(axis=1)
    wide = wide.rename(columns={name: f"{name}.value" for name in wide if name in table or name in features})
    carried = [name for name in wide.columns if programme.types.get(name, EventType()).carry_forward]
    wide[carried] = wide[carried].groupby(table["user_id"]).ffill()
    return pd.concat([table, wide, features], axis=1)


def first_journeys(programme: Programme, events: Events) -> Events:
    """Each user's events until they enrol again, so that a user has one outcome. `events` are in time order."""
    tracker, firsts = Tracker(programme), {event.user_id: event for event in reversed(events)}
    enrolments = [
        event for event in events if type(event) is JourneyEvent and tracker.kind(event.type).name == ENROLLED
    ]
    again = {event.user_id for event in enrolments if seconds(event) > seconds(firsts[event.user_id])}
    ends: dict[str, float] = {}
    for user_id, journey, at, _ in _moments(programme, [event for event in events if event.user_id in again], math.inf):
        if journey.earlier:
            ends.setdefault(user_id, at)
    return [event for event in events if event.user_id not in ends or seconds(event) < ends[event.user_id]]


def dropouts(programme: Programme, events: Events, *, ended: bool = False) -> "pd.Series[bool]":
    """By user, whether they left. Unless the programme has `ended`, those still in progress are left out.

    So is everyone who started once a fifth of starters are still in progress: among those, only the quickest to leave
    or to finish have an outcome, and they are no fair sample.
    """
    journeys = {user_id: journey for user_id, journey, _, _ in _moments(programme, events, math.inf)}
    clock = FeatureBuilder(programme).clock
    end = math.inf if ended else max(journey.newest_at for journey in journeys.values())
    statuses = pd.Series({user_id: journey.status(end, clock) for user_id, journey in journeys.items()})
    started = pd.Series({user_id: journey.started_at for user_id, journey in journeys.items()})
    # The running total peaks where the share in progress passes the limit for good.
    surplus = (_MOST_IN_PROGRESS - (statuses == "active")).groupby(started).sum().cumsum()
    last_start: float = surplus.index[int(surplus.argmax())]
    return statuses[(statuses != "active") & (started <= last_start)] != "finished"


def with_iso_times(table: pd.DataFrame) -> pd.DataFrame:
    """Write the `timestamp` column as ISO 8601 text, with fractions of a second only if it has any."""
    times = table["timestamp"].dt.tz_localize(None).to_numpy("datetime64[us]")
    whole = (times == times.astype("datetime64[s]")).all()
    return table.assign(timestamp=np.datetime_as_string(times, unit="s" if whole else "us", timezone="UTC"))


def _moments(programme: Programme, events: Events, now: float) -> Iterator[tuple[str, Journey, float, float | None]]:
    """Each user's journey after each of their timestamps, with the next one. The journey changes in place."""
    tracker = Tracker(programme)
    by_user: dict[str, list[tuple[float, JourneyEvent | DiaryEntry, Answers | None]]] = {}
    for event, derived in zip(events, derived_answers(events), strict=True):
        by_user.setdefault(event.user_id, []).append((seconds(event), event, derived))
    for user_id, own in sorted(by_user.items()):
        journey = Journey()
        moments = [(at, list(group)) for at, group in groupby(sorted(own, key=itemgetter(0)), itemgetter(0))]
        for number, (at, group) in enumerate(moments, 1):
            for _, event, derived in group:
                try:
                    fingerprint = tracker.admit(journey, event, at, now)
                except InputError as error:
                    raise refusal(event, str(error)) from None
                if fingerprint is not None:
                    tracker.apply(journey, event, at, fingerprint, derived=derived)
            if journey.started:
                yield user_id, journey, at, moments[number][0] if number < len(moments) else None


def _module_days(journey: Journey) -> dict[str, float]:
    done = sorted((at, module) for module, at in journey.completed.items())
    starts = [journey.started_at, *(at for at, _ in done)]
    return {f"module_{module}_days": (at - start) / DAY for (at, module), start in zip(done, starts, strict=False)}


def _window_values(programme: Programme, journey: Journey, window: int) -> dict[str, float | str]:
    values: dict[str, float | str] = {}
    ranks: dict[str, float] = {}
    for name, series in sorted(journey.series.items()):
        if not series.recent or series.windows[-1] != window:
            continue
        kind, _, category = name.partition("[")
        if category in ("", "]"):
            values[name if category and kind in journey.series else kind] = series.recent[-1]
            continue
        rank = series.last_at if programme.types.get(kind, EventType()).aggregate == "last" else series.recent[-1]
        if rank > ranks.get(kind, -math.inf):
            values[kind], ranks[kind] = category[:-1], rank
    return values


def _feature_frame(builder: FeatureBuilder, rows: Sequence[Row]) -> pd.DataFrame:
    names = sorted({name for row in rows for name in row[0]})
    if len(rows) * len(names) * len(SERIES_FEATURES) > MAX_CELLS:
        raise InputError(
            f"{len(rows):,} rows of {len(names):,} types and categories make over {MAX_CELLS:,} cells. "
            "Leave out free text, use a longer window_days, or split the users over several files."
        )
    features = builder.expand(rows, names)
    columns = [*JOURNEY_FEATURES, *(f"{name}.{figure}" for name in names for figure in SERIES_FEATURES)]
    values = np.hstack([features.journey, features.series.reshape(len(rows), len(columns) - len(JOURNEY_FEATURES))])
    return pd.DataFrame(values, columns=columns).assign(**builder.interactions(features)).astype(np.float32)


def _times(seconds: "pd.Series[float]") -> "pd.Series[pd.Timestamp]":
    return pd.to_datetime((seconds.astype(float) * 1e6).round().astype("int64"), unit="us", utc=True)
