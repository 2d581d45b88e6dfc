"""YASA's published classifier, read from the installed package and evaluated with NumPy.

Importing YASA, LightGBM and scikit-learn takes longer than scoring a night, and the file is a pickle. So the
LightGBM text model inside it is read as data.
"""

import re
import zlib
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from sleepstream.errors import SleepstreamError
from sleepstream.psg.species import Floats, Ints

_CLASS_ORDER = [4, 0, 1, 2, 3]  # From N1, N2, N3, R, W to ours.
_DEPTH = 5
_LEAVES = 2**_DEPTH
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class Forest:
    """Complete binary trees, level after level, so that whole levels are decided at once."""

    feature_names: list[str]
    cuts: list[Floats]
    """Per feature, its thresholds in order."""
    features: Ints
    """By node and tree."""
    ranks: Ints
    """Of each node's threshold among its feature's cuts."""
    leaves: Floats

    def margins(self, table: Floats) -> Floats:
        """Log probabilities, up to a constant, of W, N1, N2, N3 and REM. The table holds no NaN."""
        parts = [self._margins(table[first : first + _ROWS_AT_ONCE]) for first in range(0, len(table), _ROWS_AT_ONCE)]
        return np.concatenate(parts)[:, _CLASS_ORDER]

    def _margins(self, table: Floats) -> Floats:
        binned = np.array(
            [cuts.searchsorted(column) for cuts, column in zip(self.cuts, table.T, strict=True)], np.uint8
        )
        totals = np.zeros((5, len(table)), np.float32)
        step = 5 * max(4, 4000 // len(table))  # Whole rounds of five trees, as many as stay in the cache.
        for first in range(0, len(self.leaves), step):
            trees = slice(first, first + step)
            right = binned.take(self.features[:, trees], axis=0) > self.ranks[:, trees, None]
            turns: list[np.ndarray] = []
            for level in range(_DEPTH):
                nodes = right[2**level - 1 : 2 ** (level + 1) - 1]
                for turn in turns:
                    left_half, right_half = nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :]
                    nodes = left_half ^ ((left_half ^ right_half) & turn)
                turns.append(nodes[0])
            leaf = np.zeros(turns[0].shape, np.uint8)
            for turn in turns:
                leaf += leaf + turn.view(np.uint8)
            values = self.leaves[trees].take(leaf + np.arange(len(leaf))[:, None] * _LEAVES)
            totals += values.reshape(-1, 5, len(table)).sum(axis=0)
        return totals.T


@cache
def yasa_forest(channels: str) -> Forest:
    """The classifier for `eeg`, `eeg+eog`, `eeg+emg` or `eeg+eog+emg`."""
    package = find_spec("yasa")
    path = package and Path(str(package.origin)).parent / "classifiers" / f"clf_{channels}_lgb_0.5.0.joblib"
    if not path or not path.exists():
        raise SleepstreamError("Scoring people needs the 0.5.0 classifiers of YASA: install sleepstream[scoring]")
    header, *trees = zlib.decompress(path.read_bytes()).split(b"\nTree=")
    names = re.findall(rb"\nfeature_names=(.*)", header)[0].decode().split()
    features, thresholds, leaves = (np.array(part) for part in zip(*map(_complete, trees), strict=True))
    cuts, ranks = [], np.zeros(features.shape, np.uint8)
    for feature in range(len(names)):
        distinct, ranks[features == feature] = np.unique(thresholds[features == feature], return_inverse=True)
        cuts.append(distinct)
    return Forest(names, cuts, features.T.copy(), ranks.T.copy(), leaves.astype(np.float32))


def _complete(tree: bytes) -> tuple[list[int], list[float], list[float]]:
    """Features, thresholds and leaf values, with a leaf above the last level repeated down to it."""
    fields = {name: value.split() for name, value in re.findall(rb"\n(\w+)=(.*)", tree)}
    children = [[int(child) for child in fields[side]] for side in (b"left_child", b"right_child")]
    nodes = [0]
    for place in range(_LEAVES - 1):
        node = nodes[place]
        nodes += [node, node] if node < 0 else [children[0][node], children[1][node]]
    splits = [max(node, 0) for node in nodes[: _LEAVES - 1]]
    return (
        [int(fields[b"split_feature"][node]) for node in splits],
        [float(fields[b"threshold"][node]) for node in splits],
        [float(fields[b"leaf_value"][~node]) for node in nodes[_LEAVES - 1 :]],
    )
