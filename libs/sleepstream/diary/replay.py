"""A whole diary through the service's handler, into a table."""

import datetime as dt
import heapq
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
import pandas as pd

from sleepstream.collector import collector_paused
from sleepstream.diary.advice.care import CareEvent
from sleepstream.diary.advice.safety import UNIX_DAY
from sleepstream.diary.advice.weeks import FIGURES
from sleepstream.diary.features.windows import Array
from sleepstream.diary.files import DiaryColumns
from sleepstream.diary.live.handler import DiaryHandler
from sleepstream.diary.live.results import MEASURES, ResultBlock
from sleepstream.diary.live.therapy import Report
from sleepstream.diary.model.serving import Model
from sleepstream.diary.model.trained import OwnMean
from sleepstream.events.plan import Review, SleepPlan
from sleepstream.events.platform import Tick
from sleepstream.events.therapy import SafetyAlert, WeeklySummary
from sleepstream.files.table import once_each
from sleepstream.handling import Received, States, as_received
from sleepstream.programme import DAY, Programmes

_BATCH = 2048
_ADVICE_CELLS = attrgetter("text", "id", "basis")
_END_OF_TIME = 1e11
_LEADING = ["user_id", "date", "estimate", "forecast", "forecast_low_80", "forecast_high_80"]
_TEXTS = ["advice", "reasons", "flags"]
_SOURCES = ["advice_id", "advice_basis"]
_SUFFIXES = [
    "",
    *(f"_{end}_{level}" for end in ("low", "high") for level in range(10, 100, 10)),
    *(f"_p_{level}" for level in ("minus_2", "minus_1", "0", "plus_1", "plus_2")),
]
_QUALITIES = [name + suffix for name in ("estimate", "forecast", "next_forecast") for suffix in _SUFFIXES]
_COLUMNS = list(dict.fromkeys([*_LEADING, *MEASURES, *_TEXTS, "model", "simulated", *_QUALITIES, *_SOURCES, "alerts"]))
_CHANGES = [f"{name}_change" for name in FIGURES]
_PROPOSED = ["minutes", "bedtime", "rise_time", "reason"]
_WEEK_COLUMNS = ["user_id", "week", "nights", *FIGURES, "nights_in_window", *_CHANGES]
_WEEK_COLUMNS += [f"proposed_{name}" for name in _PROPOSED] + ["nights_prescribed"]

Night = tuple[str, int]
"""A user, and the ordinal of a date."""


def prediction_table(
    diary: DiaryColumns,
    model: Model,
    progress: Callable[[float], None] = lambda _: None,
    *,
    programmes: Programmes | None = None,
    events: Sequence[CareEvent] = (),
) -> pd.DataFrame:
    """A row for each night, in their order. `events` are the prescriptions and questionnaires that advice heeds."""
    with collector_paused():
        places = {night: place for place, night in enumerate(_keys(diary.nights))}
        numbers = np.empty((len(MEASURES) + len(_QUALITIES), len(places)))
        texts, done = np.empty((len(places), len(_TEXTS) + len(_SOURCES)), object), np.zeros(len(places), bool)
        alerts: list[SafetyAlert] = []
        for result in _replay(DiaryHandler(model, programmes, weekly=False), diary, events):
            alerts += [report for report in _reports(result) if isinstance(report, SafetyAlert)]
            if isinstance(result, ResultBlock):
                # Of two results for one night, the later holds.
                found = {
                    places[night]: row
                    for row, (snapshot, advice) in enumerate(zip(result.snapshots, result.care.advice, strict=True))
                    if advice is not None and (night := (snapshot.user_id, snapshot.day)) in places
                }
                own, rows = np.fromiter(found, int), np.fromiter(found.values(), int)
                numbers[:, own] = np.hstack([result.measures, result.qualities.reshape(len(result.flags), -1)])[rows].T
                texts[own], done[own] = _texts(result)[rows], True
                progress(done.mean() if places else 1)
    columns: dict[str, Any] = dict(zip([*MEASURES, *_QUALITIES], numbers, strict=True))
    worded = dict(zip([*_TEXTS, *_SOURCES], texts.T, strict=True)) | {"alerts": _rules_by_night(alerts, places)}
    columns |= {name: pd.array(cells, str) for name, cells in worded.items()} | {
        "user_id": diary.nights["user_id"].array,
        "date": once_each(diary.nights["date"], lambda dates: dates.dt.strftime("%Y-%m-%d")).array,
        "quality": pd.array(columns["quality"], "Int64"),
        "model": model.version,
        "simulated": model.simulated,
    }
    return pd.DataFrame({name: columns[name] for name in _COLUMNS}, copy=False)


