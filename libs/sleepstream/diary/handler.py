"""Diary entries in, predictions and advice out: behind Kafka and behind `diary predict` alike."""

import datetime as dt
import gc
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from sleepstream.diary.advice import STEPS, Suggestions, wording
from sleepstream.diary.calibration import Distribution
from sleepstream.diary.history import History
from sleepstream.diary.model import Model, OwnMean, published_model
from sleepstream.diary.nights import COLUMN, FIELDS, NO_NIGHT, flag_names, pack_night
from sleepstream.diary.windows import BLOCK, MEMORY_DAYS, WINDOW_DAYS, Array, Windows
from sleepstream.events.base import derive_id
from sleepstream.events.diary import DiaryEntry, DiaryPrediction, DiaryRecommendation
from sleepstream.events.platform import ModelPublished
from sleepstream.handling import Received, States

MAX_REASONS = 5
_MIN_EFFECT = 0.005
_TAG_BYTES = 4
_ABSENT = NO_NIGHT + bytes(_TAG_BYTES)
_REPORTED = [COLUMN[field] for field in ("quality", "tib_min", "tst_min", "efficiency")]
_UNIX_DAY = dt.date(1970, 1, 1).toordinal()

Result = DiaryPrediction | DiaryRecommendation


class _Question(NamedTuple):
    """A window as it stood when its entry arrived, so that later entries of the batch cannot change the answer."""

    user_id: str
    day: int
    revision: int
    complete: bool
    window: bytes


class DiaryHandler:
    """Answers each entry with a prediction and a recommendation, and again for each later night that it changes."""

    def __init__(self, model: Model | None = None) -> None:
        self.model = model or OwnMean()

    def use_model(self, published: ModelPublished) -> None:
        self.model = published_model(published)

    def handle(self, states: States, batch: Sequence[Received]) -> list[Result]:
        tag = zlib.crc32(self.model.version.encode()).to_bytes(_TAG_BYTES)
        questions = []
        for entry, at in batch:
            if not isinstance(entry, DiaryEntry):
                continue
            user_id = entry.user_id
            history = states.get(user_id, History) or History()
            for day in history.record(entry.date.toordinal(), pack_night(entry), tag, _UNIX_DAY + at // 86400):
                window = history.window(day, _ABSENT)
                questions.append(_Question(user_id, day, history.revision, history.is_complete(day), window))
                states.put(user_id, history)
        with _collector_paused():
            blocks = (questions[start : start + BLOCK] for start in range(0, len(questions), BLOCK))
            return [result for block in blocks for result in self._answer(block)]

    def _answer(self, questions: Sequence[_Question]) -> Iterator[Result]:
        records = np.frombuffer(b"".join([question.window for question in questions]), "<f2")
        records = records.reshape(len(questions), MEMORY_DAYS + 1, -1)
        days = np.array([question.day for question in questions])
        windows = Windows.from_nights(records[:, -WINDOW_DAYS:, : len(FIELDS)], records[:, :, COLUMN["quality"]], days)
        results = self.model.predict(windows)
        reported = windows.values[-1, _REPORTED].T.round(3)
        version, simulated = self.model.version, self.model.simulated
        # One call to the validator builds an event with all its parts, faster than any constructor.
        prediction, recommendation = DiaryPrediction.__pydantic_validator__, DiaryRecommendation.__pydantic_validator__
        for question, estimate, forecast, next_forecast, reasons, advice, flag_bits, measures in zip(
            questions,
            _qualities(results.estimate),
            _qualities(results.forecast),
            _qualities(results.next_forecast),
            _reasons(results.contributions, self.model.fields),
            _advice(results.suggestions),
            records[:, -1, len(FIELDS)].view("<u2").tolist(),
            np.where(np.isnan(reported), None, reported).tolist(),  # type: ignore[call-overload]
            strict=True,
        ):
            quality, tib, tst, efficiency = measures
            flags = flag_names(flag_bits) if flag_bits else []
            if not question.complete:
                flags.append("history_incomplete")
            stem = derive_id(question.user_id, question.day, question.revision, version)
            shared = {
                "user_id": question.user_id,
                "date": dt.date.fromordinal(question.day),
                "revision": question.revision,
                "model": version,
                "simulated": simulated,
            }
            yield prediction.validate_python(
                {
                    **shared,
                    "id": stem + "p",
                    "quality": quality,
                    "estimate": estimate,
                    "forecast": forecast,
                    "next_forecast": next_forecast,
                    "reasons": reasons,
                    "flags": flags,
                    "tib_min": tib,
                    "tst_min": tst,
                    "efficiency": efficiency,
                }
            )
            yield recommendation.validate_python({**shared, "id": stem + "r", "advice": advice})


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Results are many small objects without cycles. Walking them as they pile up would take a third of the time."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


def _qualities(distribution: Distribution) -> list[dict[str, Any]]:
    # Adding zero turns -0.0 into 0.0.
    columns = [(array.T.round(3) + 0.0).tolist() for array in distribution]
    return [
        {"value": value, "low": low, "high": high, "probabilities": probabilities}
        for value, low, high, probabilities in zip(*columns, strict=True)
    ]


def _reasons(contributions: Array, fields: Sequence[str]) -> list[list[dict[str, Any]]]:
    count = contributions.shape[-1]
    effects = np.ascontiguousarray(contributions[::-1].reshape(len(contributions) * len(fields), count).T).round(3)
    sizes, windows = np.abs(effects), np.arange(count)
    reasons: list[list[dict[str, Any]]] = [[] for _ in windows]
    for _ in range(MAX_REASONS if fields else 0):
        largest = sizes.argmax(1)
        effect = np.where(sizes[windows, largest] >= _MIN_EFFECT, effects[windows, largest], 0)
        sizes[windows, largest] = 0
        days_ago, field = np.divmod(largest, len(fields))
        for found, place, age, size in zip(reasons, field.tolist(), days_ago.tolist(), effect.tolist(), strict=True):
            if size:
                found.append({"field": fields[place], "days_ago": age, "effect": size})
    return reasons


def _advice(suggestions: Suggestions) -> list[list[dict[str, Any]]]:
    advice: list[list[dict[str, Any]]] = [[] for _ in range(suggestions.gain.shape[-1])]
    steps, windows = np.nonzero(suggestions.gain)
    best_first = np.argsort(-suggestions.gain[steps, windows], kind="stable")
    steps, windows = steps[best_first], windows[best_first]
    columns = [steps, windows, *(array[steps, windows] for array in suggestions)]
    for place, window, usual, target, gain in zip(*(column.tolist() for column in columns), strict=True):
        step, text = STEPS[place], wording(place, usual, target)
        advice[window].append({"field": step.field, "text": text, "expected_gain": gain, "direction": step.direction})
    return advice
