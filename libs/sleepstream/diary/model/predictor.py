"""The linear path and the LSTM together. The earlier days are read once, for any number of last nights."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sleepstream.diary.features.inputs import Encoder, View
from sleepstream.diary.features.windows import WINDOW_DAYS, Array, Windows
from sleepstream.diary.model import linear
from sleepstream.diary.model.network import Network

# Of the quality, and of the spread: no whole-number rating can be foreseen more closely.
_LOWEST = np.array([[-2], [0.15]])


class Past(NamedTuple):
    """What is remembered of the days before a night."""

    summary: Array
    states: list[Array]

    def take(self, windows: Array) -> "Past":
        return Past(self.summary.take(windows, -1), [state.take(windows, -1) for state in self.states])


class NextPast:
    """The past of the night after each encoded window. The network reads a window only once it is asked about."""

    def __init__(self, network: Network, past: Past, days: Array, ratings: Array) -> None:
        """`past` is that of each window's last night."""
        self._network, self._days = network, days[1:]
        self._summary = linear.summarise(days[1:], ratings[1:])
        # In an uploaded diary or a backlog, the window beside it is often that very night, and has been read already.
        self._states = [np.concatenate([state[:, 1:], state[:, :1]], 1) for state in past.states]
        self._unread = np.ones(days.shape[-1], bool)
        self._unread[:-1] = (days[1:, :, :-1] != days[:-1, :, 1:]).any((0, 1))

    def for_view(self, view: View, windows: Array | None = None) -> Past:
        """What a prediction in this view needs, of these windows or of all."""
        states = []
        if self._network.is_used(view):
            self._read(np.flatnonzero(self._unread) if windows is None else np.unique(windows[self._unread[windows]]))
            states = self._states
        past = Past(self._summary, states)
        return past if windows is None else past.take(windows)

    def _read(self, windows: Array) -> None:
        if len(windows):
            for state, read in zip(self._states, self._network.remember(self._days.take(windows, -1)), strict=True):
                state[:, windows] = read
            self._unread[windows] = False


class Explained(NamedTuple):
    past: Past
    """What is remembered before each window's last night."""
    estimate: Array
    slopes: Array
    """[day, input, window]: of the estimate in each z-score; 0 for what it does not see."""
    from_older_ratings: Array
    """What the ratings before the window add to the estimate."""


@dataclass(frozen=True)
class Predictor:
    """Predictions are [2, window]: the quality, and its spread (the expected size of the error)."""

    encoder: Encoder
    weights: Array
    """[view, output, feature] of the linear path."""
    network: Network

    def read(self, windows: Windows) -> tuple[Past, Array]:
        """The past of each window's last night, and that night encoded."""
        days, ratings = self.encoder.encode_windows(windows)
        return Past(linear.summarise(days[:-1], ratings[:-1]), self.network.remember(days[:-1])), days[-1]

    def predict(self, past: Past, night: Array, view: View) -> Array:
        night = night * self.encoder.visible[view]
        return self._blend(past.summary, night, view, self.network.predict(past.states, night, view))

    def explain(self, days: Array, ratings: Array) -> Explained:
        """The estimate for the last night of encoded windows, with its gradient."""
        view, inputs = View.ESTIMATE, len(self.encoder)
        history, night, ratings = days[:-1], days[-1] * self.encoder.visible[view], ratings[:-1]
        states, from_network, network_slopes = self.network.explain(history, night, view)
        past = Past(linear.summarise(history, ratings), states)
        slopes, rating_slopes = linear.gradient(self.encoder, self.weights[view, 0], history, ratings, night)
        slopes[:-1, 0] += rating_slopes[1 - WINDOW_DAYS :]
        slopes += network_slopes
        slopes[:-1] *= history[:, inputs:]
        slopes[-1] *= night[inputs:]
        from_older_ratings = (rating_slopes * ratings[:, 0])[: 1 - WINDOW_DAYS].sum(0)
        return Explained(past, self._blend(past.summary, night, view, from_network), slopes, from_older_ratings)

    def _blend(self, summary: Array, night: Array, view: View, from_network: Array | float) -> Array:
        raw = linear.weigh(self.weights[view], linear.features(self.encoder, summary, night)) + from_network
        return np.asarray(np.minimum(np.maximum(raw, _LOWEST), 2))
