"""What a model makes of a block of nights, rounded and worded, as columns for events and for tables."""

from collections.abc import Callable, Sequence
from typing import AnyStr, NamedTuple, Self

import numpy as np

from sleepstream.diary.features.packing import flag_names
from sleepstream.diary.features.questions import question_values
from sleepstream.diary.features.windows import WINDOW_DAYS, Array, Windows
from sleepstream.diary.live.rows import by_calendar
from sleepstream.diary.live.snapshots import Snapshot
from sleepstream.diary.live.therapy import CareResults, PredictedBlock
from sleepstream.diary.model.serving import Model
from sleepstream.nights import COLUMN, FIELDS
from sleepstream.trial.assignment import Findings

MAX_REASONS = 5
DIGITS = 3
# Where the parts of a `Distribution` lie in a row of `ResultBlock.qualities`.
NUMBERS = 24
VALUE, LOW, HIGH, PROBABILITIES = 0, slice(1, 10), slice(10, 19), slice(19, NUMBERS)
MEASURES = ("quality", "tib_min", "tst_min", "efficiency")
_MEASURE_COLUMNS = [COLUMN[field] for field in MEASURES]
STEPS_PER_POINT = 10**DIGITS
_MIN_EFFECT_STEPS = 5


class Reasons(NamedTuple):
    """The contributions that moved each estimate most, as [snapshot, rank]."""

    fields: Sequence[str]
    places: Array
    """Days ago times the number of fields, plus the place of the field."""
    effects: Array
    """In steps of the last digit."""

    @classmethod
    def largest(cls, contributions: Array, fields: Sequence[str]) -> Self:
        """From [day, field, snapshot]."""
        rows = np.arange(contributions.shape[-1])
        effects = np.rint(np.ascontiguousarray(contributions[::-1].reshape(-1, len(rows)).T) * STEPS_PER_POINT)
        sizes, ranks = np.abs(effects), np.empty((MAX_REASONS if fields else 0, len(rows)), int)
        for places in ranks:
            sizes[rows, sizes.argmax(1, places)] = -1
        return cls(fields, ranks.T, effects[rows, ranks].T.astype(int))

    def worded(self, cause: Callable[[str, int], AnyStr], effect: Callable[[float], AnyStr]) -> list[list[AnyStr]]:
        """For each snapshot, `cause(field, days_ago) + effect(points)` of those that are large enough to matter."""
        causes = _once_each(
            self.places, lambda place: cause(self.fields[place % len(self.fields)], place // len(self.fields))
        )
        words = causes + _once_each(self.effects, lambda steps: effect(steps / STEPS_PER_POINT))
        counts = (np.abs(self.effects) >= _MIN_EFFECT_STEPS).sum(1).tolist()
        return [each[:count] for each, count in zip(words.tolist(), counts, strict=True)]


def _once_each(numbers: Array, word: Callable[[int], object]) -> Array:
    distinct, index = np.unique(numbers, return_inverse=True)
    return np.fromiter(map(word, distinct.tolist()), object)[index]


class ResultBlock(NamedTuple):
    """The results of a block of snapshots, as columns with a row for each."""

    snapshots: Sequence[Snapshot]
    measures: Array
    """MEASURES, as reported or derived."""
    qualities: Array
    """[snapshot, (estimate, forecast, next forecast), the numbers of a `Distribution` end to end]."""
    reasons: Reasons
    care: CareResults
    flags: list[list[str]]

    @classmethod
    def of(
        cls,
        model: Model,
        findings: Findings,
        snapshots: Sequence[Snapshot],
        care: Callable[[PredictedBlock], CareResults],
    ) -> Self:
        days = np.array([snapshot.day for snapshot in snapshots])
        records = by_calendar([snapshot.rows for snapshot in snapshots], days)
        nights = records[:, -WINDOW_DAYS:, : len(FIELDS)]
        if model.questions:
            own = question_values([each for snapshot in snapshots for each in snapshot.own_answers], model.questions)
            nights = np.concatenate([nights, own.reshape(len(snapshots), WINDOW_DAYS, -1)], -1)
        windows = Windows.from_nights(nights, records[:, :, COLUMN["quality"]], days)
        results = model.predict(windows)
        numbers = np.concatenate([part for value, *rest in results[:3] for part in (value[None], *rest)])
        # Neither the events nor a table's cells are validated, so this stands in for that.
        if not (np.abs(numbers).max() <= 2 and np.isfinite(results.contributions.sum())):
            raise ArithmeticError("The model gave a result that is not on the scale")
        return cls(
            snapshots,
            windows.values[-1, _MEASURE_COLUMNS].T.round(DIGITS),
            # Adding zero turns -0.0 into 0.0.
            numbers.T.reshape(len(snapshots), 3, -1).round(DIGITS) + 0.0,
            Reasons.largest(results.contributions, model.fields),
            care(PredictedBlock(snapshots, windows, records, model, results.next_past, findings)),
            [
                (flag_names(bits) if bits else [])
                + ["clock_change_hour"] * snapshot.unclear_time
                + ["history_incomplete"] * (not snapshot.complete)
                for snapshot, bits in zip(snapshots, records[:, -1, len(FIELDS)].view("<u2").tolist(), strict=True)
            ],
        )
