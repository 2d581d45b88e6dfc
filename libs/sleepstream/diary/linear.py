"""The linear path beside the LSTM: ridge regression on summaries of the window.

Encoded nights are [day, 2 * input, window], and the first input is quality.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sleepstream.diary.inputs import CALENDAR, Encoder, View
from sleepstream.diary.windows import WINDOW_DAYS, Array

_AGE = np.arange(WINDOW_DAYS - 2, -1, -1)
# Means of past ratings. Each counts some imaginary average nights too, so that a short history says less.
_POOL_WEIGHTS = np.array([_AGE >= 0, _AGE >= 0, _AGE >= 0, 0.75**_AGE, _AGE == 6], float)
_POOL_PRIORS = np.array([2, 0.5, 6, 1, 1])[:, None]
_PENALTIES = 10.0 ** np.arange(7, 0.9, -0.5)


def summarise(history: Array) -> Array:
    """[feature, window]: each input's habit and last value, means of the ratings, their spread, and a constant."""
    scores, mask = np.split(history, 2, axis=1)
    quality, rated = scores[:, 0], mask[:, 0]
    count = rated.sum(0)
    pools = _POOL_WEIGHTS @ quality / (_POOL_WEIGHTS @ rated + _POOL_PRIORS)
    deviation = np.abs(quality - quality.sum(0) / np.maximum(count, 1)) * rated
    spread = (deviation.sum(0) + 1) / (np.maximum(count - 1, 0) + 2)
    habit = scores.sum(0) / (mask.sum(0) + 1)
    return np.vstack([habit, scores[-1], pools, 1 / (1 + count), spread, np.ones_like(count)])


def features(summary: Array, night: Array) -> Array:
    """The summary, the last night, and the habit where that night is known: with it a weight can mean "than usual"."""
    inputs = len(night) // 2
    return np.vstack([summary, night, summary[:inputs] * night[inputs:]])


def gradient(weights: Array, history: Array, night: Array) -> Array:
    """[day, input, window]: the slope of `weights @ features` in each z-score, holding the ratings' spread."""
    inputs = len(night) // 2
    mask = history[:, inputs:]
    habit, last, pools, _, tonight, _, usual = np.split(
        weights[:, None], np.cumsum([inputs, inputs, len(_POOL_PRIORS), 3, inputs, inputs])
    )
    slopes = np.empty((WINDOW_DAYS, inputs, night.shape[-1]))
    slopes[:-1] = (habit + usual * night[inputs:]) / (mask.sum(0) + 1)
    slopes[-2] += last
    slopes[:-1, 0] += _POOL_WEIGHTS.T @ (pools / (_POOL_WEIGHTS @ mask[:, 0] + _POOL_PRIORS))
    slopes[-1] = tonight
    return slopes


def feature_groups(encoder: Encoder, view: View, *, constant_only: bool, mask: bool) -> Array:
    """Features that share a penalty have one number. Group 0 is hardly penalised, and -1 is hidden from the view."""
    fields = encoder.input_fields
    past = [1 if field == "quality" else -1 if field in CALENDAR else 2 for field in fields]
    seen = np.array([view.sees(field) for field in fields])
    calendar = np.isin(fields, CALENDAR)
    tonight = np.where(seen, np.where(calendar, 3, 4), -1)
    context = np.where(seen & ~calendar, 5, -1)
    known = context if mask else np.full_like(context, -1)
    groups = np.concatenate([past, past, [0], [1] * (len(_POOL_PRIORS) + 1), [0], tonight, known, context])
    if constant_only:
        return np.where(np.arange(len(groups)) == np.flatnonzero(groups == 0)[-1], 0, -1)
    return groups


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
        held_moments = np.array([(fold @ target)[used] for fold, target in zip(self.folds, targets, strict=True)])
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
