"""A whole diary through the service's handler, into a table."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from sleepstream.diary.handler import DiaryHandler
from sleepstream.diary.model import Model
from sleepstream.events.diary import DiaryEntry, DiaryPrediction, DiaryRecommendation, Quality
from sleepstream.handling import Received, States

_BATCH = 2048
_END_OF_TIME = 1e11  # When entries count as received: none of a file's lies in the future.
_LEVELS = ("minus_2", "minus_1", "0", "plus_1", "plus_2")
_LEADING = ["user_id", "date", "estimate", "forecast", "forecast_low_80", "forecast_high_80"]


def _quality_columns(name: str) -> list[str]:
    ends = [f"{name}_{end}_{level}" for end in ("low", "high") for level in range(10, 100, 10)]
    return [name, *ends, *(f"{name}_p_{level}" for level in _LEVELS)]


_COLUMNS = [
    *(
        "user_id",
        "date",
        "quality",
        "tib_min",
        "tst_min",
        "efficiency",
        "advice",
        "reasons",
        "flags",
        "model",
        "simulated",
    ),
    *(column for name in ("estimate", "forecast", "next_forecast") for column in _quality_columns(name)),
]


def prediction_table(
    entries: Sequence[DiaryEntry], model: Model, progress: Callable[[float], None] = lambda _: None
) -> pd.DataFrame:
    """A row for each entry, in their order. Entries for the same night all get the result of the last of them."""
    latest = {(entry.user_id, entry.date): entry for entry in entries}
    # In order of date, each night is answered once and with its whole history.
    nights = sorted(latest)
    handler, states, parts = DiaryHandler(model), States(), []
    for start in range(0, len(nights), _BATCH):
        results = handler.handle(
            states, [Received(latest[night], _END_OF_TIME) for night in nights[start : start + _BATCH]]
        )
        predictions = [result for result in results if isinstance(result, DiaryPrediction)]
        recommendations = [result for result in results if isinstance(result, DiaryRecommendation)]
        parts.append(pd.DataFrame(list(map(_row, predictions, recommendations)), columns=_COLUMNS))
        progress(start / len(nights))
    rows = {night: row for row, night in enumerate(nights)}
    table = pd.concat(parts or [pd.DataFrame(columns=_COLUMNS)]).astype({"quality": "Int64"})
    ordered = table.iloc[[rows[entry.user_id, entry.date] for entry in entries]].reset_index(drop=True)
    return ordered[_LEADING + [column for column in _COLUMNS if column not in _LEADING]]


def _row(prediction: DiaryPrediction, recommendation: DiaryRecommendation) -> list[Any]:
    def numbers(quality: Quality) -> list[float]:
        return [quality.value, *quality.low, *quality.high, *quality.probabilities]

    return [
        *(prediction.user_id, prediction.date.isoformat(), prediction.quality),
        *(prediction.tib_min, prediction.tst_min, prediction.efficiency),
        " ".join(advice.text for advice in recommendation.advice),
        "; ".join(f"{reason.field}[{reason.days_ago}] {reason.effect:+}" for reason in prediction.reasons),
        " ".join(prediction.flags),
        *(prediction.model, prediction.simulated),
        *(*numbers(prediction.estimate), *numbers(prediction.forecast), *numbers(prediction.next_forecast)),
    ]
