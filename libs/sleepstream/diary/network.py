"""The stacked LSTM, forwards and backwards, in NumPy: serving needs no PyTorch.

Double precision keeps results, once rounded, the same whatever the size of the batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sleepstream.diary.windows import Array


class Trace(NamedTuple):
    """One layer's run. `hidden` and `cell` are [step + 1, unit, window] and begin with the state before it."""

    hidden: Array
    cell: Array
    squashed_cell: Array
    gates: Array


@dataclass(frozen=True)
class Layer:
    weights: Array
    """[4 * unit, input + unit + 1]: the input, forget, output and cell gates; the bias comes last."""

    @property
    def units(self) -> int:
        return len(self.weights) // 4

    @cached_property
    def _halved(self) -> Array:
        # sigmoid(x) = (tanh(x / 2) + 1) / 2, so one tanh serves all four gates.
        return self.weights * np.repeat([0.5, 0.5, 0.5, 1], self.units)[:, None]

    def run(self, inputs: Array, state: Array | None) -> Trace:
        steps, width, count = inputs.shape
        units = self.units
        joined = np.empty((steps + 1, width + units + 1, count))
        joined[:-1, :width] = inputs
        joined[:, -1] = 1
        hidden, cell = joined[:, width:-1], np.empty((steps + 1, units, count))
        hidden[0], cell[0] = (0, 0) if state is None else state
        squashed, gates = np.empty((steps, units, count)), np.empty((steps, 4, units, count))
        for step, gate in enumerate(gates):
            np.matmul(self._halved, joined[step], out=gate.reshape(-1, count))
            np.tanh(gate, out=gate)
            sigmoids = gate[:3]
            sigmoids += 1
            sigmoids *= 0.5
            new_cell = np.multiply(gate[1], cell[step], out=cell[step + 1])
            new_cell += gate[0] * gate[3]
            np.multiply(gate[2], np.tanh(new_cell, out=squashed[step]), out=hidden[step + 1])
        return Trace(hidden, cell, squashed, gates)

    def backward(self, traces: Sequence[Trace], output_slopes: Array) -> Array:
        """Slopes in the inputs of consecutive runs, given those in their outputs."""
        units = self.units
        steps = [step for trace in traces for step in zip(trace.cell, trace.squashed_cell, trace.gates, strict=False)]
        count = output_slopes.shape[-1]
        slopes = np.empty((len(steps), self.weights.shape[1] - 1, count))
        in_gates, in_cell, from_later = np.empty((4, units, count)), np.zeros((units, count)), np.zeros(1)
        for step, (cell, squashed, gate) in reversed(list(enumerate(steps))):
            in_hidden = output_slopes[step] + from_later
            np.multiply(in_hidden, squashed, out=in_gates[2])
            in_cell += (in_hidden - in_gates[2] * squashed) * gate[2]
            np.multiply(in_cell, gate[3], out=in_gates[0])
            np.multiply(in_cell, cell, out=in_gates[1])
            np.multiply(in_cell - in_gates[0] * gate[3], gate[0], out=in_gates[3])
            in_gates[:3] *= gate[:3]
            in_gates[:3] *= 1 - gate[:3]
            in_cell *= gate[1]
            from_later = np.matmul(self.weights[:, :-1].T, in_gates.reshape(-1, count), out=slopes[step])[-units:]
        return slopes[:, :-units]


@dataclass(frozen=True)
class Network:
    layers: list[Layer]
    head: Array
    """[view, output, unit + 1]: corrections to the linear path's quality and spread; the bias comes last."""

    def run(self, inputs: Array, states: Sequence[Array] | None = None) -> list[Trace]:
        traces = []
        for place, layer in enumerate(self.layers):
            traces.append(layer.run(inputs, states[place] if states else None))
            inputs = traces[-1].hidden[1:]
        return traces

    def output(self, traces: Sequence[Trace], view: int) -> Array:
        return np.asarray(self.head[view, :, :-1] @ traces[-1].hidden[-1] + self.head[view, :, -1:])

    def gradient(self, runs: Sequence[Sequence[Trace]], view: int) -> Array:
        """[step, input, window]: the slope of the quality at the end of consecutive runs."""
        slopes = np.zeros((sum(len(run[-1].gates) for run in runs), *runs[-1][-1].hidden.shape[1:]))
        slopes[-1] = self.head[view, 0, :-1, None]
        for place, layer in reversed(list(enumerate(self.layers))):
            slopes = layer.backward([run[place] for run in runs], slopes)
        return slopes


def final_states(traces: Sequence[Trace]) -> list[Array]:
    """For each layer, [hidden or cell, unit, window]."""
    return [np.array([trace.hidden[-1], trace.cell[-1]]) for trace in traces]
