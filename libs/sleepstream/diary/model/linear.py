"""The linear path beside the LSTM: ridge regression on summaries of the window.

Encoded days are [day, 2 * input, window], with quality as the first input. Encoded ratings are [day, 2, window].
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np

from sleepstream.diary.features.inputs import CALENDAR, Encoder, View
from sleepstream.diary.features.windows import MEMORY_DAYS, WINDOW_DAYS, Array

_AGE = np.arange(MEMORY_DAYS, 0, -1)
# Means of past ratings: three plain, one of recent nights, and one of the same weekday. Each counts some imaginary
# average nights too, so that a short history says less. Model files depend on all these numbers.
_POOL_WEIGHTS = np.array([_AGE > 0, _AGE > 0, _AGE > 0, 0.75 ** (_AGE - 1), _AGE % 7 == 0], float)
_POOL_PRIORS = np.array([0, 0.5, 6, 1, 1])[:, None]
# The first mean counts more of them the more the user's ratings vary.
_POOL_PRIORS_PER_VARIANCE = np.array([2.5, 0, 0, 0, 0])[:, None]
_DESCRIPTORS = 4
_PENALTIES = 10.0 ** np.arange(7, 0.9, -0.5)


class _Pools(NamedTuple):
    sizes: Array
    nights: Array
    variance: Array


def _pools(ratings: Array) -> _Pools:
    quality, rated = ratings[:, 0], ratings[:, 1]
    count = rated.sum(0)
    squares = np.square(quality).sum(0) - np.square(quality.sum(0)) / np.maximum(count, 1)
    variance = (squares + 1) / (np.maximum(count, 1) + 1)
    return _Pools(_POOL_WEIGHTS @ rated + _POOL_PRIORS + _POOL_PRIORS_PER_VARIANCE * variance, count, variance)


def summarise(history: Array, ratings: Array) -> Array:
    """[feature, window]: each input's habit and last value, means and descriptors of the ratings, and a constant."""
    inputs = history.shape[1] // 2
    totals = history.sum(0)
    sizes, count, variance = _pools(ratings)
    descriptors = [1 / (1 + count), np.sqrt(variance), ratings[-1, 1], count / MEMORY_DAYS, np.ones_like(count)]
    habit = totals[:inputs] / (totals[inputs:] + 1)
    return np.concatenate([habit, history[-1, :inputs], _POOL_WEIGHTS @ ratings[:, 0] / sizes, descriptors])


def features(encoder: Encoder, summary: Array, night: Array) -> list[Array]:
    """In four parts of [feature, window]: the summary, the last night, and two kinds of product.

    The habit where the night is known lets a weight mean "than usual". Each choice's departure from habit times each
    trait lets its effect be personal, which an LSTM needs many times as many nights to find.
    """
    inputs = len(encoder)
    habit = summary[:inputs]
    usual = habit * night[inputs:]
    personal = (night[:inputs] - usual)[encoder.choices, None] * habit[encoder.traits]
    return [summary, night, usual, personal.reshape(-1, night.shape[-1])]


def weigh(weights: Array, parts: list[Array]) -> Array:
    """`weights @ features`. Joining the parts first would take longer than all the arithmetic."""
    spans = pairwise(accumulate(map(len, parts), initial=0))
    return np.asarray(sum(weights[:, start:end] @ part for (start, end), part in zip(spans, parts, strict=True)))


def gradient(encoder: Encoder, weights: Array, history: Array, ratings: Array, night: Array) -> tuple[Array, Array]:
    """Slopes of `weights @ features` as [day, input, window], and in the ratings, holding their variance."""
    inputs, choices, traits = len(encoder), encoder.choices, encoder.traits
    ends = accumulate([inputs, inputs, len(_POOL_PRIORS), _DESCRIPTORS + 1, inputs, inputs, inputs], initial=0)
    of_habit, of_last, of_pools, _, of_night, _, of_usual, of_personal = (
        weights[start:end, None] for start, end in pairwise([*ends, None])
    )
    totals, known = history.sum(0), night[inputs:]
    nights = totals[inputs:] + 1
    habit, personal = totals[:inputs] / nights, of_personal.reshape(len(choices), len(traits))
    in_departure = np.zeros_like(habit)
    in_departure[choices] = personal @ habit[traits]
    in_habit = of_habit + (of_usual - in_departure) * known
    in_habit[traits] += personal.T @ (night[:inputs] - habit * known)[choices]
    slopes = np.empty((WINDOW_DAYS, *habit.shape))
    slopes[:-1] = in_habit / nights
    slopes[-2] += of_last
    slopes[-1] = of_night + in_departure
    return slopes, _POOL_WEIGHTS.T @ (of_pools / _pools(ratings).sizes)


def feature_groups(encoder: Encoder, view: View, *, mask: bool) -> Array:
    """Features of one number share a penalty. 0 (level and constant) has hardly any, and -1 is left out."""
    fields = encoder.input_fields
    past = [1 if field == "quality" else -1 if field in CALENDAR else 2 for field in fields]
    ratings = [0] + [1] * (len(_POOL_PRIORS) - 1 + _DESCRIPTORS)
    seen, calendar = np.array([view.sees(field) for field in fields]), np.isin(fields, CALENDAR)
    night = np.where(seen, np.where(calendar, 3, 4), -1)
    usual = np.where(seen & ~calendar, 5, -1)
    known = usual if mask else np.full_like(usual, -1)
    personal = np.repeat(np.where(seen[encoder.choices], 6, -1), len(encoder.traits))
    return np.concatenate([past, past, ratings, [0], night, known, usual, personal])


@dataclass(frozen=True)
class CrossRidge:
    """Ridge regression whose penalties, one for each group of features, are chosen on held-out folds."""

    folds: list[Array]
    """Each is [feature, night]."""
    grams: Array

    @classmethod
    def prepare(cls, folds: list[Array]) -> Self:
        return cls(folds, np.array([(wide := fold.astype(float)) @ wide.T for fold in folds]))

    def fit(self, targets: list[Array], groups: Array) -> Array:
        """[fold + 1, feature]: the weights learnt without each fold, then those learnt from all."""
        used = groups >= 0
        groups = groups[used]
        held_grams = self.grams[:, used][:, :, used]
        pairs = zip(self.folds, targets, strict=True)
        held_moments = np.array([np.einsum("fn,n->f", fold, target)[used] for fold, target in pairs])
        grams = held_grams.sum(0) - np.concatenate([held_grams, np.zeros_like(held_grams[:1])])
        moments = held_moments.sum(0) - np.concatenate([held_moments, np.zeros_like(held_moments[:1])])

        def solve(penalties: Array) -> Array:
            return np.linalg.solve(grams + np.diag(penalties[groups]), moments[..., None])[..., 0]

        def held_out_error(penalties: Array) -> float:
            weights = solve(penalties)[:-1]
            return float((weights * ((held_grams @ weights[..., None])[..., 0] - 2 * held_moments)).sum())

        penalties = np.full(groups.max() + 1, 1000.0)
        penalties[0] = 0.1
        for group in [*np.unique(groups)[:0:-1]] * 2:
            trials = np.tile(penalties, (len(_PENALTIES), 1))
            trials[:, group] = _PENALTIES
            penalties = min(trials, key=held_out_error)
        weights = np.zeros((len(grams), len(used)))
        weights[:, used] = solve(penalties)
        return weights
