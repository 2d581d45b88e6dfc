"""The stacked LSTM, forwards and backwards, in NumPy: serving needs no PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sleepstream.diary.windows import Array

_TILE = 32


def _multiply(weights: Array, columns: Array, out: Array) -> None:
    """A matrix product in tiles of one shape.

    BLAS orders its sums by the shape of the call. In single precision that would let a batch's size show in results.
    """
    whole, rest = divmod(columns.shape[1], _TILE)
    if whole:
        tiles, products = (
            array[:, : whole * _TILE].reshape(-1, whole, _TILE).swapaxes(0, 1) for array in (columns, out)
        )
        np.matmul(weights, tiles, out=products)
    if rest:
        padded = np.zeros((len(columns), _TILE), np.float32)
        padded[:, :rest] = columns[:, -rest:]
        out[:, -rest:] = (weights @ padded)[:, :rest]


def _empty(*shape: int) -> Array:
    return np.empty(shape, np.float32)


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
        return np.asarray((self.weights * np.repeat([0.5, 0.5, 0.5, 1], self.units)[:, None]).astype(np.float32))

    def run(self, inputs: Array, state: Array | None) -> Trace:
        steps, width, count = inputs.shape
        units = self.units
        joined = _empty(steps + 1, width + units + 1, count)
        joined[:-1, :width] = inputs
        joined[:, -1] = 1
        hidden, cell = joined[:, width:-1], _empty(steps + 1, units, count)
        hidden[0], cell[0] = (0, 0) if state is None else state
        squashed, gates = _empty(steps, units, count), _empty(steps, 4, units, count)
        for step, gate in enumerate(gates):
            _multiply(self._halved, joined[step], gate.reshape(-1, count))
            np.tanh(gate, out=gate)
            sigmoids = gate[:3]
            sigmoids += 1
            sigmoids *= 0.5
            new_cell = np.multiply(gate[1], cell[step], out=cell[step + 1])
            new_cell += gate[0] * gate[3]
            np.multiply(gate[2], np.tanh(new_cell, out=squashed[step]), out=hidden[step + 1])
        return Trace(hidden, cell, squashed, gates)

    def backward(self, traces: Sequence[Trace], output_slopes: Array, wanted: int) -> Array:
        """Slopes in the first `wanted` inputs of consecutive runs, given those in their outputs."""
        units = self.units
        steps = [step for trace in traces for step in zip(trace.cell, trace.squashed_cell, trace.gates, strict=False)]
        count = output_slopes.shape[-1]
        weights = np.concatenate([self.weights[:, :wanted], self.weights[:, -units - 1 : -1]], 1).T.copy()
        slopes = _empty(len(steps), len(weights), count)
        in_gates = _empty(4, units, count)
        in_cell, from_later = np.zeros((2, units, count), np.float32)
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
            _multiply(weights, in_gates.reshape(-1, count), slopes[step])
            from_later = slopes[step, -units:]
        return slopes[:, :-units]


@dataclass(frozen=True)
class Network:
    layers: list[Layer]
    head: Array
    """[view, output, unit + 1]: what is added to the linear path's quality and spread; the bias comes last."""

    def scaled(self, share: Array | float) -> "Network":
        return Network(self.layers, self.head * share)

    def run(self, inputs: Array, states: Sequence[Array] | None = None) -> list[Trace]:
        traces = []
        for place, layer in enumerate(self.layers):
            traces.append(layer.run(inputs, states[place] if states else None))
            inputs = traces[-1].hidden[1:]
        return traces

    def output(self, traces: Sequence[Trace], view: int) -> Array:
        return np.asarray(self.head[view, :, :-1] @ traces[-1].hidden[-1] + self.head[view, :, -1:])

    def gradient(self, runs: Sequence[Sequence[Trace]], view: int, inputs: int) -> Array:
        """[step, input, window]: the slope of the quality at the end of consecutive runs."""
        slopes = np.zeros((sum(len(run[-1].gates) for run in runs), *runs[-1][-1].hidden.shape[1:]), np.float32)
        slopes[-1] = self.head[view, 0, :-1, None]
        for place, layer in reversed(list(enumerate(self.layers))):
            slopes = layer.backward(
                [run[place] for run in runs], slopes, self.layers[place - 1].units if place else inputs
            )
        return slopes


def final_states(traces: Sequence[Trace]) -> list[Array]:
    """For each layer, [hidden or cell, unit, window]."""
    return [np.array([trace.hidden[-1], trace.cell[-1]]) for trace in traces]
