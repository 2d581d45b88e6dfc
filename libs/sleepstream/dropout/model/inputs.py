"""The regression's terms.

Each feature becomes its rank among users at the same module, which needs no unit and is not moved by outliers.
At a module, the terms are those ranks. Between modules, they are the silence and the wait for the next module, on top
of `waiting_offset`. So only completed modules teach the ranks' weights, and silences cannot drown them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from sleepstream.dropout.features.rows import SERIES_FEATURES, FeatureBuilder, Features, Floats
from sleepstream.programme import Programme

Indices = npt.NDArray[np.intp]
Singles = npt.NDArray[np.float32]

JOURNEY_COLUMNS = (
    "days_enrolled",
    "last_module_days",
    "modules_skipped",
    "contact_days",
    "days_since_contact_sum",
    "days_without_diary",
    "modules_with_less_sleep",
)
TIMING_FIGURES = "count", "days_since"
VALUE_FIGURES = "level", "latest", "rolling_mean", "rolling_min", "rolling_sd"
SILENCE_STEPS, WAITING_STEPS = 5, 5
QUANTILES = 24
_MAX_STAGES = 16
# The weights were learnt at modules, and hold only in part between them.
_EFFECT_BETWEEN_MODULES = 0.5


def sigmoid(logits: Floats) -> Floats:
    chance: Floats = 1 / (1 + np.exp(-np.clip(logits, -30, 30)))
    return chance


def logit(chance: Floats) -> Floats:
    logits: Floats = np.log(chance / (1 - chance + 1e-9))
    return logits


def stages(programme: Programme) -> int:
    """How many modules have terms of their own. Later ones share the last one's."""
    return min(programme.modules, _MAX_STAGES)


def stage_of(features: Features, programme: Programme) -> tuple[Indices, Indices]:
    """Each row's stage, and its stratum: twice the stage, and one more if the row is at a completed module."""
    stage = np.minimum(features["module"], stages(programme) - 1).astype(np.intp)
    return stage, 2 * stage + (features["at_module"] > 0)


class Columns:
    """The features that are ranked: those of the journey, the programme's interactions, and those of each series."""

    def __init__(self, builder: FeatureBuilder, series: Sequence[str]) -> None:
        self._builder, self.series = builder, list(series)
        # A category or a bare event has no values. Figures of its counts would only repeat one another, as noise.
        self.of_series = [
            (name, figure) for name in series for figure in TIMING_FIGURES + (() if "[" in name else VALUE_FIGURES)
        ]
        leading = [
            *JOURNEY_COLUMNS,
            *(f"interaction {number}" for number in range(len(builder.programme.interactions))),
        ]
        self.names = leading + [f"{name}.{figure}" for name, figure in self.of_series]
        self.follow_calendar = np.array([True] * len(leading) + [each in TIMING_FIGURES for _, each in self.of_series])
        """Counts and times shift from one cohort to the next, so they are compared with recent peers."""
        self._slots = [self.series.index(name) for name, _ in self.of_series]
        self._figures = [SERIES_FEATURES.index(figure) for _, figure in self.of_series]
        self._is_recency = np.array([figure == "days_since" for _, figure in self.of_series], bool)

    def values(self, features: Features) -> Singles:
        """A row for each of the features' rows and a column for each of `names`, with NaN for what is missing."""
        figures = features.series[:, self._slots, self._figures]
        # Silence has terms of its own. What is left is how long before it the user gave up this one thing.
        given_up = figures[:, self._is_recency] - features["days_silent"][:, None]
        figures[:, self._is_recency] = np.maximum(given_up, 0).round(3)
        leading = [*(features[name] for name in JOURNEY_COLUMNS), *self._builder.interactions(features).values()]
        values = np.column_stack([*leading, figures]).astype(np.float32)
        # Never starting is another matter than leaving, and timing alone predicts it.
        values[features["module"] == 0] = np.nan
        return values


def ranks(values: Singles, quantiles: npt.NDArray[Any], stratum: Indices) -> Floats:
    """Each value's rank in its stratum, from -1.7 to 1.7, which gives an even spread an SD of 1. NaN stays NaN.

    `quantiles` is by stratum, quantile and column.
    """
    balance = np.empty(values.shape)
    for each in set(stratum.tolist()):
        rows, edges = stratum == each, quantiles[each, :, None]
        own = values[rows]
        balance[rows] = (own > edges).sum(axis=0, dtype=np.int8) - (own < edges).sum(axis=0, dtype=np.int8)
    return np.where(np.isnan(values), np.nan, balance * (3**0.5 / QUANTILES))


def beside_peers(ranked: Floats, peers: npt.NDArray[Any]) -> Floats:
    """The ranks less their peers' mean, and 0 where a value is missing."""
    return np.where(np.isnan(ranked), 0, ranked - peers)


def module_terms(features: Features, programme: Programme) -> Floats:
    """An intercept for each stage, then a common one."""
    stage = np.eye(stages(programme))[stage_of(features, programme)[0]]
    return np.column_stack([stage, np.ones(len(stage))])


def waiting_offset(usual: Floats, effect: Floats) -> Floats:
    """The log odds between modules before timing counts, from the module's usual rate and the ranks' weighted sum."""
    return logit(usual) + _EFFECT_BETWEEN_MODULES * effect


def waiting_terms(features: Features, programme: Programme) -> Floats:
    """The terms between modules: ramps of silence and of the wait, the wait by stage, and intercepts."""
    silent = features["days_silent"][:, None] / programme.dropout_after_days
    waiting = features["days_since_module"][:, None] / programme.dropout_after_days
    intercepts = module_terms(features, programme)
    return np.column_stack(
        [
            np.clip(silent * SILENCE_STEPS - np.arange(SILENCE_STEPS), 0, 1),
            np.clip(waiting * (WAITING_STEPS - 1) - np.arange(WAITING_STEPS - 1), 0, 1),
            np.clip(waiting - 1, 0, 2),
            intercepts[:, :-1] * np.minimum(waiting, 1),
            intercepts,
        ]
    )


def term_counts(programme: Programme) -> tuple[int, int]:
    """The number of `waiting_terms` and of `module_terms`. The weights come in that order, and then the ranks'."""
    intercepts = stages(programme) + 1
    return SILENCE_STEPS + WAITING_STEPS + stages(programme) + intercepts, intercepts


def split_weights(weights: Floats, programme: Programme) -> list[Floats]:
    """Three views: the weights of `waiting_terms`, of `module_terms`, and of the ranks."""
    return np.split(weights, np.cumsum(term_counts(programme)))


def split_waiting(weights: Floats, programme: Programme) -> list[Floats]:
    """Four views of the weights of `waiting_terms`: of silence, the wait, the wait by stage, and the intercepts."""
    return np.split(weights, np.cumsum([SILENCE_STEPS, WAITING_STEPS, stages(programme)]))
