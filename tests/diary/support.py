"""Small diaries and models that the diary tests share."""

import datetime as dt
from dataclasses import replace
from functools import cache

import pandas as pd

from sleepstream.diary.features.windows import Diaries
from sleepstream.diary.files import DiaryColumns
from sleepstream.diary.live.handler import DiaryHandler
from sleepstream.diary.live.records import decoded
from sleepstream.diary.simulation import simulate_entries
from sleepstream.diary.training import Architecture, fit
from sleepstream.events.diary import DiaryEntry, DiaryPrediction, DiaryResult
from sleepstream.handling import Received, States
from sleepstream.programme import Programmes

FIRST = dt.date(2026, 3, 2)
SHIPPED = Programmes.load()
NOW = dt.datetime(2026, 9, 1, tzinfo=dt.UTC)


def night(day=0, user_id="ada", **answers):
    return DiaryEntry(user_id=user_id, date=FIRST + dt.timedelta(days=day), **answers)


@cache
def cohort(users=200, days=16, seed=1):
    return simulate_entries(users=users, days=days, seed=seed, last_date=FIRST)


def as_real(entries):
    return [entry.model_copy(update={"simulated": None}) for entry in entries]


@cache
def simulated_model():
    """Half of each prediction comes from the LSTM, which so small a cohort would not earn it."""
    return fit(Diaries.from_entries(cohort()), architecture=Architecture(network_share=0.5))


def model_marked_real(**figures):
    return replace(simulated_model(), simulated=False, figures=simulated_model().figures | figures)


def outputs(events, model=None, states=None, at=NOW, programmes=None):
    received = [Received(event, at.timestamp()) for event in events]
    return decoded(DiaryHandler(model, programmes or SHIPPED).handle(States() if states is None else states, received))


def answer(*arguments, **options):
    """The predictions and recommendations."""
    return [result for result in outputs(*arguments, **options) if isinstance(result, DiaryResult)]


def predictions(results):
    return [result for result in results if isinstance(result, DiaryPrediction)]


def final(results):
    """What a reader is left with: the content of the highest revision of each result."""
    return {
        (result.topic, result.user_id, result.date): result.model_dump(exclude={"id", "revision"})
        for result in sorted(results, key=lambda result: result.revision)
    }


def as_columns(entries):
    """Of two entries for one night, the later holds."""
    held = list({(entry.user_id, entry.date): entry for entry in entries}.values())
    nights = pd.DataFrame(
        {"user_id": [each.user_id for each in held], "date": pd.to_datetime([each.date for each in held])}
    )
    return DiaryColumns(nights, lambda places: [held[place] for place in places])