def summary_table(
    diary: DiaryColumns, *, programmes: Programmes | None = None, events: Sequence[CareEvent] = ()
) -> pd.DataFrame:
    """A row for each user and week with enough nights, with the sleep window that would be proposed after it."""
    weeks: dict[tuple[str, dt.date], dict[str, object]] = defaultdict(dict)
    for results in _replay(DiaryHandler(OwnMean(), programmes), diary, events, end_weeks=True):
        for report in _reports(results):
            if isinstance(report, WeeklySummary):
                weeks[report.user_id, report.date] |= _cells(report)
            elif isinstance(report, SleepPlan) and report.review:
                weeks[report.user_id, report.review.week] |= _proposed_cells(report.review)
    rows = [
        {"user_id": user_id, "week": week.isoformat(), **cells}
        for (user_id, week), cells in sorted(weeks.items())
        if "nights" in cells
    ]
    table = pd.DataFrame(rows, columns=_WEEK_COLUMNS)
    amounts = dict.fromkeys([*FIGURES, *_CHANGES], float)
    return table.astype(
        amounts | dict.fromkeys(["nights", "nights_in_window", "nights_prescribed", "proposed_minutes"], "Int64")
    )


def _reports(result: ResultBlock | Report) -> list[Report]:
    if not isinstance(result, ResultBlock):
        return [result]
    return [report for _, reports in sorted(result.care.reports.items()) for report in reports]


def _rules_by_night(alerts: Sequence[SafetyAlert], places: Mapping[Night, int]) -> Array:
    """An alert's rule is named on the user's last night up to its date, or else on their first."""
    nights, found = sorted(places) if alerts else [], defaultdict[int, dict[str, None]](dict)
    for alert in alerts:
        after = bisect_right(nights, (alert.user_id, alert.date.toordinal()))
        if own := [night for night in nights[max(after - 1, 0) : after + 1] if night[0] == alert.user_id]:
            found[places[own[0]]][alert.rule] = None
    names = np.full(len(places), "", object)
    names[list(found)] = list(map(" ".join, found.values()))
    return names


def _proposed_cells(review: Review) -> dict[str, object]:
    fields = (review.window.model_dump(mode="json") if review.window else {}) | {"reason": review.finding}
    return {f"proposed_{name}": fields.get(name) for name in _PROPOSED}


def _cells(summary: WeeklySummary) -> dict[str, object]:
    fields = summary.model_dump(mode="json")
    return dict(fields) | dict(fields["figures"]) | dict(zip(_CHANGES, (fields["change"] or {}).values(), strict=False))


def _keys(nights: pd.DataFrame) -> Iterator[Night]:
    days = nights["date"].to_numpy("datetime64[D]").astype(int) + UNIX_DAY
    return zip(nights["user_id"].tolist(), days.tolist(), strict=True)


def _replay(
    handler: DiaryHandler, diary: DiaryColumns, events: Sequence[CareEvent], end_weeks: bool = False
) -> Iterator[ResultBlock | Report]:
    """In order of date, as they would arrive: each night with its whole history, then that day's events."""
    nights = diary.nights.sort_values(["user_id", "date"])
    batches = (nights.index.to_numpy()[start : start + _BATCH] for start in range(0, len(nights), _BATCH))
    entries = zip(_keys(nights), chain.from_iterable(map(diary.entries, batches)), strict=True)
    dated = sorted((((event.user_id, event.timestamp.toordinal()), event) for event in events), key=itemgetter(0))
    history, states = heapq.merge(entries, dated, key=itemgetter(0)), States()
    while batch := list(islice(history, _BATCH)):
        # Each arrives as its date ends in the last time zone, so that none is late and none lies ahead.
        times = (np.maximum(np.array([day for (_, day), _ in batch]) - UNIX_DAY + 1.5, 0) * DAY).tolist()
        yield from handler.answer(states, as_received(map(itemgetter(1), batch), times))
    end = Received(Tick(service="diary", now=dt.datetime.fromtimestamp(_END_OF_TIME, dt.UTC)), _END_OF_TIME)
    while end_weeks and (results := list(handler.answer(states, [end]))):
        yield from results


def _texts(block: ResultBlock) -> Array:
    """[snapshot, column], for _TEXTS and _SOURCES."""
    texts = np.full((len(block.snapshots), len(_TEXTS) + len(_SOURCES)), "", object)
    advice, reasons, flags, ids, bases = texts.T
    reasons[:] = list(map("; ".join, block.reasons.worded("{}[{}] ".format, "{:+}".format)))
    flags[:] = list(map(" ".join, block.flags))
    for row, given in enumerate(block.care.advice):
        if given:
            advice[row], ids[row], bases[row] = map(" ".join, zip(*map(_ADVICE_CELLS, given), strict=True))
    return texts
