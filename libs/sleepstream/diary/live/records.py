"""Predictions and recommendations, from columns straight to their records' values.

Building, checking and then encoding two events for each entry would take a fifth of a worker's time.
"""

import datetime as dt
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
from pydantic import TypeAdapter

from sleepstream.diary.features.windows import Array
from sleepstream.diary.live.results import HIGH, LOW, MEASURES, PROBABILITIES, STEPS_PER_POINT, VALUE, ResultBlock
from sleepstream.diary.model.serving import Model
from sleepstream.events.base import Event, derive_id
from sleepstream.events.diary import Advice, Contribution, DiaryPrediction, DiaryRecommendation
from sleepstream.events.topics import TOPICS
from sleepstream.handling import Output

_encode = msgspec.json.Encoder().encode
_PREDICTIONS, _RECOMMENDATIONS = DiaryPrediction.topic, DiaryRecommendation.topic
_ADVICE = TypeAdapter(list[Advice])
# Qualities and probabilities alike lie within this far of zero.
_MAX_STEPS = 2 * STEPS_PER_POINT


class Encoded(msgspec.Struct, gc=False):
    """A result as its record. It is published as its event would be."""

    topic: str
    key: str
    value: bytes

    def encode(self) -> bytes:
        return self.value


class EncodedPrediction(Encoded, gc=False):
    """With what the service's metrics need."""

    quality: int | None
    qualities: Array
    """Its row of `ResultBlock.qualities`."""
    flagged: bool


class EncodedRecommendation(Encoded, gc=False):
    advises: bool


def decoded(outputs: Iterable[Output]) -> list[Output]:
    """The handler's outputs, with an event in place of each record."""
    return [TOPICS[each.topic].decode(each.value) if isinstance(each, Encoded) else each for each in outputs]


def records(block: ResultBlock, model: Model) -> Iterator[list[Output]]:
    """For each snapshot: its prediction and its recommendation, if they are wanted, and then its other reports."""
    snapshots, advice = block.snapshots, block.care.advice
    stems = [derive_id(snapshot.user_id, snapshot.day, snapshot.revision, model.version) for snapshot in snapshots]
    shared: dict[str, Iterable[object]] = {
        "user_id": [snapshot.user_id for snapshot in snapshots],
        "date": [dt.date.fromordinal(snapshot.day) for snapshot in snapshots],
        "revision": [snapshot.revision for snapshot in snapshots],
        "model": repeat(model.version),
        "simulated": repeat(model.simulated),
        "programme": [snapshot.programme.name for snapshot in snapshots],
        "programme_version": [snapshot.programme.lineage.version for snapshot in snapshots],
    }
    measures = np.where(np.isnan(block.measures), None, block.measures).T.tolist()  # type: ignore[call-overload]
    ratings = [None if rating is None else int(rating) for rating in measures[0]]
    predictions = _values(
        DiaryPrediction,
        **shared,
        **dict(zip(MEASURES, [ratings, *measures[1:]], strict=True)),
        id=[stem + "p" for stem in stems],
        estimate=_qualities(block.qualities[:, 0]),
        forecast=_qualities(block.qualities[:, 1]),
        next_forecast=_qualities(block.qualities[:, 2]),
        reasons=[msgspec.Raw(b"[%b]" % b",".join(each)) for each in block.reasons.worded(_cause, _effect)],
        flags=block.flags,
    )
    recommendations = _values(
        DiaryRecommendation,
        **shared,
        id=[stem + "r" for stem in stems],
        advice=[each and msgspec.Raw(_ADVICE.serializer.to_json(each, exclude_none=True)) for each in advice],
        deleted=[snapshot.wanted == "deletion" or None for snapshot in snapshots],
    )
    rows = zip(snapshots, predictions, ratings, block.qualities, block.flags, recommendations, advice, strict=True)
    for row, (snapshot, prediction, rating, numbers, flags, recommendation, given) in enumerate(rows):
        user_id = snapshot.user_id
        found: list[Output] = []
        if snapshot.wanted == "results":
            found.append(EncodedPrediction(_PREDICTIONS, user_id, prediction, rating, numbers, bool(flags)))
        if given is not None:
            found.append(EncodedRecommendation(_RECOMMENDATIONS, user_id, recommendation, bool(given)))
        found += block.care.reports.get(row, ())
        yield found


def _cause(field: str, days_ago: int) -> bytes:
    """A `Contribution` up to the number of its effect."""
    return _encode(Contribution(field, days_ago, 0)).removesuffix(b"0}")


def _effect(points: float) -> bytes:
    return _encode(points) + b"}"


def _values(kind: type[Event], **columns: Iterable[object]) -> list[bytes]:
    """What `encode` gives for events of this kind, from a column for each field that is not left at its default."""
    fields = {name: repeat(field.default) for name, field in kind.model_fields.items()} | columns
    return list(map(_encode, map(_struct(*fields), *fields.values())))


@cache
def _struct(*names: str) -> Any:
    """Like an event, it leaves out the fields that are None."""
    return msgspec.defstruct("Unchecked", [(name, Any, None) for name in names], omit_defaults=True, gc=False)


def _qualities(numbers: Array) -> Iterator[object]:
    """The fields of `Quality`, with their numbers as JSON. Few numbers differ, so they are looked up."""
    texts = _number_texts().take(np.rint(numbers * STEPS_PER_POINT).astype(int) + _MAX_STEPS)
    parts = {"value": VALUE, "low": LOW, "high": HIGH, "probabilities": PROBABILITIES}
    return map(_struct(*parts), *(texts[:, part].tolist() for part in parts.values()))


@cache
def _number_texts() -> Array:
    numbers = (steps / STEPS_PER_POINT for steps in range(-_MAX_STEPS, _MAX_STEPS + 1))
    return np.fromiter(map(msgspec.Raw, map(_encode, numbers)), object)
