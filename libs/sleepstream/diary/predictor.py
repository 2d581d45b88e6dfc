"""The linear path and the LSTM together. The nine earlier days are read once, for any number of last nights."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sleepstream.diary import linear
from sleepstream.diary.inputs import Encoder, View
from sleepstream.diary.network import Network, Trace, final_states
from sleepstream.diary.windows import Array, Windows

_MIN_SPREAD = 0.15


class Past(NamedTuple):
    """What is remembered of the days before a night."""

    summary: Array
    states: list[Array]

    def take(self, windows: Array) -> "Past":
        return Past(self.summary.take(windows, -1), [state.take(windows, -1) for state in self.states])


class Explained(NamedTuple):
    past: Past
    estimate: Array
    slopes: Array
    """[day, input, window]: of the estimate in each z-score; 0 for what it does not see."""


@dataclass(frozen=True)
class Predictor:
    """Predictions are [2, window]: the quality, and its spread (the expected size of the error)."""

    encoder: Encoder
    weights: Array
    """[view, output, feature] of the linear path."""
    network: Network

    def encode(self, windows: Windows) -> Array:
        return self.encoder.encode(windows.values, windows.days)

    def remember(self, history: Array) -> Past:
        return Past(linear.summarise(history), final_states(self.network.run(history)))

    def predict(self, past: Past, night: Array, view: View) -> Array:
        return self._last_step(past, night * self.encoder.visible[view], view)[0]

    def explain(self, encoded: Array) -> Explained:
        """The estimate for each window's last night, with its gradient."""
        view = View.ESTIMATE
        history, night = encoded[:-1], encoded[-1] * self.encoder.visible[view]
        earlier = self.network.run(history)
        past = Past(linear.summarise(history), final_states(earlier))
        estimate, last = self._last_step(past, night, view)
        inputs = len(self.encoder)
        slopes = linear.gradient(self.weights[view, 0], history, night)
        slopes += self.network.gradient([earlier, last], view)[:, :inputs]
        slopes[:-1] *= history[:, inputs:]
        slopes[-1] *= night[inputs:]
        return Explained(past, estimate, slopes)

    def _last_step(self, past: Past, night: Array, view: View) -> tuple[Array, list[Trace]]:
        traces = self.network.run(night[None], past.states)
        raw = self.weights[view] @ linear.features(past.summary, night) + self.network.output(traces, view)
        return np.minimum(np.maximum(raw, [[-2], [_MIN_SPREAD]]), 2), traces
